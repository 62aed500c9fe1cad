package fleet

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"
)

// Tenant is a workload with all that it runs and holds on one target. Its terminating pods, and its
// nomination, are tenants of their own.
//
// It is low-level: the search for victims chooses among tenants.
type Tenant struct {
	ID
	Priority          int32
	PriorityClassName string
	Protection
	Claim string
	// StartTime is when its youngest pod started, or zero if none has.
	StartTime time.Time
	// EndsAt is when all of it is gone, by what it has declared, or zero.
	EndsAt       time.Time
	GraceSeconds int32
	Terminating  bool
	// Borrows says that it was placed on promised room. InSlots says that it is a claimant, within its reservation's slots.
	Borrows, InSlots bool
	// Reservation is the hold behind the tenant, if one is outstanding.
	Reservation *Reservation
	Pods        int64
	// Stakes is the room that it would free.
	Stakes []Stake
}

// Stake is a number of a tenant's like pods. For pods that are being resized, the increase is a stake
// of its own. It is low-level, as a part of [Tenant].
type Stake struct {
	// Node is empty where it is not known.
	Node  string
	Count int64
	Cost  Resources
	// StartTime is zero for pods that are only held.
	StartTime time.Time
}

// Tenants returns everything that takes room on the target and has a name.
func (t *Target) Tenants() []Tenant {
	return t.tenantsOf(t.state.running, func(*hold) bool { return true })
}

// TenantsNamed returns those of [Target.Tenants] that have one of some names, which must be sorted and distinct.
// It does not read the other pods, of which a cluster has tens of thousands.
func (t *Target) TenantsNamed(names []string) []Tenant {
	var running []*Running
	for _, name := range names {
		running = append(running, t.state.runningNamed(name)...)
	}
	isNamed := func(name string) bool {
		_, named := slices.BinarySearch(names, name)
		return named
	}
	tenants := t.tenantsOf(running, func(h *hold) bool { return isNamed(h.workload().Name) })
	// Whether a claimant borrows depends on how much of the slots the other claimants leave.
	if t.hasBorrowers && slices.ContainsFunc(tenants, func(n Tenant) bool { return n.Claim != "" }) {
		return slices.DeleteFunc(t.Tenants(), func(n Tenant) bool { return !isNamed(n.Name) })
	}
	return tenants
}

// tenantsOf makes tenants of running entries, which are sorted by name, and of the holds that include picks.
func (t *Target) tenantsOf(running []*Running, include func(*hold) bool) []Tenant {
	tenants := make([]Tenant, 0, len(running))
	sameName := 0 // where the tenants with the current entry's name begin
	for _, r := range running {
		if len(tenants) > 0 && tenants[len(tenants)-1].Name != r.Name {
			sameName = len(tenants)
		}
		if r.Replicas == 0 {
			continue
		}
		i := sameName + slices.IndexFunc(tenants[sameName:], func(o Tenant) bool { return o.Matches(r.ID) && o.Terminating == r.Terminating })
		if i < sameName {
			i, tenants = len(tenants), append(tenants, Tenant{
				ID: r.ID, Priority: r.Priority, PriorityClassName: r.PriorityClassName, Claim: r.Claim, Terminating: r.Terminating,
			})
		}
		tenants[i].mergeProtection(r.Priority, r.Protection)
		tenants[i].addRunning(r)
	}
	if t.holds == nil {
		return tenants
	}
	tenants = t.addHeldTenants(tenants, include)
	if t.hasSlots || len(t.state.claimants) > 0 {
		t.noteClaimantsInSlots(tenants)
	}
	return tenants
}

func (n *Tenant) addRunning(r *Running) {
	end := r.endFrom(r.StartTime)
	if r.Terminating {
		end = r.GraceEndsAt
	}
	if n.Pods == 0 || !n.EndsAt.IsZero() && !endsBy(end, n.EndsAt) {
		n.EndsAt = end
	}
	n.GraceSeconds = max(n.GraceSeconds, r.GraceSeconds)
	n.Pods += int64(r.Replicas)
	n.Stakes = append(n.Stakes, Stake{r.Node, int64(r.Replicas), podCost(r.Requests), r.StartTime})
	if r.StartTime.After(n.StartTime) {
		n.StartTime = r.StartTime
	}
}

// mergeProtection takes in what another running entry, or the reservation, says about the workload.
// Where they differ, the more protective counts.
func (n *Tenant) mergeProtection(priority int32, p Protection) {
	n.Priority = max(n.Priority, priority)
	n.NeverEvict, n.MinRuntimeSeconds = n.NeverEvict || p.NeverEvict, max(n.MinRuntimeSeconds, p.MinRuntimeSeconds)
	n.Static, n.Pinned = n.Static || p.Static, n.Pinned || p.Pinned
	if n.MinReplicas == nil || p.MinReplicas != nil && *p.MinReplicas > *n.MinReplicas {
		n.MinReplicas = p.MinReplicas
	}
	if n.Gang == "" {
		n.Gang = p.Gang
	}
	for _, name := range p.Budgets {
		if !slices.Contains(n.Budgets, name) {
			n.Budgets = append(n.Budgets, name)
		}
	}
}

// addHeldTenants adds each hold to its workload's tenant, or as a new tenant if none of it runs yet.
func (t *Target) addHeldTenants(tenants []Tenant, include func(*hold) bool) []Tenant {
	running := tenants // sorted by name
	holds := t.holdsExcept(nil)
	stakes := sync.OnceValue(func() map[*hold][]Stake { return t.outstandingStakes(holds) })
	for _, h := range holds {
		if !include(h) {
			continue
		}
		w, i := h.workload(), -1
		if h.reservation.State != Nominated {
			i = indexOfTenant(running, h.reservation)
		}
		if i < 0 && (h.Landed || h.Replicas == 0) {
			continue
		}
		if i < 0 {
			i, tenants = len(tenants), append(tenants, Tenant{ID: w.ID, Priority: w.Priority, PriorityClassName: w.PriorityClassName, Claim: w.Claim})
		}
		tenants[i].Claim = cmp.Or(tenants[i].Claim, w.Claim)
		tenants[i].mergeProtection(w.Priority, w.Protection)
		tenants[i].mergeEnd(h)
		if !h.Landed {
			tenants[i].addHold(h, t.state.unnamedPodsOf(h), stakes()[h])
		}
	}
	return tenants
}

// mergeEnd takes in what a hold says about the workload's end. A report need not repeat a runtime that was declared to berth.
func (n *Tenant) mergeEnd(h *hold) {
	r := h.reservation
	n.Borrows, n.GraceSeconds = h.OnLoan, max(n.GraceSeconds, r.Workload.GraceSeconds)
	switch {
	case r.State == Nominated: // It is not known when it will start.
	case n.EndsAt.IsZero() || r.State == Confirmed:
		n.EndsAt = r.endFrom(cmp.Or(n.StartTime, r.CreatedAt))
	}
}

func indexOfTenant(sorted []Tenant, r *Reservation) int {
	from, _ := slices.BinarySearchFunc(sorted, r.Workload.Name, func(n Tenant, name string) int { return strings.Compare(n.Name, name) })
	for i := from; i < len(sorted) && sorted[i].Name == r.Workload.Name; i++ {
		if !sorted[i].Terminating && r.owns(&Running{ID: sorted[i].ID}) {
			return i
		}
	}
	return -1
}

// outstandingStakes returns what each hold takes beyond the report, and on which nodes.
func (t *Target) outstandingStakes(holds []*hold) map[*hold][]Stake {
	stakes := map[*hold][]Stake{}
	if !t.state.spansNodes() {
		for _, h := range holds {
			for _, p := range t.podsToLay(h) {
				stakes[h] = append(stakes[h], Stake{Count: p.count, Cost: p.cost})
			}
		}
		return stakes
	}
	replay := *t
	for _, s := range replay.layHolds(slices.Clone(holds)) {
		stake := Stake{Count: s.count, Cost: s.cost}
		if s.node != noNode {
			stake.Node = t.state.nodes[s.node].Name
		}
		stakes[s.hold] = append(stakes[s.hold], stake)
	}
	return stakes
}

func (n *Tenant) addHold(h *hold, base []Share, outstanding []Stake) {
	n.Reservation = h.reservation
	for _, s := range base {
		n.Stakes = append(n.Stakes, Stake{Count: s.Replicas, Cost: s.Cost})
	}
	n.Pods, n.Stakes = max(n.Pods, h.spec.cost.Get(Pods)*int64(h.Replicas)), append(n.Stakes, outstanding...)
}

// unnamedPodsOf returns the pods that a report counts as used without naming them, and that would leave with a hold's workload.
//
// Those are the hold's base, until the report names any pod of the workload. Say that the base is 3 pods and the report then
// names 1. The other 2 may be terminating or gone, so nobody may count on their room. That stays so once the named pod is taken out as a victim.
func (s *reportState) unnamedPodsOf(h *hold) []Share {
	named := cmp.Or(s.asReported, s).runningNamed(h.workload().Name)
	if h.reservation.State == Nominated || slices.ContainsFunc(named, h.reservation.owns) {
		return nil
	}
	return h.Base
}
