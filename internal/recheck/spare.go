package recheck

import (
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// maxSparingWork bounds the pods that [Spare] looks at, since it runs on the committer.
const maxSparingWork = 200_000

// Spare returns a proposal's victims without those that are no longer needed, because
// room has come free on its targets since cycle began.
//
// Say a plan evicts two pods of 2 CPU for one of 4, and a Job with 2 CPU on that node ends
// during the search. The victim of the higher priority is then given back.
func Spare(cycle *policy.Cycle, now *fleet.Snapshot, advance bool, proposal policy.Proposal) []fleet.Victim {
	s := sparing{cycle: cycle, proposal: proposal, victims: proposal.Victims}
	var grown []string
	for _, a := range proposal.Assignments {
		if was, is := cycle.Snapshot.Target(a.Target), now.Target(a.Target); was != is && (is.HasTerminating() || !was.Free().Covers(is.Free())) {
			grown = append(grown, a.Target)
		}
	}
	if len(grown) == 0 {
		return s.victims
	}
	s.base = Future(now, cycle.Workload.ID, policy.Proposal{Assignments: proposal.Assignments})
	s.ask = s.base.Ask(cycle.Workload, advance)
	units := unitsOf(cycle.Snapshot, proposal.Victims)
	for _, v := range proposal.Victims { // They are listed by falling priority.
		if slices.Contains(grown, v.Target) && s.work < maxSparingWork {
			s.giveBack(func(o fleet.Victim) bool { return units[o.ID] == units[v.ID] })
		}
	}
	return s.victims
}

type sparing struct {
	cycle    *policy.Cycle
	proposal policy.Proposal
	// base is the fleet without what is leaving anyway, and ask the preemptor there.
	base    *fleet.Snapshot
	ask     *fleet.Ask
	victims []fleet.Victim
	work    int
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
	for len(unit) == 1 && unit[0].Keep > 0 && s.work < maxSparingWork {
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
	return v.Fate == fleet.Leaving || v.Fate == fleet.CancelNomination || len(s.cycle.Snapshot.MarksOn(v.ID)) > 0 ||
		slices.ContainsFunc(s.cycle.Eviction.Required[v.Target], v.Matches)
}

// fitsWithout reports whether victims make enough room on the assigned targets where some of spared stay.
func (s *sparing) fitsWithout(victims, spared []fleet.Victim) bool {
	for _, a := range s.proposal.Assignments {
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

// unitsOf names what each victim goes together with: its gang, the advance reservation whose slots it has, or only itself.
func unitsOf(snapshot *fleet.Snapshot, victims []fleet.Victim) map[fleet.ID]fleet.ID {
	units, affected := map[fleet.ID]fleet.ID{}, affectedBy(snapshot, victims)
	for _, v := range victims {
		units[v.ID] = v.ID
	}
	for name := range affected.targets {
		for _, tenant := range affected.on(snapshot.Target(name)) {
			switch {
			case affected.advances.Has(fleet.ID{Namespace: tenant.Namespace, Name: tenant.Claim}):
				units[tenant.ID] = snapshot.Advance(tenant.Namespace, tenant.Claim).Workload.ID
			case tenant.Gang != "" && (tenant.Reservation == nil || !tenant.Reservation.Advance):
				units[tenant.ID] = fleet.ID{Namespace: tenant.Namespace, Name: tenant.Gang}
			}
		}
	}
	return units
}
