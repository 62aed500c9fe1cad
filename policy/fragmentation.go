package policy

import (
	"cmp"

	"github.com/berth/berth/fleet"
)

const fragmentationName = "fragmentation"

// fragmentation prefers the targets where the workload leaves the fewest devices unusable. See [fleet.Fragmentation].
type fragmentation struct{}

// wasteRanking is what the plugin has measured in one cycle.
type wasteRanking struct {
	measure *fleet.Fragmentation
	// fits are in the order of [Cycle.Feasible].
	fits []deviceFit
	best deviceFit
	// least and most bound the waste that the fits add.
	least, most float64
}

var wasteKey = NewStateKey[*wasteRanking](fragmentationName)

// deviceFit is the waste of a target that takes as many of the replicas as it can.
type deviceFit struct {
	fleet.Waste
	// partial says that the target cannot take them all.
	partial bool
}

func (f deviceFit) compare(o deviceFit) int {
	switch {
	case f.partial == o.partial:
		return compareWaste(f.Waste, o.Waste)
	case f.partial:
		return 1
	}
	return -1
}

// compareWaste breaks a tie by best fit, which keeps the largest nodes for sizes that the mix has not seen yet.
func compareWaste(a, b fleet.Waste) int {
	if a.Added != b.Added {
		return cmp.Compare(a.Added, b.Added)
	}
	return cmp.Or(cmp.Compare(a.Left, b.Left), cmp.Compare(a.CPULeft, b.CPULeft))
}

func (fragmentation) Name() string { return fragmentationName }

// PreScore stands aside on a fleet without devices.
func (fragmentation) PreScore(c *Cycle) error {
	measure := c.Ask.Fragmentation()
	if measure == nil || len(c.feasible) == 0 {
		return ErrSkip
	}
	r := &wasteRanking{measure: measure, fits: make([]deviceFit, len(c.feasible))}
	for i, candidate := range c.feasible {
		if err := c.checkpointAt(i); err != nil {
			return err
		}
		replicas := c.mostReplicasOn(candidate)
		fit := deviceFit{measure.Of(candidate.Target, replicas), replicas < c.Workload.Replicas}
		if i == 0 {
			r.best, r.least, r.most = fit, fit.Added, fit.Added
		} else if fit.compare(r.best) < 0 {
			r.best = fit
		}
		r.fits[i], r.least, r.most = fit, min(r.least, fit.Added), max(r.most, fit.Added)
	}
	wasteKey.Set(c, r)
	return nil
}

func (c *Cycle) mostReplicasOn(candidate *Candidate) int32 {
	return min(candidate.Room.Available(), c.Workload.Replicas)
}

// wasteOn returns the waste of some replicas on a candidate, and measures only what PreScore has not.
func (c *Cycle) wasteOn(r *wasteRanking, candidate *Candidate, replicas int32) fleet.Waste {
	if candidate.rejection == nil && replicas == c.mostReplicasOn(candidate) {
		return r.fits[candidate.feasibleIndex].Waste
	}
	return r.measure.Of(candidate.Target, replicas)
}

// Score gives the best targets 100 and all others at most 50. A small difference in waste adds up over
// thousands of pods, so it must not be lost to rounding, or to the scores that spread load.
//
// A target that the workload is on gets 100 too, since less waste is no reason to move what runs.
func (fragmentation) Score(c *Cycle, candidate *Candidate) (int64, error) {
	r, _ := wasteKey.Get(c)
	fit := r.fits[candidate.feasibleIndex]
	switch {
	case fit == r.best || candidate.Room.Present:
		return MaxScore, nil
	case r.most == r.least:
		return MaxScore / 2, nil
	}
	return int64(MaxScore / 2 * (r.most - fit.Added) / (r.most - r.least)), nil
}
