package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// Controller makes advance reservations for the Reservation objects of the source's API server.
type Controller interface {
	// Health returns why nothing may be decided yet, or nil.
	Health() error
	// FollowWaiters brings the list up to date with the objects that wait for room.
	FollowWaiters(list *waiting.List, view *reservation.View, leading bool, now time.Time)
	// Pending returns the object that a reference means, if its spec has not been granted.
	Pending(view *reservation.View, reference fleet.ID) (Pending, bool)
	// Waiting returns all such objects, in the form of entries of the queue.
	Waiting(view *reservation.View) []*reservation.Entry
	// Tell passes a notice on to the owner of an advance reservation, however that was made. It must not block.
	Tell(*fleet.Reservation, Notice)
}

// AttachController must be called before the engine is used.
func (e *Engine) AttachController(c Controller) { e.controller = c }

// ObjectRequest is the part of a request that comes from a Reservation object.
type ObjectRequest struct {
	fleet.ObjectVersion
	// ExpiresAt takes the place of the request's TTL for the slots. It is zero if they last until the object is deleted.
	ExpiresAt time.Time
}

func (o *ObjectRequest) applyTo(r *fleet.Reservation) {
	r.Object = &o.ObjectVersion
	setExpiry(r, o.ExpiresAt)
}

func setExpiry(r *fleet.Reservation, at time.Time) {
	r.ExpiresAt = at
	switch {
	case r.IsFuture():
	case at.IsZero():
		r.State = fleet.Confirmed
	default:
		r.State = fleet.Held
	}
}

// Ensure grants or nominates the request of an object that waits. If it does not fit, the object keeps what it has.
func (e *Engine) Ensure(ctx context.Context, snapshot *fleet.Snapshot, req Request) (Decision, error) {
	if standing := snapshot.Reservation(req.Workload.ID); asksForNoMore(req, standing) {
		shrunk, err := e.shrink(ctx, standing, req)
		if shrunk || err != nil {
			return Decision{Outcome: Scheduled}, err
		}
	}
	return e.tryRequest(ctx, snapshot, req, checkLatestSpec)
}

// asksForNoMore reports whether an edit leaves each slot as it is, and asks for no more of them.
func asksForNoMore(req Request, standing *fleet.Reservation) bool {
	if !keepsItselfWhole(standing) || standing.Object == nil || !standing.StartsAt.Equal(req.StartsAt) {
		return false
	}
	w := *req.Workload
	w.Replicas = standing.Workload.Replicas
	// Where the targets depend on each other, only a placement can say which slots may go.
	isDivisible := w.Placement.ReplicaScheduling == nil && len(w.Placement.SpreadConstraints) == 0
	return w.Fingerprint() == standing.Workload.Fingerprint() &&
		(req.Workload.Replicas == w.Replicas || isDivisible && req.Workload.Replicas < w.Replicas)
}

// shrink answers such an edit without a placement, so that it does not wait for the slots that are missing. Those
// go first, then the stranded and the idle ones. It reports false if the new expiry runs into a booking.
func (e *Engine) shrink(ctx context.Context, standing *fleet.Reservation, req Request) (shrunk bool, err error) {
	err = e.update(ctx, func(tx *reservation.Tx) error {
		view := tx.View()
		if view.Reservation(req.Workload.ID) != standing {
			return waiting.ErrStale
		}
		if err := checkLatestSpec(view, req); err != nil {
			return err
		}
		fewer, donors := standing.Workload.Replicas-req.Workload.Replicas, e.unclaimedSlots(view.Snapshot, standing)
		for _, a := range withoutSlots(standing, donors).Assignments {
			donors = append(donors, Stranded{Target: a.Target, Slots: a.Replicas})
		}
		r, _ := giveUp(standing.Clone(), donors, fewer-standing.Missing)
		r.Missing -= fewer
		r.Workload.Replicas, r.Lend, r.Terms = req.Workload.Replicas, req.Lend, req.terms(view)
		req.Object.applyTo(r)
		shrunk = view.Check(r) == nil
		if !shrunk {
			return nil
		}
		if nomination := view.Nomination(req.Workload.ID); nomination != nil && (fewer > 0 || !nomination.Repairs) {
			e.end(ctx, tx, nomination, "the Reservation was edited")
		}
		if len(surplus(standing, r)) > 0 {
			e.tell(tx, r, releaseNotice(standing, r, ""))
		}
		tx.Put(r)
		return nil
	})
	return shrunk, err
}

// checkLatestSpec keeps a replica whose watch lags, as a new leader's can, from undoing an edit that another has granted.
func checkLatestSpec(view *reservation.View, req Request) error {
	id, asked := req.Workload.ID, req.Object
	for _, r := range []*fleet.Reservation{view.Reservation(id), view.Nomination(id)} {
		if r != nil && r.Object != nil && r.Object.UID == asked.UID && r.Object.Generation > asked.Generation {
			return waiting.ErrStale
		}
	}
	return checkReplaceable(view, req)
}

// CheckName returns an [ErrConflict] if a request's name belongs to a reservation that it may not replace.
func CheckName(view *reservation.View, req Request) error { return checkReplaceable(view, req) }

// checkSameMaker keeps the REST API and an object from replacing each other's reservation.
func checkSameMaker(view *reservation.View, req Request) error {
	id := req.Workload.ID
	for _, r := range []*fleet.Reservation{view.Reservation(id), view.Nomination(id)} {
		switch {
		case r == nil || r.Repairs:
		case r.Object != nil && req.Object == nil:
			return errBelongsToObject(r)
		case r.Object == nil && req.Object != nil:
			return fmt.Errorf("%w: %s was reserved through the REST API; use another name, or release it", ErrConflict, r.Workload.ID)
		}
	}
	if req.Object != nil && view.Entry(id) != nil {
		return fmt.Errorf("%w: %s is in the queue; use another name, or release it", ErrConflict, id)
	}
	return nil
}

func errBelongsToObject(r *fleet.Reservation) error {
	return fmt.Errorf("%w: %s/%s is a Reservation object; change it with kubectl", ErrConflict, r.Workload.Namespace, r.Workload.Name)
}

// SetExpiry gives the slots of an object the expiry that it now asks for, unless they have changed since the caller saw them.
func (e *Engine) SetExpiry(ctx context.Context, seen *fleet.Reservation, at time.Time) error {
	return e.amend(ctx, seen, func(r *fleet.Reservation) { setExpiry(r, at) })
}

// NoteNamespace records the Namespace that an advance reservation is in, with the same proviso.
func (e *Engine) NoteNamespace(ctx context.Context, seen *fleet.Reservation, namespace fleet.ObjectVersion) error {
	return e.amend(ctx, seen, func(r *fleet.Reservation) { r.NamespaceObject = &namespace })
}

func (e *Engine) amend(ctx context.Context, seen *fleet.Reservation, change func(*fleet.Reservation)) error {
	return e.ledger.Update(ctx, func(tx *reservation.Tx) error {
		if tx.Records().Reservation(seen.Workload.ID) == seen {
			r := seen.Clone()
			change(r)
			// A later expiry can run into a booking.
			if r.ExpiresAt.Equal(seen.ExpiresAt) || tx.View().Check(r) == nil {
				tx.Put(r)
			}
		}
		return nil
	})
}

// EndSlots ends an advance reservation with its nomination, and whatever waits in the queue under its name.
func (e *Engine) EndSlots(ctx context.Context, id fleet.ID, cause string) error {
	return e.ledger.Update(ctx, func(tx *reservation.Tx) error {
		if entry := tx.Records().Entry(id); entry != nil && entry.Advance && entry.Workload.ID == id {
			tx.Dequeue(id)
		}
		for _, r := range matching(tx.Records().Snapshot, id) {
			if r.Advance && r.Workload.ID == id {
				e.end(ctx, tx, r, cause)
			}
		}
		return nil
	})
}
