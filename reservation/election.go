package reservation

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
)

const (
	// leaseSeconds is how long a role stays with a replica that has died.
	leaseSeconds = 5
	// unelectedTerm is how long a replica works before it tries a full store's election again.
	unelectedTerm = 10 * time.Second
	// warnEvery spaces the warnings about an election that keeps failing.
	warnEvery = time.Minute
)

// Lead runs work whenever this replica is the one elected for a role, until ctx
// ends. The context that work gets ends when the role may have passed on.
//
// Work must be safe on two replicas at once. That happens on a full store, and
// beside a replica of a release that elects under other keys.
func (l *Ledger) Lead(ctx context.Context, role string, work func(context.Context)) {
	if l.onlyReplica {
		work(ctx)
		return
	}
	var warned time.Time
	for ; ctx.Err() == nil; sleep(ctx, retryAfter) {
		if l.unreadable.Load() != nil {
			continue
		}
		err := l.leadOnce(ctx, role, work)
		if err != nil && ctx.Err() == nil && time.Since(warned) > warnEvery {
			l.log.Warn("the election failed", zap.String("role", role), zap.Error(err))
			warned = time.Now()
		}
		if errors.Is(err, rpctypes.ErrNoSpace) {
			// A full store elects nobody, and it is this work that empties it. So all do it.
			unelected, cancel := context.WithTimeout(ctx, unelectedTerm)
			work(unelected)
			cancel()
		}
	}
}

// leadOnce waits to be elected, and runs work for as long as this replica keeps the role.
func (l *Ledger) leadOnce(ctx context.Context, role string, work func(context.Context)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	session, err := concurrency.NewSession(l.client, concurrency.WithTTL(leaseSeconds), concurrency.WithContext(ctx))
	if err != nil {
		return err
	}
	defer func() {
		session.Orphan()
		l.revoke(ctx, session.Lease()) // so that the next replica takes over at once
	}()
	go func() {
		l.awaitLossOfRole(session)
		cancel()
	}()

	election := concurrency.NewElection(session, l.keys.election(role))
	elected := make(chan error, 1)
	// A cancelled Campaign resigns with no deadline, so it is not waited for.
	// On a member without a leader it would never hear that its turn has come.
	go func() { elected <- election.Campaign(clientv3.WithRequireLeader(ctx), "") }()
	select {
	case err := <-elected:
		if err != nil {
			return err
		}
	case <-ctx.Done():
		return errors.New("its lease ran out, or it cannot read the store")
	}
	l.log.Info("leading", zap.String("role", role))
	work(ctx)
	return nil
}

// awaitLossOfRole returns when a session ends, or this replica can no longer read the store.
// After a newer build has raised the format, it would otherwise keep a role that it cannot fill.
func (l *Ledger) awaitLossOfRole(session *concurrency.Session) {
	for l.unreadable.Load() == nil {
		select {
		case <-session.Done():
			return
		case <-time.After(heartbeatEvery):
		}
	}
}

// revoke ends a lease, even if ctx has ended. If that fails, the lease runs out by itself.
func (l *Ledger) revoke(ctx context.Context, lease clientv3.LeaseID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = l.client.Revoke(ctx, lease)
}
