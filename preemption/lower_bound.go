package preemption

import (
	"cmp"
	"math"
	"slices"

	"github.com/berth/berth/fleet"
)

// evictable is a number of like things that could be evicted, as a lower bound sees them.
type evictable struct {
	count int64
	frees *fleet.Resources
	// Each costs replicas at priority, which is its highest, and loses work. With no replicas it is free.
	priority       int32
	replicas, work int64
	// size is the amount that each frees of the resource that is being looked at.
	size int64
}

func (e *evictable) amountOf(resource string) int64 {
	if resource == fleet.Pods {
		return max(1, e.frees.Get(resource))
	}
	return e.frees.Get(resource)
}

// evictables are what a lower bound is worked out from.
type evictables struct {
	list []evictable
	// firstName is the lowest name among them, or nil.
	firstName *fleet.ID
}

func (e *evictables) noteName(id *fleet.ID) {
	if e.firstName == nil || id.Compare(*e.firstName) < 0 {
		e.firstName = id
	}
}

// runningAmong returns the running pods of a lower priority than the preemptor's, up to a ceiling. It is quick because
// it leaves out their protections and gangs, which can only raise the cost. It reuses scratch.
func (s *search) runningAmong(running []*fleet.Running, ceiling int32, scratch evictables) evictables {
	e := evictables{list: slices.Grow(scratch.list[:0], len(running))}
	for _, r := range running {
		if r.Priority > ceiling || !s.outranks(r.Priority) || r.Replicas == 0 {
			continue
		}
		e.noteName(&r.ID)
		pods := evictable{count: int64(r.Replicas), frees: &r.Requests, priority: r.Priority, replicas: 1, work: s.age(r.StartTime)}
		if last := len(e.list) - 1; last >= 0 && e.list[last].priority == pods.priority && e.list[last].work == pods.work && e.list[last].frees.Equal(r.Requests) {
			e.list[last].count += pods.count
		} else {
			e.list = append(e.list, pods)
		}
	}
	return e
}

// evictablesOf returns choices with what they free on a target, or on one of its nodes.
func evictablesOf(choices []evictionChoice, target, node string) evictables {
	e := evictables{list: make([]evictable, len(choices))}
	for i := range choices {
		choice := &choices[i]
		e.noteName(&choice.cost.names[0])
		e.list[i] = evictable{count: choice.limit, frees: choice.freedOn(target, node), priority: math.MinInt32}
		if len(choice.cost.byPriority) > 0 {
			top := choice.cost.byPriority[0]
			e.list[i].priority, e.list[i].replicas, e.list[i].work = top.priority, top.replicas, choice.cost.work
		}
	}
	return e
}

// canFree reports whether all of them together free enough.
func (e evictables) canFree(lacking fleet.Resources) bool {
	for resource, amount := range lacking.All() {
		if totalOf(e.list, resource) < float64(amount) {
			return false
		}
	}
	return true
}

// shortfall is an amount of a resource that has yet to be freed.
type shortfall struct {
	resource string
	amount   float64
}

// lowerBound returns a cost that no set which frees enough can beat, or false if no set does. It is
// far cheaper than the integer program, and lets the search skip most of 5,000 nodes. It reorders the list.
//
// Say that 7 CPU are lacking. Priority 0 has two pods of 1 CPU, and priority 1 has pods of 3, 2 and 2.
// Priority 0 frees only 2, so some of priority 1 must go. Even with all of priority 0 gone they must
// free 5, which takes at least two of them. Any two free 5 at most, so both pods of priority 0 go too.
// A target whose best set is one pod of priority 1 beats that, and this one is never searched.
func (e evictables) lowerBound(lacking fleet.Resources) (bound cost, possible bool) {
	if !e.canFree(lacking) {
		return cost{}, false
	}
	slices.SortFunc(e.list, func(a, b evictable) int {
		return cmp.Or(cmp.Compare(min(a.replicas, 1), min(b.replicas, 1)), cmp.Compare(a.priority, b.priority))
	})
	short := make([]shortfall, 0, 8)
	for resource, amount := range lacking.All() {
		short = append(short, shortfall{resource, float64(amount)})
	}
	for rest := e.list; ; {
		rest = rest[:levelsNeeded(rest, short)]
		if len(rest) == 0 || rest[len(rest)-1].replicas == 0 {
			break
		}
		first := len(rest) - 1
		for first > 0 && rest[first-1].replicas > 0 && rest[first-1].priority == rest[first].priority {
			first--
		}
		bound.addLevel(rest[first:], rest[:first], short)
		rest = rest[:first]
	}
	if len(bound.byPriority) > 0 {
		bound.names = []fleet.ID{*e.firstName}
	}
	return bound, true
}

// levelsNeeded returns how much of a sorted list it takes to free enough, up to the end of a priority.
func levelsNeeded(list []evictable, short []shortfall) (length int) {
	for _, need := range short {
		i := 0
		for left := need.amount; left > 0 && i < len(list); i++ {
			left -= totalOf(list[i:i+1], need.resource)
		}
		length = max(length, i)
	}
	for length > 0 && length < len(list) && list[length-1].replicas > 0 && list[length].priority == list[length-1].priority {
		length++
	}
	return length
}

// addLevel adds the fewest of one priority that must go even if all that is cheaper does, and takes the most that they can free off short.
func (c *cost) addLevel(level, cheaper []evictable, short []shortfall) {
	var fewest int64
	for _, need := range short {
		if left := need.amount - totalOf(cheaper, need.resource); left > 0 {
			count, _ := takeLargest(level, need.resource, math.MaxInt64, left)
			fewest = max(fewest, count)
		}
	}
	if fewest == 0 {
		return
	}
	c.addReplicas(level[0].priority, sumOfLeast(level, fewest, func(e *evictable) int64 { return e.replicas }))

	// Work lost matters only for a set that has no more than that many. If they can be enough without
	// anything cheaper, each must be so large that the largest others make up the rest.
	needed, largeEnough := slices.Clone(short), level
	for i := range short {
		_, freed := takeLargest(level, short[i].resource, fewest, math.Inf(1))
		short[i].amount -= freed
	}
	areEnough := !slices.ContainsFunc(short, func(need shortfall) bool { return need.amount > 0 })
	if areEnough && (len(cheaper) == 0 || cheaper[0].replicas > 0) {
		for _, need := range needed {
			_, others := takeLargest(largeEnough, need.resource, fewest-1, math.Inf(1))
			largeEnough = moveToFront(largeEnough, func(e *evictable) bool { return others+float64(e.amountOf(need.resource))*roundUp >= need.amount })
		}
	}
	switch {
	case countOf(largeEnough) >= fewest:
		c.work += sumOfLeast(largeEnough, fewest, func(e *evictable) int64 { return e.work })
	case len(cheaper) > 0: // There is no such set, so at least one more must go, of the lowest priority that is left.
		c.addReplicas(cheaper[0].priority, 1)
	default:
		c.addReplicas(level[0].priority, 1)
	}
}

// moveToFront returns those that keep picks. The others stay in the list, behind them.
func moveToFront(list []evictable, keep func(*evictable) bool) []evictable {
	kept := 0
	for i := range list {
		if keep(&list[i]) {
			list[i], list[kept] = list[kept], list[i]
			kept++
		}
	}
	return list[:kept]
}

func countOf(list []evictable) (count int64) {
	for i := range list {
		count += list[i].count
	}
	return count
}

func totalOf(list []evictable, resource string) (freed float64) {
	for i := range list {
		freed += float64(list[i].count) * float64(list[i].amountOf(resource)) * roundUp
	}
	return freed
}

// sumOfLeast adds up the n least values. It reorders the list.
func sumOfLeast(list []evictable, n int64, value func(*evictable) int64) (sum int64) {
	for i := range list {
		list[i].size = value(&list[i])
	}
	slices.SortFunc(list, func(a, b evictable) int { return cmp.Compare(a.size, b.size) })
	for i := range list {
		taken := min(n, list[i].count)
		sum, n = sum+taken*list[i].size, n-taken
	}
	return sum
}

// takeLargest counts the largest until it has limit of them, or they free enough. It reorders the list.
func takeLargest(list []evictable, resource string, limit int64, enough float64) (count int64, freed float64) {
	if limit == 0 {
		return 0, 0
	}
	for i := range list {
		list[i].size = list[i].amountOf(resource)
	}
	slices.SortFunc(list, func(a, b evictable) int { return cmp.Compare(b.size, a.size) })
	for _, e := range list {
		if count == limit || freed >= enough || e.size == 0 {
			break
		}
		each := float64(e.size) * roundUp
		taken := min(limit-count, int64(min(float64(e.count), math.Ceil((enough-freed)/each))))
		count, freed = count+taken, freed+float64(taken)*each
	}
	return count, freed
}

// roundUp makes floating-point sums err toward more room, and so toward a lower bound.
const roundUp = 1 + 1e-12
