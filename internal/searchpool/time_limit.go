package searchpool

import (
	"errors"
	"time"
)

// minSteps is how many checkpoints any placement may pass. A small one has no more, so
// that a pause of the whole process, as for garbage collection, does not count against it.
const minSteps = 4

// ErrOverTimeLimit stops a placement that takes too long to be made outside the pool.
var ErrOverTimeLimit = errors.New("the placement takes too long for a transaction")

// TimeLimit limits a placement that runs on the committer. It belongs to one goroutine.
type TimeLimit struct {
	now      func() time.Time
	deadline time.Time
	steps    int
	ended    bool
}

// NewTimeLimit starts a limit of so much time.
func NewTimeLimit(d time.Duration, now func() time.Time) *TimeLimit {
	return &TimeLimit{now: now, deadline: now().Add(d)}
}

// Checkpoint returns [ErrOverTimeLimit] once the time is up.
func (l *TimeLimit) Checkpoint() error {
	l.steps++
	if !l.ended && l.steps > minSteps && l.now().After(l.deadline) {
		return ErrOverTimeLimit
	}
	return nil
}

// End makes later checkpoints pass.
func (l *TimeLimit) End() { l.ended = true }
