package reservation

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	// unreadyAfter is how long writes may fail, or one batch may take, before the replica is unready.
	unreadyAfter = 5 * time.Second
	// slowStore is how long the committer waits for etcd before the delay is etcd's fault.
	slowStore  = time.Second
	probeEvery = 500 * time.Millisecond
)

// Ready returns nil if this replica can read and write, and otherwise the cause: its
// mirror is out of date, one batch has held the committer for five seconds, or every
// write has failed for that long. It recovers without further calls of [Ledger.Update].
//
// A full store is ready, since it still takes the releases that empty it.
func (l *Ledger) Ready() error {
	if _, err := l.View(); err != nil {
		return err
	}
	return l.health.check(time.Now())
}

// waitError explains why a write was still waiting when its context ended with cause.
func (l *Ledger) waitError(cause error) error {
	if _, err := l.View(); err != nil || l.health.storeAtFault(time.Now()) {
		return unavailable(cause)
	}
	return fmt.Errorf("%w: this one was still waiting for its turn: %w", ErrBusy, cause)
}

// probeWrites finds out when failing writes work again. Callers cannot be relied on
// for that, since an unready replica gets none. While writes work it sends nothing.
func (l *Ledger) probeWrites(ctx context.Context) {
	var last error
	for range every(ctx, probeEvery) {
		err := l.health.check(time.Now())
		switch {
		case err != nil && last == nil:
			l.log.Warn("writes do not get through", zap.Error(err))
		case err == nil && last != nil:
			l.log.Info("writes get through again")
		}
		last = err
		if l.health.failing() {
			_ = l.Update(ctx, func(tx *Tx) error { tx.write(probeRecord{}); return nil }) // the committer records the outcome
		}
	}
}

// probeRecord deletes a key that never exists. That takes the way of any other write, and leaves nothing behind.
type probeRecord struct{}

func (probeRecord) path() string            { return "probe" }
func (probeRecord) minFormat() int          { return format1 }
func (probeRecord) encode() ([]byte, error) { return nil, nil }
func (probeRecord) apply(*editor) record    { return probeRecord{} }

// writeHealth is what the committer is doing, and how its latest writes ended.
type writeHealth struct {
	mu sync.Mutex
	// batchStarted is zero between batches.
	batchStarted time.Time
	// sent is zero unless the committer is waiting for the store.
	sent time.Time
	// failure is the latest error, if no write has been stored since failingSince.
	failure      error
	failingSince time.Time
}

func (h *writeHealth) startBatch(now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.batchStarted = now
}

func (h *writeHealth) startSending(now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sent = now
}

func (h *writeHealth) endBatch() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.batchStarted, h.sent = time.Time{}, time.Time{}
}

// recordOutcome notes how a write of the current batch ended.
func (h *writeHealth) recordOutcome(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if errors.Is(err, ErrStoreFull) || errors.Is(err, ErrTooLarge) {
		err = nil // the store has answered, and takes other writes
	}
	if h.failure == nil {
		h.failingSince = h.batchStarted
	}
	h.failure = err
}

func (h *writeHealth) failing() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.failure != nil
}

func (h *writeHealth) storeAtFault(now time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.failure != nil && !errors.Is(h.failure, ErrBusy) || longerThan(slowStore, h.sent, now)
}

func (h *writeHealth) check(now time.Time) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.failure != nil && longerThan(unreadyAfter, h.failingSince, now):
		return fmt.Errorf("every write has failed for more than %s: %w", unreadyAfter, h.failure)
	case !longerThan(unreadyAfter, h.batchStarted, now):
		return nil
	case longerThan(slowStore, h.sent, now):
		return fmt.Errorf("%w: it has not answered a write for more than %s", ErrUnavailable, slowStore)
	}
	return fmt.Errorf("%w: one has held up the rest for more than %s", ErrBusy, unreadyAfter)
}

// longerThan reports whether something has started, and has lasted beyond a limit.
func longerThan(limit time.Duration, started, now time.Time) bool {
	return !started.IsZero() && now.Sub(started) > limit
}
