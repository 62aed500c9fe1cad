package policy

import (
	"cmp"
	"slices"

	"github.com/berth/berth/fleet"
)

// packsDevices reports whether an aggregated workload's targets are chosen by waste itself, and not by their scores.
// A score is for as many replicas as a target can take, and marks only the best of the whole fleet. So it cannot
// say where a remainder should go, or which target is best within one rack.
//
// This is for a first placement of a workload that asks for devices, in a profile where fragmentation outweighs the other
// scores. Preemption, which tries out other room than there is, does without it.
func (c *Cycle) packsDevices(targets []weightedTarget) bool {
	var lead int64
	for _, s := range c.scorers {
		if _, isFragmentation := s.ScorePlugin.(fragmentation); isFragmentation {
			lead += s.weight
		} else {
			lead -= s.weight
		}
	}
	if lead <= 0 || c.preferRoom || !c.Ask.Cost().HasDevices() {
		return false
	}
	return !slices.ContainsFunc(targets, func(t weightedTarget) bool { return t.assumed || t.Room.Present || t.replicas > 0 })
}

// leastWasteful returns the targets for the replicas that are left: as few as suffice, unless it wastes less to
// use up odd devices first. Four pods of 1 GPU take two nodes with 2 free each, and leave a node of 8 whole.
func (d *divider) leastWasteful(targets []weightedTarget) []weightedTarget {
	r, _ := wasteKey.Get(d.cycle)
	if d.left == 1 {
		chosen, _ := d.fillInOrder(r, targets)
		return chosen
	}
	perReplica := make([]fleet.Waste, len(d.cycle.Candidates))
	for _, t := range targets {
		replicas := min(t.limit, d.left)
		perReplica[t.index] = d.cycle.wasteOn(r, t.Candidate, replicas)
		perReplica[t.index].Added /= float64(replicas)
	}
	byRoom := func(a, b weightedTarget) int { return cmp.Compare(min(b.limit, d.left), min(a.limit, d.left)) }
	byWaste := func(a, b weightedTarget) int { return compareWaste(perReplica[a.index], perReplica[b.index]) }
	sorted := func(first, second func(a, b weightedTarget) int) []weightedTarget {
		return slices.SortedStableFunc(slices.Values(targets), func(a, b weightedTarget) int { return cmp.Or(first(a, b), second(a, b)) })
	}

	fewest, fewestWaste := d.fillInOrder(r, sorted(byRoom, byWaste))
	// A workload is not split to save a device if it asks to be aggregated, or if that would split it over clusters.
	isCluster := func(t weightedTarget) bool { return len(t.Target.Report().Nodes) != 1 }
	if d.cycle.Workload.Placement.ReplicaScheduling != nil || slices.ContainsFunc(targets, isCluster) {
		return fewest
	}
	tightest, tightestWaste := d.fillInOrder(r, sorted(byWaste, byRoom))
	// The same waste, summed in another order, can differ in its last bits.
	const rounding = 1e-9
	if fewestWaste-tightestWaste > rounding*max(fewestWaste, -fewestWaste) {
		return tightest
	}
	return fewest
}

// fillInOrder returns the leading targets that take the replicas, each with its limit set to what it gets, and the waste
// that this adds. The last replicas, which may not fill a target, go where just so many waste the least. It changes targets.
func (d *divider) fillInOrder(r *wasteRanking, targets []weightedTarget) (filled []weightedTarget, added float64) {
	left := d.left
	for i, t := range targets {
		if t.limit < left {
			added += d.cycle.wasteOn(r, t.Candidate, t.limit).Added
			left -= t.limit
			continue
		}
		least := d.cycle.wasteOn(r, t.Candidate, left)
		for _, other := range targets[i+1:] {
			if other.limit < left {
				continue
			}
			if waste := d.cycle.wasteOn(r, other.Candidate, left); compareWaste(waste, least) < 0 {
				t, least = other, waste
			}
		}
		t.limit = left
		return append(targets[:i], t), added + least.Added
	}
	return targets, added
}
