package preemption

import (
	"math"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// locatedTenant is a tenant with its target, and with what evicting it would mean. A claimant has the
// priority of its advance reservation, if that is higher.
type locatedTenant struct {
	fleet.Tenant
	target *fleet.Target
	fate   fleet.Fate
	// alreadyTaken is how many of its pods the plan had evicted when it was looked at. Pods does not include them.
	alreadyTaken int64
}

// groupKey names what is evicted together.
type groupKey struct {
	kind groupKind
	id   fleet.ID
	// target is set for a single workload, which is evicted from one target at a time.
	target string
}

type groupKind int

const (
	singleWorkload groupKind = iota
	gangGroup
	// advanceGroup is an advance reservation with its claimants: evicting those alone frees nothing.
	advanceGroup
	nominationGroup
)

// evictionGroup is tenants that are evicted together. An elastic group can instead lose pods one by
// one: with 10 pods and minPods of 4, aboveMin is 6.
type evictionGroup struct {
	key               groupKey
	members           []*locatedTenant
	aboveMin, minPods int64
	// whole is the choice to evict it all, once that has been worked out.
	whole evictionChoice
}

func (s *search) keyOf(m *locatedTenant) groupKey {
	r := m.Reservation
	switch {
	case r != nil && r.State == fleet.Nominated:
		return groupKey{kind: nominationGroup, id: r.Workload.ID}
	case r != nil && r.Advance && m.Kind == fleet.KindGang && m.Gang != "":
		return gangKey(m.Namespace, m.Gang) // Its slots go with the members that are bound already.
	case r != nil && r.Advance:
		return groupKey{kind: advanceGroup, id: r.Workload.ID}
	}
	if claimed := s.claimedBy(&m.Tenant); claimed.On(m.target.Name()) != nil {
		return groupKey{kind: advanceGroup, id: claimed.Workload.ID}
	}
	if m.Gang != "" {
		return gangKey(m.Namespace, m.Gang)
	}
	return groupKey{singleWorkload, m.ID, m.target.Name()}
}

func gangKey(namespace, name string) groupKey {
	return groupKey{kind: gangGroup, id: fleet.ID{Namespace: namespace, Name: name}}
}

func (s *search) claimedBy(t *fleet.Tenant) *fleet.Reservation {
	if t.Claim == "" {
		return nil
	}
	return s.cycle.Snapshot.Advance(t.Namespace, t.Claim)
}

func (s *search) tenantsOn(t *fleet.Target) []locatedTenant {
	if known, found := s.tenants[t]; found {
		return known
	}
	tenants := t.Tenants()
	members := make([]locatedTenant, 0, len(tenants))
	for _, tenant := range tenants {
		m := locatedTenant{Tenant: tenant, target: t, fate: fleet.Evict}
		if s.overridesOptOuts {
			m.NeverEvict = false
		}
		if s.splitsGangs {
			m.Gang = ""
		}
		if claimed := s.claimedBy(&tenant); claimed != nil {
			m.Priority = max(m.Priority, claimed.Workload.Priority)
		}
		switch r := tenant.Reservation; {
		case r == nil:
		case r.State == fleet.Nominated:
			m.fate, m.Protection = fleet.CancelNomination, fleet.Protection{} // it runs no pod to protect
		case r.Advance:
			if runs, _ := t.Sees(r); !runs {
				m.fate, m.Budgets, m.MinReplicas = fleet.CancelAdvance, nil, nil
			}
		}
		members = append(members, m)
	}
	s.tenants[t] = members
	s.effort += int64(len(members))
	return members
}

// groupsOn returns the groups with a member on a target that may be evicted, in order of name.
func (s *search) groupsOn(p *plan, t *fleet.Target) []*evictionGroup {
	var groups []*evictionGroup
	seen := map[groupKey]bool{}
	members := s.tenantsOn(t)
	for i := range members {
		if s.stopped() {
			return nil
		}
		g := &evictionGroup{key: s.keyOf(&members[i]), members: []*locatedTenant{&members[i]}}
		if g.key.kind != singleWorkload {
			if seen[g.key] {
				continue
			}
			seen[g.key] = true
			g = s.findGroup(p, g.key)
		}
		if g != nil && !s.neededByFilter[g.key] && !slices.ContainsFunc(g.members, s.protected) {
			g.aboveMin, g.minPods = elasticityOf(p, g)
			groups = append(groups, g)
		}
	}
	slices.SortStableFunc(groups, func(a, b *evictionGroup) int { return a.members[0].Compare(b.members[0].ID) })
	return groups
}

// findGroup finds a group's members on every target. It returns nil for a gang and an advance
// reservation that share only some members, since neither could go without breaking the other.
func (s *search) findGroup(p *plan, key groupKey) *evictionGroup {
	if g, known := p.groups[key]; known {
		return g
	}
	g := &evictionGroup{key: key}
	p.groups[key] = nil
	for _, name := range s.groupTargets(key) {
		if s.stopped() {
			return nil
		}
		t := s.targetUnder(p, name)
		if t == nil {
			continue
		}
		tenants := s.tenantsOn(t)
		for i := range tenants {
			m := &tenants[i]
			if key.kind == gangGroup && m.Gang != key.id.Name {
				continue
			}
			inGang := m.Gang != "" && m.fate != fleet.CancelNomination
			own := s.keyOf(m) == key
			switch {
			case !own && inGang && gangKey(m.Namespace, m.Gang) == key:
				return nil // a member of this gang is tied to an advance reservation
			case own && inGang && key.kind == advanceGroup && s.gangExtendsBeyond(m, key):
				return nil
			case own:
				g.members = append(g.members, m)
			}
		}
	}
	slices.SortStableFunc(g.members, func(a, b *locatedTenant) int { return a.Compare(b.ID) })
	p.groups[key] = g
	return g
}

// gangExtendsBeyond reports whether a claimant's gang has members outside the slots.
func (s *search) gangExtendsBeyond(claimant *locatedTenant, key groupKey) bool {
	for _, name := range s.groupTargets(gangKey(claimant.Namespace, claimant.Gang)) {
		if s.stopped() {
			return true
		}
		for _, m := range s.tenantsOn(s.afterDepartures(name)) {
			if m.Gang == claimant.Gang && m.Namespace == claimant.Namespace && s.keyOf(&m) != key {
				return true
			}
		}
	}
	return false
}

// groupTargets returns the targets where a group may have members, in order of name.
func (s *search) groupTargets(key groupKey) []string {
	if key.kind == gangGroup {
		return s.gangTargets()[key]
	}
	r := s.cycle.Snapshot.Reservation(key.id)
	if key.kind == nominationGroup {
		r = s.cycle.Snapshot.Nomination(key.id)
	}
	targets := make([]string, len(r.Assignments))
	for i, a := range r.Assignments {
		targets[i] = a.Target
	}
	return targets
}

// findGangs returns the targets of every gang in the fleet.
func findGangs(c *policy.Cycle) map[groupKey][]string {
	targets := map[groupKey][]string{}
	for _, t := range c.Snapshot.Targets() {
		if c.Checkpoint() != nil {
			return nil
		}
		note := func(namespace, name string) {
			if name == "" {
				return
			}
			if key := gangKey(namespace, name); len(targets[key]) == 0 || targets[key][len(targets[key])-1] != t.Name() {
				targets[key] = append(targets[key], t.Name())
			}
		}
		for _, r := range t.Report().Running {
			note(r.Namespace, r.Gang)
		}
		for r := range t.Reservations() {
			note(r.Workload.Namespace, r.Workload.Gang)
		}
	}
	return targets
}

// notElastic is the minPods of a group that cannot shrink.
const notElastic = math.MaxInt64

func elasticityOf(p *plan, g *evictionGroup) (aboveMin, minPods int64) {
	var pods int64
	elastic := false
	for _, m := range g.members {
		pods += m.Pods
		if m.MinReplicas != nil {
			minPods, elastic = max(minPods, int64(*m.MinReplicas)), true
		}
	}
	if g.key.kind == gangGroup { // the plan may already evict the member that set the minimum
		if i := slices.IndexFunc(p.units, func(u evictionUnit) bool { return u.key == g.key }); i >= 0 {
			minPods, elastic = p.units[i].minPods, true
		}
	}
	if !elastic || g.key.kind == advanceGroup {
		return 0, notElastic
	}
	return max(0, pods-minPods), minPods
}

// divisible reports whether a tenant's pods are alike, so that any one can be evicted.
func divisible(m *locatedTenant) bool {
	if m.Reservation != nil && len(m.Reservation.Workload.Components) > 1 {
		return false
	}
	return !slices.ContainsFunc(m.Stakes, func(s fleet.Stake) bool { return !s.Cost.Equal(m.Stakes[0].Cost) })
}
