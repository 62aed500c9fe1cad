package fleet

import (
	"cmp"
	"slices"
	"time"
)

// Holder is a workload that has some of what another one is missing on a target.
type Holder struct {
	ID
	// Reservation is its hold, nomination, booking or gathering. It is nil if the workload only runs.
	Reservation *Reservation
	Terminating bool
	// Replicas are those of its reservation there, or else its pods.
	Replicas int32
	// Holds is how much it has of the missing resources.
	Holds Resources
}

// Holders returns who has what [Ask.Missing] names, the largest share of the target first. It also
// returns how much of those resources the report counts as used without saying by whom.
//
// Say that a GPU is missing, that one workload runs on 6 GPUs, and that fifteen hold only CPU. Then
// there is one holder. If it is a quota that lacks the GPU, only workloads under that quota count.
// An advance reservation holds its idle slots, and each of its claimants is a holder of its own.
func (a *Ask) Holders(t *Target, replicas int32, now time.Time) (holders []Holder, unnamed Resources) {
	shortage := a.Shortage(t, replicas)
	missingRoom := a.missingRoom(t, shortage)
	unnamed = t.state.occupied.Sub(t.state.runningSum)
	for _, n := range t.Tenants() {
		if h := compileReservation(n.Reservation).holdOn(t.name); h != nil && !t.state.names(h) {
			base, _ := totalOf(batchesOf(h.Base))
			unnamed = unnamed.Sub(base)
		}
		if a.isOwn(&n) {
			continue
		}
		all, usable := a.roomOfTenant(t, &n)
		holder := Holder{ID: n.ID, Reservation: n.Reservation, Terminating: n.Terminating, Replicas: clampReplicas(n.Pods), Holds: usable.restrictTo(missingRoom)}
		for i, lacking := range shortage.Quotas {
			if t.state.report.Quotas[i].Applies(n.Namespace, n.PriorityClassName) {
				holder.Holds = holder.Holds.Max(all.restrictTo(lacking))
			}
		}
		if reserved := n.Reservation.On(t.name); reserved != nil {
			holder.Replicas = reserved.Replicas
		}
		holders = append(holders, holder)
	}
	for _, h := range t.state.calendar.entriesExcept(func(r *Reservation) bool { return !a.runsInto(r, now) }) {
		holders = append(holders, Holder{ID: h.workload().ID, Reservation: h.reservation, Replicas: h.Replicas, Holds: h.room().restrictTo(missingRoom)})
	}
	return largestFirst(holders, t.state.allocatable), unnamed.restrictTo(missingRoom).nonZero()
}

// names reports whether the report names any pod of a hold's workload.
func (s *reportState) names(h *hold) bool {
	return slices.ContainsFunc(s.runningNamed(h.workload().Name), h.reservation.owns)
}

// isOwn reports whether a tenant's room is there for the workload to use: it is the workload itself, or the reservation that it claims.
func (a *Ask) isOwn(n *Tenant) bool {
	claimed := a.claimed.reservation
	return !n.Terminating && n.Matches(a.proposed.Workload.ID) || claimed != nil && n.ID == claimed.Workload.ID
}

// roomOfTenant returns all that a tenant takes, and the part of it on nodes that the workload could use.
func (a *Ask) roomOfTenant(t *Target, n *Tenant) (all, usable Resources) {
	for _, stake := range n.Stakes {
		all.accumulate(stake.Cost, stake.Count)
		node := t.state.nodeNamed(stake.Node)
		if node == noNode || slices.ContainsFunc(a.spec.components, func(c componentSpec) bool { return c.admits(&t.state.nodes[node]) }) {
			usable.accumulate(stake.Cost, stake.Count)
		}
	}
	return all, usable
}

// runsInto reports whether a booking or a gathering is another's, and may need its room before the workload has ended.
func (a *Ask) runsInto(r *Reservation, now time.Time) bool {
	w := &a.proposed.Workload
	isClaimed := r.Advance && r.Workload.Namespace == w.Namespace && r.Workload.Name == w.Claim
	if isClaimed || r.Workload.Matches(w.ID) || slices.Contains(a.future, r) {
		return false
	}
	end := now.Add(seconds(w.MaxRuntimeSeconds) + seconds(w.GraceSeconds))
	return w.MaxRuntimeSeconds == 0 || r.StartsAt.IsZero() || end.After(r.StartsAt)
}

// largestFirst drops the holders that have nothing, and orders the rest by their largest share of any resource.
func largestFirst(holders []Holder, capacity Resources) []Holder {
	for i := range holders {
		holders[i].Holds = holders[i].Holds.nonZero()
	}
	holders = slices.DeleteFunc(holders, func(h Holder) bool { return h.Holds.IsZero() })
	shareOf := func(h *Holder) (share float64) {
		for name, amount := range h.Holds.All() {
			share = max(share, float64(amount)/float64(max(1, capacity.Get(name))))
		}
		return share
	}
	slices.SortStableFunc(holders, func(a, b Holder) int { return cmp.Or(cmp.Compare(shareOf(&b), shareOf(&a)), a.Compare(b.ID)) })
	return holders
}
