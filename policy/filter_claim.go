package policy

import "github.com/berth/berth/fleet"

// AdvanceSlots steers a workload that claims an advance reservation to that
// reservation's free slots. Once none can take it, it is placed like any other.
func AdvanceSlots() Plugin { return advanceSlots{} }

type advanceSlots struct{}

func (advanceSlots) Name() string { return "advance-slots" }

// PreFilter lowers each target's room to its free slots, so that a claimant takes no room that others could use.
func (advanceSlots) PreFilter(c *Cycle) error {
	if c.Ask.Claimed() == nil || c.unsteered || !slotsSuffice(c) {
		return ErrSkip
	}
	for i := range c.Candidates {
		if room := &c.Candidates[i].Room; room.Slots > 0 || room.Present {
			room.Capacity, room.Headroom = inSlots(*room), 0
		}
	}
	return nil
}

func inSlots(room fleet.Room) int32 {
	return int32(min(int64(room.Capacity), int64(room.Has)+int64(room.Slots)))
}

// slotsSuffice reports whether the claimed slots can take the whole workload. It looks beyond the
// candidates, since kube-scheduler offers only a sample of the nodes.
func slotsSuffice(c *Cycle) bool {
	missing := int64(c.Workload.Replicas)
	for _, a := range c.Ask.Claimed().Assignments {
		t := c.Snapshot.Target(a.Target)
		if t == nil || !fleet.Tolerates(c.Workload.Placement.ClusterTolerations, t.Report().Taints) {
			continue
		}
		if c.Checkpoint() != nil {
			return false
		}
		room := c.roomOn(t)
		missing -= int64(min(inSlots(room), room.Quota))
		if missing <= 0 {
			return true
		}
	}
	return false
}

func (advanceSlots) Filter(_ *Cycle, candidate *Candidate) (Verdict, error) {
	if candidate.Room.Slots == 0 && !candidate.Room.Present {
		return Verdict{Reason: "the claimed reservation has its free slots elsewhere"}, nil
	}
	return Verdict{}, nil
}
