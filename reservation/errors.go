package reservation

import (
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/berth/berth/reservation/internal/embedded"
)

var (
	// ErrUnavailable means that the store could not be reached in time. A write
	// may still have happened, and is safe to repeat.
	ErrUnavailable = errors.New("the store is unavailable")
	// ErrBusy means that a write did not get its turn in time, though the store works.
	// It was not stored, and is safe to repeat. It also matches [ErrUnavailable], so
	// that one check finds every error worth a retry. Check for ErrBusy first to tell them apart.
	ErrBusy error = busyError{}
	// ErrStoreFull is the [ErrUnavailable] of a store that has reached its size quota, or whose disk is full.
	ErrStoreFull = unavailable(errors.New("it has reached its size quota, and takes only releases; see \"A full store\" in docs/operations.md"))
	// ErrTooLarge means that a write does not fit into one transaction.
	ErrTooLarge = errors.New("too large to store")
	// ErrFormat means that the store holds data that this build cannot read.
	ErrFormat = errors.New("unreadable data")

	errClosed    = unavailable(errors.New("the ledger is closed"))
	errContended = fmt.Errorf("%w: other replicas kept writing first", ErrBusy)
)

type busyError struct{}

func (busyError) Error() string        { return "too busy with other writes" }
func (busyError) Is(target error) bool { return target == ErrUnavailable }

// diskFullError is an [ErrStoreFull] with a message of its own.
type diskFullError struct{ error }

func (diskFullError) Is(target error) bool { return errors.Is(ErrStoreFull, target) }

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// storeError translates the error of a write to etcd.
func storeError(err error) error {
	if errors.Is(err, rpctypes.ErrNoSpace) {
		return ErrStoreFull
	}
	if errors.Is(err, embedded.ErrDiskFull) {
		return diskFullError{unavailable(fmt.Errorf("%w; see \"A full disk\" in docs/operations.md", err))}
	}
	return unavailable(err)
}
