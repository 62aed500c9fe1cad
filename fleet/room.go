package fleet

import (
	"math"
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
	if room, answered := a.quickRoom(t); answered {
		return room
	}
	t = t.promoting(a.nomination)
	room := a.room(t)
	if t.firm != nil {
		room.Headroom = max(0, room.Capacity-a.room(t.firm()).Capacity)
	}
	if allowed := allowedBy(a.marks, t.name); allowed < Unlimited {
		room.Capacity, room.Headroom, room.Preempted = min(room.Capacity, allowed), 0, true
	}
	return room
}

func (a *Ask) room(t *Target) Room {
	var room Room
	room.Has, room.Present = a.has(t)
	old, slots := a.standing.on(t.name), a.claimed.on(t.name)
	credit := a.credit(t, old)
	var free Resources // of the slots
	if slots != nil {
		free = t.site.chargeOf(slots, t.holds).outstanding
		room.Slots = clampReplicas(free.Get(Pods) / max(1, a.shape.cost.Get(Pods)))
	}
	simpleClaim := old == nil && !t.site.spansNodes() && len(t.site.quotas) == 0 && a.Admitted(t)
	claimedAlready := a.draft.Advance && t.site.spansNodes() && t.sharesSlots(a.hold(t.name, 0))
	if slots != nil && !simpleClaim || old != nil && old.entangled() || claimedAlready {
		// Slots and their claimants pay for each other, which no formula shows.
		room.Capacity = a.searchCapacity(t, clampReplicas(t.room.Add(t.outstanding).Add(credit).holds(a.shape.cost)))
		room.Quota = a.search(t, Unlimited, func(rest, after *Target) bool { return t.quotaMisfit(rest, after) == nil })
		return room
	}

	var paid Resources // by the hold that would be replaced
	if old != nil {
		paid = t.site.chargeOf(old, t.holds).outstanding
	}
	room.Capacity = a.capacity(t, credit.Add(paid).Add(free))
	room.Quota = Unlimited
	for i, left := range t.site.quotas {
		if !t.site.limits(i, &a.draft.Workload) {
			continue
		}
		budget := left.Sub(t.quotaCharge[i]).Add(credit)
		if old != nil && t.site.limits(i, old.workload()) {
			budget = budget.Add(paid)
		}
		room.Quota = min(room.Quota, clampReplicas(budget.holds(a.shape.cost.within(left))))
	}
	return room
}

// credit returns what the report already shows of the workload.
func (a *Ask) credit(t *Target, old *hold) Resources {
	if old == nil && len(a.assigned) == 0 && !a.draft.Advance && !a.runsOn(t) {
		return Resources{}
	}
	return t.site.chargeOf(a.hold(t.name, Unlimited), t.holds).credit
}

// capacity returns the replicas that fit into the free room and the workload's own.
func (a *Ask) capacity(t *Target, own Resources) int32 {
	limit := clampReplicas(t.room.Add(own).holds(a.shape.cost))
	switch {
	case !t.site.spansNodes() && a.Admitted(t), len(a.shape.parts) == 0:
		return limit
	case !t.site.spansNodes():
		return clampReplicas(own.holds(a.shape.cost))
	case !own.IsZero() || len(a.shape.parts) > 1:
		return a.searchCapacity(t, limit)
	}
	p := &a.shape.parts[0]
	var count int64
	for i, room := range t.nodeRoom {
		if n := room.holds(p.cost); n > 0 && p.admits(&t.site.nodes[i]) {
			count = add(count, n)
		}
	}
	return min(limit, clampReplicas(count/p.count))
}

func (a *Ask) searchCapacity(t *Target, limit int32) int32 {
	return a.search(t, limit, func(_, after *Target) bool { return t.capacityMisfit(after, a.shape) == nil })
}

// search finds the most replicas, up to limit, that leave the target acceptable.
//
// It bisects, although on several nodes first-fit can find a place for 3 replicas and
// none for 2: the count decides which running pod is resized into which component, and how
// the unclaimed slots are split. So it tries the count that the workload asks for first.
// The result reaches that count exactly if [Snapshot.Check] grants it.
func (a *Ask) search(t *Target, limit int32, accepts func(rest, after *Target) bool) int32 {
	rest, old := t.without(a.standing.reservation), a.standing.on(t.name)
	fits := func(replicas int32) bool {
		h := a.hold(t.name, replicas)
		return old.contains(h) || accepts(rest, rest.with(h))
	}
	var least int32
	if asked := a.draft.Workload.Replicas; t.site.spansNodes() && asked > 0 && asked < limit {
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
	if len(t.site.nodes) > 0 {
		return a.shape.finds(t.site.nodes, func(p *part, n *node) bool { return n.capacity.Covers(p.cost) && p.admits(n) })
	}
	for _, need := range a.shape.cost.amounts {
		if have, listed := t.site.allocatable.Lookup(need.name()); add(have, t.site.report.Headroom.get(need.key)) < need.value && (listed || need.name() != Pods) {
			return false
		}
	}
	return true
}

// Lacks names a resource of which the target's free room has too little for one
// more replica. It is empty where the room is there, but spread over nodes.
func (a *Ask) Lacks(t *Target) string {
	for _, need := range a.shape.cost.amounts {
		if need.value > t.room.get(need.key) {
			return need.name()
		}
	}
	return ""
}
