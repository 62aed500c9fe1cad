package preemption

import (
	"cmp"
	"slices"
	"sort"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// trimmer gives victims back for as long as a plan stays good enough.
type trimmer struct {
	*search
	enough func(*plan) bool
}

// spare gives back every take, and every replica of an elastic one, that the
// workload can do without, the costliest first.
func (s *search) spare(p *plan) *plan {
	if !s.unproved {
		return p
	}
	takes := slices.Clone(p.takes)
	s.byImportance(takes)
	p = s.revised(p, takes, nil)
	trim := trimmer{s, func(p *plan) bool {
		return s.suffices(p) && (p.only == nil || len(s.stillThere(p, p.only.Target.Name())) == 0)
	}}
	s.effort = 0 // a search that ran long must not leave needless victims behind
	for spared := true; spared && !s.exhausted(); {
		// Where replicas are laid on nodes, sparing one victim can make another needless.
		spared = false
		for i := 0; i < len(p.takes) && !s.exhausted(); i++ {
			if next := trim.withFewer(p, i, 0); next != nil {
				p, spared, i = next, true, i-1
			} else if next := trim.lessened(p, i); next != nil {
				p, spared = next, true
			}
		}
	}
	return p
}

// lessened returns the plan with only a part of a take that cannot be spared, or nil if that would not do.
func (s trimmer) lessened(p *plan, i int) *plan {
	if p.takes[i].whole() {
		return s.shrunk(p, i)
	}
	pods := p.takes[i].cuts[0].pods
	// More room can draw a hold onto the node, so fewer pods may do where more do not.
	const few = 4
	for n := int64(1); n < min(pods, few); n++ {
		if next := s.withFewer(p, i, n); next != nil {
			return next
		}
	}
	if pods <= few || s.withFewer(p, i, pods-1) == nil {
		return nil
	}
	fewest := few + sort.Search(int(pods-1-few), func(n int) bool { return s.withFewer(p, i, int64(n+few)) != nil })
	return s.withFewer(p, i, int64(fewest))
}

// shrunk returns the plan in which an elastic group that went whole keeps all the
// replicas that it can, or nil if those are fewer than it can live with.
func (s trimmer) shrunk(p *plan, i int) *plan {
	whole := p.takes[i]
	if whole.floor == rigid || slices.ContainsFunc(whole.cuts, func(c cut) bool { return !divisible(c.member) }) {
		return nil
	}
	var parts []take
	for _, c := range whole.cuts {
		if c.stake != nil {
			parts = append(parts, take{whole.key, []cut{c}, whole.floor})
			continue
		}
		for j := range c.Stakes {
			parts = append(parts, take{whole.key, []cut{{c.member, &c.Stakes[j], c.Stakes[j].Count}}, whole.floor})
		}
	}
	s.byImportance(parts)
	// Keeping one large replica can crowd out the several small ones that would reach the floor.
	const orders = 4
	for first := range min(len(parts), orders) {
		if next, kept := s.keeping(p, i, slices.Concat(parts[first:], parts[:first])); kept >= max(1, whole.floor) {
			return next
		}
	}
	return nil
}

// keeping replaces a take with its parts, and gives back as many of their pods as it can, in order.
func (s trimmer) keeping(p *plan, i int, parts []take) (next *plan, kept int64) {
	next = s.revised(p, slices.Replace(slices.Clone(p.takes), i, i+1, parts...), nil)
	for _, part := range parts {
		if s.exhausted() {
			break
		}
		pods := part.cuts[0].pods
		if without := s.withFewer(next, i, 0); without != nil {
			next, kept = without, kept+pods
			continue
		}
		if fewer := s.lessened(next, i); fewer != nil {
			next, kept = fewer, kept+pods-fewer.takes[i].cuts[0].pods
		}
		i++
	}
	return next, kept
}

// withFewer returns the plan with a take reduced to some pods, or nil if that would not do.
func (s trimmer) withFewer(p *plan, i int, pods int64) *plan {
	reduced, takes := p.takes[i], slices.Clone(p.takes)
	if pods == 0 {
		takes = slices.Delete(takes, i, i+1)
	} else {
		takes[i].cuts = []cut{{reduced.cuts[0].member, reduced.cuts[0].stake, pods}}
	}
	next := s.revised(p, takes, []take{reduced})
	if !s.enough(next) {
		return nil
	}
	return next
}

func (s *search) propose(p *plan) *policy.Proposal {
	assignments, victims := s.place(p).Assignments, victimsOf(p.takes)
	for id, d := range s.disruptionsOf(p.takes...) {
		for i := range victims {
			if v := &victims[i]; v.Namespace == id.Namespace && slices.Contains(v.Budgets, id.Name) && d.pods > d.allowed {
				v.OverBudget = true
			}
		}
	}
	victims = append(victims, s.adopt(assignments, victims)...)
	slices.SortFunc(victims, func(a, b fleet.Victim) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.Compare(b.ID), cmp.Compare(a.Target, b.Target),
			cmp.Compare(b.Keep, a.Keep), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Fate, b.Fate))
	})
	return &policy.Proposal{Assignments: assignments, Victims: victims, Optimal: !s.unproved}
}
