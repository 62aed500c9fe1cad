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

// group is the options that share a region, a zone, a provider or a label's value.
type group struct {
	name    string
	members []*option // best first
	score   int64
}

func (c *Cycle) group(options []*option, by, clusters bounds) []*group {
	var groups []*group
	named := map[string]*group{}
	for _, o := range options {
		var one [1]string
		for _, name := range groupsOf(o.Target, by.SpreadConstraint, &one) {
			g := named[name]
			if g == nil {
				g = &group{name: name}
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
			share := (int64(c.Workload.Replicas) + int64(by.least) - 1) / int64(by.least)
			g.score = scoreForShare(g.members, share, max(by.least, clusters.least))
		}
	}
	return groups
}

// scoreForCopies ranks a group by how many of its targets can take every replica, then by their mean score.
func scoreForCopies(members []*option, replicas int32) int64 {
	var able, scores int64
	for _, o := range members {
		if o.total >= replicas {
			able, scores = able+1, scores+o.Score
		}
	}
	return able*roomWeight + scores/max(1, able)
}

// scoreForShare ranks a group by how much of its share of the replicas it can
// take, then by the mean score of all the members that this needs.
func scoreForShare(members []*option, share int64, leastTargets int) int64 {
	var room, scores int64
	needed := 0
	for _, o := range members {
		room, scores, needed = room+int64(o.total), scores+o.Score, needed+1
		if needed >= leastTargets && room >= share {
			break
		}
	}
	return min(room, share)*roomWeight + scores/int64(needed)
}

func bestGroupFirst(a, b *group) int {
	return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.name, b.name))
}

// chooseGroups returns groups that are within bounds and hold enough targets, best first, or nil.
//
// It gives Karmada's choice. That considers each set which, taken from the smallest
// group up, is complete only with its last; prefers the highest total score, then
// the most targets; and keeps only as many of that set as it needs. Karmada lists
// all such sets, which cannot be done for 50 regions; this is a dynamic program.
func (c *Cycle) chooseGroups(groups []*group, by bounds, targets int) []*group {
	slices.SortFunc(groups, func(a, b *group) int {
		return cmp.Or(cmp.Compare(len(a.members), len(b.members)), bestGroupFirst(a, b))
	})
	choose := chooser{cycle: c, groups: groups, least: by.least, most: min(by.most, len(groups), max(by.least, targets)), targets: targets}
	chosen := groups
	if states := len(groups) * choose.most * (targets + 1); states <= maxChoiceStates {
		choose.known = make([]choice, states)
		chosen = choose.trace()
	}
	slices.SortFunc(chosen, bestGroupFirst)
	held := 0
	for i, g := range chosen[:min(len(chosen), choose.most)] {
		if held += len(g.members); i+1 >= by.least && held >= targets {
			return chosen[:i+1]
		}
	}
	return nil
}

type chooser struct {
	cycle                *Cycle
	steps                int
	groups               []*group
	least, most, targets int
	known                []choice
}

// choice is the best way to complete a set.
type choice struct {
	score   int64
	targets int32
	// takes says that it starts with the next group.
	known, possible, takes bool
}

// best completes a set of count groups that hold held targets, from the groups at next and after.
func (c *chooser) best(next, count, held int) choice {
	held = min(held, c.targets)
	switch {
	case count >= c.least && held == c.targets:
		return choice{possible: true}
	case count == c.most || next == len(c.groups) || c.cycle.stopErr != nil:
		return choice{}
	}
	slot := &c.known[(next*c.most+count)*(c.targets+1)+held]
	if !slot.known {
		c.steps++
		if c.cycle.checkpointAt(c.steps) != nil {
			return choice{}
		}
		g := c.groups[next]
		with, without := c.best(next+1, count+1, held+len(g.members)), c.best(next+1, count, held)
		with.score, with.targets = with.score+g.score, with.targets+int32(len(g.members))
		takes := with.possible && (!without.possible || cmp.Or(cmp.Compare(with.score, without.score), cmp.Compare(with.targets, without.targets)) >= 0)
		if *slot = without; takes {
			*slot = with
		}
		slot.known, slot.takes = true, takes
	}
	return *slot
}

func (c *chooser) trace() (chosen []*group) {
	for next, held := 0, 0; next < len(c.groups); next++ {
		if c.best(next, len(chosen), held).takes {
			chosen, held = append(chosen, c.groups[next]), held+len(c.groups[next].members)
		}
	}
	return chosen
}
