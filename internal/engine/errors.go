package engine

import (
	"errors"

	"github.com/berth/berth/internal/searchpool"
	"github.com/berth/berth/reservation"
)

var (
	// ErrNotFound means that the named target or reservation does not exist.
	ErrNotFound = errors.New("not found")
	// ErrConflict means that the request is valid, but the present state refuses it.
	ErrConflict = errors.New("refused")
	// ErrFull means that a limit on how much berth keeps is reached.
	ErrFull = errors.New("full")
	// ErrUnavailable means that the store cannot be reached. The call is safe to repeat.
	ErrUnavailable = reservation.ErrUnavailable
	// ErrBusy means that a write did not get its turn in time. It also matches ErrUnavailable, so check for it first.
	ErrBusy = reservation.ErrBusy
	// ErrSourceDown means that the watched source is down or lags. The call is safe to repeat.
	ErrSourceDown = errors.New("the source is unavailable")
	// ErrStopping means that a long search was ended because this replica is shutting down. The call is safe to repeat.
	ErrStopping = searchpool.ErrStopping
	// ErrTooLarge means that the result would not fit into the store.
	ErrTooLarge = reservation.ErrTooLarge
)

// InvalidError is a request that names something that does not exist, or cannot be meant.
type InvalidError struct {
	Field  string
	Reason string
}

func (e *InvalidError) Error() string { return e.Field + ": " + e.Reason }
