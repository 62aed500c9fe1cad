package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

const (
	// behindTimeout is how long a request waits for this replica's watch to catch up.
	behindTimeout    = 2 * time.Second
	maxBehindRetries = 8
)

// behindError names a watch on which this replica lags behind another.
type behindError struct{ watch string }

func (*behindError) Unwrap() error { return ErrSourceDown }

func (e *behindError) Error() string {
	return fmt.Sprintf("%v: this replica's watch of %s lags behind another's", ErrSourceDown, e.watch)
}

// Source watches an API server. It translates the objects there and performs the
// effects on them. When to do either is for the engine and the waiting loop to say.
type Source interface {
	waiting.Evictor

	// Health returns why what the source has seen cannot be trusted, or nil.
	Health() error
	// Watches names the watches that every decision depends on.
	Watches() []string
	// CanEvict reports whether the source would carry out a tenant's eviction.
	CanEvict(*fleet.Tenant) bool
	// Pending returns the request that the source would make for an object, and what else that waits for. An empty kind matches any.
	Pending(context.Context, fleet.ID) (pending Pending, found bool, err error)
	// FollowWaiters brings the list up to date with the objects that this replica is to serve.
	FollowWaiters(list *waiting.List, view *reservation.View, leading bool, now time.Time)

	// Owns reports whether the source watches the objects of a kind, and so can see their writes end.
	Owns(kind string) bool
	// Settle returns the writes whose holds must change or end, and when time alone may add more.
	Settle(view *reservation.View, now time.Time) (writes []SettledWrite, next time.Time)
	// Fence changes an object if it is still at resourceVersion, so that no write with that precondition can land.
	Fence(ctx context.Context, id fleet.ID, resourceVersion uint64, now time.Time) error
}

// Attach makes the engine take its reports from a watched source. It must be
// called before the engine is used.
func (e *Engine) Attach(source Source) error {
	if pushed := len(e.ledger.Latest().Targets()); pushed > 0 {
		return fmt.Errorf("the store holds %d pushed targets, so it belongs to --source api; use another data directory or key prefix", pushed)
	}
	e.source = source
	if counter, counts := source.(RequestCounter); counts {
		e.counter = counter
	}
	return nil
}

// Observe records what the source saw.
func (e *Engine) Observe(o reservation.Observation) { e.ledger.Observe(o) }

// Notify has the background work look again, after a change in the source that alters no report.
func (e *Engine) Notify() { e.ledger.Observe(reservation.Observation{}) }

// View returns a view that is safe to decide on, or an error. It waits briefly
// for a watch that lags.
func (e *Engine) View(ctx context.Context) (*reservation.View, error) { return e.viewWith(ctx, "") }

// viewWith also waits for a watch that only some targets depend on.
func (e *Engine) viewWith(ctx context.Context, watch string) (*reservation.View, error) {
	var timeout <-chan time.Time
	for {
		view, err := e.ledger.View()
		if err != nil {
			return nil, err
		}
		err = e.checkSource(view)
		if err == nil && view.Behind(watch) {
			err = &behindError{watch}
		}
		if err == nil {
			return view, nil
		}
		if _, behind := errors.AsType[*behindError](err); !behind {
			return nil, err
		}
		if timeout == nil {
			timeout = time.After(behindTimeout)
		}
		select {
		case <-view.Superseded():
		case <-timeout:
			return nil, err
		case <-ctx.Done():
			return nil, err
		}
	}
}

// Stored returns a view whose reservations are current, whatever the state of the source.
func (e *Engine) Stored() (*reservation.View, error) { return e.ledger.View() }

// Latest returns the mirror, even if it is out of date. It is for a source's own bookkeeping.
func (e *Engine) Latest() *reservation.View { return e.ledger.Latest() }

// Backup writes everything that is stored.
func (e *Engine) Backup(ctx context.Context, to io.Writer) error { return e.ledger.Backup(ctx, to) }

// Ready returns nil if the engine can decide, and store what it decides.
func (e *Engine) Ready(ctx context.Context) error {
	if _, err := e.View(ctx); err != nil {
		return err
	}
	return e.ledger.Ready()
}

// checkSource returns why a view must not be decided on, or nil.
func (e *Engine) checkSource(view *reservation.View) error {
	if e.source == nil {
		return nil
	}
	err := e.source.Health()
	if err == nil && e.controller != nil {
		err = e.controller.Health()
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrSourceDown, err)
	}
	for _, watch := range e.source.Watches() {
		if view.Behind(watch) {
			return &behindError{watch}
		}
	}
	return nil
}

// checkTargetWatches checks the watches that only a reservation's targets depend on.
func checkTargetWatches(view *reservation.View, r *fleet.Reservation) error {
	for _, a := range r.Assignments {
		if t := view.Target(a.Target); t != nil && view.Behind(t.Report().Watch) {
			return &behindError{t.Report().Watch}
		}
	}
	return nil
}
