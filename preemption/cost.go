package preemption

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
)

// cost ranks a set of victims. Lower is better.
type cost struct {
	// violations counts the disruptions beyond a budget.
	violations int64
	// byPriority counts the replicas per priority, highest first.
	byPriority []priorityCount
	// pinned counts the replicas that can run on no other node.
	pinned int64
	// work is how long the victims have run, in replica-seconds.
	work  int64
	names []fleet.ID // sorted
}

type priorityCount struct {
	priority int32
	replicas int64
}

func (c cost) replicasAt(priority int32) int64 {
	for _, l := range c.byPriority {
		if l.priority == priority {
			return l.replicas
		}
	}
	return 0
}

func (c *cost) addReplicas(priority int32, replicas int64) {
	i, found := slices.BinarySearchFunc(c.byPriority, priority, func(l priorityCount, priority int32) int { return cmp.Compare(priority, l.priority) })
	if !found {
		c.byPriority = slices.Insert(c.byPriority, i, priorityCount{priority: priority})
	}
	c.byPriority[i].replicas += replicas
}

// compareHarm compares all but the names.
func (c cost) compareHarm(o cost) int {
	if c.violations != o.violations {
		return cmp.Compare(c.violations, o.violations)
	}
	byPriority := slices.CompareFunc(c.byPriority, o.byPriority, func(a, b priorityCount) int {
		return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(a.replicas, b.replicas))
	})
	return cmp.Or(byPriority, cmp.Compare(c.pinned, o.pinned), cmp.Compare(c.work, o.work))
}

func (c cost) compare(o cost) int {
	if harm := c.compareHarm(o); harm != 0 {
		return harm
	}
	return slices.CompareFunc(c.names, o.names, fleet.ID.Compare)
}

// top returns the replicas of the highest priority. A cost that has none has the lowest.
func (c cost) top() priorityCount {
	if len(c.byPriority) == 0 {
		return priorityCount{priority: math.MinInt32}
	}
	return c.byPriority[0]
}

// add adds a number of times another cost, except for its violations and its names.
func (c *cost) add(o cost, times int64) {
	if times == 0 {
		return
	}
	for _, l := range o.byPriority {
		c.addReplicas(l.priority, times*l.replicas)
	}
	c.pinned, c.work = c.pinned+times*o.pinned, c.work+times*o.work
}

// vector returns the harm as numbers to compare in order, with one for each of some priorities. The last
// counts the bin, so that fewer bins win a tie.
func (c cost) vector(priorities []priorityCount) []int64 {
	v := append(make([]int64, 0, len(priorities)+4), c.violations)
	for _, l := range priorities {
		v = append(v, c.replicasAt(l.priority))
	}
	return append(v, c.pinned, c.work, 1)
}

func (c cost) sortNames() { slices.SortFunc(c.names, fleet.ID.Compare) }

// harmOf is costOf without the violations.
func (s *search) harmOf(units ...evictionUnit) (total cost) {
	for _, u := range units {
		for _, v := range u.victims {
			total.addReplicas(v.Priority, v.count)
			total.pinned += v.count * oneIf(v.Pinned)
			total.work += s.workOf(v)
			total.names = append(total.names, v.ID)
		}
	}
	total.sortNames()
	return total
}

func (s *search) costOf(units ...evictionUnit) cost {
	total := s.harmOf(units...)
	for _, d := range s.disruptionsOf(units...) {
		total.violations += max(0, d.pods-d.allowed)
	}
	return total
}

func (s *search) workOf(v victimPods) (work int64) {
	// Even a claimant that has only just started is a greater loss than an unclaimed slot.
	work = v.count * oneIf(v.inSlotsOf != nil)
	if v.stake != nil {
		return work + v.count*s.age(v.stake.StartTime)
	}
	for _, stake := range v.Stakes {
		work += stake.Count * s.age(stake.StartTime)
	}
	return work
}

// age is in seconds, and within a range that keeps sums of it from overflowing.
// What has not started, or does not say when it did, has lost nothing.
func (s *search) age(started time.Time) int64 {
	const oldest = 1 << 32
	if started.IsZero() {
		return 0
	}
	return min(max(0, s.cycle.Now.Unix()-started.Unix()), oldest)
}

// sortCostliestFirst puts units in the order in which they are best spared.
func (s *search) sortCostliestFirst(units []evictionUnit) {
	type ranked struct {
		evictionUnit
		cost cost
	}
	all := make([]ranked, len(units))
	for i, u := range units {
		if s.stopped() {
			return
		}
		all[i] = ranked{u, s.costOf(u)}
	}
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Compare(0, a.cost.compare(b.cost)) })
	for i := range all {
		units[i] = all[i].evictionUnit
	}
}
