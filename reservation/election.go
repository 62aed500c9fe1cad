package reservation

import (
	"context"
	"errors"
	"strings"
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
)

// Lead runs work whenever this replica is the one elected for a role, until ctx
// ends. The context that work gets ends when the role may have passed on.
func (l *Ledger) Lead(ctx context.Context, role string, work func(context.Context)) {
	if l.onlyReplica {
		work(ctx)
		return
	}
	for {
		switch err := l.term(ctx, role, work); {
		case errors.Is(err, rpctypes.ErrNoSpace):
			// A full store elects nobody, and it is this work that empties it. So all do it.
			unelected, cancel := context.WithTimeout(ctx, unelectedTerm)
			work(unelected)
			cancel()
		case err != nil && ctx.Err() == nil:
			l.log.Debug("the election failed", zap.String("role", role), zap.Error(err))
		}
		if !sleep(ctx, retryAfter) {
			return
		}
	}
}

func (l *Ledger) term(ctx context.Context, role string, work func(context.Context)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	session, err := concurrency.NewSession(l.client, concurrency.WithTTL(leaseSeconds), concurrency.WithContext(ctx))
	if err != nil {
		return err
	}
	defer func() {
		// Giving the lease back lets the next replica take over at once.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		session.Orphan()
		_, _ = l.client.Revoke(ctx, session.Lease())
	}()

	// The keys lie beside the ledger's, so that neither the mirror nor a backup sees them.
	election := concurrency.NewElection(session, strings.TrimSuffix(string(l.keys), "/")+".leaders/"+role)
	elected := make(chan error, 1)
	// A cancelled Campaign resigns with no deadline, so it is not waited for.
	// On a member without a leader it would never hear that its turn has come.
	go func() { elected <- election.Campaign(clientv3.WithRequireLeader(ctx), "") }()
	select {
	case err := <-elected:
		if err != nil {
			return err
		}
	case <-session.Done():
		return nil
	}
	go func() {
		<-session.Done()
		cancel()
	}()
	l.log.Info("leading", zap.String("role", role))
	work(ctx)
	return nil
}
