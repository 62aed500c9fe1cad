package karmada

import (
	"context"
	"fmt"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
)

// Pending implements [engine.Source]. It also finds a binding that is placed, since it may wait for more.
func (s *Source) Pending(ctx context.Context, reference fleet.ID) (pending engine.Pending, found bool, err error) {
	b := s.watched.named(reference)
	if b == nil {
		return pending, false, nil
	}
	pending.Request = s.requestFor(b)
	pending.Workload.PreemptionPolicy, pending.WhyNoVictims, err = s.classes.policyOf(ctx, b)
	if len(b.placed()) > 0 {
		pending.Notes = []string{"it is placed already, and the answer is for placing it again"}
	}
	if wait := s.whyNoSchedulerTries(b); wait != "" {
		pending.WaitsFor = []string{wait}
	}
	for _, c := range b.Status.Conditions {
		if c.Type == "Scheduled" && c.Status == "False" {
			pending.IfItFits = "berth sees room for it, but the scheduler's last try failed: " + c.Message
		}
	}
	return pending, true, err
}

// whyNoSchedulerTries is empty for a binding that a scheduler looks after.
func (s *Source) whyNoSchedulerTries(b *binding) string {
	switch {
	case !b.Metadata.DeletionTimestamp.IsZero():
		return "it is being deleted"
	case b.suspended() && b.Metadata.Annotations[parkedAnnotation] != "":
		return fmt.Sprintf("it was preempted by %s, and is parked until spec.suspension is removed", b.Metadata.Annotations[parkedAnnotation])
	case b.suspended():
		return "its scheduling is suspended by spec.suspension.scheduling"
	case !b.managed():
		return "it has no propagation policy, so the scheduler ignores it"
	case !s.schedulers.serve(b):
		return fmt.Sprintf("no scheduler named %.80q has been seen at work", b.Spec.SchedulerName)
	}
	return ""
}
