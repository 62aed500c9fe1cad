package recheck

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// To spare a victim is to take it out of a plan, because the preemptor has room without it. Victims are spared by
// unit: a gang as a whole, or any other workload alone.

// The work of sparing is counted in the pods that it goes through. 100,000 take some tens of milliseconds.
const (
	maxWorkOnCommitter = 100_000
	// maxWorkOnOthers is what the repair of a stale plan spends on victims that are not likely to be needless.
	// It is limited, since a repair that takes long is stale again when it ends.
	maxWorkOnOthers = 400_000
)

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
	finished = s.spareSuspects(p, candidates, func() bool { return s.work < maxWorkOnCommitter })
	s.spareOthers(candidates, maxWorkOnCommitter)
	return s.remaining(), finished
}

// SpareAfterRepair returns the victims without those that were needed only in the stale plan that this one repairs.
// It tries all that are likely to be needless, however long that takes, unless the checkpoint fails.
func (p Preemption) SpareAfterRepair(stale Preemption, checkpoint func() error) (victims []fleet.Victim, err error) {
	s := p.beginSparing(p.Then)
	finished := s.spareSuspects(stale, p.Victims, func() bool {
		err = checkpoint()
		return err == nil
	})
	if !finished {
		return nil, err
	}
	s.spareOthers(p.Victims, s.work+maxWorkOnOthers)
	return s.remaining(), nil
}

// sparing is one attempt to spare some of a preemption's victims.
type sparing struct {
	Preemption
	*planRoom
	// units has the unit of each victim, and untried the indexes of the victims of each unit that has not been tried.
	units   map[fleet.ID]fleet.ID
	untried map[fleet.ID][]int
	// suspects are the victims that are likely to be needless, and so are tried first.
	suspects suspects
}

func (p Preemption) beginSparing(now *fleet.Snapshot) *sparing {
	s := &sparing{Preemption: p, planRoom: p.roomIn(now), units: unitsOf(p.Then, p.Victims), untried: map[fleet.ID][]int{}}
	for i, v := range p.Victims {
		s.untried[s.units[v.ID]] = append(s.untried[s.units[v.ID]], i)
	}
	return s
}

func (s *sparing) remaining() []fleet.Victim { return slices.DeleteFunc(s.left, isSpared) }

func isSpared(v fleet.Victim) bool { return v.Target == "" }

// spareSuspects tries to give back the suspects among the candidates, in the order given, until mayGoOn says no.
// earlier is a plan that had no needless victim.
func (s *sparing) spareSuspects(earlier Preemption, candidates []fleet.Victim, mayGoOn func() bool) (finished bool) {
	s.suspects = s.findSuspects(earlier, candidates)
	isUntriedSuspect := func(v fleet.Victim) bool { return s.untried[s.units[v.ID]] != nil && s.suspects.contains(v) }
	// To give one back makes suspects of its neighbours, which may have been passed over.
	for slices.ContainsFunc(candidates, isUntriedSuspect) {
		for _, v := range candidates {
			if !isUntriedSuspect(v) {
				continue
			}
			finished := s.giveBack(s.units[v.ID], mayGoOn)
			if !finished {
				return false
			}
		}
	}
	return true
}

// spareOthers tries the remaining candidates, since a quota or a hold that moves can make those needless too.
func (s *sparing) spareOthers(candidates []fleet.Victim, maxWork int) {
	for _, v := range candidates {
		finished := s.giveBack(s.units[v.ID], func() bool { return s.work < maxWork })
		if !finished {
			return
		}
	}
}

// giveBack spares the victims of a unit, or else as many pods as it can of one that is being shrunk. It does nothing the second time.
func (s *sparing) giveBack(unit fleet.ID, mayGoOn func() bool) (finished bool) {
	members := s.untried[unit]
	delete(s.untried, unit)
	if members == nil || slices.ContainsFunc(members, func(i int) bool { return s.mustGo(s.Victims[i]) }) {
		return true
	}
	if !mayGoOn() {
		return false
	}
	for _, i := range members {
		s.left[i] = fleet.Victim{}
	}
	if excess, fits := s.measure(members); fits {
		s.noteSpared(members, excess)
		return true
	}
	for _, i := range members {
		s.left[i] = s.Victims[i]
	}
	for v := &s.left[members[0]]; len(members) == 1 && v.Fate == fleet.Evict && v.Keep > 0 && v.Replicas > 1; {
		if !mayGoOn() {
			return false
		}
		v.Replicas, v.Keep = v.Replicas-1, v.Keep+1
		excess, fits := s.measure(members)
		if !fits {
			v.Replicas, v.Keep = v.Replicas+1, v.Keep-1
			break
		}
		s.noteSpared(members, excess)
	}
	return true
}

// mustGo covers the victims that the caller requires, and those that the plan has only taken over.
func (s *sparing) mustGo(v fleet.Victim) bool {
	return v.Fate == fleet.Leaving || v.Fate == fleet.CancelNomination || len(s.Then.MarksOn(v.ID)) > 0 ||
		slices.ContainsFunc(s.Required[v.Target], v.Matches)
}

// measure reports whether the victims that are left make enough room on the targets of a unit's members, and by how many replicas.
func (s *sparing) measure(members []int) (excess map[string]int32, fits bool) {
	excess = map[string]int32{}
	for _, member := range members {
		name := s.Victims[member].Target
		if _, measured := excess[name]; measured || s.wanted[name] == 0 {
			continue
		}
		excess[name] = s.excessOn(s.vacated(name))
		if excess[name] < 0 {
			return nil, false
		}
	}
	return excess, true
}

func (s *sparing) noteSpared(members []int, excess map[string]int32) {
	maps.Copy(s.suspects.excess, excess)
	for _, member := range members {
		s.suspects.addNodesOf(s.Victims[member])
	}
}
