package recheck

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// maxSparingWork bounds the pods that [Preemption.SpareWhereRoomGrew] looks at, since it runs on the committer.
const maxSparingWork = 200_000

// Preemption is a proposal, with what it was made for.
type Preemption struct {
	policy.Proposal
	// Then is the snapshot that it was made on.
	Then     *fleet.Snapshot
	Workload *fleet.Workload
	Advance  bool
	// Required is that of [policy.Eviction].
	Required map[string][]fleet.ID
}

// SpareWhereRoomGrew returns the victims without those that room which has come free makes needless.
//
// Say a plan evicts two pods of 2 CPU for one of 4, and a Job with 2 CPU on that node ends
// during the search. The victim of the higher priority is then given back.
func (p Preemption) SpareWhereRoomGrew(now *fleet.Snapshot) []fleet.Victim {
	grown := sets.New[string]()
	for _, a := range p.Assignments {
		if was, is := p.Then.Target(a.Target), now.Target(a.Target); was != is && (is.HasTerminating() || !was.Free().Covers(is.Free())) {
			grown.Insert(a.Target)
		}
	}
	if len(grown) == 0 {
		return p.Victims
	}
	return p.spare(now, grown.Has, func(work int) bool { return work < maxSparingWork })
}

// SpareAll gives back every needless victim. It may be slow, and ends early once checkpoint fails.
func (p Preemption) SpareAll(checkpoint func() error) []fleet.Victim {
	return p.spare(p.Then, func(string) bool { return true }, func(int) bool { return checkpoint() == nil })
}

func (p Preemption) spare(now *fleet.Snapshot, onTarget func(string) bool, mayGoOn func(work int) bool) []fleet.Victim {
	s := sparing{Preemption: p, victims: p.Victims, mayGoOn: mayGoOn}
	s.base = Future(now, p.Workload.ID, policy.Proposal{Assignments: p.Assignments})
	s.ask = s.base.Ask(p.Workload, p.Advance)
	units := unitsOf(p.Then, p.Victims)
	for _, v := range p.Victims { // They are listed by falling priority.
		if onTarget(v.Target) && mayGoOn(s.work) {
			s.giveBack(func(o fleet.Victim) bool { return units[o.ID] == units[v.ID] })
		}
	}
	return s.victims
}

type sparing struct {
	Preemption
	// base is the fleet without what is leaving anyway, and ask the preemptor there.
	base *fleet.Snapshot
	ask  *fleet.Ask
	// victims are those that are left so far.
	victims []fleet.Victim
	work    int
	mayGoOn func(work int) bool
}

// giveBack spares victims that go together, or else as many pods as it can of one that is being shrunk.
func (s *sparing) giveBack(inUnit func(fleet.Victim) bool) {
	var unit, rest []fleet.Victim
	for _, v := range s.victims {
		if inUnit(v) {
			unit = append(unit, v)
		} else {
			rest = append(rest, v)
		}
	}
	if len(unit) == 0 || slices.ContainsFunc(unit, s.mustGo) {
		return
	}
	if s.fitsWithout(rest, unit) {
		s.victims = rest
		return
	}
	for len(unit) == 1 && unit[0].Keep > 0 && s.mayGoOn(s.work) {
		fewer := slices.Clone(s.victims)
		shrunk := &fewer[slices.IndexFunc(fewer, inUnit)]
		shrunk.Replicas, shrunk.Keep = shrunk.Replicas-1, shrunk.Keep+1
		if shrunk.Replicas == 0 || !s.fitsWithout(fewer, unit) {
			return
		}
		s.victims = fewer
	}
}

// mustGo covers the victims that the caller requires, and those that the plan has only taken over.
func (s *sparing) mustGo(v fleet.Victim) bool {
	return v.Fate == fleet.Leaving || v.Fate == fleet.CancelNomination || len(s.Then.MarksOn(v.ID)) > 0 ||
		slices.ContainsFunc(s.Required[v.Target], v.Matches)
}

// fitsWithout reports whether victims make enough room on the assigned targets where some of spared stay.
func (s *sparing) fitsWithout(victims, spared []fleet.Victim) bool {
	for _, a := range s.Assignments {
		if !slices.ContainsFunc(spared, func(v fleet.Victim) bool { return v.Target == a.Target }) {
			continue
		}
		t := s.base.Target(a.Target)
		s.work += len(t.Report().Running) + len(victims)
		if s.ask.Room(t.Without(victims)).Total() < a.Replicas {
			return false
		}
	}
	return true
}
