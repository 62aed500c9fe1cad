package fleet

import (
	"slices"
	"strings"
	"time"
)

// State is how firm a reservation is.
type State string

// The states of a reservation.
const (
	// Held is granted, and ends when the workload is seen running or on expiry.
	Held State = "Held"
	// Confirmed is granted, and ends only when it is released.
	Confirmed State = "Confirmed"
	// Nominated is not granted: it keeps room for a preemptor until its victims have
	// left. A workload can have a nomination beside its granted reservation.
	Nominated State = "Nominated"
	// Booked is an advance reservation before its start. It holds nothing yet, and its room is promised.
	Booked State = "Booked"
	// Gathering is the room that is promised to a waiter, which gets it once all of it has come free.
	Gathering State = "Gathering"
)

// Reservation is one workload's promised replicas per target. It holds totals,
// not increments, so a repeat replaces it.
type Reservation struct {
	Workload Workload `json:"workload"`
	State    State    `json:"state"`
	// Assignments are sorted by target.
	Assignments []Assignment `json:"assignments"`
	CreatedAt   time.Time    `json:"createdAt"`
	// ExpiresAt is zero when there is nothing left to expire.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	// Advance makes the replicas slots for the workloads that claim them by name.
	Advance bool `json:"advance,omitzero"`
	// Lend lets others use the idle slots.
	Lend bool `json:"lend,omitzero"`
	// StartsAt is the start of a booking, and stays once it has begun. For a gathering it is the estimated start, or zero.
	StartsAt time.Time `json:"startsAt,omitzero"`
	// For names the workloads that a gathering is for: a waiter, or the parts of a gang.
	For []ID `json:"for,omitempty"`
	// Missing counts the slots that an advance reservation has lost, and is to get back.
	Missing int32 `json:"missing,omitzero"`
	// Repairs says that a nomination is for such slots, and not for a new request.
	Repairs bool `json:"repairs,omitzero"`
	// Object is the Reservation object that has asked for the slots, if one has. They end with it.
	Object *ObjectVersion `json:"object,omitzero"`
	// NamespaceObject is the Namespace that the slots were seen to be in, if one was. They end with it too.
	NamespaceObject *ObjectVersion `json:"namespaceObject,omitzero"`
	// Namesake is set when another UID had a reservation of this name. Running
	// entries without a UID then belong to that one.
	Namesake bool `json:"namesake,omitzero"`
	// Write is the write to a watched source that this reservation backs.
	Write *Write `json:"write,omitzero"`
	// Terms is set where berth chose the assignments, so that it can choose again.
	Terms *Terms `json:"terms,omitzero"`
	// Victims are those of a nomination.
	Victims []Victim `json:"victims,omitempty"`
	// Optimal says that no better set of victims existed.
	Optimal bool `json:"optimal,omitzero"`
	// Delegated says that the scheduler evicts the victims on the nominated target.
	Delegated bool `json:"delegated,omitzero"`
}

// ObjectVersion is a Kubernetes object as a watch has shown it. A watch that has read
// as far as ResourceVersion, and does not have the object, has seen it deleted.
type ObjectVersion struct {
	UID             string `json:"uid"`
	ResourceVersion uint64 `json:"resourceVersion"`
	// Generation is that of the spec which a reservation answers.
	Generation int64 `json:"generation,omitzero"`
}

// Terms are the parts of a scheduling request other than the workload.
type Terms struct {
	// Targets narrows the candidates. Nil means all.
	Targets    []string `json:"targets,omitzero"`
	Profile    string   `json:"profile,omitempty"`
	TTLSeconds int32    `json:"ttlSeconds,omitzero"`
	// Fingerprint sums up what the decision depended on, and its result.
	Fingerprint string `json:"fingerprint,omitempty"`
	// StartsAt, Lend and Gather are as the request gave them.
	StartsAt time.Time `json:"startsAt,omitzero"`
	Lend     bool      `json:"lend,omitzero"`
	Gather   bool      `json:"gather,omitzero"`
	// Preemptions counts how often the workload was a victim, which sets its backoff.
	Preemptions int32 `json:"preemptions,omitzero"`
}

// Assignment is a number of replicas on a target.
type Assignment struct {
	Target   string `json:"target"`
	Replicas int32  `json:"replicas"`
	// Base is what the workload already had there when the hold began. The
	// report's usage is trusted to include it.
	Base []Share `json:"base,omitempty"`
	// Order is the place among all grants. Holds are laid on nodes in this order.
	Order int64 `json:"order,omitzero"`
	// Landed is set once all of it was seen running. It then costs nothing.
	Landed bool `json:"landed,omitzero"`
	// OnLoan is set where the workload is a borrower: it was placed on promised room, and can be evicted for its owner.
	OnLoan bool `json:"onLoan,omitzero"`
	// Lost is the part of an advance reservation's slots that preemptors have taken. It is not held.
	Lost Resources `json:"lost,omitzero"`
	// Seats are the nodes that a nomination keeps, where the target has several.
	Seats []Seat `json:"seats,omitempty"`
	// Borrowed is the room that a nomination expects from the victims of earlier ones. If A needs 2 CPU
	// and evicts a pod of 6, then B can borrow up to 4 and evict nobody.
	Borrowed Resources `json:"borrowed,omitzero"`
}

// Seat is room that a nomination keeps on one node. It is low-level: [Ask.Nominate] chooses the seats.
type Seat struct {
	Node string    `json:"node"`
	Cost Resources `json:"cost"`
}

// Write is a conditional write to an API server, such as a pod's binding. While
// it can still land, only the source that watches the object may end the hold.
type Write struct {
	// ResourceVersion is the precondition: once the object has moved past it,
	// the write has either landed or never will.
	ResourceVersion uint64 `json:"resourceVersion"`
	// Attempts counts the sends that the API server has not refused. It is 0 once the
	// write is seen, and the hold only waits for the reports to count it.
	Attempts int32 `json:"attempts"`
	// SlotOf names the gang's reservation that the room was taken from, and goes back to if the write does not land.
	SlotOf *ID `json:"slotOf,omitzero"`
}

// On returns the assignment on a target, or nil. A nil reservation has none.
func (r *Reservation) On(target string) *Assignment {
	if r == nil {
		return nil
	}
	return assignmentOn(r.Assignments, target)
}

// Landed reports whether the reservation is only a record of a running workload.
func (r *Reservation) Landed() bool {
	return len(r.Assignments) > 0 && !slices.ContainsFunc(r.Assignments, func(a Assignment) bool { return !a.Landed })
}

// Expired reports whether the reservation's time is up.
func (r *Reservation) Expired(now time.Time) bool {
	return !r.ExpiresAt.IsZero() && !now.Before(r.ExpiresAt)
}

// Clone returns a copy whose fields and assignments may be changed.
func (r *Reservation) Clone() *Reservation {
	clone := *r
	clone.Assignments = slices.Clone(r.Assignments)
	return &clone
}

func assignmentOn(sorted []Assignment, target string) *Assignment {
	i, found := slices.BinarySearchFunc(sorted, target, func(a Assignment, target string) int {
		return strings.Compare(a.Target, target)
	})
	if !found {
		return nil
	}
	return &sorted[i]
}

func byTarget(assignments []Assignment) []Assignment {
	assignments = slices.Clone(assignments)
	slices.SortFunc(assignments, func(a, b Assignment) int { return strings.Compare(a.Target, b.Target) })
	return assignments
}
