package reservation

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

const (
	// retryAfter is the pause before a failed load, election or call to a member without a leader is tried again.
	retryAfter   = 200 * time.Millisecond
	loadPageSize = 1000
)

// load replaces the mirror with the store's content at one revision.
func (l *Ledger) load(ctx context.Context) error {
	started, before := time.Now(), l.view.Load().revision
	var records []record
	var version int64
	reader := newReader(l.keys)
	revision, err := l.scan(ctx, func(kv *mvccpb.KeyValue) error {
		rec, err := reader.read(string(kv.Key), nonNil(kv.Value))
		if rec != nil {
			records = append(records, rec)
		} else if string(kv.Key) == l.keys.version() {
			version = kv.ModRevision
		}
		return err
	})
	if err != nil {
		return err
	}

	l.viewMu.Lock()
	defer l.viewMu.Unlock()
	current := l.view.Load()
	if current.revision > revision && current.revision != before {
		return nil // a commit has since shown that the mirror is current
	}
	e := current.editObservations()
	for _, rec := range records {
		rec.apply(e)
	}
	e.next.version, e.next.revision = version, revision
	l.publish(e.view())
	l.markCurrent(started)
	return nil
}

// scan visits every key as of one revision, which it returns. It leaves out those on a lease: elections, and unfinished uploads.
func (l *Ledger) scan(ctx context.Context, visit func(*mvccpb.KeyValue) error) (revision int64, err error) {
	prefix := string(l.keys)
	for from, more := prefix, true; more; {
		page, err := l.get(ctx, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix)),
			clientv3.WithLimit(loadPageSize), clientv3.WithRev(revision))
		if err != nil {
			return 0, err
		}
		revision, more = cmp.Or(revision, page.Header.Revision), page.More
		for _, kv := range page.Kvs {
			from = string(kv.Key) + "\x00"
			if kv.Lease != 0 {
				continue
			}
			if err := visit(kv); err != nil {
				return 0, err
			}
		}
	}
	return revision, nil
}

func (l *Ledger) get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// The client repeats a read on the next member by itself. See transact.
	response, err := l.client.Get(clientv3.WithRequireLeader(ctx), key, options...)
	return response, unavailable(err)
}

// runMirror follows the store until ctx ends. Whatever breaks the watch (compaction,
// a lost leader, a restore from backup) is cured by loading afresh.
func (l *Ledger) runMirror(ctx context.Context) {
	for {
		err := l.watch(ctx)
		if ctx.Err() != nil {
			return
		}
		l.log.Warn("reloading the store", zap.Error(err))
		l.reload(ctx)
	}
}

// reload loads the store until that works, or ctx ends.
func (l *Ledger) reload(ctx context.Context) {
	for ctx.Err() == nil {
		err := l.load(ctx)
		if err == nil {
			l.unreadable.Store(nil)
			return
		}
		if errors.Is(err, ErrFormat) {
			l.unreadable.Store(&err)
			l.log.Error("cannot read the store", zap.Error(err))
			sleep(ctx, requestTimeout)
		}
		sleep(ctx, retryAfter)
	}
}

// watch applies the store's changes to the mirror, and returns why it could not go on.
func (l *Ledger) watch(ctx context.Context) error {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	select {
	case <-l.reloads: // asked for before the load that has just ended
	default:
	}
	// Watch itself blocks while the store is unreachable, so a reload cancels it from outside.
	go func() {
		select {
		case <-l.reloads:
			cancel()
		case <-ctx.Done():
		}
	}()
	for response := range l.client.Watch(ctx, string(l.keys), clientv3.WithPrefix(), clientv3.WithRev(l.view.Load().revision+1)) {
		if err := response.Err(); err != nil {
			return err
		}
		if err := l.applyEvents(response.Events); err != nil {
			return err
		}
		l.recordTurns(response.Events)
	}
	return errLagging
}

// recordTurns updates the turn order from the other replicas' transactions, once they are in the mirror.
func (l *Ledger) recordTurns(events []*clientv3.Event) {
	turn, version := l.keys.turn(), l.keys.version()
	for _, event := range events {
		kv := event.Kv
		won, lost := string(kv.Key) == version, string(kv.Key) == turn
		if (won || lost) && !bytes.HasPrefix(kv.Value, []byte(l.turns.self)) {
			l.turns.record(string(kv.Value), attempt{revision: kv.ModRevision, lost: lost}, time.Now())
		}
	}
}

// applyEvents puts a watch response into the mirror. etcd never splits a transaction over two responses.
func (l *Ledger) applyEvents(events []*clientv3.Event) error {
	l.viewMu.Lock()
	defer l.viewMu.Unlock()
	l.applying.Store(true)
	defer l.applying.Store(false)
	current, reader := l.view.Load(), newReader(l.keys)
	var e *editor
	for _, event := range l.readingOrder(events, current.revision) {
		kv := event.Kv
		var value []byte
		if event.Type == clientv3.EventTypePut {
			value = nonNil(kv.Value)
		}
		rec, err := reader.read(string(kv.Key), value)
		if err != nil {
			return err
		}
		_, isPart := rec.(partRecord)
		if isPart || rec == nil && string(kv.Key) != l.keys.version() {
			continue // nothing that the mirror keeps
		}
		if e == nil {
			e = current.edit()
		}
		if rec != nil {
			rec.apply(e)
		} else {
			e.next.version = versionOf(kv.ModRevision, value != nil)
		}
		e.next.revision = kv.ModRevision
	}
	if e != nil {
		l.publish(e.view())
	}
	return nil
}

// readingOrder returns the events after a revision, with the parts of reports first, as a
// [reader] needs them. Earlier ones are this replica's own commits, or have been loaded.
func (l *Ledger) readingOrder(events []*clientv3.Event, after int64) []*clientv3.Event {
	partPrefix := []byte(string(l.keys) + reportParts + "/")
	var parts, rest []*clientv3.Event
	for _, event := range events {
		switch kv := event.Kv; {
		case kv.ModRevision <= after || kv.Lease != 0:
		case bytes.HasPrefix(kv.Key, partPrefix):
			parts = append(parts, event)
		default:
			rest = append(rest, event)
		}
	}
	return append(parts, rest...)
}

func versionOf(modRevision int64, exists bool) int64 {
	if exists {
		return modRevision
	}
	return 0
}
