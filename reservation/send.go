package reservation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// store sends a batch. After a conflict it reports false, once the mirror has caught up.
func (l *Ledger) store(ctx context.Context, b *batch) (stored bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	version := l.keys.version()
	switch {
	case len(b.ops) == 0:
		return l.send(ctx, b, nil, nil, 0)
	case b.base.version == 0:
		return l.storeUnversioned(ctx, b)
	}
	won, lost := clientv3.OpPut(version, l.line.signature(b)), clientv3.OpPut(l.keys.turn(), l.line.self)
	stored, err = l.send(ctx, b, append(nested(b.ops), won), []clientv3.Op{lost}, atRevision)
	if errors.Is(err, ErrStoreFull) && b.onlyDeletes() {
		// A full etcd takes no put, so the version changes by ceasing to exist.
		return l.send(ctx, b, append(nested(b.ops), clientv3.OpDelete(version)), nil, 0)
	}
	return stored, err
}

// atRevision says that a transaction writes the version key.
const atRevision = -1

// send runs ops if the store is still at the batch's version, and puts them into the mirror with the version that they leave.
func (l *Ledger) send(ctx context.Context, b *batch, ops, onConflict []clientv3.Op, version int64) (stored bool, err error) {
	key, sent := l.keys.version(), time.Now()
	unchanged := []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(key), "=", b.base.version)}
	response, err := l.transact(ctx, unchanged, ops, append(onConflict, clientv3.OpGet(key, clientv3.WithKeysOnly())))
	if err != nil {
		return false, err
	}
	if version == atRevision {
		l.line.note(l.line.signature(b), place{response.Header.Revision, !response.Succeeded}, time.Now())
	}
	if !response.Succeeded {
		l.conflicts.Add(1)
		var current int64
		if kvs := response.Responses[len(onConflict)].GetResponseRange().GetKvs(); len(kvs) > 0 {
			current = kvs[0].ModRevision
		}
		return false, l.catchUp(ctx, b.base, current)
	}
	if len(ops) > 0 {
		l.commits.Add(1)
		if version == atRevision {
			version = response.Header.Revision
		}
		l.adopt(b, response.Header.Revision, version)
	}
	l.confirm(sent)
	return true, nil
}

// storeUnversioned serves a store without a version key: a new one, or one that is
// or was full. Comparing an absent key shows nothing of the deletions since, so the
// key is put back first, and the batch is decided again. While the store is full,
// only deletions happen, whose order does not matter. But it may have had room again
// since the batch's base, so each compares its own key.
func (l *Ledger) storeUnversioned(ctx context.Context, b *batch) (stored bool, err error) {
	key := l.keys.version()
	unchanged := []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(key), "=", 0)}
	response, err := l.transact(ctx, unchanged, []clientv3.Op{clientv3.OpPut(key, "")}, nil)
	if errors.Is(err, ErrStoreFull) && b.onlyDeletes() {
		if len(b.ops) > maxFlatWrites {
			return false, fmt.Errorf("%w: %d deletions in one transaction, and a full store takes %d", ErrTooLarge, len(b.ops), maxFlatWrites)
		}
		for _, op := range b.ops {
			unchanged = append(unchanged, clientv3.Compare(clientv3.ModRevision(string(op.KeyBytes())), "<", b.base.revision+1))
		}
		if response, err = l.transact(ctx, unchanged, b.ops, nil); err == nil && response.Succeeded {
			l.commits.Add(1)
			return true, l.awaitMirror(ctx, func(v *View) bool { return v.revision >= response.Header.Revision || deletedNothing(response) })
		}
	}
	if err != nil {
		return false, err
	}
	return false, l.awaitMirror(ctx, func(v *View) bool { return v.version != 0 || v.revision > b.base.revision })
}

func deletedNothing(response *clientv3.TxnResponse) bool {
	for _, r := range response.Responses {
		if r.GetResponseDeleteRange().GetDeleted() > 0 {
			return false
		}
	}
	return true
}

// transact runs one transaction. The client takes the members in turn, and one that
// is parted from its peers would keep a call, and with it the committer, until it timed
// out. Told to require a leader, it refuses before doing anything, so the next is tried.
func (l *Ledger) transact(ctx context.Context, conditions []clientv3.Cmp, then, otherwise []clientv3.Op) (*clientv3.TxnResponse, error) {
	ctx = clientv3.WithRequireLeader(ctx)
	for pause := time.Millisecond; ; pause = min(2*pause, retryAfter) {
		response, err := l.client.Txn(ctx).If(conditions...).Then(then...).Else(otherwise...).Commit()
		if !errors.Is(err, rpctypes.ErrNoLeader) || !sleep(ctx, pause) {
			return response, storeError(err)
		}
	}
}

func (b *batch) onlyDeletes() bool { return !slices.ContainsFunc(b.ops, clientv3.Op.IsPut) }

// adopt puts a stored batch into the mirror without waiting for the watch. No
// other record was written between the batch's base and its revision.
func (l *Ledger) adopt(b *batch, revision, version int64) {
	l.advance.Lock()
	defer l.advance.Unlock()
	current, e := l.view.Load(), b.editor
	if current.revision >= revision {
		return // the watch was quicker
	}
	if current != b.base { // a source has reported meanwhile
		e = current.edit()
		for _, r := range b.requests {
			for _, rec := range r.tx.writes {
				rec.apply(e)
			}
		}
	}
	e.next.version, e.next.revision = version, revision
	l.publish(e.view())
}
