package recheck

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// maxSparingWork bounds the pods that the committer goes through in a look for needless victims, to some tens of milliseconds.
const maxSparingWork = 100_000

// Preemption is a proposal, with what it was made for.
type Preemption struct {
	policy.Proposal
	// Then is the snapshot that it was made on.
	Then     *fleet.Snapshot
	Workload *fleet.Workload
	Advance  bool
	// Now and ExpiresAt decide which promised room the preemptor may use.
	Now, ExpiresAt time.Time
	// Required is that of [policy.Eviction].
	Required map[string][]fleet.ID
}

// SpareWhereRoomGrew returns the victims without those that room which has come free makes needless. It is quick
// enough for the committer. finished is not set if it had to stop while some victims were still likely to be needless.
//
// Say a plan evicts two pods of 2 CPU for one of 4, and a Job with 2 CPU on that node ends
// during the search. The victim of the higher priority is then given back.
func (p Preemption) SpareWhereRoomGrew(now *fleet.Snapshot) (victims []fleet.Victim, finished bool) {
	grown := sets.New[string]()
	for _, a := range p.Assignments {
		if was, is := p.Then.Target(a.Target), now.Target(a.Target); was != is && (is.HasTerminating() || !was.Free().Covers(is.Free())) {
			grown.Insert(a.Target)
		}
	}
	candidates := slices.DeleteFunc(slices.Clone(p.Victims), func(v fleet.Victim) bool { return !grown.Has(v.Target) })
	if len(candidates) == 0 {
		return p.Victims, true
	}
	s := p.beginSparing(now)
	s.hasTime = s.hasWorkLeft
	s.spare(p, candidates)
	return s.remaining(), !s.cutShort
}

// SpareAfterRepair returns the victims without those that were needed only in the stale plan that this one repairs.
// It tries all that are likely to be needless, however long that takes, unless the checkpoint fails.
func (p Preemption) SpareAfterRepair(stale Preemption, checkpoint func() error) (victims []fleet.Victim, err error) {
	s := p.beginSparing(p.Then)
	s.hasTime = func() bool {
		err = cmp.Or(err, checkpoint())
		return err == nil
	}
	s.spare(stale, p.Victims)
	return s.remaining(), err
}

type sparing struct {
	Preemption
	// base is the fleet without what is leaving anyway, and ask the preemptor there.
	base *fleet.Snapshot
	ask  *fleet.Ask
	// wanted has the assigned replicas, by target.
	wanted map[string]int32
	// victims are the proposal's, with an empty one in the place of each that is spared. onTarget has their indexes.
	victims  []fleet.Victim
	onTarget map[string][]int
	suspects suspects
	work     int
	// hasTime is asked before each try of a suspect, and cutShort is set once it has said no.
	hasTime  func() bool
	cutShort bool
}

func (p Preemption) beginSparing(now *fleet.Snapshot) *sparing {
	s := &sparing{Preemption: p, victims: slices.Clone(p.Victims), onTarget: map[string][]int{}, wanted: map[string]int32{}}
	s.base = Future(now, p.Workload.ID, policy.Proposal{Assignments: p.Assignments})
	s.ask = s.base.Ask(p.Workload, p.Advance).Borrowing(p.Now, p.ExpiresAt)
	for _, a := range p.Assignments {
		s.wanted[a.Target] = a.Replicas
	}
	for i, v := range p.Victims {
		s.onTarget[v.Target] = append(s.onTarget[v.Target], i)
	}
	return s
}

func (s *sparing) hasWorkLeft() bool { return s.work < maxSparingWork }

func (s *sparing) remaining() []fleet.Victim { return slices.DeleteFunc(s.victims, isSpared) }

// spare tries to give back the suspects among the candidates, in the order given. It spends any work that is left on the
// others, since a quota or a hold that moves can make those needless too. earlier is a plan that had no needless victim.
func (s *sparing) spare(earlier Preemption, candidates []fleet.Victim) {
	s.suspects = s.findSuspects(earlier, candidates)
	units, untried := unitsOf(s.Then, s.Victims), map[fleet.ID][]int{}
	for i, v := range s.Victims {
		untried[units[v.ID]] = append(untried[units[v.ID]], i)
	}
	// To give one back makes suspects of its neighbours, which may have been passed over.
	for triedAny := true; triedAny; {
		triedAny = false
		for _, v := range candidates {
			unit := untried[units[v.ID]]
			if unit == nil || !s.suspects.include(v) {
				continue
			}
			if !s.hasTime() {
				s.cutShort = true
				return
			}
			s.giveBack(unit)
			delete(untried, units[v.ID])
			triedAny = true
		}
	}
	for _, v := range candidates {
		if unit := untried[units[v.ID]]; unit != nil && s.hasWorkLeft() {
			s.giveBack(unit)
			delete(untried, units[v.ID])
		}
	}
}

func isSpared(v fleet.Victim) bool { return v.Target == "" }

// giveBack spares the victims of one unit, or else as many pods as it can of one that is being shrunk.
func (s *sparing) giveBack(unit []int) {
	if slices.ContainsFunc(unit, func(i int) bool { return s.mustGo(s.Victims[i]) }) {
		return
	}
	for _, i := range unit {
		s.victims[i] = fleet.Victim{}
	}
	if s.fits(unit) {
		return
	}
	for _, i := range unit {
		s.victims[i] = s.Victims[i]
	}
	for v := &s.victims[unit[0]]; len(unit) == 1 && v.Fate == fleet.Evict && v.Keep > 0 && v.Replicas > 1; {
		if !s.hasTime() {
			s.cutShort = true
			return
		}
		v.Replicas, v.Keep = v.Replicas-1, v.Keep+1
		if !s.fits(unit) {
			v.Replicas, v.Keep = v.Replicas+1, v.Keep-1
			return
		}
	}
}

// mustGo covers the victims that the caller requires, and those that the plan has only taken over.
func (s *sparing) mustGo(v fleet.Victim) bool {
	return v.Fate == fleet.Leaving || v.Fate == fleet.CancelNomination || len(s.Then.MarksOn(v.ID)) > 0 ||
		slices.ContainsFunc(s.Required[v.Target], v.Matches)
}

// fits reports whether the victims that are left make enough room on the targets of a unit. If so, it brings the suspects up to date.
func (s *sparing) fits(unit []int) bool {
	excess := map[string]int32{}
	for _, member := range unit {
		name := s.Victims[member].Target
		if _, measured := excess[name]; measured || s.wanted[name] == 0 {
			continue
		}
		excess[name] = s.excessOn(s.vacated(name))
		if excess[name] < 0 {
			return false
		}
	}
	maps.Copy(s.suspects.excess, excess)
	for _, member := range unit {
		s.suspects.addNodesOf(s.Victims[member])
	}
	return true
}

// vacated returns a target without the victims that are left.
func (s *sparing) vacated(name string) *fleet.Target {
	var left []fleet.Victim
	for _, i := range s.onTarget[name] {
		left = append(left, s.victims[i])
	}
	t := s.base.Target(name)
	s.work += len(t.Report().Running) + len(left)
	return t.Without(left)
}

// excessOn returns how many more replicas a vacated target can take than it is assigned.
func (s *sparing) excessOn(t *fleet.Target) int32 { return s.ask.Room(t).Total() - s.wanted[t.Name()] }
