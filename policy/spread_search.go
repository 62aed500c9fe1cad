package policy

import (
	"cmp"
	"slices"

	"github.com/berth/berth/fleet"
)

// maxSpreadSteps bounds each pass of the search for a selection, in targets looked at.
const maxSpreadSteps = 50_000

// search selects where one ranking of groups cannot: under several constraints at
// once, with targets in several zones, or when the best groups lack room.
//
// It looks depth first, best target first, for a few that reach every minimum, and
// adds the best that break no maximum. If that fails it tries every selection,
// roomiest target first. If none has room for the replicas, it returns the
// roomiest that it saw.
func (s *spread) search(options []*targetOption) []*targetOption {
	search := spreadSearch{spread: *s, options: options, counts: make([]groupCounts, len(s.groups))}
	for i := range search.counts {
		search.counts[i] = groupCounts{touched: map[string]int{}, counted: map[string]int{}}
	}
	byRoom := slices.Clone(options)
	slices.SortStableFunc(byRoom, func(a, b *targetOption) int { return cmp.Compare(b.totalRoom, a.totalRoom) })
	if roomOf(byRoom[:min(len(byRoom), s.clusters.maxGroups)]) < s.replicas {
		search.options, search.replicas = byRoom, 0 // none has room, so any valid one will do
	}
	if !search.extend(0) {
		search.options, search.exhaustive, search.steps = byRoom, true, 0
		search.extend(0)
	}
	return search.found
}

type spreadSearch struct {
	spread
	options []*targetOption
	counts  []groupCounts
	chosen  []*targetOption
	// countedGroups are the groups that the chosen targets are counted for, one per target and constraint.
	countedGroups []string
	steps         int
	found         []*targetOption
	// exhaustive also tries the targets that help to reach no minimum.
	exhaustive bool
}

// groupCounts counts a selection's targets per group, for one constraint. A target in zones a and b
// touches both, which helps to reach the minimum. It is counted for only one of them against the
// maximum.
type groupCounts struct{ touched, counted map[string]int }

// firstCounted returns the index of the first of the groups that is counted already, or -1.
func (t groupCounts) firstCounted(groups []string) int {
	return slices.IndexFunc(groups, func(name string) bool { return t.counted[name] > 0 })
}

// extend extends the selection with options at or after first, and reports whether the search is over.
func (s *spreadSearch) extend(first int) (done bool) {
	if s.reachesMinimums() {
		done = s.tryFilled()
		if done || !s.exhaustive {
			return done
		}
	}
	for i := first; i < len(s.options) && len(s.chosen) < s.clusters.maxGroups && s.steps < maxSpreadSteps; i++ {
		o := s.options[i]
		if s.step() != nil {
			return true
		}
		if !s.exhaustive && !s.helps(o) {
			continue
		}
		for zone := range s.zonesToTry(o) {
			if !s.add(o, zone) {
				break
			}
			done = s.extend(i + 1)
			s.removeLast()
			if done {
				return true
			}
		}
	}
	return false
}

// step counts a look at a target. It returns an error if the cycle was stopped.
func (s *spreadSearch) step() error {
	s.steps++
	return s.cycle.checkpointAt(s.steps)
}

// zonesToTry returns how many of a target's zones it could newly count for, and at least 1.
func (s *spreadSearch) zonesToTry(o *targetOption) int {
	zones := o.Target.Report().Zones
	for i, b := range s.groups {
		if b.SpreadByField == fleet.FieldZone && s.counts[i].firstCounted(zones) < 0 {
			return max(1, len(zones))
		}
	}
	return 1
}

func (s *spreadSearch) reachesMinimums() bool {
	for i := range s.groups {
		if s.belowMinimum(i) {
			return false
		}
	}
	return true
}

func (s *spreadSearch) belowMinimum(i int) bool {
	return len(s.counts[i].touched) < s.groups[i].minGroups
}

// helps reports whether a target brings a constraint closer to its minimum.
func (s *spreadSearch) helps(o *targetOption) bool {
	for i, b := range s.groups {
		var one [1]string
		if s.belowMinimum(i) && slices.ContainsFunc(groupsOf(o.Target, b.SpreadConstraint, &one), func(name string) bool { return s.counts[i].touched[name] == 0 }) {
			return true
		}
	}
	return false
}

// tryFilled fills the selection up with the best other targets, keeps it if it is valid, and takes
// those out again. It reports whether it had room for all replicas.
func (s *spreadSearch) tryFilled() (done bool) {
	fixed := len(s.chosen)
	for _, o := range s.options {
		if len(s.chosen) == s.clusters.maxGroups {
			break
		}
		if s.step() != nil {
			return true
		}
		if !slices.Contains(s.chosen[:fixed], o) {
			s.add(o, 0)
		}
	}
	if len(s.chosen) >= s.clusters.minGroups {
		done = roomOf(s.chosen) >= s.replicas
		if s.found == nil || roomOf(s.chosen) > roomOf(s.found) {
			s.found = slices.Clone(s.chosen)
		}
	}
	for len(s.chosen) > fixed {
		s.removeLast()
	}
	return done
}

// add selects a target, unless that would break a maximum of groups. If none of
// its zones is counted yet, it counts for the one at the given index, by name.
func (s *spreadSearch) add(o *targetOption, zone int) bool {
	start := len(s.countedGroups)
	for i, b := range s.groups {
		var one [1]string
		names := groupsOf(o.Target, b.SpreadConstraint, &one)
		counted := s.counts[i].firstCounted(names)
		if len(names) == 0 || counted < 0 && len(s.counts[i].counted) == b.maxGroups {
			s.countedGroups = s.countedGroups[:start]
			return false
		}
		if counted < 0 && len(names) > 1 {
			names, counted = slices.Sorted(slices.Values(names)), zone
		}
		s.countedGroups = append(s.countedGroups, names[max(0, counted)])
	}
	s.chosen = append(s.chosen, o)
	s.count(o, s.countedGroups[start:], 1)
	return true
}

func (s *spreadSearch) removeLast() {
	last, start := len(s.chosen)-1, len(s.countedGroups)-len(s.groups)
	s.count(s.chosen[last], s.countedGroups[start:], -1)
	s.chosen, s.countedGroups = s.chosen[:last], s.countedGroups[:start]
}

func (s *spreadSearch) count(o *targetOption, counted []string, change int) {
	adjust := func(counts map[string]int, name string) {
		counts[name] += change
		if counts[name] == 0 {
			delete(counts, name)
		}
	}
	for i, b := range s.groups {
		var one [1]string
		for _, name := range groupsOf(o.Target, b.SpreadConstraint, &one) {
			adjust(s.counts[i].touched, name)
		}
		adjust(s.counts[i].counted, counted[i])
	}
}
