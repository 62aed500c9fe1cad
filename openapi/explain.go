package openapi

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/berth/berth/fleet"
)

// ExplainRequest asks why a workload can or cannot be placed.
type ExplainRequest struct {
	Question
	// Pending names a workload that the server knows, in place of Workload: one that is queued
	// or nominated, or a watched pod, gang, binding or Reservation. Without a kind, any kind matches. The
	// kind may be spelled as for kubectl, and the name may be KIND/NAME or NAMESPACE/NAME.
	Pending *ID `json:"pending,omitzero" validate:"-"`
	// Limit is how many targets are listed per cause, and how many holders per target. It defaults to 10.
	Limit *int32 `json:"limit,omitzero" validate:"omitnil,min=1"`
}

func (r *ExplainRequest) check() error {
	switch {
	case r.Pending == nil:
		return r.Question.check()
	case r.Workload != nil || len(r.Binding) > 0:
		return invalid("pending", "cannot stand beside workload or binding")
	}
	return cmp.Or(checkPending(*r.Pending), distinctTargets(r.Targets))
}

// checkPending applies the rules of an [ID], except that a kind or a namespace may stand before the name.
func checkPending(id ID) error {
	if prefix, name, found := strings.Cut(id.Name, "/"); found {
		if nameFault(prefix) != "" || nameFault(name) != "" {
			return invalid("pending.name", "must be NAME, KIND/NAME or NAMESPACE/NAME")
		}
		id.Name = name
	}
	err := Validate(&id)
	if fault, isOfAField := errors.AsType[*FieldError](err); isOfAField {
		fault.Field = "pending." + fault.Field
	}
	return err
}

// Explanation is a decision with its grounds. Its lists show only some targets, while its counts cover all.
type Explanation struct {
	Workload ID `json:"workload"`
	// Decision is what postfilter would answer, without Rejected, and with a Reason that leaves preemption out.
	// For a workload that could be placed and waits for something else, its outcome is Queued.
	Decision Decision `json:"decision"`
	// WaitsFor says what a pending workload waits for besides room, such as its preemptor or the rest of its gang.
	WaitsFor []string `json:"waitsFor,omitempty"`
	// Notes point out a likely mistake in the request, such as a resource that no target has, and what is wrong with a reservation's slots.
	Notes []string `json:"notes,omitempty"`
	// Term is the one of the ordered affinities that was used. It counts before any score.
	Term string `json:"term,omitempty"`
	// QueuePosition is 0 unless the workload is queued.
	QueuePosition int `json:"queuePosition,omitzero"`
	// EstimatedStart is set for a workload that gathers, where declared runtimes and expiries determine it.
	EstimatedStart time.Time `json:"estimatedStart,omitzero"`
	Candidates     int       `json:"candidates"`
	FeasibleCount  int       `json:"feasibleCount"`
	// Feasible are the best of the targets that pass.
	Feasible []Prospect `json:"feasible"`
	// Refusals are ordered by their counts, the largest first.
	Refusals []Refusal `json:"refusals"`
	// Preemption says what preemption would do, or why it would do nothing.
	Preemption string `json:"preemption"`
}

// Prospect is a target that passes the filters.
type Prospect struct {
	Score
	AvailableReplicas int32 `json:"availableReplicas"`

	// The rest is filled in only if the workload does not fit as it is.

	// Missing is what must come free for the target to take every replica.
	Missing fleet.Resources `json:"missing,omitzero"`
	// QuotaBound says that a quota allows fewer replicas than there is room for.
	QuotaBound bool `json:"quotaBound,omitzero"`
	// HeldBy, HolderCount and Unnamed are as in [Refused].
	HeldBy      []Holder        `json:"heldBy,omitempty"`
	HolderCount int             `json:"holderCount,omitzero"`
	Unnamed     fleet.Resources `json:"unnamed,omitzero"`
}

// Refusal is the targets that one plugin refuses for one cause.
type Refusal struct {
	Plugin     string `json:"plugin"`
	Cause      string `json:"cause"`
	Resolvable bool   `json:"resolvable"`
	Count      int    `json:"count"`
	// Targets are those that come nearest to fitting.
	Targets []Refused `json:"targets"`
}

// Refused is a target that the workload cannot use.
type Refused struct {
	Target string `json:"target"`
	Reason string `json:"reason"`
	// Missing is what must come free there, if room is the cause.
	Missing fleet.Resources `json:"missing,omitzero"`
	// HeldBy are the largest of those that have some of what is missing, and HolderCount counts them all.
	HeldBy      []Holder `json:"heldBy,omitempty"`
	HolderCount int      `json:"holderCount,omitzero"`
	// Unnamed is how much of the missing resources the report counts as used, without saying by whom.
	Unnamed fleet.Resources `json:"unnamed,omitzero"`
}

// Holder is a running workload or a reservation that has some of what is missing on a target.
type Holder struct {
	ID
	// State is that of its reservation or, if it has none outstanding, Running or Terminating.
	State    fleet.State `json:"state"`
	Replicas int32       `json:"replicas"`
	// Holds is how much it has there of the missing resources.
	Holds *fleet.Resources `json:"holds,omitzero"`
	// Lend says that its idle slots can be borrowed.
	Lend bool `json:"lend,omitzero"`
	// StartTime is the start of a booking, or the estimated start of a gathering.
	StartTime time.Time `json:"startTime,omitzero"`
}
