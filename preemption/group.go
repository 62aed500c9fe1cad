package preemption

import (
	"math"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// member is a tenant of a target, with the priority that protects it.
type member struct {
	fleet.Tenant
	target *fleet.Target
	fate   fleet.Fate
	// lost is how many pods the plan had taken from it when it was looked at.
	lost int64
}

// groupKey names what is evicted together.
type groupKey struct {
	kind groupKind
	id   fleet.ID
	// target is set for a lone workload, which is evicted from one target at a time.
	target string
}

type groupKind int

const (
	lone groupKind = iota
	gang
	// slots is an advance reservation with its claimants: evicting those alone frees nothing.
	slots
	nomination
)

// group is evicted whole, or loses up to spare replicas one by one, down to its floor.
type group struct {
	key          groupKey
	members      []*member
	spare, floor int64
}

func (s *search) keyOf(m *member) groupKey {
	r := m.Reservation
	switch {
	case r != nil && r.State == fleet.Nominated:
		return groupKey{kind: nomination, id: r.Workload.ID}
	case r != nil && r.Advance:
		return groupKey{kind: slots, id: r.Workload.ID}
	}
	if claimed := s.claimedBy(&m.Tenant); claimed.On(m.target.Name()) != nil {
		return groupKey{kind: slots, id: claimed.Workload.ID}
	}
	if m.Gang != "" {
		return gangKey(m.Namespace, m.Gang)
	}
	return groupKey{lone, m.ID, m.target.Name()}
}

func gangKey(namespace, name string) groupKey {
	return groupKey{kind: gang, id: fleet.ID{Namespace: namespace, Name: name}}
}

func (s *search) claimedBy(t *fleet.Tenant) *fleet.Reservation {
	if t.Claim == "" {
		return nil
	}
	return s.cycle.Snapshot.Advance(t.Namespace, t.Claim)
}

func (s *search) membersOn(t *fleet.Target) []member {
	tenants := t.Tenants()
	members := make([]member, 0, len(tenants))
	for _, tenant := range tenants {
		m := member{Tenant: tenant, target: t, fate: fleet.Evict}
		if claimed := s.claimedBy(&tenant); claimed != nil {
			m.Priority = max(m.Priority, claimed.Workload.Priority)
		}
		switch r := tenant.Reservation; {
		case r == nil:
		case r.State == fleet.Nominated:
			m.fate, m.Protection = fleet.CancelNomination, fleet.Protection{} // nothing has started that could need it
		case r.Advance:
			if runs, _ := t.Sees(r); !runs {
				m.fate, m.Budgets, m.MinReplicas = fleet.CancelAdvance, nil, nil
			}
		}
		members = append(members, m)
	}
	return members
}

// groupsOn returns the groups with a member on a target that may be evicted, in order of name.
func (s *search) groupsOn(p *plan, t *fleet.Target) []*group {
	var groups []*group
	seen := map[groupKey]bool{}
	members := s.membersOn(t)
	for i := range members {
		if s.stopped() {
			return nil
		}
		g := &group{key: s.keyOf(&members[i]), members: []*member{&members[i]}}
		if g.key.kind != lone {
			if seen[g.key] {
				continue
			}
			seen[g.key] = true
			g = s.gather(p, g.key)
		}
		if g != nil && !s.neededByFilter[g.key] && !slices.ContainsFunc(g.members, s.protected) {
			g.spare, g.floor = elasticityOf(p, g)
			groups = append(groups, g)
		}
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return a.members[0].Compare(b.members[0].ID) })
	return groups
}

// gather finds a group's members on every target. It returns nil for a group that
// overlaps another, since neither could go without breaking the other.
func (s *search) gather(p *plan, key groupKey) *group {
	if g, known := p.groups[key]; known {
		return g
	}
	g := &group{key: key}
	p.groups[key] = nil
	for _, name := range s.homesOf(key) {
		if s.stopped() {
			return nil
		}
		t := s.future(p, name)
		if t == nil {
			continue
		}
		for _, m := range s.membersOn(t) {
			inGang := m.Gang != "" && m.fate != fleet.CancelNomination
			switch own := s.keyOf(&m) == key; {
			case !own && inGang && gangKey(m.Namespace, m.Gang) == key, own && inGang && key.kind == slots && s.reachesBeyond(&m, key):
				return nil
			case own:
				g.members = append(g.members, &m)
			}
		}
	}
	slices.SortStableFunc(g.members, func(a, b *member) int { return a.Compare(b.ID) })
	p.groups[key] = g
	return g
}

// reachesBeyond reports whether a claimant's gang has members outside the slots.
func (s *search) reachesBeyond(claimant *member, key groupKey) bool {
	for _, name := range s.homesOf(gangKey(claimant.Namespace, claimant.Gang)) {
		if s.stopped() {
			return true
		}
		for _, m := range s.membersOn(s.base(name)) {
			if m.Gang == claimant.Gang && m.Namespace == claimant.Namespace && s.keyOf(&m) != key {
				return true
			}
		}
	}
	return false
}

// homesOf returns the targets where a group may have members, in order of name.
func (s *search) homesOf(key groupKey) []string {
	if key.kind == gang {
		return s.gangHomes()[key]
	}
	r := s.cycle.Snapshot.Reservation(key.id)
	if key.kind == nomination {
		r = s.cycle.Snapshot.Nomination(key.id)
	}
	homes := make([]string, len(r.Assignments))
	for i, a := range r.Assignments {
		homes[i] = a.Target
	}
	return homes
}

func findGangs(c *policy.Cycle) map[groupKey][]string {
	homes := map[groupKey][]string{}
	for _, t := range c.Snapshot.Targets() {
		if c.Checkpoint() != nil {
			return nil
		}
		note := func(namespace, name string) {
			if name == "" {
				return
			}
			if key := gangKey(namespace, name); len(homes[key]) == 0 || homes[key][len(homes[key])-1] != t.Name() {
				homes[key] = append(homes[key], t.Name())
			}
		}
		for _, r := range t.Report().Running {
			note(r.Namespace, r.Gang)
		}
		for r := range t.Reservations() {
			note(r.Workload.Namespace, r.Workload.Gang)
		}
	}
	return homes
}

// protected reports whether a member must stay, and notes why for the refusal.
func (s *search) protected(m *member) bool {
	w := s.cycle.Workload
	switch {
	case m.Priority >= w.Priority, m.Priority > s.ceiling, m.Matches(w.ID), m.Terminating:
		return true
	case m.Namespace == fleet.ClusterScope && !m.fate.Cancels(), requestsNothing(m):
		return true
	case m.Namespace == w.Namespace && (m.Gang != "" && m.Gang == w.Gang || w.Claim != "" && m.fate == fleet.CancelAdvance && m.Name == w.Claim):
		return true
	case m.NeverEvict, s.cycle.Eviction.Exempt != nil && s.cycle.Eviction.Exempt(&m.Tenant):
		s.obstacles |= optedOut
		return true
	}
	started := m.StartTime
	if started.IsZero() && m.Reservation != nil {
		started = m.Reservation.CreatedAt
	}
	runtime := max(s.MinRuntime, time.Duration(m.MinRuntimeSeconds)*time.Second)
	if until := started.Add(runtime); runtime > 0 && !m.fate.Cancels() && s.cycle.Now.Before(until) {
		if s.obstacles |= tooYoung; s.retryAt.IsZero() || until.Before(s.retryAt) {
			s.retryAt = until
		}
		return true
	}
	return false
}

func requestsNothing(m *member) bool {
	for _, stake := range m.Stakes {
		for resource, amount := range stake.Cost.All() {
			if amount > 0 && resource != fleet.Pods {
				return false
			}
		}
	}
	// Slots that are all claimed, and a nomination within its reservation, take no room of their own.
	return !m.fate.Cancels()
}

// rigid is the floor of a group that cannot shrink.
const rigid = math.MaxInt64

func elasticityOf(p *plan, g *group) (spare, floor int64) {
	var pods int64
	elastic := false
	for _, m := range g.members {
		if pods += m.Pods; m.MinReplicas != nil {
			floor, elastic = max(floor, int64(*m.MinReplicas)), true
		}
	}
	if g.key.kind == gang { // the member that set the floor may be among those that the plan takes
		if i := slices.IndexFunc(p.takes, func(t take) bool { return t.key == g.key }); i >= 0 {
			floor, elastic = p.takes[i].floor, true
		}
	}
	if !elastic || g.key.kind == slots {
		return 0, rigid
	}
	return max(0, pods-floor), floor
}

// divisible reports whether a member's pods are alike, so that any one can be taken.
func divisible(m *member) bool {
	if m.Reservation != nil && len(m.Reservation.Workload.Components) > 1 {
		return false
	}
	return !slices.ContainsFunc(m.Stakes, func(s fleet.Stake) bool { return !s.Cost.Equal(m.Stakes[0].Cost) })
}
