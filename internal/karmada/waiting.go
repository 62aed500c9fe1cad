package karmada

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/reservation"
)

const (
	// bindingWakeTimeout is how long the scheduler has to act on a wake.
	bindingWakeTimeout = 2 * time.Second
	// nominationPatience is how long a nomination stands although its room does not seem to come.
	// Summaries lag, and planning again on them would evict twice.
	nominationPatience = leavingTimeout
	// recountDelay is how long a preemption is put off while a cluster's pods may be miscounted.
	recountDelay = 2 * time.Second
)

// waitingBinding is a binding as it was when it began to wait. A change of the priority classes makes it a new waiter.
type waitingBinding struct {
	*binding
	classRevision int
}

// noteWaiting follows a binding into and out of waiting. The caller holds the lock.
func (w *watchedState) noteWaiting(old, b *binding) {
	id := b.id()
	progressed := old != nil && (len(added(old.placed(), b.placed())) > 0 || old.unscheduled() && !b.unscheduled())
	asksAnew := old == nil || old.workload.Fingerprint() != b.workload.Fingerprint() || len(added(b.placed(), old.placed())) > 0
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
func (s *Source) FollowWaiters(list *waiting.List, _ *reservation.View, leading bool, now time.Time) {
	var all []waitingBinding
	if leading {
		revision := s.classes.currentRevision()
		s.watched.mu.Lock()
		for _, b := range s.watched.waiting {
			all = append(all, waitingBinding{b, revision})
		}
		s.watched.mu.Unlock()
	}
	s.follower.Follow(list, all, now, func(b waitingBinding) *waiting.Waiter {
		w := s.engine.Waiter(engine.Request{Workload: b.workload, Profile: engine.KarmadaProfile}, b.Metadata.CreationTimestamp)
		// Whether it preempts is known only from its propagation policy, which a try reads.
		w.Preempts, w.WakeTimeout = true, bindingWakeTimeout
		w.Try = func(ctx context.Context, attempt waiting.Attempt) (waiting.Result, error) {
			return s.retry(ctx, b.id(), attempt)
		}
		return w
	})
}

// retry wakes a binding that fits, or else finds it victims.
func (s *Source) retry(ctx context.Context, id fleet.ID, attempt waiting.Attempt) (waiting.Result, error) {
	blocked := waiting.Result{State: waiting.Blocked}
	b, _ := s.watched.binding(id)
	if b == nil {
		return blocked, nil
	}
	plan, err := s.engine.Plan(ctx, attempt.Snapshot, engine.Request{Workload: b.workload, Profile: engine.KarmadaProfile})
	if err != nil {
		return blocked, err
	}
	decision, had := plan.Decision(), b.clustersBeforePreemption()
	complete := decision.Outcome == engine.Fits && len(added(b.placed(), decision.Assignments)) == 0
	lacksRoom := slices.ContainsFunc(decision.Rejected, policy.Rejection.AboutRoom)
	switch {
	case had > 0 && (len(b.placed()) >= had || complete && !lacksRoom):
		// It has its clusters back, or they are no longer to be had.
		return blocked, s.patch(ctx, b, bindingPatch{annotations: map[string]*string{clustersBeforeAnnotation: nil}})
	case complete:
		return blocked, nil
	case decision.Outcome != engine.Fits:
		return s.preempt(ctx, b, attempt)
	case hasEvictedAll(s.engine.Latest().Snapshot, id) && s.watched.modelsHideRoom(b, decision.Assignments):
		place := func(ctx context.Context) error { return s.placeNominee(ctx, b, decision.Assignments) }
		return waiting.Result{State: waiting.Woken, Room: decision.Assignments, Wake: place}, nil
	}
	return waiting.Result{State: waiting.Woken, Room: decision.Assignments, Wake: func(ctx context.Context) error { return s.wake(ctx, b) }}, nil
}

func (s *Source) preempt(ctx context.Context, b *binding, attempt waiting.Attempt) (waiting.Result, error) {
	req, err := s.preemptingRequest(ctx, b)
	if err != nil || req.Workload.PreemptionPolicy == corev1.PreemptNever {
		return waiting.Result{State: waiting.Blocked}, err
	}
	view := s.engine.Latest()
	if standing := view.Nomination(b.id()); standing != nil && standing.Workload.Fingerprint() == req.Workload.Fingerprint() {
		if until := standing.CreatedAt.Add(nominationPatience); attempt.Now.Before(until) && !roomWillNotCome(view, standing) {
			return waiting.Result{State: waiting.Nominated, RetryAt: until}, nil
		}
	}
	plan, usable, err := s.planUsableRoom(ctx, attempt.Snapshot, b, req)
	if err != nil || !usable {
		return waiting.Result{State: waiting.Blocked}, err
	}
	// A cluster that is counting pods twice, or whose watch lags, would lose more victims than it has to.
	mayBeMiscounted := func(v fleet.Victim) bool {
		t := view.Target(v.Target)
		return s.watched.mayCountTwice(v.Target) || t != nil && view.Behind(t.Report().Watch)
	}
	if plan.ChangesNomination() && slices.ContainsFunc(plan.Decision().Victims, mayBeMiscounted) {
		return waiting.Result{State: waiting.Blocked, RetryAt: attempt.Now.Add(recountDelay)}, nil
	}
	result, err := s.engine.Nominate(ctx, plan)
	if result.State == waiting.Nominated {
		result.RetryAt = attempt.Now.Add(nominationPatience)
	}
	return result, err
}

// preemptingRequest asks for a binding with its preemption policy, which the binding itself does not carry.
func (s *Source) preemptingRequest(ctx context.Context, b *binding) (req engine.Request, err error) {
	req = engine.Request{Workload: new(*b.workload), Profile: engine.KarmadaProfile}
	req.Workload.PreemptionPolicy, err = s.classes.policyOf(ctx, b)
	return req, err
}

// Pending implements [engine.Source]. It also finds a binding that is placed, since it may wait for more.
func (s *Source) Pending(ctx context.Context, reference fleet.ID) (req engine.Request, found bool, err error) {
	b := s.watched.named(reference)
	if b == nil {
		return req, false, nil
	}
	req, err = s.preemptingRequest(ctx, b)
	return req, true, err
}

// roomWillNotCome reports whether a nomination is known to have failed: a cluster has gone, or a
// member shows that the victims have shrunk, and so their controllers chose pods on other nodes.
func roomWillNotCome(view *reservation.View, r *fleet.Reservation) bool {
	if slices.ContainsFunc(r.Assignments, func(a fleet.Assignment) bool { return view.Target(a.Target) == nil }) {
		return true
	}
	return len(r.Victims) > 0 && !slices.ContainsFunc(r.Victims, func(v fleet.Victim) bool {
		// Only the pods of a binding that stays on the cluster are sure to be named in its report.
		remains, _ := view.Remains(&v)
		t := view.Target(v.Target)
		return remains || v.Keep == 0 || t == nil || t.Report().Watch == ""
	})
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
