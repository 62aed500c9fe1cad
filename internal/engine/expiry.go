package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// maxChunk is how many records one transaction of background work changes. It is large because a
// target's room is worked out once per transaction, however many of its holds end there.
const maxChunk = 2000

// expire is the job that ends whatever has run out of time or has landed.
func (e *Engine) expire(ctx context.Context, view *reservation.View) (next time.Time, err error) {
	now := e.now()
	isDue := func(at time.Time) bool { return !at.IsZero() && !now.Before(at) }
	lookAgainAt := func(at time.Time) {
		if at.After(now) {
			next = waiting.Earliest(next, at)
		}
	}

	var due, borrowers []*fleet.Reservation
	for r := range view.Reservations(fleet.ID{}) {
		if e.awaitsWrite(r) {
			continue
		}
		if hasUnqueuedVictims(r) {
			err = cmp.Or(err, e.requeueVictims(ctx, r))
		}
		at := r.ExpiresAt
		if r.State == fleet.Nominated {
			at, _ = waiting.NominationDue(view.Snapshot, r, lifetimeOf(r.Terms))
		}
		if isDue(at) || view.Unsettled(r) {
			due = append(due, r)
		}
		if hasLoanThatIsOver(view.Snapshot, r) {
			borrowers = append(borrowers, r)
		}
		lookAgainAt(at)
	}
	var missed []*reservation.Entry
	for _, entry := range view.Queue() {
		if entry.Terms.StartsAt.IsZero() {
			continue
		}
		end := storedRequest(entry).expiry(now)
		if isDue(end) {
			missed = append(missed, entry)
		}
		lookAgainAt(end)
	}
	var budgets []fleet.BudgetID
	for id, spending := range view.Spendings() {
		if isDue(spending.ExpiresAt) {
			budgets = append(budgets, id)
		}
		lookAgainAt(spending.ExpiresAt)
	}
	var pods []fleet.ID
	for pod, call := range view.PreemptCalls() {
		if isDue(call.AskedAt.Add(preemptCallTTL)) {
			pods = append(pods, pod)
		}
		lookAgainAt(call.AskedAt.Add(preemptCallTTL))
	}

	return next, errors.Join(err,
		e.expireOrSettle(ctx, due),
		e.endLoans(ctx, borrowers),
		inChunks(ctx, e, missed, func(tx *reservation.Tx, entry *reservation.Entry) {
			if tx.Records().Entry(entry.Workload.ID) == entry {
				tx.Dequeue(entry.Workload.ID)
			}
		}),
		inChunks(ctx, e, budgets, func(tx *reservation.Tx, id fleet.BudgetID) {
			if isDue(tx.Records().Spendings()[id].ExpiresAt) {
				tx.PutSpending(id, nil)
			}
		}),
		inChunks(ctx, e, pods, func(tx *reservation.Tx, pod fleet.ID) {
			if tx.Records().PreemptCalls()[pod] == view.PreemptCalls()[pod] {
				tx.PutPreemptCall(pod, nil)
			}
		}))
}

// expireOrSettle looks at each reservation again as it is when its transaction runs.
func (e *Engine) expireOrSettle(ctx context.Context, due []*fleet.Reservation) error {
	return inChunks(ctx, e, due, func(tx *reservation.Tx, seen *fleet.Reservation) {
		if seen.State == fleet.Nominated {
			e.expireOrRenew(ctx, tx, tx.Records().Nomination(seen.Workload.ID))
			return
		}
		r := tx.Records().Reservation(seen.Workload.ID)
		if r == nil || e.awaitsWrite(r) {
			return
		}
		settled := tx.Settle(r)
		switch {
		case settled == nil:
		case settled.Expired(e.now()):
			tx.Expire(settled)
			tx.OnCommit(e.metrics.expiries.Inc)
			e.logRelease(ctx, tx, r, "expired")
			if nomination := tx.Records().Nomination(r.Workload.ID); nomination != nil && nomination.Repairs {
				e.end(ctx, tx, nomination, "expired")
			}
		case settled.Landed() && !r.Landed():
			e.logRelease(ctx, tx, r, "landed")
		}
	})
}

func (e *Engine) expireOrRenew(ctx context.Context, tx *reservation.Tx, nomination *fleet.Reservation) {
	if nomination == nil {
		return
	}
	// Records may not show the room that this transaction has just freed. At worst the nomination is renewed once too often.
	switch due, renew := waiting.NominationDue(tx.Records().Snapshot, nomination, lifetimeOf(nomination.Terms)); {
	case e.now().Before(due):
	case renew:
		renewed := nomination.Clone()
		renewed.ExpiresAt = e.now().Add(lifetimeOf(nomination.Terms))
		tx.Put(renewed)
	default:
		tx.OnCommit(e.metrics.expiries.Inc)
		e.end(ctx, tx, nomination, "expired")
	}
}

// inChunks works through items in transactions that are small enough to store.
// An item that is too large by itself, or for a full store, does not hold up the others.
func inChunks[T any](ctx context.Context, e *Engine, items []T, work func(*reservation.Tx, T)) (failed error) {
	for length := maxChunk; len(items) > 0; {
		chunk := items[:min(length, len(items))]
		err := e.ledger.Update(ctx, func(tx *reservation.Tx) error {
			for _, item := range chunk {
				work(tx, item)
			}
			return nil
		})
		switch {
		case err != nil && !errors.Is(err, ErrTooLarge) && !errors.Is(err, reservation.ErrStoreFull):
			return err
		case err != nil && len(chunk) > 1:
			length = len(chunk) / 2
		default:
			items, failed = items[len(chunk):], cmp.Or(failed, err)
		}
	}
	return failed
}
