package waiting

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
)

// The bound says how many replicas could fit at the very most, so that a hopeless try is
// never started. It adds to a target's free room all that has a lower priority, unless it has opted out, and all that is
// leaving: terminating pods, and the victims of any nomination. It leaves gangs and budgets to protected.go, and nodes to
// bound_nodes.go. Quotas count only for a waiter that does not preempt, since evictions can free them too.
//
// Take a target of 8 CPU on which 2 are free, 2 run at priority 0 and 4 at priority 50.
// A waiter that asks for 3 CPU a replica gets at most 0 replicas there if it does not
// preempt, 1 at priority 10, and 2 at priority 100.

// bound keeps the demands, and what it has worked out about each target.
type bound struct {
	demands map[demandKey]*demand
	classes map[demandKey]*sizeClass
	targets map[string]*reclaimable
	// observed is the latest snapshot, which knows the victims of nominations.
	observed *fleet.Snapshot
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
	levels []level
	bound  *bound
	// countsAsIs is for waiters that do not preempt. countsAfterEvictions is for those that do, and lasts as long as the target's report.
	countsAsIs, countsAfterEvictions *nodeCounts
}

// level is the room on a target once everything up to a priority has left.
type level struct {
	priority int64
	room     fleet.Resources
}

// add counts a waiter, and returns its demand.
func (b *bound) add(w *Waiter) *demand {
	if b.demands == nil {
		b.demands, b.classes, b.targets = map[demandKey]*demand{}, map[demandKey]*sizeClass{}, map[string]*reclaimable{}
	}
	key, cost := demandOf(w)
	if b.demands[key] == nil {
		nameless := &fleet.Workload{ID: fleet.ID{Namespace: key.namespace}, PriorityClassName: key.priorityClass, Components: w.Workload.Components}
		b.demands[key] = newDemand(key, cost, b.classOf(cost, key.priority))
		b.demands[key].newcomer = emptyFleet.Ask(nameless, false)
	}
	d := b.demands[key]
	d.waiters++
	d.class.waiters++
	return d
}

func (b *bound) classOf(cost fleet.Resources, priority int32) *sizeClass {
	cost = roundedDown(cost)
	key := demandKey{cost: cost.String(), priority: priority}
	if b.classes[key] == nil {
		class := &sizeClass{inactive: sets.New[*status](), fewestReplicas: math.MaxInt64}
		class.demand = *newDemand(key, cost, class)
		b.classes[key] = class
	}
	return b.classes[key]
}

func (b *bound) remove(d *demand) {
	d.waiters--
	if d.waiters == 0 {
		delete(b.demands, d.key)
	}
	d.class.waiters--
	if d.class.waiters == 0 {
		delete(b.classes, d.class.key)
	}
	if len(b.demands) == 0 {
		clear(b.targets)
	}
}

func (b *bound) hasPreemptors() bool {
	for key := range b.classes {
		if key.priority != neverPreempts {
			return true
		}
	}
	return false
}

// loosen takes in the targets that may have more room than before. Each adds all that it could
// take to what a class has gained, which is too much but needs no memory of what it could take before.
func (b *bound) loosen(targets []*fleet.Target) {
	rooms := make([]*reclaimable, len(targets))
	for i, t := range targets {
		rooms[i] = b.roomOf(t)
	}
	for _, class := range b.classes {
		class.loosened = nil
		for _, room := range rooms {
			if replicas := room.replicasOf(&class.demand); replicas > 0 {
				class.loosened = append(class.loosened, room)
				class.gained += replicas
			}
		}
	}
}

// couldFit reports whether the fleet could take so many replicas. The class is asked first,
// since one count of it can rule out all of its demands.
func (b *bound) couldFit(snapshot *fleet.Snapshot, d *demand, replicas int32) bool {
	needed := int64(replicas)
	return d.most() >= needed && b.reaches(snapshot, &d.class.demand, needed) && b.reaches(snapshot, d, needed)
}

// reaches counts a demand's replicas over the fleet, until it has those that are needed. If there
// are fewer, the count is kept, and answers until enough targets have loosened.
func (b *bound) reaches(snapshot *fleet.Snapshot, d *demand, needed int64) bool {
	if d.most() < needed {
		return false
	}
	var total int64
	for _, t := range snapshot.Targets() {
		total += b.roomOf(t).replicasOf(d)
		if total >= needed {
			return true
		}
	}
	d.counted, d.gainedWhenCounted = total, d.class.gained
	return false
}

// forget drops what has been worked out about some targets.
func (b *bound) forget(names []string) {
	for _, name := range names {
		delete(b.targets, name)
	}
}

func (b *bound) roomOf(t *fleet.Target) *reclaimable {
	known := b.targets[t.Name()]
	if known != nil && known.target == t {
		return known
	}
	room := &reclaimable{target: t, free: t.Free().Add(t.Promised()).Add(t.Report().Headroom), bound: b}
	_, room.limitsPods = t.Allocatable().Lookup(fleet.Pods)
	if known != nil && known.target.Report() == t.Report() {
		room.countsAfterEvictions = known.countsAfterEvictions
	}
	b.targets[t.Name()] = room
	return room
}

func (r *reclaimable) replicasOf(d *demand) int64 {
	room, replicas := r.below(d.key.priority), int64(fleet.Unlimited)
	for resource, amount := range d.cost.All() {
		if amount > 0 && (resource != fleet.Pods || r.limitsPods) && !slices.Contains(r.target.Report().Uncounted, resource) {
			replicas = min(replicas, room.Get(resource)/amount)
		}
	}
	if replicas > 0 && d.key.priority == neverPreempts && d.newcomer != nil && len(r.target.Report().Quotas) > 0 {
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
		r.levels = r.measureLevels()
	}
	above, _ := slices.BinarySearchFunc(r.levels, int64(priority), func(l level, priority int64) int { return cmp.Compare(l.priority, priority) })
	return r.levels[above-1].room
}

// isVictim reports whether a nomination evicts some of a workload's pods from the target.
func (r *reclaimable) isVictim(id fleet.ID) bool {
	return slices.ContainsFunc(r.bound.observed.MarksOn(id), func(m fleet.Mark) bool { return m.Target == r.target.Name() })
}

// measureLevels returns the levels in rising order. The first, below every priority, is the
// free room with that of the pods that are leaving.
func (r *reclaimable) measureLevels() []level {
	const leaving = math.MinInt64
	optOutCeiling := r.bound.optOutCeiling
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
	tenants := r.target.Tenants()
	// The tenants are copies. Marking them here saves looking each one up again at every step of the sort.
	for i := range tenants {
		tenants[i].Terminating = tenants[i].Terminating || r.isVictim(tenants[i].ID)
	}
	slices.SortFunc(tenants, func(a, b fleet.Tenant) int { return cmp.Compare(priorityOf(a), priorityOf(b)) })
	levels := []level{{leaving, r.free}}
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
