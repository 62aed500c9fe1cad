package karmada

import (
	"slices"
	"sync"
)

// defaultScheduler is the name that karmada-scheduler has unless it is given another.
const defaultScheduler = "default-scheduler"

// managed reports whether the binding has one of the labels without which no scheduler looks at it. It loses them with its policy.
func (b *binding) managed() bool {
	labels := b.Metadata.Labels
	return labels[policyIDLabel] != "" || labels[clusterPolicyIDLabel] != "" || labels["binding.karmada.io/managed-by"] != ""
}

// schedulers are the values of spec.schedulerName that a scheduler is known to answer to. Schedulers
// do not register anywhere, so a name other than the default counts once a status shows one at work.
type schedulers struct{ seen sync.Map }

func (s *schedulers) serve(b *binding) bool {
	name := b.Spec.SchedulerName
	if name == "" || name == defaultScheduler {
		return true
	}
	_, seen := s.seen.Load(name)
	return seen
}

// learn reports whether a binding shows its scheduler for the first time. A status can be left from
// before the name was changed, so it must be for this generation, or have changed under this name.
func (s *schedulers) learn(old, b *binding) bool {
	if s.serve(b) {
		return false
	}
	conditions := b.Status.Conditions
	current := len(conditions) > 0 && (b.Metadata.Generation == 1 || b.Status.SchedulerObservedGeneration == b.Metadata.Generation)
	failedAnew := old != nil && old.Spec.SchedulerName == b.Spec.SchedulerName && b.unscheduled() && !slices.Equal(old.Status.Conditions, conditions)
	if current || failedAnew {
		s.seen.Store(b.Spec.SchedulerName, struct{}{})
	}
	return current || failedAnew
}

// couldComeBack reports whether a scheduler would place the binding again after an eviction, or it need not.
func (s *schedulers) couldComeBack(b *binding) bool {
	return !b.Metadata.DeletionTimestamp.IsZero() || b.managed() && s.serve(b) && (!b.suspended() || b.parks())
}
