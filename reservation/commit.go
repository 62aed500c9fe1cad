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

var (
	errClosed    = unavailable(errors.New("the ledger is closed"))
	errContended = unavailable(errors.New("other replicas kept writing first"))
)

// Update runs decide on the latest state and stores what it changed, unless it
// returns an error. It returns once the changes are durable and in the mirror.
//
// A refusal is as reliable as a grant: decide's error is returned only once the
// store has confirmed the state that it saw. decide runs on the committer, again
// after each conflict, and never after Update has returned. It must not block.
//
// One call can store 3,968 writes of 1,400 KiB together, and fails with
// [ErrTooLarge] beyond that. A full store may take only 126.
func (l *Ledger) Update(ctx context.Context, decide func(*Tx) error) error {
	r := &request{ctx: ctx, decide: decide, done: make(chan error, 1)}
	if err := l.submit(ctx, r); err != nil {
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
		return unavailable(ctx.Err())
	case <-l.stopped:
		return errClosed
	}
	var abandoned error
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
		abandoned = unavailable(ctx.Err())
	case <-l.stopped:
		abandoned = errClosed
	}
	if r.claimed.CompareAndSwap(false, true) {
		return abandoned
	}
	return <-r.done
}

func (l *Ledger) commitLoop(ctx context.Context) {
	var queue []*request // claimed, and not answered yet
	var took time.Duration
	for ctx.Err() == nil {
		if queue = l.gather(ctx, queue); len(queue) > 0 {
			l.line.await(ctx, took)
			started := time.Now()
			queue = l.commit(ctx, l.gather(ctx, queue))
			took = time.Since(started)
		}
	}
	for _, r := range queue {
		r.done <- errClosed
	}
}

// gather tops the queue up with the requests that wait. It blocks only while there is none.
func (l *Ledger) gather(ctx context.Context, queue []*request) []*request {
	for len(queue) < maxFlatWrites && (len(queue) == 0 || len(l.requests) > 0) {
		select {
		case r := <-l.requests:
			if r.claimed.CompareAndSwap(false, true) {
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
	b := newBatch(l.view.Load())
	for started := time.Now(); len(queue) > 0 && time.Since(started) < maxBatchTime; queue = queue[1:] {
		if r := queue[0]; r.ctx.Err() != nil {
			r.done <- unavailable(r.ctx.Err())
		} else if !b.add(r, l.keys) {
			break
		}
	}
	if len(b.requests) == 0 {
		return queue
	}

	stored, err := l.storeUnlessSure(ctx, b)
	var again, releases []*request
	for _, r := range b.requests {
		if stored {
			r.done <- r.outcome
			continue
		}
		r.tx.abortFrom(0)
		switch r.conflicts++; {
		case errors.Is(err, ErrStoreFull) && !r.puts && !b.onlyDeletes():
			releases = append(releases, r) // it can do without those that shared its batch
		case err != nil:
			r.done <- err
		case r.conflicts > maxConflicts:
			r.done <- errContended
		default:
			r.caughtUp, again = b.base.version != 0, append(again, r)
		}
	}
	if len(releases) > 0 {
		again = l.commit(ctx, releases)
	}
	return append(again, queue...)
}

// storeUnlessSure spares the store a batch that writes nothing and was decided
// again after a conflict. The mirror then had everything from before those calls,
// so the answers are right, and a busy store cannot starve them.
func (l *Ledger) storeUnlessSure(ctx context.Context, b *batch) (stored bool, err error) {
	if len(b.ops) == 0 && !slices.ContainsFunc(b.requests, func(r *request) bool { return !r.caughtUp }) {
		return true, nil
	}
	return l.store(ctx, b)
}
