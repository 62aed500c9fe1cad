package searchpool

import (
	"errors"
	"time"
)

// minSteps is how many checkpoints any placement may pass. A small one has no more, so
// that a pause of the whole process, as for garbage collection, does not count against it.
const minSteps = 4

// ErrOverBudget stops a placement that takes too long to be made outside the pool.
var ErrOverBudget = errors.New("the placement takes too long for a transaction")

// Budget limits a placement that runs on the committer. It belongs to one goroutine.
type Budget struct {
	now      func() time.Time
	deadline time.Time
	steps    int
	ended    bool
}

// NewBudget starts a budget of so much time.
func NewBudget(d time.Duration, now func() time.Time) *Budget {
	return &Budget{now: now, deadline: now().Add(d)}
}

// Checkpoint returns [ErrOverBudget] once the budget is spent.
func (b *Budget) Checkpoint() error {
	b.steps++
	if !b.ended && b.steps > minSteps && b.now().After(b.deadline) {
		return ErrOverBudget
	}
	return nil
}

// End makes later checkpoints pass.
func (b *Budget) End() { b.ended = true }
