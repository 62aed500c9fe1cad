package policy

import (
	"fmt"
	"slices"
)

// duplicate puts every replica on each selected target. It selects as Karmada does,
// and if that picks a target without room, again without those. A target where the
// workload runs is never given up for lack of room.
func (c *Cycle) duplicate(options []*targetOption) Placement {
	replicas := c.Workload.Replicas
	lacksRoom := func(o *targetOption) bool { return o.totalRoom < replicas }
	selected, refusal := c.selectAmong(firstTier(options))
	overflows := options[len(options)-1].tier > options[0].tier
	if slices.ContainsFunc(selected, lacksRoom) || refusal != "" && overflows {
		selected, refusal = c.selectWithRoom(slices.DeleteFunc(slices.Clone(options), func(o *targetOption) bool { return lacksRoom(o) && !o.running }))
	}
	if refusal != "" {
		return Placement{Refusal: refusal, Missing: replicas}
	}
	if !slices.ContainsFunc(selected, lacksRoom) {
		selected = append(selected[:len(selected):len(selected)], c.runningWithoutRoom(options)...)
	}
	if i := slices.IndexFunc(selected, lacksRoom); i >= 0 {
		o := selected[i]
		return Placement{
			Refusal:    fmt.Sprintf("target %q, where it runs, has room for %d of %d replicas", o.Target.Name(), o.totalRoom, replicas),
			Missing:    replicas - o.totalRoom,
			noFallback: true,
		}
	}

	for _, o := range selected {
		o.replicas = replicas
	}
	// One that is scaled to zero goes nowhere, unlike one that never has replicas.
	placement := Placement{Assignments: assignmentsOf(selected, func(*targetOption) bool { return replicas > 0 || c.Workload.HasNoReplicas() })}
	for _, o := range options {
		if lacksRoom(o) && o.rejection == nil {
			placement.LeftOut = append(placement.LeftOut, leftOut(o))
		}
	}
	return placement
}

// runningWithoutRoom returns the targets where the workload runs that lack room, and that would be
// selected if they had it.
//
// Say that it runs 2 replicas in region east and grows to 4, for which only west has room. A spread
// ranks regions by room, so it would select west and silently move the workload. Finding east here
// makes that a refusal.
func (c *Cycle) runningWithoutRoom(options []*targetOption) []*targetOption {
	replicas := c.Workload.Replicas
	actual := map[*targetOption]*targetOption{}
	supposed := slices.Clone(firstTier(options))
	for i, o := range supposed {
		if o.running && o.totalRoom < replicas {
			roomy := *o
			roomy.totalRoom, supposed[i], actual[&roomy] = replicas, &roomy, o
		}
	}
	if len(actual) == 0 {
		return nil
	}
	var tooSmall []*targetOption
	selected, _ := c.selectAmong(supposed)
	for _, o := range selected {
		if actual[o] != nil {
			tooSmall = append(tooSmall, actual[o])
		}
	}
	return tooSmall
}

func leftOut(o *targetOption) Rejection {
	rejection := Rejection{o.Target.Name(), capacityName, Verdict{"there is not room for all replicas", true}}
	if o.Room.Quota < o.Room.Capacity {
		rejection.Plugin = quotaName
	}
	return rejection
}

// selectWithRoom adds overflow tiers until a selection can be made.
func (c *Cycle) selectWithRoom(options []*targetOption) (selected []*targetOption, refusal string) {
	refusal = fmt.Sprintf("no target has room for all %d replicas", c.Workload.Replicas)
	for end := 0; end < len(options); {
		end += len(firstTier(options[end:]))
		selected, refusal = c.selectAmong(options[:end])
		if refusal == "" {
			return selected, ""
		}
		refusal += ", counting only those with room for all replicas"
	}
	return nil, refusal
}
