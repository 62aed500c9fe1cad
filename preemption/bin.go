package preemption

import (
	"slices"
	"sort"
	"sync"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// bin is a place where evictions make seats: a node, where a seat is room for one more pod, or a
// whole target, where it is room for one more replica.
type bin struct {
	candidate *policy.Candidate
	target    *fleet.Target
	// node is nil for a whole target.
	node *fleet.NodeRoom
	// lacking returns the room that must be freed for a number of seats, and needs all that must be, quotas included.
	lacking func(seats int) fleet.Resources
	needs   func(seats int) []roomNeed
	// choices returns all that may be evicted to meet the needs. That takes a look at every pod.
	choices func() []evictionChoice
	// running gives a first bound without that look. It is of no use if hasHolds, since holds can be victims too.
	running  []*fleet.Running
	hasHolds bool
}

func (b *bin) nodeName() string {
	if b.node == nil {
		return ""
	}
	return b.node.Name
}

// binsOf returns the bins of a candidate that has room for some replicas already.
//
// A target with several nodes is also limited by its totals and its quotas. Its bins stand for whichever
// keeps the next replica out. So they may promise more than is true, and never less.
func (s *search) binsOf(p *plan, c *policy.Candidate, has int32) []*bin {
	t := s.candidateUnder(p, c)
	if t.SpansNodes() {
		shortage := s.cycle.Ask.Shortage(t, has+1)
		s.unproved = s.unproved || !shortage.Exact
		if shortage.Stranded > 0 && s.cycle.Ask.Cost().Get(fleet.Pods) == 1 {
			return s.nodeBins(p, c, shortage, nil)
		}
	}
	return []*bin{s.targetBin(p, c, has)}
}

func (s *search) targetBin(p *plan, c *policy.Candidate, has int32) *bin {
	t := s.candidateUnder(p, c)
	shortage := func(seats int) fleet.Shortage { return s.cycle.Ask.Shortage(t, has+int32(seats)) }
	b := &bin{candidate: c, target: t, running: t.Report().Running, hasHolds: hasHolds(t)}
	b.choices = sync.OnceValue(func() []evictionChoice { return s.choicesOn(p, t) })
	b.needs = func(seats int) []roomNeed { return needsOf(t, shortage(seats)) }
	b.lacking = func(seats int) fleet.Resources {
		if lacking := s.cycle.Ask.Lacking(t, has+int32(seats)); !lacking.IsZero() {
			return lacking
		}
		return shortage(seats).Total
	}
	return b
}

// nodeBins returns the nodes that could take the stranded pods of a shortage. Their victims must also meet the
// target's needs, if any are given, and for those can be on any node.
func (s *search) nodeBins(p *plan, c *policy.Candidate, shortage fleet.Shortage, targetNeeds []roomNeed) []*bin {
	t, running := s.candidateUnder(p, c), map[string][]*fleet.Running{}
	for _, r := range t.Report().Running {
		running[r.Node] = append(running[r.Node], r)
	}
	all := sync.OnceValue(func() []evictionChoice { return s.choicesOn(p, t) })
	byNode := sync.OnceValue(func() map[string][]evictionChoice { return choicesByNode(t, all()) })
	bins := make([]*bin, len(shortage.Nodes))
	for i := range shortage.Nodes {
		node := &shortage.Nodes[i]
		b := &bin{candidate: c, target: t, node: node, running: running[node.Name], hasHolds: hasHolds(t)}
		b.lacking = func(seats int) fleet.Resources { return node.Lacks(shortage.PodCost.Times(int64(seats))) }
		b.choices = func() []evictionChoice { return byNode()[node.Name] }
		b.needs = func(seats int) []roomNeed { return []roomNeed{{amount: b.lacking(seats), node: node.Name}} }
		if slices.ContainsFunc(targetNeeds, func(n roomNeed) bool { return n.quota != nil || !b.lacking(1).Covers(n.amount) }) {
			ownNeeds := b.needs
			b.choices, b.needs = all, func(seats int) []roomNeed { return append(ownNeeds(seats), targetNeeds...) }
		}
		bins[i] = b
	}
	return bins
}

func hasHolds(t *fleet.Target) bool {
	for range t.Reservations() {
		return true
	}
	return false
}

// mostSeats returns how many seats, up to a limit, a bin has once all of some evictables have gone.
func (b *bin) mostSeats(e evictables, limit int) int {
	// Most bins have few, so doubling finds the range sooner than a bisection from the limit would.
	low, high := 0, 1
	for high <= limit && e.canFree(b.lacking(high)) {
		low, high = high, 2*high
	}
	return low + sort.Search(min(high-1, limit)-low, func(more int) bool { return !e.canFree(b.lacking(low + more + 1)) })
}

// seatOption is a number of seats in one bin, with a cost that is never too high. It is worked out in
// up to three steps, each dearer than the last, and only as far as the search comes to need it.
type seatOption struct {
	seats int
	cost  cost
	stage optionStage
	// picks are the victims, once it is solved.
	picks []pick
}

type optionStage uint8

const (
	// fromRunning is a lower bound that has looked only at the running pods' sizes and priorities.
	fromRunning optionStage = iota
	// fromChoices is a lower bound that knows protections, gangs and budgets too.
	fromChoices
	// solved is the cost of the best victims.
	solved
)

// optionsFor returns lower bounds for 1 seat, for the most, and for every stride-th number between.
func (b *bin) optionsFor(e evictables, stage optionStage, most, stride int) []seatOption {
	var options []seatOption
	for seats := 1; seats <= most; seats = min((seats/stride+1)*stride, max(most, seats+1)) {
		if bound, possible := e.lowerBound(b.lacking(seats)); possible {
			options = append(options, seatOption{seats: seats, cost: bound, stage: stage})
		}
	}
	return options
}
