package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/reservation"
)

var errWatched = fmt.Errorf("%w: targets come from the watched source; only --source api takes pushed reports", ErrConflict)

// PutTarget stores a target's report, and ends the holds that it shows to have landed.
func (e *Engine) PutTarget(ctx context.Context, name string, report *fleet.Report) (created bool, err error) {
	report = withGraceEnds(report, e.Latest().Target(name), e.now())
	err = e.replaceReport(ctx, name, report, func(old *fleet.Target) error {
		created = old == nil
		return nil
	})
	return created, err
}

// DeleteTarget removes a target. Holds on it stay until they end, and count again if it returns.
func (e *Engine) DeleteTarget(ctx context.Context, name string) error {
	return e.replaceReport(ctx, name, nil, func(old *fleet.Target) error {
		if old == nil {
			return fmt.Errorf("%w: target %q", ErrNotFound, name)
		}
		return nil
	})
}

func (e *Engine) replaceReport(ctx context.Context, name string, report *fleet.Report, check func(old *fleet.Target) error) error {
	if e.source != nil {
		return errWatched
	}
	var affected []*fleet.Reservation
	err := e.ledger.Update(ctx, func(tx *reservation.Tx) error {
		old := tx.Records().Target(name)
		if err := check(old); err != nil {
			return err
		}
		if old == nil && len(tx.Records().Targets()) >= e.recordLimit {
			return fmt.Errorf("%w: there are %d targets, which is the limit", ErrFull, e.recordLimit)
		}
		tx.PutReport(name, report)
		view := tx.View()
		if t := view.Target(name); t != nil {
			old = t
		}
		affected = slices.DeleteFunc(slices.Collect(old.Reservations()), func(r *fleet.Reservation) bool { return !view.Unsettled(r) })
		return nil
	})
	if err != nil {
		return err
	}
	// A report can land more holds than a transaction takes. Room is right either
	// way, and the expiry job finishes what fails here.
	_ = e.expireOrSettle(ctx, affected)
	return nil
}
