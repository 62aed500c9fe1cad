package policy

import (
	"cmp"
	"slices"

	"github.com/berth/berth/fleet"
)

// option is an eligible candidate within one try at a placement.
type option struct {
	*Candidate
	// index is the candidate's, so it orders by name.
	index, tier int32
	// has is the replicas that are there and may stay; total is the most that fit, and real those without headroom.
	has, real, total int32
	// runs says that the workload has replicas there, whether or not they may stay.
	runs bool
	// replicas is what the division gives it.
	replicas int32
}

// optionsIn returns a term's eligible candidates, best first where that matters. As in Karmada, those without room are among them.
func (c *Cycle) optionsIn(t *term, assumed assumptions, headroom bool) (options []*option, hasHeadroom bool) {
	all := make([]option, 0, len(c.Candidates))
	for i := range c.Candidates {
		candidate := &c.Candidates[i]
		if !assumed.isEligible(candidate) {
			continue
		}
		tier := t.tierOf(candidate.Target)
		if tier == noTier {
			continue
		}
		room, changed := assumed.rooms[candidate]
		if !changed {
			room = candidate.Room
		}
		o := option{Candidate: candidate, index: int32(i), tier: int32(tier), runs: room.Has > 0 && !room.Preempted}
		o.real, o.total = c.useful(room, min(room.Total(), room.Capacity-room.Headroom)), c.useful(room, room.Total())
		o.has = min(room.Has, room.Total())
		// What is there already stays, even if it was put on headroom.
		o.real, o.total = max(o.real, o.has), max(o.total, o.has)
		if hasHeadroom = hasHeadroom || o.real < o.total; !headroom {
			o.total = o.real
		}
		all = append(all, o)
	}
	options = make([]*option, len(all))
	for i := range all {
		options[i] = &all[i]
	}
	// Dynamic weight over all of them comes out the same in any order.
	if c.division() != fleet.ByDynamicWeight || len(c.Workload.Placement.SpreadConstraints) > 0 {
		slices.SortFunc(options, compareOptions)
	}
	return options, hasHeadroom
}

// useful replaces room that nothing limits, which would swamp every weight, by what the workload could use.
func (c *Cycle) useful(room fleet.Room, total int32) int32 {
	if total == fleet.Unlimited || c.Workload.Replicas == 0 {
		return int32(min(int64(room.Has)+int64(c.Workload.Replicas), fleet.Unlimited))
	}
	return total
}

func compareOptions(a, b *option) int {
	switch {
	case a.tier != b.tier:
		return cmp.Compare(a.tier, b.tier)
	case a.points != b.points:
		return cmp.Compare(b.points, a.points)
	case a.real != b.real:
		return cmp.Compare(b.real, a.real)
	case a.total != b.total:
		return cmp.Compare(b.total, a.total)
	}
	return cmp.Compare(a.index, b.index)
}

func assignmentsOf(options []*option, keep func(*option) bool) []fleet.Assignment {
	kept := slices.DeleteFunc(slices.Clone(options), func(o *option) bool { return !keep(o) })
	slices.SortFunc(kept, func(a, b *option) int { return cmp.Compare(a.index, b.index) })
	assignments := make([]fleet.Assignment, len(kept))
	for i, o := range kept {
		assignments[i] = fleet.Assignment{Target: o.Target.Name(), Replicas: o.replicas}
	}
	return assignments
}

// firstTier returns the leading options that share a tier.
func firstTier(options []*option) []*option {
	if end := slices.IndexFunc(options, func(o *option) bool { return o.tier != options[0].tier }); end >= 0 {
		return options[:end]
	}
	return options
}
