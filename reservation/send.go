package reservation

import (
	"context"
	"errors"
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
		return l.send(ctx, b, nil, nil, keepsVersion)
	case b.base.version == 0:
		return l.storeUnversioned(ctx, b)
	}
	won, lost := clientv3.OpPut(version, l.turns.versionValue(b)), clientv3.OpPut(l.keys.turn(), l.turns.turnValue(b))
	stored, err = l.send(ctx, b, append(nested(b.ops), won), []clientv3.Op{lost}, putsVersion)
	if errors.Is(err, ErrStoreFull) && b.onlyDeletes() {
		return l.storeDeletingVersion(ctx, b)
	}
	return stored, err
}

// versionChange is what a transaction does to the version key.
type versionChange int

const (
	keepsVersion versionChange = iota
	putsVersion
	deletesVersion
)

// send runs ops if the store is still at the batch's version, and then puts the batch into the mirror.
func (l *Ledger) send(ctx context.Context, b *batch, ops, onConflict []clientv3.Op, change versionChange) (stored bool, err error) {
	key, sent := l.keys.version(), time.Now()
	unchanged := []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(key), "=", b.base.version)}
	response, err := l.transact(ctx, unchanged, ops, append(onConflict, clientv3.OpGet(key, clientv3.WithKeysOnly())))
	if err != nil {
		return false, err
	}
	if change == putsVersion {
		l.turns.record(l.turns.versionValue(b), attempt{revision: response.Header.Revision, lost: !response.Succeeded}, time.Now())
	}
	if !response.Succeeded {
		l.conflicts.Add(1)
		var current int64
		if kvs := response.Responses[len(onConflict)].GetResponseRange().GetKvs(); len(kvs) > 0 {
			current = kvs[0].ModRevision
		}
		return false, l.catchUp(ctx, b.base, current)
	}
	if change != keepsVersion {
		l.commits.Add(1)
		l.applyBatch(b, response.Header.Revision, versionOf(response.Header.Revision, change == putsVersion))
	}
	l.markCurrent(sent)
	return true, nil
}

// transact runs one transaction. The client takes the members in turn, and one that
// is parted from its peers would keep a call, and with it the committer, until it timed
// out. Told to require a leader, it refuses before doing anything, so the next is tried.
func (l *Ledger) transact(ctx context.Context, conditions []clientv3.Cmp, then, otherwise []clientv3.Op) (*clientv3.TxnResponse, error) {
	ctx = clientv3.WithRequireLeader(ctx)
	for pause := time.Millisecond; ; pause = min(2*pause, retryAfter) {
		response, err := l.client.Txn(ctx).If(conditions...).Then(then...).Else(otherwise...).Commit()
		if !errors.Is(err, rpctypes.ErrNoLeader) {
			return response, storeError(err)
		}
		sleep(ctx, pause)
		if ctx.Err() != nil {
			return nil, storeError(err)
		}
	}
}

// applyBatch puts a stored batch into the mirror without waiting for the watch. No
// other record was written between the batch's base and its revision.
func (l *Ledger) applyBatch(b *batch, revision, version int64) {
	l.viewMu.Lock()
	defer l.viewMu.Unlock()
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
