package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/reservation"
)

// DefaultQueueLimit is the most workloads that wait, unless the configuration says otherwise.
const DefaultQueueLimit = 10_000

func (e *Engine) enqueue(tx *reservation.Tx, req Request) error {
	view := tx.Records()
	entry := e.entryOf(view, req)
	old := view.Entry(req.Workload.ID)
	switch {
	case old == nil && len(view.Queue()) >= e.queueLimit:
		return fmt.Errorf("%w: the queue is at its limit of %d workloads", ErrFull, e.queueLimit)
	case old == nil || !sameRequest(old, entry):
		tx.Enqueue(entry)
	}
	return nil
}

// amendEntry makes a queued workload wait for what it is now nominated for. The
// queue would otherwise undo the nomination, for the sake of the older request.
func (e *Engine) amendEntry(tx *reservation.Tx, req Request, decision Decision) error {
	if decision.Outcome != Preempting || tx.Records().Entry(req.Workload.ID) == nil {
		return nil
	}
	return e.enqueue(tx, req)
}

// entryOf returns a request as it would wait. Asking again keeps a workload's place.
func (e *Engine) entryOf(view *reservation.View, req Request) *reservation.Entry {
	entry := &reservation.Entry{EnqueuedAt: e.now()}
	if old := view.Entry(req.Workload.ID); old != nil {
		*entry = *old
	}
	entry.Workload, entry.Assigned, entry.Terms, entry.Advance = *req.Workload, req.Workload.Assigned, *req.terms(view), req.Advance
	return entry
}

func sameRequest(a, b *reservation.Entry) bool {
	return a.Workload.ID == b.Workload.ID && a.Workload.Fingerprint() == b.Workload.Fingerprint() && a.Advance == b.Advance &&
		sameTerms(&a.Terms, &b.Terms) && sameReplicas(a.Assigned, b.Assigned)
}

// sameReplicas reports whether two lists of assignments have the same number of replicas on the same targets.
func sameReplicas(a, b []fleet.Assignment) bool {
	return slices.EqualFunc(a, b, func(a, b fleet.Assignment) bool { return a.Target == b.Target && a.Replicas == b.Replicas })
}

func sameTerms(a, b *fleet.Terms) bool {
	return a.Profile == b.Profile && a.TTLSeconds == b.TTLSeconds && a.StartsAt.Equal(b.StartsAt) && a.Lend == b.Lend && a.Gather == b.Gather &&
		(a.Targets == nil) == (b.Targets == nil) && slices.Equal(a.Targets, b.Targets)
}

// storedRequest returns an entry's request as it was made.
func storedRequest(entry *reservation.Entry) Request {
	w := entry.Workload
	w.Assigned = entry.Assigned
	return Request{
		Workload: &w, Targets: entry.Terms.Targets, Profile: entry.Terms.Profile,
		TTL: time.Duration(entry.Terms.TTLSeconds) * time.Second, Advance: entry.Advance,
		StartsAt: entry.Terms.StartsAt, Lend: entry.Terms.Lend, Gather: entry.Terms.Gather,
	}
}

// requestOf repeats an entry's request, without the targets that have gone since.
func requestOf(snapshot *fleet.Snapshot, entry *reservation.Entry) Request {
	req := storedRequest(entry)
	req.Targets = slices.DeleteFunc(slices.Clone(req.Targets), func(name string) bool { return snapshot.Target(name) == nil })
	return req
}

// Withdraw takes a workload out of the queue, and ends its nomination.
func (e *Engine) Withdraw(ctx context.Context, id fleet.ID) error {
	return e.ledger.Update(ctx, func(tx *reservation.Tx) error {
		wasQueued := tx.Dequeue(id)
		if !wasQueued {
			return fmt.Errorf("%w: %s is not in the queue", ErrNotFound, id)
		}
		endGathering(tx, id)
		if r := tx.Records().Nomination(id); r != nil {
			e.end(ctx, tx, r, "withdrawn")
		}
		return nil
	})
}

// Await returns where a workload stands, once that is something other than while, or giveUp is closed.
func (e *Engine) Await(ctx context.Context, id fleet.ID, while Outcome, giveUp <-chan struct{}) (Decision, error) {
	// The entry may have been made through another replica a moment ago.
	if err := e.ledger.Sync(ctx); err != nil {
		return Decision{}, err
	}
	for last := false; ; {
		view, err := e.View(ctx)
		if err != nil {
			return Decision{}, err
		}
		decision, err := standingOf(view, id)
		if err != nil {
			return Decision{}, err
		}
		if decision.Outcome != while || last {
			// The position takes a look at every Reservation object, so it is not worked out for each view on the way.
			if decision.Outcome == Queued {
				decision.Reason = fmt.Sprintf("it is number %d in the queue", e.queuePosition(view, id))
			}
			return decision, nil
		}
		select {
		case <-view.Superseded():
		case <-giveUp:
			last = true
		case <-ctx.Done():
			return Decision{}, ctx.Err()
		}
	}
}

func standingOf(view *reservation.View, id fleet.ID) (Decision, error) {
	entry := view.Entry(id)
	// A caller that polls gets the victims all at once.
	if r := view.Nomination(id); r != nil && (entry == nil || !hasUnqueuedVictims(r)) {
		return Decision{
			Outcome: Preempting, Assignments: r.Assignments, Victims: Awaited(view.Snapshot, r), Optimal: r.Optimal, Reservation: r,
		}, nil
	}
	if entry != nil {
		return Decision{Outcome: Queued, EstimatedStart: EstimatedStart(view.Snapshot, id)}, nil
	}
	if r := view.Reservation(id); r != nil {
		return Decision{Outcome: Scheduled, Assignments: r.Assignments, Optimal: true, Reservation: r}, nil
	}
	return Decision{}, fmt.Errorf("%w: %s is not in the queue, and has no reservation", ErrNotFound, id)
}
