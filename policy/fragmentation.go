package policy

import (
	"cmp"
	"slices"

	"github.com/berth/berth/fleet"
)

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

var wasteKey = NewStateKey[*wasteRanking]("fragmentation")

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

// compareWaste breaks a tie by best fit, which keeps the larger blocks of devices whole.
func compareWaste(a, b fleet.Waste) int {
	if a.Added != b.Added {
		return cmp.Compare(a.Added, b.Added)
	}
	return cmp.Compare(a.Left, b.Left)
}

func (fragmentation) Name() string { return "fragmentation" }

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
		replicas := min(candidate.Room.Available(), c.Workload.Replicas)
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

// packsDevices reports whether [divider.leastWasteful] chooses among some targets. That takes a workload that asks
// for devices and names no division, and targets that are single nodes: a workload is not split over
// clusters to save a device. Preemption, which tries out other room than there is, does without it.
func (c *Cycle) packsDevices(targets []weightedTarget) bool {
	_, scored := wasteKey.Get(c)
	if !scored || c.preferRoom || c.Workload.Replicas < 2 || c.Workload.Placement.ReplicaScheduling != nil || !c.Ask.Cost().HasDevices() {
		return false
	}
	return !slices.ContainsFunc(targets, func(t weightedTarget) bool { return t.assumed || len(t.Target.Report().Nodes) != 1 })
}

// leastWasteful returns the nodes for the replicas that are left: as few as suffice, unless it wastes less to
// use up odd devices first. Four pods of 1 GPU take two nodes with 2 free each, and leave a node of 8 whole.
func (d *divider) leastWasteful(nodes []weightedTarget) []weightedTarget {
	r, _ := wasteKey.Get(d.cycle)
	perReplica := make([]fleet.Waste, len(d.cycle.Candidates))
	for _, node := range nodes {
		replicas := min(node.limit, d.left)
		perReplica[node.index] = r.measure.Of(node.Target, replicas)
		perReplica[node.index].Added /= float64(replicas)
	}
	byRoom := func(a, b weightedTarget) int { return cmp.Compare(min(b.limit, d.left), min(a.limit, d.left)) }
	byWaste := func(a, b weightedTarget) int { return compareWaste(perReplica[a.index], perReplica[b.index]) }

	fewest, fewestWaste := d.fillInOrder(r.measure, nodes, func(a, b weightedTarget) int { return cmp.Or(byRoom(a, b), byWaste(a, b)) })
	tightest, tightestWaste := d.fillInOrder(r.measure, nodes, func(a, b weightedTarget) int { return cmp.Or(byWaste(a, b), byRoom(a, b)) })
	// The same waste, summed in another order, can differ in its last bits.
	const rounding = 1e-9
	if fewestWaste-tightestWaste > rounding*max(fewestWaste, -fewestWaste) {
		return tightest
	}
	return fewest
}

// fillInOrder fills nodes in an order, with each one's limit set to what it gets, and returns the waste that this adds.
// The last replicas, which may not fill a node, go where just so many waste the least.
func (d *divider) fillInOrder(measure *fleet.Fragmentation, nodes []weightedTarget, order func(a, b weightedTarget) int) (filled []weightedTarget, added float64) {
	nodes = slices.SortedStableFunc(slices.Values(nodes), order)
	left := d.left
	for i, node := range nodes {
		if node.limit < left {
			added += measure.Of(node.Target, node.limit).Added
			left -= node.limit
			continue
		}
		least := measure.Of(node.Target, left)
		for _, other := range nodes[i+1:] {
			if other.limit < left {
				continue
			}
			if waste := measure.Of(other.Target, left); compareWaste(waste, least) < 0 {
				node, least = other, waste
			}
		}
		node.limit = left
		return append(nodes[:i], node), added + least.Added
	}
	return nodes, added
}
