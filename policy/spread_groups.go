package policy

import (
	"cmp"
	"slices"

	"github.com/berth/berth/fleet"
)

const (
	// roomWeight makes a replica of room, or a target with room, count for more than any score.
	roomWeight = 1000
	// maxChoiceStates bounds the exact choice of groups. Beyond it, the best-scored are taken.
	maxChoiceStates = 1 << 20
)

// spreadGroup is the options that share a region, a zone, a provider or a label's value.
type spreadGroup struct {
	name    string
	members []*targetOption // best first
	score   int64
}

// groupBy sorts options into the groups of a constraint, and scores each group.
func (c *Cycle) groupBy(options []*targetOption, by, clusters spreadBounds) []*spreadGroup {
	var groups []*spreadGroup
	named := map[string]*spreadGroup{}
	for _, o := range options {
		var one [1]string
		for _, name := range groupsOf(o.Target, by.SpreadConstraint, &one) {
			g := named[name]
			if g == nil {
				g = &spreadGroup{name: name}
				named[name], groups = g, append(groups, g)
			}
			if len(g.members) == 0 || g.members[len(g.members)-1] != o {
				g.members = append(g.members, o)
			}
		}
	}
	for _, g := range groups {
		if c.Workload.Placement.Division() == fleet.Duplicated {
			g.score = scoreForCopies(g.members, c.Workload.Replicas)
		} else {
			share := (int64(c.Workload.Replicas) + int64(by.minGroups) - 1) / int64(by.minGroups)
			g.score = scoreForShare(g.members, share, max(by.minGroups, clusters.minGroups))
		}
	}
	return groups
}

// scoreForCopies ranks a group by how many of its targets can take every replica, then by their mean score.
func scoreForCopies(members []*targetOption, replicas int32) int64 {
	var able, scores int64
	for _, o := range members {
		if o.totalRoom >= replicas {
			able, scores = able+1, scores+o.Score
		}
	}
	return able*roomWeight + scores/max(1, able)
}

// scoreForShare ranks a group by how much of its share of the replicas it can
// take, then by the mean score of all the members that this needs.
func scoreForShare(members []*targetOption, share int64, leastTargets int) int64 {
	var room, scores int64
	needed := 0
	for _, o := range members {
		room, scores, needed = room+int64(o.totalRoom), scores+o.Score, needed+1
		if needed >= leastTargets && room >= share {
			break
		}
	}
	return min(room, share)*roomWeight + scores/int64(needed)
}

func bestGroupFirst(a, b *spreadGroup) int {
	return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.name, b.name))
}

// chooseGroups returns groups that are within bounds and hold enough targets, best first, or nil.
//
// It gives Karmada's choice. That considers each set which, taken from the smallest
// group up, is complete only with its last; prefers the highest total score, then
// the most targets; and keeps only as many of that set as it needs. Karmada lists
// all such sets, which cannot be done for 50 regions; this is a dynamic program.
func (c *Cycle) chooseGroups(groups []*spreadGroup, by spreadBounds, targets int) []*spreadGroup {
	slices.SortFunc(groups, func(a, b *spreadGroup) int {
		return cmp.Or(cmp.Compare(len(a.members), len(b.members)), bestGroupFirst(a, b))
	})
	choose := groupChooser{cycle: c, groups: groups, minGroups: by.minGroups, maxGroups: min(by.maxGroups, len(groups), max(by.minGroups, targets)), minTargets: targets}
	chosen := groups
	if states := len(groups) * choose.maxGroups * (targets + 1); states <= maxChoiceStates {
		choose.memo = make([]groupChoice, states)
		chosen = choose.trace()
	}
	slices.SortFunc(chosen, bestGroupFirst)
	held := 0
	for i, g := range chosen[:min(len(chosen), choose.maxGroups)] {
		held += len(g.members)
		if i+1 >= by.minGroups && held >= targets {
			return chosen[:i+1]
		}
	}
	return nil
}

// groupChooser is the dynamic program behind chooseGroups.
type groupChooser struct {
	cycle                            *Cycle
	steps                            int
	groups                           []*spreadGroup
	minGroups, maxGroups, minTargets int
	memo                             []groupChoice
}

// groupChoice is the best way to complete a set of groups.
type groupChoice struct {
	score   int64
	targets int32
	// includesNext says that it starts with the next group.
	known, possible, includesNext bool
}

// best completes a set of count groups that hold held targets, from the groups at next and after.
func (c *groupChooser) best(next, count, held int) groupChoice {
	held = min(held, c.minTargets)
	switch {
	case count >= c.minGroups && held == c.minTargets:
		return groupChoice{possible: true}
	case count == c.maxGroups || next == len(c.groups) || c.cycle.stopErr != nil:
		return groupChoice{}
	}
	slot := &c.memo[(next*c.maxGroups+count)*(c.minTargets+1)+held]
	if !slot.known {
		c.steps++
		if c.cycle.checkpointAt(c.steps) != nil {
			return groupChoice{}
		}
		g := c.groups[next]
		with, without := c.best(next+1, count+1, held+len(g.members)), c.best(next+1, count, held)
		with.score, with.targets = with.score+g.score, with.targets+int32(len(g.members))
		includesNext := with.possible && (!without.possible || cmp.Or(cmp.Compare(with.score, without.score), cmp.Compare(with.targets, without.targets)) >= 0)
		*slot = without
		if includesNext {
			*slot = with
		}
		slot.known, slot.includesNext = true, includesNext
	}
	return *slot
}

// trace follows the best choices from the first group on, and returns the groups that they include.
func (c *groupChooser) trace() (chosen []*spreadGroup) {
	for next, held := 0, 0; next < len(c.groups); next++ {
		if c.best(next, len(chosen), held).includesNext {
			chosen, held = append(chosen, c.groups[next]), held+len(c.groups[next].members)
		}
	}
	return chosen
}
