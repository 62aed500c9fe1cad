package openapi

import (
	"time"

	"github.com/berth/berth/fleet"
)

// ExplainRequest asks why a workload can or cannot be placed.
type ExplainRequest struct {
	Question
	// Pending names a workload that the server knows, in place of Workload: one that is queued
	// or nominated, or a watched pod or binding. Without a kind, any kind matches.
	Pending *ID `json:"pending,omitzero"`
}

func (r *ExplainRequest) check() error {
	switch {
	case r.Pending == nil:
		return r.Question.check()
	case r.Workload != nil || len(r.Binding) > 0:
		return invalid("pending", "cannot stand beside workload or binding")
	}
	return distinctTargets(r.Targets)
}

// Explanation is a decision with its grounds. Its lists show only some targets, while its counts cover all.
type Explanation struct {
	Workload ID `json:"workload"`
	// Decision is what postfilter would answer, without Rejected, and with a Reason that leaves preemption out.
	Decision Decision `json:"decision"`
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
	QuotaBound bool     `json:"quotaBound,omitzero"`
	HeldBy     []Holder `json:"heldBy,omitempty"`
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
	HeldBy  []Holder        `json:"heldBy,omitempty"`
}

// Holder is a reservation that takes room which the target's report shows as free.
type Holder struct {
	ID
	State    fleet.State `json:"state"`
	Replicas int32       `json:"replicas"`
	// Lend says that its idle slots can be borrowed.
	Lend bool `json:"lend,omitzero"`
	// StartTime is the start of a booking, or the estimated start of a gathering.
	StartTime time.Time `json:"startTime,omitzero"`
}
