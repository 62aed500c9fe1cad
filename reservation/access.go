package reservation

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// checkAccess fails unless etcd lets this client read and write every key below the
// prefix. Otherwise a replica would start, and fail only at some later write.
func (l *Ledger) checkAccess(ctx context.Context) error {
	if l.onlyReplica {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	prefix := string(l.keys)
	// A read waits for the cluster to come up.
	if _, err := l.client.Get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithCountOnly()); err != nil {
		return l.accessError("read", err)
	}
	// A transaction without conditions never runs its Else, but etcd checks the permissions
	// for it. A deletion needs the same one as a put, and a full store takes it.
	_, err := l.transact(ctx, nil, nil, []clientv3.Op{clientv3.OpDelete(prefix, clientv3.WithPrefix())})
	return l.accessError("write", err)
}

func (l *Ledger) accessError(verb string, err error) error {
	switch {
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		return fmt.Errorf("%w: the user that the client certificate names may not %s every key below %s; "+
			"give its role that with: etcdctl role grant-permission ROLE --prefix readwrite %[3]s", rpctypes.ErrPermissionDenied, verb, l.keys)
	case errors.Is(err, rpctypes.ErrUserEmpty):
		return fmt.Errorf("%w: it has authentication on, and needs a client certificate whose common name is one of its users", rpctypes.ErrUserEmpty)
	case errors.Is(err, ErrUnavailable):
		return err
	}
	return unavailable(err)
}
