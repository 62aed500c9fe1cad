package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth/berth/internal/searchpool"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// Each replica has one committer, and whatever runs there holds up every other write. So it
// never searches for victims:
//
//	commit ─ fits ──────────────────────────────► granted
//	   └ does not fit ─► plan ─► commit ─ still holds ─► nominated
//	                      ▲         └ stale ─┐
//	                      └──────────────────┘
//
// A placement without victims is made in the commit, as long as it is quick. If it were planned
// beforehand, 200 calls at once would all choose the same target, and most would lose to each other.

const (
	// commitTimeout bounds one visit to the committer.
	commitTimeout = 10 * time.Second
	// placementLimit is how long a placement may take on the committer. A slower one is planned like a preemption.
	placementLimit = 20 * time.Millisecond
	// maxReplanLock is how long a request that plans again keeps the others that do waiting.
	maxReplanLock = 250 * time.Millisecond
	maxReplans    = 20
	// maxUnfinishedSparings is how often a plan counts as stale because more room has come free than the committer can make up for
	// by giving victims back. Pods may end without pause, and the preemptor must be nominated some time.
	maxUnfinishedSparings = 5
)

// errDiscard ends the transaction of a dry run, whose answer stands and whose changes do not.
var errDiscard = errors.New("changes discarded")

// operation is a request on its way from a plan to the ledger.
type operation struct {
	Request
	// check refuses a request whatever the plan, and store writes a plan that holds.
	check func(*reservation.View, Request) error
	store func(context.Context, *reservation.Tx, *Plan) (Decision, error)
	// plan is nil until one has been made outside the commit.
	plan *Plan
	// slow says that the placement is over its time limit, so the commit does not try it again.
	slow bool
	// unfinishedSparings counts the commits that had no time to try all the victims that were likely to be needless.
	unfinishedSparings int
}

// decide takes an operation through commits and plans until it has an answer.
func (e *Engine) decide(ctx context.Context, op *operation) (Decision, error) {
	op.Workload = e.Counted(op.Workload)
	decision, err := e.commit(ctx, op)
	if errors.Is(err, waiting.ErrStale) {
		decision, err = e.planAndCommit(ctx, op)
	}
	for replans := 0; errors.Is(err, waiting.ErrStale); replans++ {
		if replans == maxReplans {
			return Decision{}, fmt.Errorf("%w: the fleet changed under each of %d plans", ErrBusy, maxReplans)
		}
		decision, err = e.replan(ctx, op)
	}
	if err == nil && !op.DryRun {
		e.metrics.decisions.WithLabelValues(string(decision.Outcome)).Inc()
	}
	return decision, err
}

func (e *Engine) planAndCommit(ctx context.Context, op *operation) (Decision, error) {
	view, err := e.View(ctx)
	if err != nil {
		return Decision{}, err
	}
	op.plan, err = e.Plan(ctx, view.Snapshot, op.Request)
	if err != nil {
		return Decision{}, err
	}
	if !op.plan.places() && !op.plan.preempts() && !op.plan.ChangesNomination() && !op.Wait {
		// There is nothing to store, and the first commit has shown that the mirror is current.
		return op.plan.refusal(), nil
	}
	return e.commitPlan(ctx, op)
}

// commitPlan commits the operation's plan, and repairs it if it is stale and was slow to make, or has needless victims.
func (e *Engine) commitPlan(ctx context.Context, op *operation) (Decision, error) {
	for repairs := 0; ; repairs++ {
		decision, err := e.commit(ctx, op)
		worthRepairing := op.plan.slow || op.unfinishedSparings > 0
		if !errors.Is(err, waiting.ErrStale) || !worthRepairing || !op.plan.preempts() || repairs == maxReplans {
			return decision, err
		}
		op.plan, err = e.repair(ctx, op.plan)
		if op.plan == nil || err != nil {
			return Decision{}, cmp.Or(err, waiting.ErrStale)
		}
	}
}

// replan has the requests whose plans were stale plan again one at a time. Fifty preemptors that
// arrive together all choose the same victim, and would otherwise make 49 + 48 + … more plans.
func (e *Engine) replan(ctx context.Context, op *operation) (Decision, error) {
	select {
	case e.replanning <- struct{}{}:
	case <-ctx.Done():
		return Decision{}, ctx.Err()
	}
	locked, unlock := context.WithTimeout(ctx, maxReplanLock)
	defer unlock()
	context.AfterFunc(locked, func() { <-e.replanning })
	return e.planAndCommit(ctx, op)
}

// commit stores a placement, or else the operation's plan if it still holds. A dry run
// goes through the same steps, so that it gets the same answer, and then takes them back.
func (e *Engine) commit(ctx context.Context, op *operation) (decision Decision, err error) {
	err = e.updateBehindQueue(ctx, op.Request, behindOlderEquals, func(tx *reservation.Tx) error {
		if err := op.check(tx.View(), op.Request); err != nil {
			return err
		}
		plan, err := e.currentPlan(tx.View(), op)
		if err != nil {
			return err
		}
		decision, err = op.store(ctx, tx, plan)
		if err == nil && op.DryRun {
			return errDiscard
		}
		return err
	})
	switch {
	case errors.Is(err, errDiscard):
		decision.Reservation = nil
		return decision, nil
	case err == nil && hasUnqueuedVictims(decision.Reservation):
		err = e.requeueVictims(ctx, decision.Reservation)
	}
	return decision, err
}

// currentPlan returns a plan that holds on the transaction's view, or [waiting.ErrStale] if it has none. It tries a
// placement even if it has victims to hand, since room may have come free during their search.
func (e *Engine) currentPlan(view *reservation.View, op *operation) (*Plan, error) {
	// A booking is placed on a view of the whole fleet at its time, which takes too long to make here.
	if !op.slow && !op.books(e.now()) && !op.bringsBookingForward(view.Snapshot) {
		plan, err := e.placeWithin(placementLimit, view, op.Request)
		op.slow = errors.Is(err, searchpool.ErrOverTimeLimit)
		if !op.slow && (err != nil || plan.places()) {
			return plan, err
		}
	}
	if op.plan == nil || !e.stillHolds(op.plan, view.Snapshot) {
		return nil, waiting.ErrStale
	}
	if !op.plan.preempts() || op.plan.proposal.Stands || !op.plan.maySpareVictims() {
		return op.plan, nil
	}
	victims, finished := op.plan.preemption().SpareWhereRoomGrew(view.Snapshot)
	if !finished && op.unfinishedSparings < maxUnfinishedSparings {
		op.unfinishedSparings++
		return nil, waiting.ErrStale // The repair has all the time that it needs.
	}
	return e.withFewerVictims(op.plan, victims, view.Snapshot), nil
}

// placeWithin places on the committer, and fails with searchpool.ErrOverTimeLimit if that takes too long.
func (e *Engine) placeWithin(allowed time.Duration, view *reservation.View, req Request) (*Plan, error) {
	limit := searchpool.NewTimeLimit(allowed, time.Now)
	defer limit.End() // The Reserve hooks use the same cycle.
	req.checkpoint = limit.Checkpoint
	plan, err := e.place(view.Snapshot, req)
	if err == nil && plan.places() && !plan.unchanged {
		e.metrics.cycles.Inc() // One that does not place is counted when it is planned.
	}
	return plan, err
}

// update runs a write that gives room away, and so needs the source to be current.
func (e *Engine) update(ctx context.Context, write func(*reservation.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	for attempt, watch := 0, ""; ; attempt++ {
		if _, err := e.viewWith(ctx, watch); err != nil {
			return err
		}
		err := e.ledger.Update(ctx, func(tx *reservation.Tx) error {
			if err := e.checkSource(tx.Records()); err != nil {
				return err
			}
			return write(tx)
		})
		behind, lags := errors.AsType[*behindError](err)
		if !lags || attempt == maxBehindRetries {
			return err
		}
		watch = behind.watch
	}
}
