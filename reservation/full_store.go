package reservation

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// At its size quota etcd refuses every transaction that has a put, and takes deletions.
// Releases must still work then, but a transaction normally puts the version key.
//
// So the first release on a full store deletes the version key instead. That is a
// change too, and fails the batches that other replicas decided before it. From then on
// there is no version to compare, and each deletion compares the key that it deletes.
// For example, replica a expires hold w, which it saw at revision 10. If the store had
// room for a moment, and b renewed w at revision 12, a's deletion fails and is decided
// again. Otherwise only deletions have happened, and their order does not matter.
//
// Every write first tries to put the version key back. Once that works, all is as before.

// storeDeletingVersion stores the first batch of deletions on a full store.
func (l *Ledger) storeDeletingVersion(ctx context.Context, b *batch) (stored bool, err error) {
	return l.send(ctx, b, append(nested(b.ops), clientv3.OpDelete(l.keys.version())), nil, deletesVersion)
}

// storeUnversioned serves a store without a version key: one that is full, or was.
// If the key can be put back, the batch is decided again, since it may have missed deletions.
func (l *Ledger) storeUnversioned(ctx context.Context, b *batch) (stored bool, err error) {
	_, err = l.transact(ctx, l.versionIsAbsent(), []clientv3.Op{clientv3.OpPut(l.keys.version(), "")}, nil)
	if errors.Is(err, ErrStoreFull) && b.onlyDeletes() {
		stored, err = l.deleteIfUnchanged(ctx, b)
	}
	if stored || err != nil {
		return stored, err
	}
	return false, l.awaitMirror(ctx, func(v *View) bool { return v.version != 0 || v.revision > b.base.revision })
}

// deleteIfUnchanged stores a batch of deletions, unless one of its keys was written after it was decided.
func (l *Ledger) deleteIfUnchanged(ctx context.Context, b *batch) (stored bool, err error) {
	if len(b.ops) > maxFlatWrites { // comparisons cannot be nested
		return false, fmt.Errorf("%w: %d deletions in one transaction, and a full store takes %d", ErrTooLarge, len(b.ops), maxFlatWrites)
	}
	unchanged := l.versionIsAbsent()
	for _, op := range b.ops {
		unchanged = append(unchanged, clientv3.Compare(clientv3.ModRevision(string(op.KeyBytes())), "<", b.base.revision+1))
	}
	response, err := l.transact(ctx, unchanged, b.ops, nil)
	if err != nil || !response.Succeeded {
		return false, err
	}
	l.commits.Add(1)
	deletedAny := slices.ContainsFunc(response.Responses, func(r *etcdserverpb.ResponseOp) bool { return r.GetResponseDeleteRange().GetDeleted() > 0 })
	if !deletedAny {
		return true, nil // the watch has nothing to bring
	}
	return true, l.awaitMirror(ctx, func(v *View) bool { return v.revision >= response.Header.Revision })
}

func (l *Ledger) versionIsAbsent() []clientv3.Cmp {
	return []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(l.keys.version()), "=", 0)}
}
