package openapi

import (
	"cmp"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Subject is the workload that a request is about, and the policy to judge it by.
type Subject struct {
	Workload *Workload `json:"workload,omitzero"`
	// Binding is a Karmada ResourceBinding or ClusterResourceBinding, in place of Workload.
	Binding json.RawMessage `json:"binding,omitzero"`
	// PreemptionPolicy is for a binding, which does not carry one.
	PreemptionPolicy corev1.PreemptionPolicy `json:"preemptionPolicy,omitempty" validate:"omitempty,oneof=Never PreemptLowerPriority"`
	// Profile defaults to "default", and to "karmada" for a binding.
	Profile string `json:"profile,omitempty" validate:"omitempty,name"`
}

func (s *Subject) check() error {
	switch hasBinding := len(s.Binding) > 0 && string(s.Binding) != "null"; {
	case s.Workload == nil && !hasBinding:
		return invalid("workload", "is required, unless binding is given")
	case s.Workload == nil:
		return nil
	case hasBinding:
		return invalid("binding", "cannot stand beside workload")
	case s.PreemptionPolicy != "" && s.Workload.PreemptionPolicy != "" && s.PreemptionPolicy != s.Workload.PreemptionPolicy:
		return invalid("preemptionPolicy", "differs from the workload's")
	}
	return s.Workload.check("workload")
}

// Question asks where a workload can go.
type Question struct {
	Subject
	// Targets narrows the candidates. Nil means all, and empty none.
	Targets []string `json:"targets,omitzero" validate:"dive,name"`
}

func (q *Question) check() error { return cmp.Or(q.Subject.check(), distinctTargets(q.Targets)) }

// FilterResult divides the candidates. Both lists are sorted by target.
type FilterResult struct {
	Feasible []Feasible  `json:"feasible"`
	Rejected []Rejection `json:"rejected"`
}

// Feasible is a target that passes the filters.
type Feasible struct {
	Target string `json:"target"`
	// AvailableReplicas fit in addition to what the workload has there.
	AvailableReplicas int32 `json:"availableReplicas"`
}

// Rejection is a plugin's objection.
type Rejection struct {
	// Target is empty where the objection is to the whole placement.
	Target string `json:"target"`
	Plugin string `json:"plugin"`
	Reason string `json:"reason"`
	// Resolvable says that evicting other workloads could cure it.
	Resolvable bool `json:"resolvable"`
}

// ScoreResult ranks the feasible targets, best first.
type ScoreResult struct {
	Scores []Score `json:"scores"`
}

// Score is the weighted mean, from 0 to 100, of what each plugin gave a target.
type Score struct {
	Target  string           `json:"target"`
	Score   int64            `json:"score"`
	Plugins map[string]int64 `json:"plugins"`
}

// ScheduleRequest asks for the whole cycle: filter, score, divide and reserve.
type ScheduleRequest struct {
	Question
	Lifetime
	// DryRun decides, and stores nothing.
	DryRun bool `json:"dryRun,omitzero"`
	// Advance holds the replicas as slots for the workloads that name this one as their Reservation.
	Advance bool `json:"advance,omitzero"`
	// Wait queues a workload that cannot be granted now. berth reserves it when its turn comes.
	Wait bool `json:"wait,omitzero"`
	// StartTime books the slots of an advance reservation for later. TTLSeconds then counts from it.
	StartTime time.Time `json:"startTime,omitzero"`
	// Lend lets others borrow the slots of an advance reservation while they are idle.
	Lend bool `json:"lend,omitzero"`
	// Gather keeps room for a workload that waits, as it comes free.
	Gather bool `json:"gather,omitzero"`
}

func (r *ScheduleRequest) check() error {
	switch {
	case !r.StartTime.IsZero() && !r.Advance:
		return invalid("startTime", "needs advance: only an advance reservation can be booked")
	case r.Lend && !r.Advance:
		return invalid("lend", "needs advance: only an advance reservation has slots to lend")
	case r.Gather && !r.Wait:
		return invalid("gather", "needs wait: room is gathered only for a workload in the queue")
	}
	return r.Question.check()
}

// Outcome is how a cycle ended.
type Outcome string

// The outcomes.
const (
	Scheduled     Outcome = "Scheduled"
	Unchanged     Outcome = "Unchanged"
	Preempting    Outcome = "Preempting"
	Queued        Outcome = "Queued"
	Unschedulable Outcome = "Unschedulable"
	Fits          Outcome = "Fits"
)

// Decision is the result of a cycle.
type Decision struct {
	Outcome     Outcome      `json:"outcome"`
	Assignments []Assignment `json:"assignments"`
	Victims     []Victim     `json:"victims"`
	// Optimal says that no better set of victims exists or, in a refusal, that no set is enough.
	Optimal  bool        `json:"optimal"`
	Rejected []Rejection `json:"rejected"`
	// Reason says why the workload is not scheduled.
	Reason string `json:"reason,omitempty"`
	// ExpiresAt is when the hold or the nomination ends, if one was stored that can expire.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	// EstimatedStart is set for a workload that gathers, where declared runtimes and expiries determine it.
	EstimatedStart time.Time `json:"estimatedStart,omitzero"`
}
