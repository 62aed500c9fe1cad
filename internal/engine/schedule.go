package engine

import (
	"context"
	"errors"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/searchpool"
	"github.com/berth/berth/reservation"
)

// Schedule places a workload and reserves the room, in one step. If it does not
// fit, it may preempt, and with Wait it is queued.
func (e *Engine) Schedule(ctx context.Context, req Request) (Decision, error) {
	decision, err := e.decide(ctx, &operation{Request: req, check: checkReplaceable, store: e.storeScheduled})
	if err == nil && decision.Outcome == Queued && req.Gather && decision.EstimatedStart.IsZero() {
		decision.EstimatedStart = e.firstEstimate(ctx, req)
	}
	return decision, err
}

// PostFilter nominates a workload that does not fit, if evicting others would let it.
func (e *Engine) PostFilter(ctx context.Context, req Request) (Decision, error) {
	return e.decide(ctx, &operation{Request: req, check: checkNameFree, store: e.storePostFiltered})
}

func (e *Engine) storeScheduled(ctx context.Context, tx *reservation.Tx, plan *Plan) (Decision, error) {
	decision, err := e.grantOrNominate(ctx, tx, plan)
	switch {
	case err != nil || decision.Outcome == Scheduled || decision.Outcome == Unchanged:
		return decision, err
	case !plan.request.Wait:
		return decision, e.amendEntry(tx, plan.request, decision)
	case decision.Outcome == Unschedulable:
		decision.Outcome = Queued
	}
	decision.EstimatedStart = EstimatedStart(tx.Records().Snapshot, plan.request.Workload.ID)
	return decision, e.enqueue(tx, plan.request)
}

func (e *Engine) storePostFiltered(ctx context.Context, tx *reservation.Tx, plan *Plan) (Decision, error) {
	if plan.fits() {
		return plan.Decision(), nil
	}
	decision, err := unlessVetoed(tx, plan, func() (Decision, error) { return e.nominate(ctx, tx, plan) })
	if err != nil {
		return Decision{}, err
	}
	return decision, e.amendEntry(tx, plan.request, decision)
}

// grantOrNominate stores a grant, a nomination, or the end of a nomination that has failed.
func (e *Engine) grantOrNominate(ctx context.Context, tx *reservation.Tx, plan *Plan) (Decision, error) {
	return unlessVetoed(tx, plan, func() (Decision, error) {
		if plan.places() {
			return e.grantPlacement(ctx, tx, plan)
		}
		decision, err := e.nominate(ctx, tx, plan)
		newlyNominated := err == nil && decision.Outcome == Preempting && !plan.proposal.Stands
		if !newlyNominated || len(decision.Reservation.Victims) > 0 {
			return decision, err
		}
		// Nobody has to be evicted, as when the victims were reservations, so the room may be free already.
		again, err := e.placeWithin(placementLimit, tx.View(), plan.request)
		switch {
		case errors.Is(err, searchpool.ErrOverTimeLimit), err == nil && !again.places():
			return decision, nil
		case err != nil:
			return Decision{}, err
		}
		granted, err := e.grantPlacement(ctx, tx, again)
		granted.Victims, granted.Optimal = decision.Victims, decision.Optimal
		return granted, err
	})
}

// unlessVetoed turns the veto of a Reserve hook into the outcome Unschedulable, and takes back what store wrote before it.
func unlessVetoed(tx *reservation.Tx, plan *Plan, store func() (Decision, error)) (decision Decision, err error) {
	err = tx.Try(func() (err error) {
		decision, err = store()
		return err
	})
	if veto, vetoed := errors.AsType[*refusalError](err); vetoed {
		decision = plan.refusal()
		decision.Reason, decision.Rejected = veto.Error(), append(decision.Rejected, veto.Rejection)
		if veto.Plugin == quotaPlugin {
			decision.RetryAt = plan.cycle.Now.Add(QuotaRecheck)
		}
		return decision, nil
	}
	return decision, err
}

func (e *Engine) grantPlacement(ctx context.Context, tx *reservation.Tx, plan *Plan) (decision Decision, err error) {
	if plan.books {
		return e.grantBooking(ctx, tx, plan)
	}
	req, view := plan.request, tx.View()
	decision = plan.decision(Scheduled, plan.placement.Assignments)
	if plan.unchanged {
		decision.Outcome, decision.Reservation = Unchanged, plan.cycle.Ask.Standing()
		tx.Dequeue(req.Workload.ID)
		return decision, nil
	}
	if plan.usable != nil {
		tx.Put(plan.usable)
		view = tx.View()
	}
	cycle := plan.cycle
	if cycle.Snapshot != view.Snapshot { // It was planned outside the commit, or without stranded slots.
		if cycle, err = e.cycleOn(view.Snapshot, plan, decision.Assignments); err != nil {
			return Decision{}, err
		}
	}
	r := cycle.Ask.Reserve(decision.Assignments, cycle.Now, req.expiry(cycle.Now))
	decision.Assignments = withLoansOf(r, decision.Assignments)
	r.Workload.Term, r.Terms, r.StartsAt, r.Lend = plan.placement.Term, req.terms(view), req.StartsAt, req.Lend
	r.Terms.Fingerprint = plan.fingerprint(r.Assignments)
	if req.Object != nil {
		req.Object.applyTo(r)
	}
	if r.Advance && len(r.Assignments) > 0 {
		e.tell(tx, r, grantNotice(r))
	}
	decision.Reservation, err = e.grant(ctx, tx, plan.profile, cycle, r)
	tx.Dequeue(req.Workload.ID)
	return decision, err
}

// terms returns what it takes to repeat the request.
func (r Request) terms(view *reservation.View) *fleet.Terms {
	terms := r.statedTerms()
	if standing := standingTerms(view, r.Workload.ID); standing != nil {
		terms.Preemptions = standing.Preemptions
	}
	return terms
}

func (r Request) statedTerms() *fleet.Terms {
	return &fleet.Terms{Targets: r.Targets, Profile: r.Profile, TTLSeconds: int32(r.TTL / time.Second), StartsAt: r.StartsAt, Lend: r.Lend, Gather: r.Gather}
}
