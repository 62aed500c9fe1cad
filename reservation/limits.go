package reservation

import (
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// etcd's default limits on a transaction are 128 operations and 1.5 MiB.
const (
	// maxFlatWrites leaves room for the version key. It also
	// bounds a batch of several requests, so that none waits long for the others.
	maxFlatWrites = 126
	// groupSize is the number of writes in a nested transaction. See [nested].
	groupSize = 64
	// maxWrites bounds one request.
	maxWrites = (maxFlatWrites - groupSize) * groupSize
	// maxBatchBytes bounds keys and values, and leaves the rest for their framing.
	maxBatchBytes = 1400 << 10
)

// nested returns up to maxWrites operations in a shape that etcd accepts.
//
// An operation can itself be a transaction, and all of them are applied at one
// revision. etcd does not add such siblings up: it counts the operations of the outer
// transaction plus those of one inner one. So 1,000 writes in 16 groups of up to 64
// count as 16 + 64.
func nested(ops []clientv3.Op) []clientv3.Op {
	if len(ops) <= maxFlatWrites {
		return ops
	}
	var groups []clientv3.Op
	for group := range slices.Chunk(ops, groupSize) {
		groups = append(groups, clientv3.OpTxn(nil, group, nil))
	}
	return groups
}
