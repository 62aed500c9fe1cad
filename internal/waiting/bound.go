package waiting

import (
	"cmp"
	"math"
	"slices"

	"github.com/berth/berth/fleet"
)

// The bound says how many replicas could fit at the very most, so that a hopeless try is
// never started. It adds to a target's free room all that has a lower priority or is
// terminating, unless it has opted out. It ignores nodes, gangs and budgets, which only lower the count. Quotas
// count only for a waiter that does not preempt, since evictions can free them too.
//
// Take a target of 8 CPU on which 2 are free, 2 run at priority 0 and 4 at priority 50.
// A waiter that asks for 3 CPU a replica gets at most 0 replicas there if it does not
// preempt, 1 at priority 10, and 2 at priority 100.

// neverPreempts is the priority of a demand that can use only free room.
const neverPreempts = math.MinInt32

var emptyFleet = fleet.NewSnapshot()

// demand is what one replica asks for. Waiters that ask for the same share one, so that
// ten thousand like waiters cost a change to the fleet as much as one.
type demand struct {
	key  demandKey
	cost fleet.Resources
	// newcomer asks for the same, and has nothing anywhere. It measures quotas.
	newcomer *fleet.Ask
	// waiters counts those that share it.
	waiters int
	// most is never less than the replicas that fit in the whole fleet.
	most int64
	// promising are the targets that loosened in the latest change, and may take a replica.
	promising []*fleet.Target
}

type demandKey struct {
	cost, namespace, priorityClass string
	priority                       int32
}

// bound keeps the demands, and what it has worked out about each target.
type bound struct {
	demands map[demandKey]*demand
	targets map[string]*reclaimable
	// optOutCeiling is the priority from which opt-outs stop no preemptor, or nil.
	optOutCeiling *int32
}

// reclaimable is the room that a target would have if workloads left, lowest priority first.
type reclaimable struct {
	target *fleet.Target
	free   fleet.Resources
	// limitsPods is not set where the target lists no pod slots, and so has any number.
	limitsPods bool
	// levels is nil until a preemptor asks, since it takes a look at every pod.
	levels        []level
	optOutCeiling *int32
}

// level is the room on a target once everything up to a priority has left.
type level struct {
	priority int64
	room     fleet.Resources
}

// add counts a waiter, and returns its demand.
func (b *bound) add(w *Waiter) *demand {
	var cost fleet.Resources
	for _, pods := range w.Workload.Shares(1) {
		cost = cost.Add(pods.Cost.Times(pods.Replicas))
	}
	key := demandKey{cost.String(), w.Workload.Namespace, w.Workload.PriorityClassName, neverPreempts}
	if w.Preempts {
		key.priority = w.Workload.Priority
	}
	if b.demands == nil {
		b.demands, b.targets = map[demandKey]*demand{}, map[string]*reclaimable{}
	}
	if b.demands[key] == nil {
		nameless := &fleet.Workload{ID: fleet.ID{Namespace: key.namespace}, PriorityClassName: key.priorityClass, Components: w.Workload.Components}
		b.demands[key] = &demand{key: key, cost: cost, newcomer: emptyFleet.Ask(nameless, false), most: fleet.Unlimited}
	}
	b.demands[key].waiters++
	return b.demands[key]
}

func (b *bound) remove(d *demand) {
	d.waiters--
	if d.waiters == 0 {
		delete(b.demands, d.key)
	}
	if len(b.demands) == 0 {
		clear(b.targets)
	}
}

// loosen takes in the targets that may have more room than before. Each adds all that it
// could take to most, which is too much but needs no memory of what it could take before.
func (b *bound) loosen(targets []*fleet.Target) {
	rooms := make([]*reclaimable, len(targets))
	for i, t := range targets {
		rooms[i] = b.roomOf(t)
	}
	for _, d := range b.demands {
		d.promising = nil
		for _, room := range rooms {
			if replicas := room.replicasOf(d); replicas > 0 {
				d.promising = append(d.promising, room.target)
				d.most = min(d.most+replicas, fleet.Unlimited)
			}
		}
	}
}

// couldFit reports whether the fleet could take so many replicas. When it could not, the
// count is kept, and answers until enough targets have loosened.
func (b *bound) couldFit(snapshot *fleet.Snapshot, d *demand, replicas int32) bool {
	if d.most < int64(replicas) {
		return false
	}
	var total int64
	for _, t := range snapshot.Targets() {
		total += b.roomOf(t).replicasOf(d)
		if total >= int64(replicas) {
			return true
		}
	}
	d.most = total
	return false
}

func (b *bound) roomOf(t *fleet.Target) *reclaimable {
	known := b.targets[t.Name()]
	if known == nil || known.target != t {
		known = &reclaimable{target: t, free: t.Free().Add(t.Promised()).Add(t.Report().Headroom), optOutCeiling: b.optOutCeiling}
		_, known.limitsPods = t.Allocatable().Lookup(fleet.Pods)
		b.targets[t.Name()] = known
	}
	return known
}

func (r *reclaimable) replicasOf(d *demand) int64 {
	room, replicas := r.below(d.key.priority), int64(fleet.Unlimited)
	for resource, amount := range d.cost.All() {
		if amount > 0 && (resource != fleet.Pods || r.limitsPods) && !slices.Contains(r.target.Report().Uncounted, resource) {
			replicas = min(replicas, room.Get(resource)/amount)
		}
	}
	if replicas > 0 && d.key.priority == neverPreempts && len(r.target.Report().Quotas) > 0 {
		return min(replicas, int64(d.newcomer.Room(r.target).Quota))
	}
	return replicas
}

// below returns the room once everything of a lower priority has left.
func (r *reclaimable) below(priority int32) fleet.Resources {
	if priority == neverPreempts {
		return r.free
	}
	if r.levels == nil {
		r.levels = levelsOf(r.target, r.free, r.optOutCeiling)
	}
	above, _ := slices.BinarySearchFunc(r.levels, int64(priority), func(l level, priority int64) int { return cmp.Compare(l.priority, priority) })
	return r.levels[above-1].room
}

// levelsOf returns the levels in rising order. The first, below every priority, is the
// free room with that of the terminating pods.
func levelsOf(t *fleet.Target, free fleet.Resources, optOutCeiling *int32) []level {
	const leaving = math.MinInt64
	priorityOf := func(tenant fleet.Tenant) int64 {
		switch {
		case tenant.Terminating:
			return leaving
		case !tenant.NeverEvict, tenant.Reservation != nil && tenant.Reservation.State == fleet.Nominated:
			return int64(tenant.Priority)
		case optOutCeiling == nil:
			return math.MaxInt64
		}
		return max(int64(tenant.Priority), int64(*optOutCeiling)-1)
	}
	tenants := t.Tenants()
	slices.SortFunc(tenants, func(a, b fleet.Tenant) int { return cmp.Compare(priorityOf(a), priorityOf(b)) })
	levels := []level{{leaving, free}}
	for _, tenant := range tenants {
		if last := levels[len(levels)-1]; last.priority != priorityOf(tenant) {
			levels = append(levels, level{priorityOf(tenant), last.room})
		}
		last := &levels[len(levels)-1]
		for _, pods := range tenant.Stakes {
			last.room = last.room.Add(pods.Cost.Times(pods.Count))
		}
	}
	return levels
}
