package reservation

import (
	"context"
	"errors"
	"slices"
	"time"
)

const (
	// maxConflicts bounds how often one write is decided again.
	maxConflicts = 50
	// maxBatchTime keeps slow decisions from delaying the answers to earlier ones.
	maxBatchTime = 20 * time.Millisecond
)

// Update runs decide on the latest state and stores what it changed, unless it
// returns an error. It returns once the changes are durable and in the mirror.
//
// A refusal is as reliable as a grant: decide's error is returned only once the
// store has confirmed the state that it saw. decide runs on the committer, again
// after each conflict, and never after Update has returned. It must not block.
//
// It fails with [ErrBusy] if ctx ends while other writes are ahead of it, or if other
// replicas win 50 conflicts in a row.
//
// One call can store 3,968 writes of 1,400 KiB together, and fails with
// [ErrTooLarge] beyond that. A full store may take only 126.
func (l *Ledger) Update(ctx context.Context, decide func(*Tx) error) error {
	r := newRequest(ctx, decide)
	err := l.submit(ctx, r)
	if errors.Is(err, errUploadFirst) {
		r, err = l.submitWithUpload(ctx, r)
	}
	if err != nil {
		return err
	}
	for _, f := range r.tx.onCommit {
		f()
	}
	return nil
}

func (l *Ledger) submit(ctx context.Context, r *request) error {
	select {
	case l.requests <- r:
	case <-ctx.Done():
		return l.waitError(ctx.Err())
	case <-l.stopped:
		return errClosed
	}
	var abandoned error
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
		abandoned = l.waitError(ctx.Err())
	case <-l.stopped:
		abandoned = errClosed
	}
	withdrawn := r.claimed.CompareAndSwap(false, true)
	if withdrawn {
		return abandoned
	}
	return <-r.done // the committer has it, and decide must not run after Update has returned
}

func (l *Ledger) commitLoop(ctx context.Context) {
	var queue []*request // claimed, and not answered yet
	var took time.Duration
	for ctx.Err() == nil {
		queue = l.fillQueue(ctx, queue)
		if len(queue) == 0 {
			continue
		}
		l.turns.awaitTurn(ctx, took)
		started := time.Now()
		queue = l.commit(ctx, l.fillQueue(ctx, queue))
		took = time.Since(started)
	}
	for _, r := range queue {
		r.done <- errClosed
	}
}

// fillQueue tops the queue up with the requests that wait. It blocks only while there is none.
func (l *Ledger) fillQueue(ctx context.Context, queue []*request) []*request {
	for len(queue) < maxFlatWrites && (len(queue) == 0 || len(l.requests) > 0) {
		select {
		case r := <-l.requests:
			stillWanted := r.claimed.CompareAndSwap(false, true)
			if stillWanted {
				queue = append(queue, r)
			}
		case <-ctx.Done():
			return queue
		}
	}
	return queue
}

// commit decides and stores the head of the queue, and returns what still waits.
func (l *Ledger) commit(ctx context.Context, queue []*request) []*request {
	l.health.startBatch(time.Now())
	b, rest := l.decideBatch(queue)
	stored, err := l.storeBatch(ctx, b)
	again, releases := l.answer(b, stored, err)
	l.health.endBatch()
	if len(releases) > 0 {
		again = l.commit(ctx, releases)
	}
	return append(again, rest...)
}

// decideBatch decides requests from the head of the queue until a batch is full, or has taken long enough.
func (l *Ledger) decideBatch(queue []*request) (b *batch, rest []*request) {
	b = newBatch(l.view.Load())
	started := time.Now()
	for ; len(queue) > 0 && time.Since(started) < maxBatchTime; queue = queue[1:] {
		r := queue[0]
		if err := r.ctx.Err(); err != nil {
			r.done <- l.waitError(err)
			continue
		}
		added := b.add(r, l.keys)
		if !added {
			break
		}
	}
	b.decidedIn = time.Since(started)
	return b, queue
}

// storeBatch reports whether a batch's outcomes stand. If not, and there is no error, it lost a conflict.
func (l *Ledger) storeBatch(ctx context.Context, b *batch) (stored bool, err error) {
	// A batch that writes nothing needs the store only to confirm what it read. After a
	// conflict the mirror has everything from before the calls, so the answers are right
	// as they are, and a busy store cannot starve them.
	if len(b.ops) == 0 && !slices.ContainsFunc(b.requests, func(r *request) bool { return !r.caughtUp }) {
		return true, nil
	}
	l.health.startSending(time.Now())
	stored, err = l.store(ctx, b)
	if err != nil || stored && len(b.ops) > 0 {
		l.health.recordOutcome(err)
	}
	return stored, err
}

// answer tells a batch's callers how it ended, except for those to be decided again: the
// losers of a conflict, and the releases that a full store refused only for their batch's puts.
func (l *Ledger) answer(b *batch, stored bool, err error) (again, releases []*request) {
	for _, r := range b.requests {
		if stored {
			r.done <- r.outcome
			continue
		}
		r.tx.abortFrom(0)
		r.conflicts++
		switch {
		case errors.Is(err, ErrStoreFull) && !r.puts && !b.onlyDeletes():
			releases = append(releases, r)
		case err != nil:
			r.done <- err
		case r.conflicts > maxConflicts:
			l.health.recordOutcome(errContended)
			r.done <- errContended
		default:
			r.caughtUp = b.base.version != 0
			again = append(again, r)
		}
	}
	return again, releases
}
