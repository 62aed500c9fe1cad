package preemption

import (
	"cmp"
	"math"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// prospect is a candidate with the replicas that it should take, and the least that this can cost.
type prospect struct {
	*policy.Candidate
	replicas int32
	bound    cost
}

// prospects returns the candidates that may be cleared, the most promising first.
func (s *search) prospects(p *plan, short policy.Placement) []prospect {
	prospects := make([]prospect, 0, len(s.candidates))
	var scratch []load
	for _, c := range s.candidates {
		if s.stopped() {
			return nil
		}
		o := prospect{Candidate: c, replicas: s.wanted(p, c, short)}
		t, possible := s.futureOf(p, c), true
		if s.usableRoom(p, c) < o.replicas {
			scratch = s.loadsOn(t, scratch[:0])
			o.bound, possible = lowerBound(scratch, s.leastToFree(p, c, t, o.replicas))
		} else if s.cycle.Eviction.Required == nil {
			possible = false // it has the room, and that is not enough
		}
		if possible {
			prospects = append(prospects, o)
		}
	}
	slices.SortStableFunc(prospects, func(a, b prospect) int { return a.bound.compareHarm(b.bound) })
	return prospects
}

// onePod is the pod slot that any victim frees.
var onePod = fleet.CostOf(&fleet.Running{Replicas: 1})

// leastToFree returns room that the running pods among the victims on a candidate must free.
// A cure takes at least one pod, unless a hold or a victim elsewhere could be what cures it.
func (s *search) leastToFree(p *plan, c *policy.Candidate, future *fleet.Target, replicas int32) fleet.Resources {
	lacking := s.cycle.Ask.Lacking(future, replicas)
	if !lacking.IsZero() || len(p.takes) > 0 || !s.uncured(p, c) {
		return lacking
	}
	for range future.Reservations() {
		return lacking
	}
	return onePod
}

// losesTie reports whether a prospect can at most match a cost, and would then lose by its names.
// A set that meets the bound has no victim elsewhere, so only the names on the target matter.
func (s *search) losesTie(p *plan, o prospect, best cost) bool {
	if len(o.bound.levels) == 0 || len(best.names) == 0 || o.bound.compareHarm(best) != 0 {
		return false
	}
	return !slices.ContainsFunc(s.futureOf(p, o.Candidate).Report().Running, func(r *fleet.Running) bool {
		return r.Priority <= o.bound.levels[0].priority && r.Compare(best.names[0]) <= 0
	})
}

// load is like pods of a lower priority than the preemptor's. It ignores whatever
// protects them or ties them to others, which can only raise the cost.
type load struct {
	priority int32
	pods     int64
	requests *fleet.Resources
	age      int64
	// size is the amount of the resource that is being looked at.
	size int64
}

func (l *load) like(o load) bool {
	return l.priority == o.priority && l.age == o.age && l.requests.Equal(*o.requests)
}

func (l *load) of(resource string) int64 {
	if resource == fleet.Pods {
		return max(1, l.requests.Get(resource))
	}
	return l.requests.Get(resource)
}

func (s *search) loadsOn(t *fleet.Target, loads []load) []load {
	for _, r := range t.Report().Running {
		if r.Priority >= s.cycle.Workload.Priority || r.Priority > s.ceiling || r.Replicas == 0 {
			continue
		}
		l := load{priority: r.Priority, pods: int64(r.Replicas), requests: &r.Requests, age: s.age(r.StartTime)}
		if last := len(loads) - 1; last >= 0 && loads[last].like(l) {
			loads[last].pods += l.pods
		} else {
			loads = append(loads, l)
		}
	}
	return loads
}

// lowerBound returns a cost that no set of victims that frees enough can beat, or false if none does.
func lowerBound(loads []load, lacking fleet.Resources) (bound cost, possible bool) {
	if lacking.IsZero() {
		return cost{}, true
	}
	slices.SortFunc(loads, func(a, b load) int { return cmp.Compare(a.priority, b.priority) })

	// The top level is the lowest that, with all below it, frees enough of everything.
	top := int32(math.MinInt32)
	for resource, amount := range lacking.All() {
		freed, i := 0.0, 0
		for ; i < len(loads) && freed < float64(amount); i++ {
			freed += float64(loads[i].pods) * float64(loads[i].of(resource)) * roundUp
		}
		if freed < float64(amount) {
			return cost{}, false
		}
		top = max(top, loads[i-1].priority)
	}
	first := slices.IndexFunc(loads, func(l load) bool { return l.priority == top })
	last := first
	for last < len(loads) && loads[last].priority == top {
		last++
	}

	level, lowest := loads[first:last], loads[0].priority
	pods := int64(1)
	for resource, amount := range lacking.All() {
		left := float64(amount)
		for i := range loads[:first] {
			left -= float64(loads[i].pods) * float64(loads[i].of(resource)) * roundUp
		}
		count, _ := largest(level, resource, math.MaxInt64, left)
		pods = max(pods, count)
	}
	bound.count(top, pods)

	// Work decides only among sets with no further victim. In those, each pod is
	// large enough that the largest others make up the rest.
	for resource, amount := range lacking.All() {
		_, others := largest(level, resource, pods-1, math.Inf(1))
		level = slices.DeleteFunc(level, func(l load) bool { return others+float64(l.of(resource))*roundUp < float64(amount) })
	}
	slices.SortFunc(level, func(a, b load) int { return cmp.Compare(a.age, b.age) })
	for _, l := range level {
		taken := min(pods, l.pods)
		bound.work, pods = bound.work+taken*l.age, pods-taken
	}
	if pods > 0 { // there is no such set
		bound.count(lowest, 1)
		bound.work = 0
	}
	return bound, true
}

// largest takes the largest pods until it has limit of them, or enough. It reorders loads.
func largest(loads []load, resource string, limit int64, enough float64) (pods int64, freed float64) {
	if limit == 0 {
		return 0, 0
	}
	for i := range loads {
		loads[i].size = loads[i].of(resource)
	}
	slices.SortFunc(loads, func(a, b load) int { return cmp.Compare(b.size, a.size) })
	for _, l := range loads {
		if pods == limit || freed >= enough || l.size == 0 {
			break
		}
		each := float64(l.size) * roundUp
		taken := min(limit-pods, int64(min(float64(l.pods), math.Ceil((enough-freed)/each))))
		pods, freed = pods+taken, freed+float64(taken)*each
	}
	return pods, freed
}

// roundUp makes floating-point sums err toward more room, and so toward a lower bound.
const roundUp = 1 + 1e-12
