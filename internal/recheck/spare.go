package recheck

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// maxSparingWork bounds the pods that one look for needless victims goes through, to some tens of milliseconds.
const maxSparingWork = 400_000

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
	return p.spare(now, slices.DeleteFunc(slices.Clone(p.Victims), func(v fleet.Victim) bool { return !grown.Has(v.Target) }))
}

// SpareAfterRepair returns the victims without those that were needed only in the stale plan that this one
// repairs. It looks first on the nodes where the two differ, since the others were needed then as they are now.
func (p Preemption) SpareAfterRepair(stale Preemption) []fleet.Victim {
	was, is, differing := stale.nodesOfVictims(), p.nodesOfVictims(), sets.New[string]()
	for id := range sets.KeySet(was).SymmetricDifference(sets.KeySet(is)) {
		differing.Insert(cmp.Or(is[id], was[id]))
	}
	var first, rest []fleet.Victim
	for _, v := range p.Victims {
		if differing.Has(is[v.ID]) {
			first = append(first, v)
		} else {
			rest = append(rest, v)
		}
	}
	return p.spare(p.Then, append(first, rest...))
}

// nodesOfVictims returns a node of each victim, as "target/node".
func (p Preemption) nodesOfVictims() map[fleet.ID]string {
	nodes, affected := map[fleet.ID]string{}, affectedBy(p.Then, p.Victims)
	for target := range affected.targets {
		for _, tenant := range affected.on(p.Then.Target(target)) {
			if len(tenant.Stakes) > 0 {
				nodes[tenant.ID] = target + "/" + tenant.Stakes[0].Node
			}
		}
	}
	return nodes
}

// spare tries to give back some of the victims, in the order given.
func (p Preemption) spare(now *fleet.Snapshot, candidates []fleet.Victim) []fleet.Victim {
	if len(candidates) == 0 {
		return p.Victims
	}
	s := sparing{Preemption: p, victims: slices.Clone(p.Victims), onTarget: map[string][]int{}, wanted: map[string]int32{}}
	s.base = Future(now, p.Workload.ID, policy.Proposal{Assignments: p.Assignments})
	s.ask = s.base.Ask(p.Workload, p.Advance).Borrowing(p.Now, p.ExpiresAt)
	for _, a := range p.Assignments {
		s.wanted[a.Target] = a.Replicas
	}
	units, members := unitsOf(p.Then, p.Victims), map[fleet.ID][]int{}
	for i, v := range p.Victims {
		s.onTarget[v.Target], members[units[v.ID]] = append(s.onTarget[v.Target], i), append(members[units[v.ID]], i)
	}
	for _, v := range candidates {
		s.giveBack(members[units[v.ID]])
		delete(members, units[v.ID])
	}
	return slices.DeleteFunc(s.victims, isSpared)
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
	work     int
}

func isSpared(v fleet.Victim) bool { return v.Target == "" }

// giveBack spares the victims of one unit, or else as many pods as it can of one that is being shrunk.
func (s *sparing) giveBack(unit []int) {
	if s.work >= maxSparingWork || slices.ContainsFunc(unit, func(i int) bool { return s.mustGo(s.Victims[i]) }) {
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
	for v := &s.victims[unit[0]]; len(unit) == 1 && v.Fate == fleet.Evict && v.Keep > 0 && v.Replicas > 1 && s.work < maxSparingWork; {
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

// fits reports whether the victims that are left make enough room on the targets of a unit.
func (s *sparing) fits(unit []int) bool {
	for _, member := range unit {
		name := s.Victims[member].Target
		if s.wanted[name] == 0 {
			continue
		}
		var left []fleet.Victim
		for _, i := range s.onTarget[name] {
			left = append(left, s.victims[i])
		}
		t := s.base.Target(name)
		s.work += len(t.Report().Running) + len(left)
		if s.ask.Room(t.Without(left)).Total() < s.wanted[name] {
			return false
		}
	}
	return true
}
