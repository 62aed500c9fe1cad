package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/reservation"
)

// Waiter returns a request as it waits. The caller says how it is tried.
func (e *Engine) Waiter(req Request, since time.Time) *waiting.Waiter {
	req.Workload = e.Counted(req.Workload)
	w := &waiting.Waiter{
		Workload: req.Workload, Advance: req.Advance, Since: since,
		Preempts: req.Workload.PreemptionPolicy == corev1.PreemptLowerPriority,
	}
	w.Allows = func(snapshot *fleet.Snapshot, targets []*fleet.Target) bool {
		return e.allows(snapshot, req, targets, w.Preempts)
	}
	// Where the scheduler chooses the victims, berth's own search says nothing about them.
	if w.Preempts && e.Preempts() {
		w.CannotFitOn = func(ctx context.Context, snapshot *fleet.Snapshot, targets []*fleet.Target) (bool, time.Time) {
			return e.cannotFitOn(ctx, snapshot, req, targets)
		}
	}
	if req.Targets != nil {
		w.Targets = slices.Clone(req.Targets)
		slices.Sort(w.Targets)
	}
	switch {
	case req.books(e.now()):
		// It is tried by the clock. With no replicas the bound does not rule it out, and with no targets no change wakes it.
		w.Workload, w.Targets = new(*req.Workload), []string{}
		w.Workload.Replicas = 0
	case req.Gather:
		e.Gathering(w, req)
	}
	return w
}

// allows reports whether one of the targets passes the filters, or could after evictions.
// A fault counts as yes, so that the try reports it.
func (e *Engine) allows(snapshot *fleet.Snapshot, req Request, targets []*fleet.Target, preempts bool) bool {
	profile, err := e.profile(req.Profile)
	if err != nil {
		return true
	}
	targets, _ = snapshot.Select(namesIn(snapshot, targets))
	cycle := e.newCycle(snapshot, req, targets)
	if err := profile.Filter(cycle); err != nil {
		return true
	}
	return slices.ContainsFunc(cycle.Candidates, func(c policy.Candidate) bool {
		rejection, rejected := c.Rejection()
		return !rejected || preempts && rejection.Resolvable
	})
}

// cannotFitOn implements [waiting.Waiter.CannotFitOn]. After an error or a quota's refusal it returns false, so that the full try reports that.
//
// The full try may make its request afresh, with other exempt tenants, required victims or another TTL. So this one
// asks for the least that any could: it exempts nobody, and passes no verdict on slots where room is promised, since there their TTL matters.
func (e *Engine) cannotFitOn(ctx context.Context, snapshot *fleet.Snapshot, req Request, targets []*fleet.Target) (cannotFit bool, protectedUntil time.Time) {
	req.Workload, req.Targets = new(*req.Workload), namesIn(snapshot, targets)
	if req.Advance && slices.ContainsFunc(req.Targets, func(name string) bool { return snapshot.Target(name).HasPromises() }) {
		return false, time.Time{}
	}
	req.Workload.Replicas = 1
	// An empty list of required victims forces nobody out, but lets the search free devices as it does for the scheduler's own victims.
	req.Eviction = policy.Eviction{Required: map[string][]fleet.ID{}}
	plan, err := e.Plan(ctx, snapshot, req)
	if err != nil || plan.overQuota || plan.placement.Refusal == "" || plan.preempts() {
		return false, time.Time{}
	}
	return plan.proposal.Optimal, plan.proposal.RetryAt
}

// namesIn returns the names of those targets that a snapshot still has.
func namesIn(snapshot *fleet.Snapshot, targets []*fleet.Target) []string {
	names := make([]string, 0, len(targets))
	for _, t := range targets {
		if snapshot.Target(t.Name()) != nil {
			names = append(names, t.Name())
		}
	}
	return names
}

// Nominate stores what a source's plan does to the nomination of a waiter that does not fit.
func (e *Engine) Nominate(ctx context.Context, plan *Plan) (waiting.Result, error) {
	if !plan.ChangesNomination() {
		return ResultOf(plan.Decision())
	}
	decision, err := e.commitPlan(ctx, &operation{Request: plan.request, plan: plan, check: checkNameFree, store: e.storePostFiltered})
	if err != nil {
		return waiting.Result{}, err
	}
	e.metrics.decisions.WithLabelValues(string(decision.Outcome)).Inc()
	return ResultOf(decision)
}

// ResultOf says how a try that ended in a decision leaves its waiter.
func ResultOf(decision Decision) (waiting.Result, error) {
	switch decision.Outcome {
	case Fits: // Room has come free since the plan, or is set aside for a woken waiter for now.
		return waiting.Result{}, waiting.ErrStale
	case Preempting:
		return waiting.Result{State: waiting.Nominated, RetryAt: decision.RetryAt}, nil
	default: // One that was granted leaves the list with the next pass.
		return waiting.Result{State: waiting.Blocked, Proved: decision.Optimal, RetryAt: decision.RetryAt}, nil
	}
}

func (e *Engine) queuedWaiter(entry *reservation.Entry) *waiting.Waiter {
	w := e.Waiter(storedRequest(entry), entry.EnqueuedAt)
	w.NotBefore = entry.NotBefore
	w.Paused = func(snapshot *fleet.Snapshot) bool { return waiting.IsBeingPreempted(snapshot, entry) }
	w.Try = func(ctx context.Context, attempt waiting.Attempt) (waiting.Result, error) {
		return e.tryQueued(WithCaller(ctx, queueCaller), attempt.Snapshot, entry)
	}
	return w
}

func (e *Engine) tryQueued(ctx context.Context, snapshot *fleet.Snapshot, entry *reservation.Entry) (waiting.Result, error) {
	stillQueued := func(view *reservation.View, req Request) error {
		if view.Entry(req.Workload.ID) != entry || waiting.IsBeingPreempted(view.Snapshot, entry) {
			return waiting.ErrStale
		}
		return checkReplaceable(view, req)
	}
	decision, err := e.tryRequest(ctx, snapshot, requestOf(snapshot, entry), stillQueued)
	if err != nil {
		return waiting.Result{}, err
	}
	return ResultOf(decision)
}

// tryRequest grants or nominates a waiter's request, if check passes in the commit. It plans first, so that one that cannot move costs no transaction.
func (e *Engine) tryRequest(ctx context.Context, snapshot *fleet.Snapshot, req Request, check func(*reservation.View, Request) error) (Decision, error) {
	plan, err := e.Plan(ctx, snapshot, req)
	if err != nil {
		return Decision{}, err
	}
	if !req.StartsAt.IsZero() && plan.proposal.RetryAt.IsZero() {
		plan.proposal.RetryAt = e.now().Add(bookingRecheck) // Its waiter may be from before its start, and no change wakes such a one.
	}
	if !plan.places() && !plan.ChangesNomination() {
		return plan.Decision(), nil
	}
	decision, err := e.commitPlan(ctx, &operation{Request: plan.request, plan: plan, check: check, store: e.grantOrNominate})
	if _, targetGone := errors.AsType[*InvalidError](err); targetGone {
		err = waiting.ErrStale
	}
	return decision, err
}
