package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/reservation"
)

// refusalError is an objection to a grant. It is an [ErrConflict].
type refusalError struct{ policy.Rejection }

func (e *refusalError) Unwrap() error { return ErrConflict }

func (e *refusalError) Error() string {
	if e.Target == "" {
		return e.Plugin + ": " + e.Reason
	}
	return fmt.Sprintf("target %q: %s", e.Target, e.Reason)
}

// Rejection returns the objection behind an error, if that is what it is.
func Rejection(err error) (policy.Rejection, bool) {
	if refusal, refused := errors.AsType[*refusalError](err); refused {
		return refusal.Rejection, true
	}
	return policy.Rejection{}, false
}

// Reserve holds the given replicas, on all their targets or on none.
func (e *Engine) Reserve(ctx context.Context, req Request, assignments []fleet.Assignment) (*fleet.Reservation, error) {
	req.Workload, req.Targets = e.Counted(req.Workload), targetsOf(assignments)
	var granted *fleet.Reservation
	err := e.updateBehindQueue(ctx, req, behindHigherPriorities, func(tx *reservation.Tx) error {
		view := tx.View()
		profile, cycle, err := e.begin(view.Snapshot, req, "assignments[%d].target")
		if err != nil {
			return err
		}
		if err := checkReplaceable(view, req); err != nil {
			return err
		}
		if err := checkRules(profile, cycle, assignments); err != nil {
			return err
		}
		r := cycle.Ask.Reserve(assignments, cycle.Now, cycle.Now.Add(req.lifetime()))
		r.Terms, r.Workload.Term = standingTerms(view, req.Workload.ID), cycle.Ask.Term()
		granted, err = e.grant(ctx, tx, profile, cycle, r)
		leaveQueue(tx, req.Workload.ID)
		return err
	})
	if err != nil {
		e.metrics.countIfRefused(err)
		return nil, err
	}
	return granted, nil
}

func targetsOf(assignments []fleet.Assignment) []string {
	names := make([]string, len(assignments))
	for i, a := range assignments {
		names[i] = a.Target
	}
	return names
}

// standingTerms returns those on which berth was asked to place a workload, or nil if it
// never was. A nomination's do not count: they lack the targets that the caller allowed.
func standingTerms(view *reservation.View, id fleet.ID) *fleet.Terms {
	if entry := view.Entry(id); entry != nil {
		return &entry.Terms
	}
	if standing := view.Reservation(id); standing != nil {
		return standing.Terms
	}
	return nil
}

// leaveQueue ends a wait that the caller has overtaken. A victim that is being shrunk or released stays queued.
func leaveQueue(tx *reservation.Tx, id fleet.ID) {
	if view := tx.Records(); view.Entry(id) != nil && len(view.MarksOn(id)) == 0 {
		tx.Dequeue(id)
	}
}

// checkRules applies the filters wherever replicas are added. Shortages of room
// are left to the grant, which can say how much is missing.
func checkRules(profile *policy.Profile, cycle *policy.Cycle, assignments []fleet.Assignment) error {
	if err := profile.Filter(cycle); err != nil {
		return err
	}
	return refusedByRule(cycle, assignments)
}

// refusedByRule returns the first objection of a filter, other than for room, to a target that gains replicas.
func refusedByRule(cycle *policy.Cycle, assignments []fleet.Assignment) error {
	for _, a := range assignments {
		candidate := cycle.Candidate(a.Target)
		rejection, rejected := candidate.Rejection()
		grows := a.Replicas > candidate.Room.Has || !candidate.Room.Present
		if rejected && grows && !rejection.AboutRoom() {
			return &refusalError{rejection}
		}
	}
	return nil
}

// grant runs the Reserve hooks and stores a reservation. One without assignments
// only ends the standing one. The cycle must not be used afterwards.
func (e *Engine) grant(
	ctx context.Context, tx *reservation.Tx, profile *policy.Profile, cycle *policy.Cycle, r *fleet.Reservation,
) (*fleet.Reservation, error) {
	veto, undo, err := profile.Reserve(cycle, r.Assignments)
	tx.OnAbort(undo)
	switch {
	case err != nil:
		return nil, err
	case veto.Rejects():
		return nil, &refusalError{veto}
	case len(r.Assignments) == 0:
		for _, old := range []*fleet.Reservation{cycle.Ask.Standing(), cycle.Ask.Nomination()} {
			if old != nil {
				e.end(ctx, tx, old, "scaled to zero")
			}
		}
		return nil, nil //nolint:nilnil // nothing is left to hold
	}
	if err := cmp.Or(checkTargetWatches(tx.View(), r), e.checkCount(tx.View(), r.Workload.ID), e.vetoOverQuota(tx.View().Snapshot, r)); err != nil {
		return nil, err
	}
	if err := tx.Grant(r); err != nil {
		return nil, asRefusal(err)
	}
	endGathering(tx, r.Workload.ID)
	e.logGrant(ctx, tx, r)
	return tx.Settle(r), nil
}

func (e *Engine) checkCount(view *reservation.View, id fleet.ID) error {
	if view.ReservationCount() >= e.recordLimit && view.Reservation(id) == nil && view.Nomination(id) == nil {
		return fmt.Errorf("%w: there are %d reservations, which is the limit", ErrFull, e.recordLimit)
	}
	return nil
}

// checkHooks runs the Reserve hooks for assignments that are not granted yet, and takes their effect back.
func checkHooks(profile *policy.Profile, cycle *policy.Cycle, assignments []fleet.Assignment) error {
	veto, undo, err := profile.Reserve(cycle, assignments)
	undo()
	if err == nil && veto.Rejects() {
		return &refusalError{veto}
	}
	return err
}

func asRefusal(err error) error {
	if misfit, ok := errors.AsType[*fleet.MisfitError](err); ok {
		return &refusalError{policy.RejectionOf(misfit)}
	}
	return err
}

// Confirm makes a reservation last until it is released.
func (e *Engine) Confirm(ctx context.Context, id fleet.ID) (*fleet.Reservation, error) {
	var confirmed *fleet.Reservation
	err := e.update(ctx, func(tx *reservation.Tx) (err error) {
		r, nomination := tx.View().Reservation(id), tx.View().Nomination(id)
		switch {
		case nomination != nil && !nomination.Repairs:
			return fmt.Errorf("%w: %s is only nominated; schedule or reserve it once its victims have left", ErrConflict, id)
		case r == nil:
			return fmt.Errorf("%w: %s has no reservation", ErrNotFound, id)
		case r.Write != nil:
			return errWritePending(r)
		case r.Object != nil:
			return errBelongsToObject(r)
		case r.IsFuture():
			return fmt.Errorf("%w: %s has not started; confirm it once it has", ErrConflict, id)
		}
		confirmed, err = tx.Confirm(r)
		return asRefusal(err)
	})
	return confirmed, err
}

// Unreserve ends a workload's reservation on the named targets, or on all if
// they are nil. It returns what is left, or nil. Without a UID it applies to
// every workload of the name.
func (e *Engine) Unreserve(ctx context.Context, id fleet.ID, targets []string) (*fleet.Reservation, error) {
	var left *fleet.Reservation
	err := e.ledger.Update(ctx, func(tx *reservation.Tx) error {
		left = nil // The function runs again after a conflict.
		if targets == nil {
			leaveQueue(tx, id)
		}
		for _, r := range matching(tx.Records().Snapshot, id) {
			left = cmp.Or(e.release(ctx, tx, r, targets), left)
		}
		return nil
	})
	return left, err
}

func (e *Engine) release(ctx context.Context, tx *reservation.Tx, r *fleet.Reservation, targets []string) *fleet.Reservation {
	if e.awaitsWrite(r) {
		return e.expireNow(tx, r)
	}
	rest := tx.Release(r, targets)
	if rest != r {
		e.logRelease(ctx, tx, r, "unreserved")
	}
	return rest
}

// end deletes a reservation or a nomination.
func (e *Engine) end(ctx context.Context, tx *reservation.Tx, r *fleet.Reservation, cause string) {
	tx.Delete(r)
	e.logRelease(ctx, tx, r, cause)
}

func matching(snapshot *fleet.Snapshot, id fleet.ID) []*fleet.Reservation {
	var found []*fleet.Reservation
	for r := range snapshot.Named(id.Namespace, id.Name) {
		if r.Workload.Matches(id) {
			found = append(found, r)
		}
	}
	return found
}
