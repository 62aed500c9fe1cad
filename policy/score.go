package policy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/berth/berth/fleet"
)

// LeastAllocated prefers the targets that one more replica leaves emptiest, which spreads load.
func LeastAllocated() Plugin { return leastAllocated }

type allocationScore struct {
	name  string
	packs bool
	// weights are per resource. One that is not listed weighs 1.
	weights map[string]int64
}

var (
	leastAllocated = allocationScore{name: "least-allocated"}
	// mostAllocated prefers the fullest, which keeps large blocks of room free.
	mostAllocated = allocationScore{name: "most-allocated", packs: true}
)

type allocationArgs struct {
	Resources map[string]int64 `json:"resources"`
}

func (p allocationScore) configured(args allocationArgs) (Plugin, error) {
	for _, resource := range slices.Sorted(maps.Keys(args.Resources)) {
		if weight := args.Resources[resource]; weight < 0 || weight > MaxWeight {
			return nil, fmt.Errorf("resources.%s: the weight %d is not between 0 and %d", resource, weight, MaxWeight)
		}
	}
	p.weights = args.Resources
	return p, nil
}

func (p allocationScore) Name() string { return p.name }

// Score takes the mean free share of the resources that the workload requests,
// or of CPU and memory if it requests none.
func (p allocationScore) Score(c *Cycle, candidate *Candidate) (int64, error) {
	var free, weight float64
	count := func(resource string, cost int64) {
		if total := candidate.Target.Allocatable().Get(resource); total > 0 {
			share, listed := p.weights[resource]
			if !listed {
				share = 1
			}
			free += float64(share) * float64(max(0, candidate.Target.FreeOf(resource)-cost)) * MaxScore / float64(total)
			weight += float64(share)
		}
	}
	for resource, cost := range c.Ask.Cost().All() {
		if resource != fleet.Pods && cost > 0 {
			count(resource, cost)
		}
	}
	if weight == 0 {
		count(fleet.CPU, 0)
		count("memory", 0)
	}
	if weight == 0 {
		return 0, nil
	}
	score := min(MaxScore, int64(free/weight))
	if p.packs {
		return MaxScore - score, nil
	}
	return score, nil
}

// AvailableReplicas prefers the targets where the most replicas fit without headroom.
func AvailableReplicas() Plugin { return availableReplicas{} }

type availableReplicas struct{}

func (availableReplicas) Name() string { return "available-replicas" }

func (availableReplicas) Score(_ *Cycle, candidate *Candidate) (int64, error) {
	room := candidate.Room
	room.Capacity -= room.Headroom
	return int64(room.Available()), nil
}

func (availableReplicas) Normalize(_ *Cycle, scores []int64) error {
	if len(scores) == 0 {
		return nil
	}
	best := max(1, slices.Max(scores))
	for i := range scores {
		scores[i] = scores[i] * MaxScore / best
	}
	return nil
}

// locality prefers the targets that the workload is on.
type locality struct{}

func (locality) Name() string { return "locality" }

// PreScore stands aside for a first placement, so that its weight does not flatten the other scores.
func (locality) PreScore(c *Cycle) error {
	if !slices.ContainsFunc(c.Feasible(), func(candidate *Candidate) bool { return candidate.Room.Present }) {
		return ErrSkip
	}
	return nil
}

func (locality) Score(_ *Cycle, candidate *Candidate) (int64, error) {
	if candidate.Room.Present {
		return MaxScore, nil
	}
	return 0, nil
}
