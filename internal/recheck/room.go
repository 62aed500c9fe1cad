package recheck

import (
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// planRoom measures the room that a preemption's victims make, while some of them are given back.
type planRoom struct {
	// base is the fleet without what is leaving anyway, and ask the preemptor there.
	base *fleet.Snapshot
	ask  *fleet.Ask
	// wanted has the assigned replicas, by target.
	wanted map[string]int32
	// left are the proposal's victims, with an empty one in the place of each that is spared. onTarget has their indexes.
	left     []fleet.Victim
	onTarget map[string][]int
	// work counts the pods that it has gone through.
	work int
}

func (p Preemption) roomIn(snapshot *fleet.Snapshot) *planRoom {
	r := &planRoom{left: slices.Clone(p.Victims), onTarget: map[string][]int{}, wanted: map[string]int32{}}
	r.base = Future(snapshot, p.Workload.ID, policy.Proposal{Assignments: p.Assignments})
	r.ask = r.base.Ask(p.Workload, p.Advance).Borrowing(p.Now, p.ExpiresAt)
	for _, a := range p.Assignments {
		r.wanted[a.Target] = a.Replicas
	}
	for i, v := range p.Victims {
		r.onTarget[v.Target] = append(r.onTarget[v.Target], i)
	}
	return r
}

// vacated returns a target without the victims that are left.
func (r *planRoom) vacated(name string) *fleet.Target {
	var victims []fleet.Victim
	for _, i := range r.onTarget[name] {
		victims = append(victims, r.left[i])
	}
	t := r.base.Target(name)
	r.work += len(t.Report().Running) + len(victims)
	return t.Without(victims)
}

// excessOn returns how many more replicas a vacated target can take than it is assigned.
func (r *planRoom) excessOn(t *fleet.Target) int32 { return r.ask.Room(t).Total() - r.wanted[t.Name()] }
