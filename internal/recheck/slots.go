package recheck

import (
	"cmp"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// LeastSlotRoom returns the victims with the room of each advance reservation cut down to what the preemptor needs.
//
// The search takes whole slots. Say that it has chosen one of 8 GPUs and 90 CPU for a pod of 100m.
// The reservation then loses only those 100m, and nobody else can take its GPUs.
func (p Preemption) LeastSlotRoom(now *fleet.Snapshot) []fleet.Victim {
	losesRoom := func(v fleet.Victim) bool { return !v.Room.IsZero() }
	if !slices.ContainsFunc(p.Victims, losesRoom) {
		return p.Victims
	}
	victims := slices.DeleteFunc(slices.Clone(p.Victims), losesRoom)
	withSlotsKept := Future(now, p.Workload.ID, policy.Proposal{Assignments: p.Assignments, Victims: victims})
	// A preemptor takes room out of the slots even if it claims them, or another claimant could get there first.
	outsider := *p.Workload
	outsider.Claim = ""
	ask := withSlotsKept.Ask(&outsider, p.Advance).Borrowing(p.Now, p.ExpiresAt)
	for _, a := range p.Assignments {
		offered := slices.DeleteFunc(slices.Clone(p.Victims), func(v fleet.Victim) bool { return !losesRoom(v) || v.Target != a.Target })
		t := withSlotsKept.Target(a.Target)
		if len(offered) == 0 || ask.Room(t).Total() >= a.Replicas {
			continue
		}
		// On several nodes the missing amount does not say where it must come free, so it may not be enough.
		if least := takeOnly(ask.Missing(t, a.Replicas), offered); ask.Room(t.Without(least)).Total() >= a.Replicas {
			offered = least
		}
		victims = append(victims, offered...)
	}
	slices.SortStableFunc(victims, func(a, b fleet.Victim) int { return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.Compare(b.ID)) })
	return victims
}

// takeOnly takes an amount from the room of some victims, lowest priority first, and drops those that lose nothing.
func takeOnly(missing fleet.Resources, offered []fleet.Victim) (taken []fleet.Victim) {
	for _, v := range slices.Backward(offered) {
		room := v.Room.Min(missing)
		v.Room = room.Without(func(name string) bool { return room.Get(name) == 0 })
		if !v.Room.IsZero() {
			missing, taken = missing.Sub(v.Room), append(taken, v)
		}
	}
	return taken
}
