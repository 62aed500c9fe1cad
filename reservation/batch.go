package reservation

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// request is a call of Update that waits for the committer.
type request struct {
	ctx    context.Context //nolint:containedctx // it travels with the call to the committer
	decide func(*Tx) error
	done   chan error
	// claimed is set by whoever comes first: the committer, or a caller that gives up.
	claimed atomic.Bool
	// upload is set on the second try of a request with large reports.
	upload *upload

	conflicts int
	// caughtUp says that the mirror has had everything that was stored before the call.
	caughtUp bool
	// The rest is the result of the latest decision. puts says that it stores a value, which a full store refuses.
	puts    bool
	tx      *Tx
	outcome error
	// reports are those to upload, if the outcome is errUploadFirst.
	reports []reportRecord
}

func newRequest(ctx context.Context, decide func(*Tx) error) *request {
	return &request{ctx: ctx, decide: decide, done: make(chan error, 1)}
}

// handBack returns a request to its caller, who uploads its reports and submits it again.
func (r *request) handBack() {
	for _, rec := range r.tx.writes {
		if report, ok := rec.(reportRecord); ok && report.value != nil {
			r.reports = append(r.reports, report)
		}
	}
	r.tx.rollBack()
	r.done <- errUploadFirst
}

// batch is the requests that go into one transaction, each decided on the
// outcome of those before it.
type batch struct {
	base     *View
	editor   *editor
	requests []*request
	ops      []clientv3.Op
	// opIndex finds a key in ops, since a transaction may write it only once.
	opIndex   map[string]int
	bytes     int
	decidedIn time.Duration
}

func newBatch(base *View) *batch {
	return &batch{base: base, editor: base.edit(), opIndex: map[string]int{}}
}

// add decides a request. It reports false, with nothing changed, if the request
// must wait for the next batch.
func (b *batch) add(r *request, keys keyspace) bool {
	r.tx = &Tx{editor: b.editor, upload: r.upload}
	r.outcome = catchPanic(func() error { return r.decide(r.tx) })
	var ops []clientv3.Op
	var size int
	if r.outcome == nil {
		ops, size, r.outcome = operations(r.tx.writes, keys)
	}
	if errors.Is(r.outcome, errUploadFirst) {
		r.handBack()
		return true
	}
	if len(b.ops) > 0 && len(ops) > 0 && (len(b.ops)+len(ops) > maxFlatWrites || b.bytes+size > maxBatchBytes) {
		r.tx.rollBack()
		return false
	}
	if len(ops) > maxWrites || size > maxBatchBytes {
		r.outcome = fmt.Errorf("%w: %d writes of at least %d bytes in one transaction", ErrTooLarge, len(r.tx.writes), size)
	}
	b.requests = append(b.requests, r)
	r.puts = slices.ContainsFunc(ops, clientv3.Op.IsPut)
	if r.outcome != nil {
		r.tx.rollBack()
		return true
	}
	b.bytes += size
	for _, op := range ops {
		key := string(op.KeyBytes())
		if i, written := b.opIndex[key]; written {
			b.ops[i] = op
		} else {
			b.opIndex[key] = len(b.ops)
			b.ops = append(b.ops, op)
		}
	}
	return true
}

func operations(writes []record, keys keyspace) (ops []clientv3.Op, size int, err error) {
	for _, rec := range writes {
		value, err := rec.encode()
		if err != nil {
			return nil, 0, err
		}
		key := string(keys) + rec.path()
		size += len(key) + len(value)
		part, isPart := rec.(partRecord)
		switch {
		case isPart && part.keepUploaded:
			ops = append(ops, clientv3.OpPut(key, "", clientv3.WithIgnoreValue()))
		case value == nil:
			ops = append(ops, clientv3.OpDelete(key))
		default:
			ops = append(ops, clientv3.OpPut(key, string(value)))
		}
		if size > maxBatchBytes {
			break // It cannot be stored, and encoding the rest would only hold up the committer.
		}
	}
	return ops, size, nil
}

// catchPanic turns a panic into an error. Callers' code runs on the committer,
// where a panic would end every other write too.
func catchPanic(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return f()
}

func (b *batch) onlyDeletes() bool { return !slices.ContainsFunc(b.ops, clientv3.Op.IsPut) }
