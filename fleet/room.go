package fleet

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// Unlimited is the replica count that stands for no limit.
const Unlimited = math.MaxInt32

// Room is how many replicas of one workload a target can carry. The limits are
// totals: they include what the workload has there, if that may stay.
type Room struct {
	// Has is the workload's current replicas there.
	Has int32
	// Capacity is the limit that the target's resources and nodes set.
	Capacity int32
	// Headroom is how much of Capacity an autoscaler has yet to add.
	Headroom int32
	// Quota is the limit that its quotas set.
	Quota int32
	// Slots is how many more replicas the advance reservation that it claims has slots for.
	Slots int32
	// Present is set where the workload is placed, even with no replicas.
	Present bool
	// Preempted is set where the workload is a victim. Capacity is then what it may keep.
	Preempted bool
}

// Total returns the most replicas that [Snapshot.Check] grants.
func (r Room) Total() int32 { return min(r.Capacity, r.Quota) }

// Available returns how many replicas fit in addition to those that are there.
func (r Room) Available() int32 { return max(0, r.Total()-r.Has) }

func clampReplicas(n int64) int32 { return int32(min(n, Unlimited)) }

// Room measures a target. On a target that has never seen the workload, and
// has no quota, it does not allocate.
func (a *Ask) Room(t *Target) Room {
	if room, answered := a.fastRoom(t); answered {
		return room
	}
	t = a.ownViewOf(t)
	room := a.measure(t)
	variants := t.variantsOrNone()
	if variants.withoutHeadroom != nil {
		room.Headroom = max(0, room.Capacity-a.measure(variants.withoutHeadroom()).Capacity)
	}
	if variants.withHoldsInPlace != nil {
		room.Capacity = max(room.Capacity, a.measure(variants.withHoldsInPlace()).Capacity)
	}
	if allowed := replicasAllowedBy(a.marks, t.name); allowed < Unlimited {
		room.Capacity, room.Headroom, room.Preempted = min(room.Capacity, allowed), 0, true
	}
	return room
}

// ownViewOf returns a target without the room that is kept for the workload itself.
func (a *Ask) ownViewOf(t *Target) *Target { return t.withoutOwn(a.future).forNominee(a.nomination) }

// measure is Room, apart from headroom and marks.
func (a *Ask) measure(t *Target) Room {
	room := a.measureNow(t)
	if emptied := t.besideBookings(&a.proposed); emptied != nil {
		room.Capacity = min(room.Capacity, max(room.Has, a.capacity(emptied, Resources{})))
	}
	return room
}

func (a *Ask) measureNow(t *Target) Room {
	t = t.openTo(&a.borrowing)
	var room Room
	room.Has, room.Present = a.currentOn(t)
	old, slots := a.standing.holdOn(t.name), a.claimedSlotsOn(t)
	covered := a.coveredOn(t, old)
	var freeSlots Resources
	if slots != nil {
		freeSlots = t.state.chargeOf(slots, t.holds).outstanding
		room.Slots = clampReplicas(freeSlots.Get(Pods) / max(1, a.spec.cost.Get(Pods)))
	}
	simpleClaim := old == nil && !t.state.spansNodes() && len(t.state.quotaLeft) == 0 && a.Admitted(t) &&
		(slots == nil || t.promises == nil && !t.MayHaveOthersInSlotsOf(slots.reservation))
	claimedAlready := a.proposed.Advance && t.state.spansNodes() && t.sharesSlots(a.holdOn(t.name, 0))
	if slots != nil && !simpleClaim || old != nil && old.involvesSlots() || claimedAlready {
		// A claimant's hold changes what its slots are charged, so the count is found by trying.
		most := t.room.Add(t.outstanding).Add(covered)
		if old != nil && old.reservation.lends() {
			most = most.Add(t.state.occupied) // Its own borrowers run in its slots.
		}
		room.Capacity = a.searchCapacity(t, clampReplicas(most.fitCount(a.spec.cost)))
		room.Quota = a.mostReplicas(t, Unlimited, func(after *Target) bool { return t.quotaMisfit(after, &a.proposed.Workload) == nil })
		return room
	}

	var paid Resources // by the hold that would be replaced
	if old != nil {
		paid = t.state.chargeOf(old, t.holds).outstanding
	}
	room.Capacity = a.capacity(t, covered.Add(paid).Add(freeSlots))
	room.Quota = Unlimited
	for i, left := range t.state.quotaLeft {
		if !t.state.quotaApplies(i, &a.proposed.Workload) {
			continue
		}
		budget := left.Sub(t.quotaCharge[i]).Add(covered)
		if old != nil && t.state.quotaApplies(i, old.workload()) {
			budget = budget.Add(paid)
		}
		room.Quota = min(room.Quota, clampReplicas(budget.fitCount(a.spec.cost.restrictTo(left))))
	}
	return room
}

// claimedSlotsOn returns the hold of the claimed reservation, or nil. It is the target's own, from which victims may have taken room.
func (a *Ask) claimedSlotsOn(t *Target) *hold {
	if a.claimed.reservation.On(t.name) == nil {
		return nil
	}
	for h := range t.holds.all() {
		if h.reservation.Advance && h.reservation.State != Nominated && h.workload().ID == a.claimed.reservation.Workload.ID {
			return h
		}
	}
	return nil
}

// coveredOn returns how much of a new hold the report would cover already, at most.
func (a *Ask) coveredOn(t *Target, old *hold) Resources {
	if old == nil && len(a.assigned) == 0 && !a.proposed.Advance && !a.runsOn(t) {
		return Resources{}
	}
	return t.state.chargeOf(a.holdOn(t.name, Unlimited), t.holds).covered
}

// capacity returns the replicas that fit into the free room plus own, which is room that only this
// workload can use: what it runs, what it holds, and the free slots that it claims.
func (a *Ask) capacity(t *Target, own Resources) int32 {
	limit := clampReplicas(t.room.Add(own).fitCount(a.spec.cost))
	switch {
	case !t.state.spansNodes() && a.Admitted(t), len(a.spec.components) == 0:
		return limit
	case !t.state.spansNodes():
		return clampReplicas(own.fitCount(a.spec.cost))
	case t.state.modelled && a.spec.ignoresLowerBounds:
		if t.modelsAllowAny(a.spec, limit) {
			return limit
		}
		return a.searchCapacity(t, limit)
	case !own.IsZero() || len(a.spec.components) > 1:
		return a.searchCapacity(t, limit)
	}
	c := &a.spec.components[0]
	var count int64
	for i, room := range t.nodeRoom {
		if n := room.fitCount(c.cost); n > 0 && c.admits(&t.state.nodes[i]) {
			count = add(count, n)
		}
	}
	return min(limit, clampReplicas(count/c.count))
}

func (a *Ask) searchCapacity(t *Target, limit int32) int32 {
	return a.mostReplicas(t, limit, func(after *Target) bool {
		return t.capacityMisfit(after.openTo(&a.borrowing), a.spec, a.claimed.reservation) == nil
	})
}

// mostReplicas finds the most replicas, up to limit, that leave the target acceptable.
//
// It bisects, although on several nodes first-fit can find a place for 3 replicas and
// none for 2: the count decides which running pod is resized into which component, and how
// the unclaimed slots are split. So it tries the count that the workload asks for first.
// The result reaches that count exactly if [Snapshot.Check] grants it.
func (a *Ask) mostReplicas(t *Target, limit int32, accepts func(after *Target) bool) int32 {
	rest, old := t.without(a.standing.reservation), a.standing.holdOn(t.name)
	fits := func(replicas int32) bool {
		h := a.holdOn(t.name, replicas)
		return old.contains(h) || accepts(rest.with(h))
	}
	var least int32
	if asked := a.proposed.Workload.Replicas; t.state.spansNodes() && asked > 0 && asked < limit {
		if fits(asked) {
			least = asked
		} else {
			limit = asked - 1
		}
	}
	if fits(limit) {
		return limit
	}
	return least + int32(sort.Search(int(limit-least), func(i int) bool { return !fits(least + int32(i+1)) }))
}

// FitsEmpty reports whether one replica would fit if nothing else were on the target.
func (a *Ask) FitsEmpty(t *Target) bool {
	if len(t.state.nodes) > 0 {
		return a.spec.findsNodes(t.state.nodes, func(c *componentSpec, n *node) bool { return n.capacity.Covers(c.cost) && c.admits(n) })
	}
	for _, need := range a.spec.cost.amounts {
		have, listed := t.state.allocatable.Lookup(need.name())
		unlimited := !listed && need.name() == Pods
		if !unlimited && add(have, t.state.report.Headroom.get(need.key)) < need.value {
			return false
		}
	}
	return true
}

// Lacks names a resource of which the target's free room has too little for one
// more replica. It is empty where the room is there, but spread over nodes.
// It prefers a name that the workload asked by to one that is only implied.
func (a *Ask) Lacks(t *Target) string {
	var implied string
	t = t.openTo(&a.borrowing)
	for _, need := range a.spec.cost.amounts {
		if need.value <= t.room.get(need.key) {
			continue
		}
		if !slices.Contains(a.proposed.Workload.ImpliedResources, need.name()) {
			return need.name()
		}
		implied = cmp.Or(implied, need.name())
	}
	if implied != "" {
		return implied
	}
	return a.needsUncounted(t)
}

func (a *Ask) needsUncounted(t *Target) string {
	if !t.hasUncounted || len(t.state.nodes) == 0 {
		return ""
	}
	for i := range a.spec.components {
		if name := a.spec.components[i].needsUncounted(&t.state.nodes[0]); name != "" {
			return name
		}
	}
	return ""
}

// fastRoom is Room for the most common case, without following a pointer: a new workload that does not
// run on the target, and a target that only its totals limit.
func (a *Ask) fastRoom(t *Target) (room Room, answered bool) {
	if !a.isNew || !t.totalsOnly || t.runningNames.mayHave(a.nameHash) {
		return room, false
	}
	room.Quota = Unlimited
	switch {
	case !a.Admitted(t):
	case t.promises.changeRoomFor(&a.borrowing):
		room.Capacity = clampReplicas(t.promises.roomFor(&a.borrowing).fitCount(a.spec.cost))
	default:
		room.Capacity = clampReplicas(t.room.fitCount(a.spec.cost))
	}
	return room, true
}
