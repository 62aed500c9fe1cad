package preemption

import (
	"math"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// locatedTenant is a tenant with its target, and with what evicting it would mean.
type locatedTenant struct {
	fleet.Tenant
	target *fleet.Target
	fate   fleet.Fate
	// inSlotsOf is set for a claimant on a target where its advance reservation has slots.
	inSlotsOf *fleet.Reservation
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
	// gangSlotsGroup is the slots that berth keeps for a gang whose pods are not victims together.
	gangSlotsGroup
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
	case m.Gang != "":
		return gangKey(m.Namespace, m.Gang)
	case r != nil && r.Advance && m.Kind == fleet.KindGang:
		return groupKey{kind: gangSlotsGroup, id: r.Workload.ID}
	}
	return groupKey{singleWorkload, m.ID, m.target.Name()}
}

func gangKey(namespace, name string) groupKey {
	return groupKey{kind: gangGroup, id: fleet.ID{Namespace: namespace, Name: name}}
}

func (s *search) tenantsOn(t *fleet.Target) []locatedTenant {
	if known, found := s.tenants[t]; found {
		return known
	}
	tenants := t.Tenants()
	members := make([]locatedTenant, 0, len(tenants))
	for _, tenant := range tenants {
		m := locatedTenant{Tenant: tenant, target: t, fate: fleet.Evict}
		s.protectAsClaimant(&m)
		if s.overridesOptOuts || s.recall != nil { // A borrower cannot opt out afterwards.
			m.NeverEvict = false
		}
		if s.splitsGangs {
			m.Gang = ""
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
	s.pairBorrowersWithSlots(t, members)
	for i := range members {
		if m := &members[i]; m.hasIndependentSlots() {
			m.countUnclaimedSlots()
		}
	}
	members = slices.DeleteFunc(members, func(m locatedTenant) bool { return m.hasIndependentSlots() && m.Pods == 0 })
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
		if g != nil && s.mayEvict(g) {
			g.aboveMin, g.minPods = elasticityOf(p, g)
			groups = append(groups, g)
		}
	}
	slices.SortStableFunc(groups, func(a, b *evictionGroup) int { return a.members[0].Compare(b.members[0].ID) })
	return groups
}

// findGroup finds a group's members on every target. It returns nil if the search is stopped.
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
			if m := &tenants[i]; (key.kind != gangGroup || m.Gang == key.id.Name) && s.keyOf(m) == key {
				g.members = append(g.members, m)
			}
		}
	}
	slices.SortStableFunc(g.members, func(a, b *locatedTenant) int { return a.Compare(b.ID) })
	p.groups[key] = g
	return g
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
	if !elastic {
		return 0, notElastic
	}
	return max(0, pods-minPods), minPods
}

// divisible reports whether a tenant's pods are alike, so that any one can be evicted.
func divisible(m *locatedTenant) bool {
	if m.hasIndependentSlots() {
		return true // Slots lose an amount of room, so they need not be alike.
	}
	if m.Reservation != nil && len(m.Reservation.Workload.Components) > 1 {
		return false
	}
	return !slices.ContainsFunc(m.Stakes, func(s fleet.Stake) bool { return !s.Cost.Equal(m.Stakes[0].Cost) })
}
