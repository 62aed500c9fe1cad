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
func (c *Cycle) divide(selected []*option) Placement {
	slices.SortStableFunc(selected, func(a, b *option) int { return cmp.Compare(a.tier, b.tier) })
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
	return Placement{Assignments: assignmentsOf(selected, func(o *option) bool { return o.replicas > 0 })}
}

// reversesTies sends the odd replica of half the workloads to the last name instead of the first, as Karmada does.
func reversesTies(w *fleet.Workload) bool {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(w.Resource.UID)) // a hash never fails
	return w.Resource.UID != "" && hash.Sum32()%2 == 1
}

type divider struct {
	cycle    *Cycle
	reversed bool
	// left is the replicas that have no target yet.
	left int32
}

// fill gives a tier as many of the replicas that are left as it has room for.
func (d *divider) fill(tier []*option, headroom bool) {
	limit := func(o *option) int32 {
		if headroom {
			return o.total
		}
		return o.real
	}
	if d.cycle.division() == fleet.ByStaticWeight {
		d.give(d.weighed(tier, limit))
		return
	}
	if !headroom && !d.cycle.Ask.Fresh() {
		// What runs stays. If that is too much, it shrinks in proportion.
		d.share(tier, func(o *option) int32 { return o.has }, true)
	}
	d.share(tier, func(o *option) int32 { return limit(o) - o.replicas }, false)
}

// share divides in proportion to room; Aggregated, over as few targets as suffice.
func (d *divider) share(tier []*option, room func(*option) int32, keeping bool) {
	if d.left == 0 {
		return
	}
	parties := make([]party, 0, len(tier))
	for _, o := range tier {
		if n := room(o); n > 0 {
			parties = append(parties, party{option: o, votes: int64(n), most: n})
		}
	}
	if d.cycle.division() == fleet.Aggregated {
		parties = d.fewest(parties, keeping)
	}
	d.give(parties)
}

// fewest returns the targets that an aggregated workload uses: those that it is on,
// then the best-scored one that takes all the rest, else the roomiest.
func (d *divider) fewest(parties []party, keeping bool) []party {
	slices.SortStableFunc(parties, func(a, b party) int {
		switch {
		case (a.replicas > 0) != (b.replicas > 0):
			return cmp.Compare(b.replicas, a.replicas)
		case a.most == b.most && keeping:
			return cmp.Compare(a.index, b.index)
		}
		return cmp.Compare(b.most, a.most)
	})
	missing := int64(d.left)
	for i := range parties {
		if p := &parties[i]; int64(p.most) >= missing && p.replicas == 0 && !keeping && !d.cycle.roomiest && !d.cycle.Ask.Fresh() {
			for _, other := range parties[i+1:] {
				if int64(other.most) >= missing && other.points > p.points {
					*p = other
				}
			}
		}
		if missing -= int64(parties[i].most); missing <= 0 {
			return parties[:i+1]
		}
	}
	return parties
}

// weighed gives each target the highest weight that selects it. If none has any, they all weigh the same.
func (d *divider) weighed(tier []*option, limit func(*option) int32) []party {
	parties := make([]party, len(tier))
	for i, o := range tier {
		parties[i] = party{option: o, most: limit(o) - o.replicas}
	}
	if preference := d.cycle.Workload.Placement.ReplicaScheduling.WeightPreference; preference != nil {
		for _, weight := range preference.StaticWeightList {
			if d.cycle.Checkpoint() != nil {
				return nil
			}
			selects := compile(&weight.TargetCluster)
			for i := range parties {
				if p := &parties[i]; weight.Weight > p.votes && selects.matches(p.Target) {
					p.votes = weight.Weight
				}
			}
		}
	}
	if !slices.ContainsFunc(parties, func(p party) bool { return p.votes > 0 }) {
		for i := range parties {
			parties[i].votes = 1
		}
	}
	return slices.DeleteFunc(parties, func(p party) bool { return p.votes == 0 || p.most == 0 })
}

func (d *divider) give(parties []party) {
	apportion(parties, d.left, d.reversed)
	for _, p := range parties {
		p.replicas += p.seats
		d.left -= p.seats
	}
}
