package karmada

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/events"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/reservation"
)

const (
	// bindingWakeTimeout is how long the scheduler has to act on a wake.
	bindingWakeTimeout = 2 * time.Second
	// refusedCheckEvery is how often berth looks whether a placement is still refused. The scheduler retries as often.
	refusedCheckEvery = 10 * time.Second
)

// waitingBinding is a binding as it was when it began to wait. A new revision of the source makes it a new waiter.
type waitingBinding struct {
	*binding
	revision int64
}

// noteWaiting follows a binding into and out of waiting. The caller holds the lock.
func (w *watchedState) noteWaiting(old, b *binding) {
	id := b.id()
	progressed := old != nil && (len(added(old.placed(), b.placed())) > 0 || old.unscheduled() && !b.unscheduled())
	asksAnew := old == nil || old.workload.Fingerprint() != b.workload.Fingerprint() || len(added(b.placed(), old.placed())) > 0
	unbarred := old != nil && old.Metadata.Annotations[evictsUntilAnnotation] != "" && b.Metadata.Annotations[evictsUntilAnnotation] == ""
	asksAnew = asksAnew || unbarred || old.Spec.SchedulerName != b.Spec.SchedulerName
	waits, wantsClustersBack := w.waiting[id] != nil, b.clustersBeforePreemption() > 0
	hasClustersBack := old.clustersBeforePreemption() > 0 && !wantsClustersBack && !b.unscheduled()
	switch {
	case !b.schedulable(), hasClustersBack, progressed && !wantsClustersBack:
		delete(w.waiting, id)
	case waits && (asksAnew || progressed), !waits && (b.unscheduled() || wantsClustersBack):
		w.waiting[id] = b
	}
}

// noteDenied makes a binding wait before the scheduler has said so in its status.
func (w *watchedState) noteDenied(id fleet.ID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if b := w.bindings[id]; b != nil && b.schedulable() && w.waiting[id] == nil {
		w.waiting[id] = b
		w.notify()
	}
}

func (w *watchedState) waits(id fleet.ID) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.waiting[id] != nil
}

// FollowWaiters implements [engine.Source]. Every replica sees which bindings wait, so the elected one serves them all.
func (s *Source) FollowWaiters(list *waiting.List, view *reservation.View, leading bool, now time.Time) {
	s.leading.Store(leading)
	var all []waitingBinding
	if leading {
		revision := s.revision.Load()
		s.watched.mu.Lock()
		for _, b := range s.watched.waiting {
			all = append(all, waitingBinding{b, revision})
		}
		s.watched.mu.Unlock()
	}
	// The webhooks never hear of a binding for which the scheduler sees no room, and the loop may never try it.
	for _, b := range all {
		s.warnOfUnknownClaim(view.Snapshot, b.binding)
	}
	s.follower.Follow(list, all, now, func(b waitingBinding) *waiting.Waiter {
		w := s.engine.Waiter(s.requestFor(b.binding), b.Metadata.CreationTimestamp)
		// Whether it preempts is known only from its propagation policy, which a try reads.
		w.Preempts, w.WakeTimeout = true, bindingWakeTimeout
		// A victim whose settings are not known yet is spared for a moment. Only a full try sets a timer for that.
		w.CannotFitOn = nil
		var nomination nominee
		w.Try = func(ctx context.Context, attempt waiting.Attempt) (waiting.Result, error) {
			result, err := s.retry(ctx, b.id(), &nomination, attempt)
			if result.State == waiting.Blocked && s.engine.Latest().Nomination(b.id()) != nil {
				result.RetryAt = waiting.Earliest(result.RetryAt, attempt.Now.Add(nomineeCheckEvery))
			}
			return result, err
		}
		return w
	})
}

// retry wakes a binding that fits, or else finds it victims.
func (s *Source) retry(ctx context.Context, id fleet.ID, n *nominee, attempt waiting.Attempt) (waiting.Result, error) {
	blocked := waiting.Result{State: waiting.Blocked}
	b, _ := s.watched.binding(id)
	if b == nil {
		return blocked, nil
	}
	standing := s.engine.Latest().Nomination(id)
	if standing != nil && standing.Workload.Version == 0 {
		standing = nil // It was made through the REST API, and is its caller's to end.
	}
	if !s.schedulers.serve(b) {
		cause := fmt.Sprintf("No scheduler named %.80q has been seen at work. berth keeps no room and evicts nobody for it", b.Spec.SchedulerName)
		s.warn(b, "NoScheduler", cause)
		if standing == nil {
			return blocked, nil
		}
		return blocked, s.engine.EndNomination(ctx, standing, cause)
	}
	plan, err := s.engine.Plan(ctx, attempt.Snapshot, s.requestFor(b))
	if err != nil {
		return blocked, err
	}
	decision, had := plan.Decision(), b.clustersBeforePreemption()
	complete := decision.Outcome == engine.Fits && len(added(b.placed(), decision.Assignments)) == 0
	lacksRoom := slices.ContainsFunc(decision.Rejected, policy.Rejection.AboutRoom)
	if standing != nil && !complete {
		ended, err := s.checkNominee(ctx, b, standing, n, decision.Outcome == engine.Fits, attempt.Now)
		if ended || err != nil {
			return waiting.Result{State: waiting.Blocked, RetryAt: attempt.Now.Add(refusedCheckEvery)}, err
		}
	}
	switch {
	case had > 0 && (len(b.placed()) >= had || complete && !lacksRoom):
		// It has its clusters back, or they are no longer to be had.
		return blocked, s.patch(ctx, b, bindingPatch{annotations: map[string]*string{clustersBeforeAnnotation: nil}})
	case complete:
		return blocked, nil
	case decision.Outcome != engine.Fits:
		return s.preempt(ctx, b, decision.Rejected, attempt)
	}
	return s.wakeIfItCanLand(ctx, b, decision.Assignments, attempt.Now), nil
}

// wakeIfItCanLand sends a binding that fits back to the scheduler, unless its write would take the room in vain.
func (s *Source) wakeIfItCanLand(ctx context.Context, b *binding, room []fleet.Assignment, now time.Time) waiting.Result {
	if refusal := s.knownRefusal(ctx, b, b, room); refusal != nil {
		return s.refused(b, refusal, now)
	}
	// A wake would replace a write that is open, so one that is denied every time would never be fenced.
	if open := s.openWrite(b); open != nil {
		return waiting.Result{State: waiting.Blocked, RetryAt: now.Add(bindingWakeTimeout)}
	}
	wake := func(ctx context.Context) error { return s.wake(ctx, b) }
	if hasEvictedAll(s.engine.Latest().Snapshot, b.id()) && s.watched.modelsHideRoom(b, room) {
		wake = func(ctx context.Context) error { return s.placeNominee(ctx, b, room) }
	}
	return waiting.Result{State: waiting.Woken, Room: room, Wake: wake}
}

// openWrite returns the hold of a write to this version of the binding that may still land, or nil.
func (s *Source) openWrite(b *binding) *fleet.Reservation {
	r := s.engine.Latest().Reservation(b.id())
	if r == nil || r.Write == nil || r.Write.Attempts == 0 || r.Write.ResourceVersion != b.workload.Version {
		return nil
	}
	return r
}

// refused says why a binding waits for something other than room.
func (s *Source) refused(b *binding, refusal *refusalError, now time.Time) waiting.Result {
	s.warn(b, refusal.reason, refusal.message)
	return waiting.Result{State: waiting.Blocked, RetryAt: now.Add(refusedCheckEvery)}
}

func (s *Source) warn(b *binding, reason, message string) {
	s.warnings.AddLimited(events.Warning(events.BindingAPI, b.id(), s.engine.Now(), reason, message))
}

// noteScheduler follows whether a scheduler looks after a binding.
func (s *Source) noteScheduler(old, b *binding) {
	learnt := s.schedulers.learn(old, b)
	newVictim := old != nil && len(b.placed()) > 0 && !s.schedulers.couldComeBack(old) && s.schedulers.couldComeBack(b)
	if learnt || newVictim {
		s.revision.Add(1)
	}
	if old != nil && old.managed() && !b.managed() && s.watched.waits(b.id()) {
		s.warn(b, "NoScheduler", "It has lost its propagation policy, so the scheduler ignores it. berth keeps no room and evicts nobody for it")
	}
}

// wake toggles spec.suspension.scheduling between false and unset. That changes
// nothing but the generation, on which the scheduler tries again.
func (s *Source) wake(ctx context.Context, b *binding) error {
	toggled := &suspension{}
	if b.Spec.Suspension.Scheduling == nil {
		toggled.Scheduling = new(false)
	}
	if err := s.patch(ctx, b, bindingPatch{suspension: toggled}); err != nil {
		return err
	}
	s.metrics.wakes.Inc()
	s.log.Debug("woke a binding", zap.Stringer("binding", b.id()))
	return nil
}
