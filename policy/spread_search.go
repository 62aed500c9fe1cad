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
func (s *spread) search(options []*option) []*option {
	find := spreadSearch{spread: *s, options: options, tallies: make([]tally, len(s.groups))}
	for i := range find.tallies {
		find.tallies[i] = tally{touched: map[string]int{}, counted: map[string]int{}}
	}
	byRoom := slices.Clone(options)
	slices.SortStableFunc(byRoom, func(a, b *option) int { return cmp.Compare(b.total, a.total) })
	if roomOf(byRoom[:min(len(byRoom), s.clusters.most)]) < s.replicas {
		find.options, find.replicas = byRoom, 0 // none has room, so any valid one will do
	}
	if !find.from(0) {
		find.options, find.exhaustive, find.steps = byRoom, true, 0
		find.from(0)
	}
	return find.found
}

type spreadSearch struct {
	spread
	options []*option
	tallies []tally
	chosen  []*option
	// homes are the groups that the chosen count for, one per target and constraint.
	homes []string
	steps int
	found []*option
	// exhaustive also tries the targets that help to reach no minimum.
	exhaustive bool
}

// tally counts a selection's groups. A target in several zones helps to reach the
// minimum with all of them, and counts against the maximum with only one.
type tally struct{ touched, counted map[string]int }

// home returns the index of the first of the groups that is counted already, or -1.
func (t tally) home(groups []string) int {
	return slices.IndexFunc(groups, func(name string) bool { return t.counted[name] > 0 })
}

// from extends the selection with options at or after first, and reports whether the search is over.
func (f *spreadSearch) from(first int) (done bool) {
	if f.reachesMinimums() {
		if done = f.complete(); done || !f.exhaustive {
			return done
		}
	}
	for i := first; i < len(f.options) && len(f.chosen) < f.clusters.most && f.steps < maxSpreadSteps; i++ {
		o := f.options[i]
		if f.step() != nil {
			return true
		}
		if !f.exhaustive && !f.helps(o) {
			continue
		}
		for zone := range f.zonesToTry(o) {
			if !f.add(o, zone) {
				break
			}
			done = f.from(i + 1)
			if f.removeLast(); done {
				return true
			}
		}
	}
	return false
}

// step counts a look at a target. It returns an error if the cycle was stopped.
func (f *spreadSearch) step() error {
	f.steps++
	return f.cycle.checkpointAt(f.steps)
}

// zonesToTry returns how many of a target's zones it could newly count for, and at least 1.
func (f *spreadSearch) zonesToTry(o *option) int {
	zones := o.Target.Report().Zones
	for i, b := range f.groups {
		if b.SpreadByField == fleet.FieldZone && f.tallies[i].home(zones) < 0 {
			return max(1, len(zones))
		}
	}
	return 1
}

func (f *spreadSearch) reachesMinimums() bool {
	for i := range f.groups {
		if f.lacking(i) {
			return false
		}
	}
	return true
}

func (f *spreadSearch) lacking(i int) bool { return len(f.tallies[i].touched) < f.groups[i].least }

// helps reports whether a target brings a constraint closer to its minimum.
func (f *spreadSearch) helps(o *option) bool {
	for i, b := range f.groups {
		var one [1]string
		if f.lacking(i) && slices.ContainsFunc(groupsOf(o.Target, b.SpreadConstraint, &one), func(name string) bool { return f.tallies[i].touched[name] == 0 }) {
			return true
		}
	}
	return false
}

// complete fills the selection up, keeps it if it is valid, and takes the filling out again.
func (f *spreadSearch) complete() (done bool) {
	seeds := len(f.chosen)
	for _, o := range f.options {
		if len(f.chosen) == f.clusters.most {
			break
		}
		if f.step() != nil {
			return true
		}
		if !slices.Contains(f.chosen[:seeds], o) {
			f.add(o, 0)
		}
	}
	if len(f.chosen) >= f.clusters.least {
		if done = roomOf(f.chosen) >= f.replicas; f.found == nil || roomOf(f.chosen) > roomOf(f.found) {
			f.found = slices.Clone(f.chosen)
		}
	}
	for len(f.chosen) > seeds {
		f.removeLast()
	}
	return done
}

// add selects a target, unless that would break a maximum of groups. If none of
// its zones is counted yet, it counts for the one at the given index, by name.
func (f *spreadSearch) add(o *option, zone int) bool {
	start := len(f.homes)
	for i, b := range f.groups {
		var one [1]string
		names := groupsOf(o.Target, b.SpreadConstraint, &one)
		home := f.tallies[i].home(names)
		if len(names) == 0 || home < 0 && len(f.tallies[i].counted) == b.most {
			f.homes = f.homes[:start]
			return false
		}
		if home < 0 && len(names) > 1 {
			names, home = slices.Sorted(slices.Values(names)), zone
		}
		f.homes = append(f.homes, names[max(0, home)])
	}
	f.chosen = append(f.chosen, o)
	f.count(o, f.homes[start:], 1)
	return true
}

func (f *spreadSearch) removeLast() {
	last, start := len(f.chosen)-1, len(f.homes)-len(f.groups)
	f.count(f.chosen[last], f.homes[start:], -1)
	f.chosen, f.homes = f.chosen[:last], f.homes[:start]
}

func (f *spreadSearch) count(o *option, homes []string, change int) {
	adjust := func(counts map[string]int, name string) {
		if counts[name] += change; counts[name] == 0 {
			delete(counts, name)
		}
	}
	for i, b := range f.groups {
		var one [1]string
		for _, name := range groupsOf(o.Target, b.SpreadConstraint, &one) {
			adjust(f.tallies[i].touched, name)
		}
		adjust(f.tallies[i].counted, homes[i])
	}
}
