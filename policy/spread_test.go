package policy

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth/berth/fleet"
)

// subset returns the items whose bits are set.
func subset[T any](items []T, mask int) (some []T) {
	for i, item := range items {
		if mask>>i&1 == 1 {
			some = append(some, item)
		}
	}
	return some
}

// enumerateGroups makes the choice that chooseGroups describes, by listing every set.
func enumerateGroups(groups []*spreadGroup, by spreadBounds, targets int) []*spreadGroup {
	groups = slices.SortedFunc(slices.Values(groups), func(a, b *spreadGroup) int {
		return cmp.Or(len(a.members)-len(b.members), cmp.Compare(b.score, a.score), cmp.Compare(a.name, b.name))
	})
	sums := func(set []*spreadGroup) (score, held int) {
		for _, g := range set {
			score, held = score+int(g.score), held+len(g.members)
		}
		return score, held
	}
	complete := func(set []*spreadGroup) bool {
		_, held := sums(set)
		return len(set) >= by.minGroups && held >= targets
	}
	var best []*spreadGroup
	var bestRank []int
	for mask := 1; mask < 1<<len(groups); mask++ {
		set := subset(groups, mask)
		score, held := sums(set)
		rank := []int{score, held, int(bits.Reverse16(uint16(mask)))}
		if len(set) <= by.maxGroups && complete(set) && !complete(set[:len(set)-1]) && slices.Compare(rank, bestRank) > 0 {
			best, bestRank = set, rank
		}
	}
	slices.SortFunc(best, bestGroupFirst)
	for len(best) > 0 && complete(best[:len(best)-1]) {
		best = best[:len(best)-1]
	}
	return best
}

func TestChooseGroupsAgreesWithEnumeration(t *testing.T) {
	names := func(groups []*spreadGroup) (names []string) {
		for _, g := range groups {
			names = append(names, g.name)
		}
		return names
	}
	rapid.Check(t, func(t *rapid.T) {
		groups := make([]*spreadGroup, rapid.IntRange(1, 8).Draw(t, "groups"))
		for i := range groups {
			groups[i] = &spreadGroup{fmt.Sprint(i), make([]*targetOption, rapid.IntRange(1, 5).Draw(t, "size")), rapid.Int64Range(0, 6).Draw(t, "score")}
		}
		by, targets := boundsOf(drawBounds(t, fleet.SpreadConstraint{})), rapid.IntRange(1, 12).Draw(t, "targets")
		want := names(enumerateGroups(groups, by, targets))
		wantEqual(t, names(new(Cycle).chooseGroups(groups, by, targets)), want)
	})
}

func drawBounds(t *rapid.T, c fleet.SpreadConstraint) fleet.SpreadConstraint {
	limit := 2
	if byCluster(c) {
		limit = 4
	}
	c.MinGroups = rapid.IntRange(0, limit).Draw(t, "min")
	if extra := rapid.IntRange(0, 2).Draw(t, "extra"); extra < 2 {
		c.MaxGroups = max(1, c.MinGroups) + extra
	}
	return c
}

func drawSpread(t *rapid.T) (constraints []fleet.SpreadConstraint) {
	kinds := []fleet.SpreadConstraint{{SpreadByField: "cluster"}, {SpreadByField: "region"}, {SpreadByField: "zone"}, {SpreadByField: "provider"}, {SpreadByLabel: "rack"}}
	for _, c := range subset(kinds, rapid.IntRange(1, 31).Draw(t, "kinds")) {
		constraints = append(constraints, drawBounds(t, c))
	}
	return constraints
}

// obeys reports whether a selection meets the constraints. It reaches a minimum with
// all groups that it touches, and keeps a maximum if so many groups cover it.
func obeys(selected []*targetOption, constraints []fleet.SpreadConstraint) bool {
	for _, c := range constraints {
		var all []string
		var of [][]string
		for _, o := range selected {
			r := o.Target.Report()
			groups := map[string][]string{
				"cluster": {o.Target.Name()}, "region": {r.Region}, "zone": r.Zones, "provider": {r.Provider}, "": {r.Labels["rack"]},
			}[c.SpreadByField]
			all, of = append(all, groups...), append(of, groups)
		}
		all = slices.Compact(slices.Sorted(slices.Values(all)))
		covered := c.MaxGroups == 0 || len(all) <= c.MaxGroups
		for mask := 0; !covered && c.SpreadByField == "zone" && mask < 1<<len(all); mask++ {
			cover := subset(all, mask)
			covered = len(cover) <= c.MaxGroups && !slices.ContainsFunc(of, func(groups []string) bool {
				return !slices.ContainsFunc(groups, func(name string) bool { return slices.Contains(cover, name) })
			})
		}
		if len(all) < max(1, c.MinGroups) || !covered {
			return false
		}
	}
	return true
}

func TestSelectionObeysTheSpreadAndIsFoundIfOneExists(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := reports{}
		for i := range 8 - rapid.IntRange(1, 7).Draw(t, "absent") {
			all[fmt.Sprint(i)] = locate(t, totals(fmt.Sprint("cpu=", rapid.IntRange(0, 9).Draw(t, "cpu")), ""))
		}
		w, constraints := workload("w", rapid.Int32Range(1, 20).Draw(t, "replicas"), "cpu=1"), drawSpread(t)
		w.Placement.SpreadConstraints = constraints
		c := cycleOf(all.snapshot(), w)
		// Scores that have nothing to do with room mislead a greedy choice.
		scores := table{"x", map[string]int64{}}
		for _, candidate := range c.Candidates {
			scores.scores[candidate.Target.Name()] = rapid.Int64Range(0, MaxScore).Draw(t, "score")
		}
		placement := must(profileOf(Capacity(), scores).Place(c))
		options, _ := c.optionsIn(&affinityTerm{}, assumptions{}, false)
		var valid, roomy bool
		for mask := 1; mask < 1<<len(options) && !roomy; mask++ {
			if set := subset(options, mask); obeys(set, constraints) {
				valid, roomy = true, roomOf(set) >= int64(w.Replicas)
			}
		}

		selected, refusal := c.selectAmong(options)
		if valid != (refusal == "") || valid && !obeys(selected, constraints) {
			t.Fatalf("a valid selection exists: %t; got %v, %q", valid, assignmentsOf(selected, func(*targetOption) bool { return true }), refusal)
		}
		// By region alone, the answer is Karmada's, which can miss the room.
		groups := slices.DeleteFunc(slices.Clone(constraints), byCluster)
		if placed := placement.Refusal == ""; placed != roomy && (placed || len(groups) != 1 || groups[0].SpreadByField != "region") {
			t.Fatalf("a selection with room exists: %t; got %+v", roomy, placement)
		}
	})
}
