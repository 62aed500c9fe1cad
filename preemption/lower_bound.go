package preemption

import (
	"cmp"
	"math"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// boundedCandidate is a candidate with the replicas that it should take, and the least that this can cost.
type boundedCandidate struct {
	*policy.Candidate
	replicas int32
	bound    cost
}

// rankCandidates returns the candidates where evictions may help, lowest bound first.
func (s *search) rankCandidates(p *plan, refused policy.Placement) []boundedCandidate {
	ranked := make([]boundedCandidate, 0, len(s.candidates))
	var scratch []runningPods
	for _, c := range s.candidates {
		if s.stopped() {
			return nil
		}
		o := boundedCandidate{Candidate: c, replicas: s.replicasWanted(p, c, refused)}
		t, possible := s.candidateUnder(p, c), true
		if s.usableRoom(p, c) < o.replicas {
			scratch = s.runningPodsOn(t, scratch[:0])
			o.bound, possible = lowerBound(scratch, s.leastToFree(p, c, t, o.replicas))
		} else if s.cycle.Eviction.Required == nil {
			possible = false // it has the room already, so evicting there cannot help
		}
		if possible {
			ranked = append(ranked, o)
		}
	}
	slices.SortStableFunc(ranked, func(a, b boundedCandidate) int { return a.bound.compareHarm(b.bound) })
	return ranked
}

// onePod is the pod slot that any victim frees.
var onePod = fleet.CostOf(&fleet.Running{Replicas: 1})

// leastToFree returns room that the running pods among the victims on a candidate must free.
// A cure takes at least one pod, unless a hold or a victim elsewhere could be what cures it.
func (s *search) leastToFree(p *plan, c *policy.Candidate, future *fleet.Target, replicas int32) fleet.Resources {
	lacking := s.cycle.Ask.Lacking(future, replicas)
	if !lacking.IsZero() || len(p.units) > 0 || !s.uncured(p, c) {
		return lacking
	}
	for range future.Reservations() {
		return lacking
	}
	return onePod
}

// losesTie reports whether a candidate can at best match a cost, and would then lose by its victims'
// names. A set that meets the bound has no victim elsewhere, so only the names on the target matter.
func (s *search) losesTie(p *plan, o boundedCandidate, best cost) bool {
	if len(o.bound.byPriority) == 0 || len(best.names) == 0 || o.bound.compareHarm(best) != 0 {
		return false
	}
	return !slices.ContainsFunc(s.candidateUnder(p, o.Candidate).Report().Running, func(r *fleet.Running) bool {
		return r.Priority <= o.bound.byPriority[0].priority && r.Compare(best.names[0]) <= 0
	})
}

// runningPods is a number of like pods of a lower priority than the preemptor's. It leaves out their
// protections and gangs, which can only raise the cost.
type runningPods struct {
	priority int32
	count    int64
	requests *fleet.Resources
	age      int64
	// size is the amount of the resource that is being looked at.
	size int64
}

func (r *runningPods) like(o runningPods) bool {
	return r.priority == o.priority && r.age == o.age && r.requests.Equal(*o.requests)
}

func (r *runningPods) request(resource string) int64 {
	if resource == fleet.Pods {
		return max(1, r.requests.Get(resource))
	}
	return r.requests.Get(resource)
}

func (s *search) runningPodsOn(t *fleet.Target, running []runningPods) []runningPods {
	for _, r := range t.Report().Running {
		if r.Priority >= s.cycle.Workload.Priority || r.Priority > s.maxPriority || r.Replicas == 0 {
			continue
		}
		pods := runningPods{priority: r.Priority, count: int64(r.Replicas), requests: &r.Requests, age: s.age(r.StartTime)}
		if last := len(running) - 1; last >= 0 && running[last].like(pods) {
			running[last].count += pods.count
		} else {
			running = append(running, pods)
		}
	}
	return running
}

// lowerBound returns a cost that no set of victims that frees enough can beat, or false if no set
// does. It is far cheaper than the integer program, and lets the search skip most of 5,000 nodes.
//
// Say that 7 CPU are lacking. Priority 0 has two pods of 1 CPU, and priority 1 has pods of 3, 2 and 2.
// Priority 0 frees only 2, so some of priority 1 must go. Even with all of priority 0 gone they must
// free 5, which takes at least two of them. No two free all 7, so a third pod goes too. The bound is
// two victims of priority 1 and one of priority 0. A target whose best set is one pod of priority 1
// beats that, and this one is never searched.
func lowerBound(running []runningPods, lacking fleet.Resources) (bound cost, possible bool) {
	if lacking.IsZero() {
		return cost{}, true
	}
	slices.SortFunc(running, func(a, b runningPods) int { return cmp.Compare(a.priority, b.priority) })

	// The top priority is the lowest that, with all below it, frees enough of every resource.
	top := int32(math.MinInt32)
	for resource, amount := range lacking.All() {
		freed, i := 0.0, 0
		for ; i < len(running) && freed < float64(amount); i++ {
			freed += float64(running[i].count) * float64(running[i].request(resource)) * roundUp
		}
		if freed < float64(amount) {
			return cost{}, false
		}
		top = max(top, running[i-1].priority)
	}
	first := slices.IndexFunc(running, func(r runningPods) bool { return r.priority == top })
	last := first
	for last < len(running) && running[last].priority == top {
		last++
	}

	level, lowest := running[first:last], running[0].priority
	pods := int64(1)
	for resource, amount := range lacking.All() {
		left := float64(amount)
		for i := range running[:first] {
			left -= float64(running[i].count) * float64(running[i].request(resource)) * roundUp
		}
		count, _ := takeLargest(level, resource, math.MaxInt64, left)
		pods = max(pods, count)
	}
	bound.addReplicas(top, pods)

	// Work lost matters only for a set of exactly that many pods and no others. Each pod of such a
	// set must be large enough that the largest others can make up the rest.
	for resource, amount := range lacking.All() {
		_, others := takeLargest(level, resource, pods-1, math.Inf(1))
		level = slices.DeleteFunc(level, func(r runningPods) bool { return others+float64(r.request(resource))*roundUp < float64(amount) })
	}
	slices.SortFunc(level, func(a, b runningPods) int { return cmp.Compare(a.age, b.age) })
	for _, r := range level {
		taken := min(pods, r.count)
		bound.work, pods = bound.work+taken*r.age, pods-taken
	}
	if pods > 0 { // there is no such set, so at least one more pod must go
		bound.addReplicas(lowest, 1)
		bound.work = 0
	}
	return bound, true
}

// takeLargest counts the largest pods until it has limit of them, or they free enough. It reorders running.
func takeLargest(running []runningPods, resource string, limit int64, enough float64) (pods int64, freed float64) {
	if limit == 0 {
		return 0, 0
	}
	for i := range running {
		running[i].size = running[i].request(resource)
	}
	slices.SortFunc(running, func(a, b runningPods) int { return cmp.Compare(b.size, a.size) })
	for _, r := range running {
		if pods == limit || freed >= enough || r.size == 0 {
			break
		}
		each := float64(r.size) * roundUp
		taken := min(limit-pods, int64(min(float64(r.count), math.Ceil((enough-freed)/each))))
		pods, freed = pods+taken, freed+float64(taken)*each
	}
	return pods, freed
}

// roundUp makes floating-point sums err toward more room, and so toward a lower bound.
const roundUp = 1 + 1e-12
