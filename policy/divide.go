package policy

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/berth/berth/fleet"
)

// divide shares the replicas among the selected targets. Each overflow tier takes
// what those before it have no room for, and headroom what no real room is left for.
func (c *Cycle) divide(selected []*targetOption) Placement {
	slices.SortStableFunc(selected, func(a, b *targetOption) int { return cmp.Compare(a.tier, b.tier) })
	d := divider{cycle: c, reversed: reversesTies(c.Workload), left: c.Workload.Replicas}
	for _, headroom := range []bool{false, true} {
		for rest := selected; len(rest) > 0 && d.left > 0; {
			tier := firstTier(rest)
			rest = rest[len(tier):]
			d.fill(tier, headroom)
		}
	}
	if all := c.Workload.Replicas; d.left > 0 {
		return Placement{Missing: d.left, Refusal: fmt.Sprintf("there is room for %d of %d replicas", all-d.left, all)}
	}
	return Placement{Assignments: assignmentsOf(selected, func(o *targetOption) bool { return o.replicas > 0 })}
}

// reversesTies sends the odd replica of half the workloads to the last name instead of the first, as Karmada does.
func reversesTies(w *fleet.Workload) bool {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(w.Resource.UID)) // a hash never fails
	return w.Resource.UID != "" && hash.Sum32()%2 == 1
}

// divider is the state of one division of replicas.
type divider struct {
	cycle    *Cycle
	reversed bool
	// left is the replicas that have no target yet.
	left int32
}

// fill gives a tier as many of the replicas that are left as it has room for.
func (d *divider) fill(tier []*targetOption, headroom bool) {
	limit := func(o *targetOption) int32 {
		if headroom {
			return o.totalRoom
		}
		return o.realRoom
	}
	if d.cycle.division() == fleet.ByStaticWeight {
		d.give(d.byStaticWeight(tier, limit))
		return
	}
	if !headroom && !d.cycle.Ask.Fresh() {
		// What runs stays. If that is too much, it shrinks in proportion.
		d.divideByRoom(tier, func(o *targetOption) int32 { return o.current }, true)
	}
	d.divideByRoom(tier, func(o *targetOption) int32 { return limit(o) - o.replicas }, false)
}

// divideByRoom divides in proportion to room or, for Aggregated, over as few targets as suffice.
// keeping says that room is what runs on each target already.
func (d *divider) divideByRoom(tier []*targetOption, room func(*targetOption) int32, keeping bool) {
	if d.left == 0 {
		return
	}
	targets := make([]weightedTarget, 0, len(tier))
	for _, o := range tier {
		if n := room(o); n > 0 {
			targets = append(targets, weightedTarget{targetOption: o, weight: int64(n), limit: n})
		}
	}
	switch {
	case d.cycle.division() != fleet.Aggregated:
	case d.cycle.packsDevices(targets):
		targets = d.leastWasteful(targets)
	default:
		targets = d.fewestTargets(targets, keeping)
	}
	d.give(targets)
}

// fewestTargets returns the targets that an aggregated workload uses: those that it is on,
// then the best-scored one that takes all the rest, else the roomiest.
func (d *divider) fewestTargets(targets []weightedTarget, keeping bool) []weightedTarget {
	slices.SortStableFunc(targets, func(a, b weightedTarget) int {
		switch {
		case (a.replicas > 0) != (b.replicas > 0):
			return cmp.Compare(b.replicas, a.replicas)
		case a.limit == b.limit && keeping:
			return cmp.Compare(a.index, b.index)
		}
		return cmp.Compare(b.limit, a.limit)
	})
	missing := int64(d.left)
	for i := range targets {
		if p := &targets[i]; int64(p.limit) >= missing && p.replicas == 0 && !keeping && !d.cycle.preferRoom && !d.cycle.Ask.Fresh() {
			for _, other := range targets[i+1:] {
				if int64(other.limit) >= missing && other.weightedScore > p.weightedScore {
					*p = other
				}
			}
		}
		missing -= int64(targets[i].limit)
		if missing <= 0 {
			return targets[:i+1]
		}
	}
	return targets
}

// byStaticWeight gives each target the highest weight that selects it. If none has any, they all weigh the same.
func (d *divider) byStaticWeight(tier []*targetOption, limit func(*targetOption) int32) []weightedTarget {
	targets := make([]weightedTarget, len(tier))
	for i, o := range tier {
		targets[i] = weightedTarget{targetOption: o, limit: limit(o) - o.replicas}
	}
	if preference := d.cycle.Workload.Placement.ReplicaScheduling.WeightPreference; preference != nil {
		for _, weight := range preference.StaticWeightList {
			if d.cycle.Checkpoint() != nil {
				return nil
			}
			selects := compileAffinity(&weight.TargetCluster)
			for i := range targets {
				if p := &targets[i]; weight.Weight > p.weight && selects.matches(p.Target) {
					p.weight = weight.Weight
				}
			}
		}
	}
	if !slices.ContainsFunc(targets, func(p weightedTarget) bool { return p.weight > 0 }) {
		for i := range targets {
			targets[i].weight = 1
		}
	}
	return slices.DeleteFunc(targets, func(p weightedTarget) bool { return p.weight == 0 || p.limit == 0 })
}

func (d *divider) give(targets []weightedTarget) {
	apportion(targets, d.left, d.reversed)
	for _, p := range targets {
		p.replicas += p.given
		d.left -= p.given
	}
}
