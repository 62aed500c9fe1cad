package engine

import (
	"context"
	"errors"
	"time"

	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// Room that comes free belongs to the queue, but the waiting loop takes some milliseconds to
// notice it, and a bind may arrive sooner. So before a request takes room, the committer grants
// the queued workloads ahead of it that fit now. The request then gets what is left.
//
// The committer keeps a waiting list of its own for this, so it tries an entry only
// after a change that could help it. A queue that lacks room costs a request no try at all.

const (
	queueCaller = "queue"
	// maxServedAhead bounds the queued workloads that one transaction grants for a request's sake.
	maxServedAhead = 32
	// maxFruitlessLooks bounds the transactions that a request spends on entries which turn out not to fit.
	// Changes to the fleet could otherwise make them worth a look faster than it gets through them.
	maxFruitlessLooks = 20
	// queuedPlacementLimit is generous, since an entry that exceeds it can be overtaken.
	queuedPlacementLimit = 10 * placementLimit
)

// queueRule says which of the queued workloads a request must let go first.
type queueRule int

const (
	// behindHigherPriorities is for a placement that someone else has chosen.
	behindHigherPriorities queueRule = iota
	// behindOlderEquals also covers those of its own priority that have waited longer.
	behindOlderEquals
)

// queueList is a waiting list that follows the queue.
type queueList struct {
	waiting.List
	entries waiting.Follower[*reservation.Entry]
}

// updateBehindQueue is update for a write that must not overtake the queue.
func (e *Engine) updateBehindQueue(ctx context.Context, req Request, rule queueRule, write func(*reservation.Tx) error) error {
	for fruitless := 0; fruitless < maxFruitlessLooks; {
		var served int
		var finished bool
		err := e.update(ctx, func(tx *reservation.Tx) error {
			served, finished = e.serveAhead(ctx, tx, req, rule)
			if served > 0 || !finished {
				return nil // The queue's grants get a transaction of their own, since the request may be refused.
			}
			return write(tx)
		})
		switch {
		case served > 0 && (errors.Is(err, ErrTooLarge) || errors.Is(err, reservation.ErrStoreFull)):
			return e.update(ctx, write) // An entry that cannot be stored must not hold up all that is behind it.
		case err != nil || served == 0 && finished:
			return err
		case served == 0:
			fruitless++
		}
	}
	return e.update(ctx, write)
}

// serveAhead grants entries that are ahead of a request. finished says that it had time to look at all of them.
func (e *Engine) serveAhead(ctx context.Context, tx *reservation.Tx, req Request, rule queueRule) (served int, finished bool) {
	list, now := &e.queueOrder, e.now()
	list.entries.Follow(&list.List, tx.Records().Queue(), now, func(entry *reservation.Entry) *waiting.Waiter {
		w := e.queuedWaiter(entry)
		w.Preempts = false
		return w
	})
	place := &waiting.Waiter{Workload: req.Workload}
	if rule == behindOlderEquals {
		place.Since = e.entryOf(tx.Records(), req).EnqueuedAt
	}
	if !list.AnyAhead(place) {
		return 0, true
	}
	// The list keeps the snapshot, and a transaction's own changes with each write.
	observe := func() { list.Observe(tx.View().Edit().Snapshot(), now) }
	observe()

	started := time.Now()
	for w := range list.Ahead(place) {
		if served == maxServedAhead || time.Since(started) > placementLimit {
			return served, false
		}
		if w.Workload.Matches(req.Workload.ID) || !w.MayUseAny(req.Targets) {
			continue
		}
		list.TryNow(w, tx.View().Snapshot, func() (fits bool) {
			fits = e.grantQueued(WithCaller(ctx, queueCaller), tx, tx.Records().Entry(w.Workload.ID))
			if fits {
				served++
				observe() // If the transaction is not stored, the list must see this room come free again.
			}
			return fits
		})
	}
	return served, true
}

// grantQueued grants an entry if it fits without victims. An error is the entry's own, and the waiting loop reports it.
func (e *Engine) grantQueued(ctx context.Context, tx *reservation.Tx, entry *reservation.Entry) (granted bool) {
	view := tx.View()
	req := requestOf(view.Snapshot, entry)
	if checkReplaceable(view, req) != nil || req.books(e.now()) {
		return false
	}
	plan, err := e.placeWithin(queuedPlacementLimit, view, req)
	if err != nil || !plan.places() {
		return false
	}
	decision, err := e.grantOrNominate(ctx, tx, plan)
	return err == nil && decision.Outcome != Unschedulable
}
