package policy

import (
	"cmp"
	"slices"

	"github.com/berth/berth/fleet"
)

// targetOption is an eligible candidate within one attempt at a placement: one affinity term, with or
// without headroom.
type targetOption struct {
	*Candidate
	// index is the candidate's position, so it orders by name. tier is 0 for the term's own targets, and
	// counts up through its overflow affinities.
	index, tier int32
	// current is the replicas that are there and may stay. totalRoom is the most that fit, and realRoom
	// the most without headroom. Both include current.
	current, realRoom, totalRoom int32
	// running says that the workload has replicas there, whether or not they may stay.
	running bool
	// assumed says that its room is not the one that was measured.
	assumed bool
	// replicas is what the division gives it.
	replicas int32
}

// optionsIn returns a term's eligible candidates, best first where that matters. As in Karmada, those without room are among them.
func (c *Cycle) optionsIn(t *affinityTerm, assumed assumptions, headroom bool) (options []*targetOption, hasHeadroom bool) {
	all := make([]targetOption, 0, len(c.Candidates))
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
		o := targetOption{Candidate: candidate, index: int32(i), tier: int32(tier), running: room.Has > 0 && !room.Preempted, assumed: changed}
		o.realRoom, o.totalRoom = c.capUnlimited(room, min(room.Total(), room.Capacity-room.Headroom)), c.capUnlimited(room, room.Total())
		o.current = min(room.Has, room.Total())
		// What is there already stays, even if it was put on headroom.
		o.realRoom, o.totalRoom = max(o.realRoom, o.current), max(o.totalRoom, o.current)
		hasHeadroom = hasHeadroom || o.realRoom < o.totalRoom
		if !headroom {
			o.totalRoom = o.realRoom
		}
		all = append(all, o)
	}
	options = make([]*targetOption, len(all))
	for i := range all {
		options[i] = &all[i]
	}
	// Dynamic weight over all of them comes out the same in any order.
	if c.division() != fleet.ByDynamicWeight || len(c.Workload.Placement.SpreadConstraints) > 0 {
		slices.SortFunc(options, compareOptions)
	}
	return options, hasHeadroom
}

// capUnlimited replaces room that nothing limits, which would swamp every weight, by what the workload could use.
func (c *Cycle) capUnlimited(room fleet.Room, total int32) int32 {
	if total == fleet.Unlimited || c.Workload.Replicas == 0 {
		return int32(min(int64(room.Has)+int64(c.Workload.Replicas), fleet.Unlimited))
	}
	return total
}

func compareOptions(a, b *targetOption) int {
	switch {
	case a.tier != b.tier:
		return cmp.Compare(a.tier, b.tier)
	case a.weightedScore != b.weightedScore:
		return cmp.Compare(b.weightedScore, a.weightedScore)
	case a.realRoom != b.realRoom:
		return cmp.Compare(b.realRoom, a.realRoom)
	case a.totalRoom != b.totalRoom:
		return cmp.Compare(b.totalRoom, a.totalRoom)
	}
	return cmp.Compare(a.index, b.index)
}

func assignmentsOf(options []*targetOption, keep func(*targetOption) bool) []fleet.Assignment {
	kept := slices.DeleteFunc(slices.Clone(options), func(o *targetOption) bool { return !keep(o) })
	slices.SortFunc(kept, func(a, b *targetOption) int { return cmp.Compare(a.index, b.index) })
	assignments := make([]fleet.Assignment, len(kept))
	for i, o := range kept {
		assignments[i] = fleet.Assignment{Target: o.Target.Name(), Replicas: o.replicas}
	}
	return assignments
}

// firstTier returns the leading options that share a tier.
func firstTier(options []*targetOption) []*targetOption {
	if end := slices.IndexFunc(options, func(o *targetOption) bool { return o.tier != options[0].tier }); end >= 0 {
		return options[:end]
	}
	return options
}
