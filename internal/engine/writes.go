package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// A pod's bind and a binding's placement are both writes to an API server, whose outcome berth
// may never be told. One protocol keeps their room from being given away twice:
//
//  1. Hold. The room is held before the write is sent, with the resourceVersion that is the write's precondition.
//  2. Settle. Once the watch shows a later version, the write has landed or never will. The source then
//     corrects or ends the hold, and raises a watermark so that a replica whose watch lags waits for it.
//  3. Fence. If the hold expires first, the source changes the object, which fails the precondition and leads to 2.
//
// So a pod at version 7 whose bind timed out keeps its room until the watch shows version 8, bound or not.

// ErrStaleWrite means that the object has changed since the writer read it.
var ErrStaleWrite = fmt.Errorf("%w: the object has changed", ErrConflict)

func errWritePending(r *fleet.Reservation) error {
	return fmt.Errorf("%w: the hold of %s backs a write to the API server, and ends with it", ErrConflict, r.Workload.ID)
}

// awaitsWrite reports whether only the source may end a hold. One that was left in the store by
// another kind of source has nobody to see its write, and ends like any other.
func (e *Engine) awaitsWrite(r *fleet.Reservation) bool {
	return r.Write != nil && e.source != nil && e.source.Owns(r.Workload.Kind)
}

// Write is a placement that is about to be written to an API server.
type Write struct {
	Request
	// Before is the placement that the object has now. Each Base is the part of it that the reports count.
	Before []fleet.Assignment
	After  []fleet.Assignment
	// ResourceVersion is that of the object, on which alone the write can land.
	ResourceVersion uint64
	// TakesSlotOf names the gang's reservation that gives up a slot for a pod's bind, or is nil.
	TakesSlotOf *fleet.ID
	// Veto, unless nil, may refuse added replicas. It runs on the committer, and so sees the holds of all earlier writes.
	Veto func(*fleet.Snapshot) error
}

// HoldWrite holds room for a write, or refuses it. Only added replicas can be refused:
// those that are there already are charged at the new requests, whether or not they fit.
func (e *Engine) HoldWrite(ctx context.Context, w Write) error {
	w.Workload, w.Targets = e.Counted(w.Workload), targetsOf(w.After)
	err := e.updateBehindQueue(ctx, w.Request, behindHigherPriorities, func(tx *reservation.Tx) error {
		if err := e.holdWrite(ctx, tx, w); err != nil || !w.DryRun {
			return err
		}
		return errDiscard
	})
	if errors.Is(err, errDiscard) {
		return nil
	}
	if !w.DryRun {
		e.metrics.countIfRefused(err)
	}
	return err
}

func (e *Engine) holdWrite(ctx context.Context, tx *reservation.Tx, w Write) error {
	var write *fleet.Write
	if e.source != nil { // With pushed reports, nothing would ever see it land.
		write = &fleet.Write{ResourceVersion: w.ResourceVersion, Attempts: 1, SlotOf: w.TakesSlotOf}
	}
	// An earlier write with the same precondition may land instead of this one, so its room stays held too.
	var rival []fleet.Assignment
	kept, view, expiry := w.Before, tx.View(), e.now().Add(w.lifetime())
	if open := view.Reservation(w.Workload.ID); open != nil && e.awaitsWrite(open) {
		if open.Write.ResourceVersion > w.ResourceVersion {
			return ErrStaleWrite
		}
		write.SlotOf = open.Write.SlotOf
		if open.Write.ResourceVersion == w.ResourceVersion && open.Write.Attempts > 0 {
			rival = open.Assignments
			write.Attempts += open.Write.Attempts
			// Room that was granted for smaller pods must be found again.
			if view.Ask(&open.Workload, false).Cost().Covers(view.Ask(w.Workload, false).Cost()) {
				kept = union(kept, rival)
			}
		}
	}
	// If the pod has a hold, an earlier write has taken the slot already.
	if w.TakesSlotOf != nil && view.Reservation(w.Workload.ID) == nil {
		slot := view.Reservation(*w.TakesSlotOf).On(w.After[0].Target)
		onLoan := slot != nil && slot.OnLoan
		covered, err := takeSlot(tx, w)
		if err != nil {
			return err
		}
		if covered {
			kept = []fleet.Assignment{{Target: w.After[0].Target, Replicas: w.After[0].Replicas, OnLoan: onLoan}}
		}
	}
	added := slices.DeleteFunc(slices.Clone(w.After), func(wanted fleet.Assignment) bool {
		return slices.ContainsFunc(kept, func(had fleet.Assignment) bool { return had.Target == wanted.Target && had.Replicas >= wanted.Replicas })
	})
	if len(added) == 0 {
		kept = union(kept, rival)
	}
	if len(kept) > 0 {
		e.holdUnchecked(tx, w.Workload, kept, write, expiry)
	}
	if len(added) == 0 {
		return nil
	}

	if err := checkMarks(view.MarksOn(w.Workload.ID), added); err != nil {
		return err
	}
	if w.Veto != nil {
		if err := w.Veto(tx.View().Snapshot); err != nil {
			return err
		}
	}
	w.Targets = targetsOf(added)
	profile, cycle, err := e.begin(tx.View().Snapshot, w.Request, "clusters[%d]")
	if err != nil {
		return err
	}
	if err := checkRules(profile, cycle, added); err != nil {
		return err
	}
	r := cycle.Ask.Reserve(union(w.After, union(kept, rival)), cycle.Now, expiry)
	r.State, r.ExpiresAt, r.Write = fleet.Held, expiry, write
	_, err = e.grant(ctx, tx, profile, cycle, r)
	leaveQueue(tx, w.Workload.ID)
	return err
}

// checkMarks refuses to give a victim back what it is losing. A scheduler can ask for that within
// milliseconds of the eviction, while the reports and the victim's hold still show the replicas as its
// own. The ledger would then see no growth.
func checkMarks(marks []fleet.Mark, added []fleet.Assignment) error {
	for _, m := range marks {
		if slices.ContainsFunc(added, func(a fleet.Assignment) bool { return a.Target == m.Target && a.Replicas > m.Keep }) {
			return asRefusal(&fleet.MisfitError{Target: m.Target, Limit: fleet.LimitPreempted})
		}
	}
	return nil
}

// union returns the larger number of replicas on each target.
func union(a, b []fleet.Assignment) []fleet.Assignment {
	all := slices.Clone(a)
	for _, other := range b {
		if i := slices.IndexFunc(a, func(own fleet.Assignment) bool { return own.Target == other.Target }); i >= 0 {
			all[i].Replicas = max(all[i].Replicas, other.Replicas)
		} else {
			all = append(all, other)
		}
	}
	return all
}

// holdUnchecked holds assignments, with the bases that they state, without looking at room.
func (e *Engine) holdUnchecked(tx *reservation.Tx, w *fleet.Workload, assignments []fleet.Assignment, write *fleet.Write, expiry time.Time) {
	ask := tx.Records().Ask(w, false)
	r := ask.Reserve(assignments, e.now(), expiry)
	r.State, r.ExpiresAt, r.Write = fleet.Held, expiry, write
	for _, a := range assignments {
		was := ask.Standing().On(a.Target)
		r.On(a.Target).Base, r.On(a.Target).OnLoan = a.Base, a.OnLoan || was != nil && was.OnLoan
	}
	if standing := ask.Standing(); standing != nil && standing.Workload.ID != r.Workload.ID {
		tx.Delete(standing)
	}
	tx.Put(r)
}

// WriteFailed records that one write, which [Engine.HoldWrite] let go ahead, has failed. If the
// API server certainly refused it, the hold ends with its last open write. If not, it is fenced at once.
func (e *Engine) WriteFailed(ctx context.Context, id fleet.ID, resourceVersion uint64, refused bool) error {
	return e.ledger.Update(ctx, func(tx *reservation.Tx) error {
		switch r := tx.Records().Reservation(id); {
		case r == nil || r.Write == nil || r.Write.ResourceVersion != resourceVersion:
		case !refused:
			e.expireNow(tx, r)
		case r.Write.Attempts <= 1:
			e.endWrite(ctx, tx, r, "write refused", false)
			returnSlot(tx, r)
		default:
			open := r.Clone()
			open.Write = &fleet.Write{ResourceVersion: resourceVersion, Attempts: r.Write.Attempts - 1, SlotOf: r.Write.SlotOf}
			tx.Put(open)
		}
		return nil
	})
}

// expireNow expires a hold whose write may still land. It keeps its room until the write has been fenced.
func (e *Engine) expireNow(tx *reservation.Tx, r *fleet.Reservation) *fleet.Reservation {
	expired := r.Clone()
	expired.ExpiresAt = e.now()
	tx.Put(expired)
	return expired
}

// SettledWrite is how a source has seen a write end. The hold is brought into line with it, and that is never
// refused, since the placement exists whether or not it fits.
type SettledWrite struct {
	ID fleet.ID
	// Replaces is the hold that the source judged by, or nil. If that has changed since, nothing is stored.
	Replaces *fleet.Reservation
	// Workload is nil where the hold ends, for Cause.
	Workload *fleet.Workload
	Cause    string
	// Assignments have in Base the part that the reports count.
	Assignments []fleet.Assignment
	ExpiresAt   time.Time
	// Watermarks are how far the watches were read that show what is no longer held.
	Watermarks map[string]uint64
	// EndsNomination says that the write has landed, and so the workload has all that it was nominated for.
	EndsNomination bool
}

// settleWrites is the job that stores how the source has seen writes end.
func (e *Engine) settleWrites(ctx context.Context, view *reservation.View) (time.Time, error) {
	writes, next := e.source.Settle(view, e.now())
	return next, inChunks(ctx, e, writes, func(tx *reservation.Tx, c SettledWrite) {
		if tx.Records().Reservation(c.ID) != c.Replaces {
			return
		}
		for watch, resourceVersion := range c.Watermarks {
			tx.RaiseWatermark(watch, resourceVersion)
		}
		if nomination := tx.Records().Nomination(c.ID); nomination != nil && c.EndsNomination {
			tx.Delete(nomination)
		}
		if c.Workload == nil {
			e.endWrite(ctx, tx, c.Replaces, c.Cause, c.EndsNomination)
			if !c.EndsNomination {
				returnSlot(tx, c.Replaces)
			}
		} else {
			e.holdUnchecked(tx, c.Workload, c.Assignments, &fleet.Write{ResourceVersion: c.Workload.Version}, c.ExpiresAt)
		}
	})
}

// fenceWrites is the job that fences the writes whose holds have expired. A creation has no precondition, and cannot be fenced.
func (e *Engine) fenceWrites(ctx context.Context, view *reservation.View) (next time.Time, err error) {
	var overdue []*fleet.Reservation
	now := e.now()
	for r := range view.Reservations(fleet.ID{}) {
		switch {
		case !e.awaitsWrite(r) || r.Write.Attempts == 0 || r.Write.ResourceVersion == 0:
		case r.Expired(now):
			overdue = append(overdue, r)
		default:
			next = waiting.Earliest(next, r.ExpiresAt)
		}
	}
	return next, waiting.InParallel(overdue, func(r *fleet.Reservation) error {
		return e.source.Fence(ctx, r.Workload.ID, r.Write.ResourceVersion, now)
	})
}
