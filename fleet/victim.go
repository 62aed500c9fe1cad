package fleet

import (
	"cmp"
	"iter"
	"slices"
)

// Protection limits how a workload may be preempted.
type Protection struct {
	// NeverEvict opts out of preemption.
	NeverEvict bool `json:"neverEvict,omitzero"`
	// MinRuntimeSeconds is how long it runs before it may be evicted.
	MinRuntimeSeconds int32 `json:"minRuntimeSeconds,omitzero"`
	// MinReplicas makes it elastic: replicas above this many, on a target or in a
	// gang, can be taken one by one.
	MinReplicas *int32 `json:"minReplicas,omitzero"`
	// Gang names the workloads of a namespace that are evicted together or not at all.
	Gang string `json:"gang,omitempty"`
	// Budgets name the disruption budgets of its namespace that cover it.
	Budgets []string `json:"budgets,omitempty"`
	// Static is for a pod that berth has no means to stop, such as one that only its kubelet can.
	// Unlike NeverEvict, it holds against any priority.
	Static bool `json:"-"`
	// Pinned is for a pod that can run on no other node, such as a DaemonSet's. Of two victims
	// of one priority, the one that can move is taken.
	Pinned bool `json:"-"`
}

// Fate is what a preemption does to a victim.
type Fate string

// The fates.
const (
	// Evict means that the victim's replicas must be removed. They stay charged until they are.
	Evict Fate = "Evict"
	// Leaving means that the replicas were terminating already.
	Leaving Fate = "Leaving"
	// CancelAdvance takes room from an advance reservation in the preemption's commit.
	CancelAdvance Fate = "CancelAdvance"
	// CancelNomination ends a nomination in the preemption's commit.
	CancelNomination Fate = "CancelNomination"
)

// Cancels reports whether the victim's room is free as soon as the preemption is stored.
func (f Fate) Cancels() bool { return f == CancelAdvance || f == CancelNomination }

// Victim is a number of a workload's pods whose room on a target goes to a preemptor.
type Victim struct {
	ID
	Fate     Fate   `json:"fate"`
	Target   string `json:"target"`
	Priority int32  `json:"priority,omitzero"`
	Replicas int32  `json:"replicas"`
	// Keep is how many pods stay on the target. The victim is gone once no more are there.
	Keep int32 `json:"keep,omitzero"`
	// Node is where the pods should be taken from, if only some go.
	Node    string   `json:"node,omitempty"`
	Budgets []string `json:"budgets,omitempty"`
	// Room is what an advance reservation loses there. If it is empty, the reservation loses all but Keep of its slots.
	Room Resources `json:"room,omitzero"`
	// OverBudget says that the eviction violates one of them.
	OverBudget bool `json:"overBudget,omitzero"`
	// Recalled says that it is a borrower, and is evicted because the owner of its room needs it.
	Recalled bool `json:"recalled,omitzero"`
	// Requeue is set until the victim has been put back in the queue.
	Requeue bool `json:"requeue,omitzero"`
}

// Mark is a victim with the nomination that displaces it. It is low-level: an entry of the snapshot's
// index of victims.
type Mark struct {
	*Victim
	By *Reservation
}

func compareMarks(a, b Mark) int {
	if c := a.Compare(b.ID); c != 0 || a.By == nil || b.By == nil {
		return cmp.Or(c, compareBools(a.By != nil, b.By != nil))
	}
	return cmp.Or(cmp.Compare(a.Target, b.Target), a.By.Workload.Compare(b.By.Workload.ID),
		cmp.Compare(b.Keep, a.Keep), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Fate, b.Fate))
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// Marks yields the victims of all nominations from an ID on, in the order of [ID.Compare].
func (s *Snapshot) Marks(from ID) iter.Seq[Mark] {
	return func(yield func(Mark) bool) { s.marks.Ascend(Mark{Victim: &Victim{ID: from}}, yield) }
}

// MarksOn returns the marks that tell a workload to leave.
func (s *Snapshot) MarksOn(id ID) []Mark {
	if s.marks.Len() == 0 {
		return nil
	}
	var marks []Mark
	for m := range s.Marks(ID{Namespace: id.Namespace, Name: id.Name}) {
		if m.Namespace != id.Namespace || m.Name != id.Name {
			break
		}
		if m.Fate == Evict && m.Matches(id) {
			marks = append(marks, m)
		}
	}
	return marks
}

// replicasAllowedBy returns the most replicas that marks leave a workload on a target.
func replicasAllowedBy(marks []Mark, target string) int32 {
	allowed := int32(Unlimited)
	for _, m := range marks {
		if m.Target == target {
			allowed = min(allowed, m.Keep)
		}
	}
	return allowed
}

// Remains reports whether a victim still takes room, and whether some of it is terminating.
func (s *Snapshot) Remains(v *Victim) (remains, terminating bool) {
	t := s.Target(v.Target)
	if t == nil || v.Fate.Cancels() {
		return false, false
	}
	var pods int64
	for _, r := range t.state.runningNamed(v.Name) {
		if r.Matches(v.ID) {
			pods, terminating = pods+int64(r.Replicas), terminating || r.Terminating
		}
	}
	if v.Fate == Leaving {
		return terminating, terminating
	}
	if a := s.Reservation(v.ID).On(v.Target); a != nil && !a.Landed {
		pods = max(pods, int64(a.Replicas))
	}
	remains = pods > int64(v.Keep)
	return remains, remains && terminating
}

// VictimsOn returns a nomination's victims on one target.
func (r *Reservation) VictimsOn(target string) []Victim {
	return slices.DeleteFunc(slices.Clone(r.Victims), func(v Victim) bool { return v.Target != target })
}
