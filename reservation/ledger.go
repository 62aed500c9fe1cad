// Package reservation is the ledger: the durable record of reservations and
// pushed reports, shared by any number of berth replicas through etcd.
//
// Each replica keeps a copy of the store in memory, the mirror, which a watch
// keeps current. Reads use the mirror and cost no round trip. Writes go to one
// goroutine per replica, the committer, which decides those that wait one after
// another, and stores them as one batch in one etcd transaction.
//
// # The version key
//
// Every transaction that writes also writes the version key, and commits only
// if that key is as it was in the mirror that the batch was decided on. For example,
// a target has 4 CPU free, and replicas a and b both see the version key at revision
// 10. Each grants 3 CPU. a's transaction arrives first, and moves the key to revision
// 11. b's expects 10, and so stores nothing. b waits for its mirror to reach 11, decides
// again, finds 1 CPU free and refuses. One comparison thus covers everything that a
// decision read, and writes are serializable.
package reservation

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/berth/berth/fleet"
)

// requestTimeout bounds one round trip to the store.
const requestTimeout = 5 * time.Second

// Ledger is one replica's handle on the store. It is safe for concurrent use.
type Ledger struct {
	client     *clientv3.Client
	closeStore func()
	keys       keyspace
	log        *zap.Logger
	// onlyReplica is set on the embedded store, whose lock keeps other replicas out.
	onlyReplica bool

	// viewMu serialises the writers of view: the watch, the committer and Observe.
	viewMu sync.Mutex
	view   atomic.Pointer[View]
	// currentAt is when the mirror was last known to be current.
	currentAt atomic.Pointer[time.Time]
	// applying is set while the watch puts a response into the mirror.
	applying atomic.Bool
	// unreadable is set while the store holds something that this build cannot read.
	unreadable atomic.Pointer[error]
	reloads    chan struct{}
	requests   chan *request

	commits, conflicts atomic.Int64

	turns  *turnOrder
	health writeHealth

	stop    context.CancelFunc
	stopped <-chan struct{}
	workers sync.WaitGroup
}

// Open connects to the store, checks its format and loads it.
func Open(ctx context.Context, config Config) (*Ledger, error) {
	config.setDefaults()
	l := &Ledger{
		keys:        keyspace(config.Prefix),
		log:         config.Logger,
		turns:       newTurnOrder(rand.Text()),
		onlyReplica: config.DataDir != "",
		reloads:     make(chan struct{}, 1),
		requests:    make(chan *request, maxFlatWrites),
	}
	l.view.Store(emptyView())
	var err error
	l.client, l.closeStore, err = connect(ctx, config, newReader(l.keys).check)
	if err != nil {
		return nil, err
	}
	if err := l.prepareStore(ctx); err != nil {
		l.closeStore()
		return nil, fmt.Errorf("%s: %w", config.location(), err)
	}

	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	l.stop, l.stopped = stop, background.Done()
	l.workers.Go(func() { l.runMirror(background) })
	l.workers.Go(func() { l.heartbeat(background) })
	l.workers.Go(func() { l.commitLoop(background) })
	l.workers.Go(func() { l.probeWrites(background) })
	// Loading a large store can take longer than a mirror is trusted. If this fails, the heartbeat goes on trying.
	_ = l.Sync(ctx)
	return l, nil
}

func (l *Ledger) prepareStore(ctx context.Context) error {
	if err := l.checkAccess(ctx); err != nil {
		return err
	}
	if err := l.ensureFormat(ctx); err != nil {
		return err
	}
	return l.load(ctx)
}

// Close stops the ledger. Writes that are under way fail with [ErrUnavailable].
func (l *Ledger) Close() {
	l.stop()
	l.workers.Wait()
	l.closeStore()
}

// View returns the mirror, which includes every write that this ledger has
// answered. It fails with [ErrUnavailable] once the mirror may be out of date.
func (l *Ledger) View() (*View, error) {
	if cause := l.unreadable.Load(); cause != nil {
		return nil, unavailable(*cause)
	}
	if age := time.Since(*l.currentAt.Load()); age > staleAfter {
		return nil, fmt.Errorf("%w: it has not answered for more than %s", ErrUnavailable, staleAfter)
	}
	return l.view.Load(), nil
}

// Latest returns the mirror whether or not it is current.
func (l *Ledger) Latest() *View { return l.view.Load() }

// Observation is what a watched source saw. It is not stored: every replica
// watches for itself.
type Observation struct {
	// Reports replace those of their targets. A nil report removes the target.
	Reports map[string]*fleet.Report
	// Budgets, unless nil, replace the disruption budgets that belong to no one target.
	Budgets map[fleet.BudgetID]fleet.Budget
	// Waiting, unless nil, replaces the pods that the source has seen wait for devices.
	Waiting []fleet.Share
	// Watch and ResourceVersion say how far the source has read.
	Watch           string
	ResourceVersion uint64
}

// Observe adds an observation to the mirror.
func (l *Ledger) Observe(o Observation) {
	l.viewMu.Lock()
	defer l.viewMu.Unlock()
	l.publish(l.view.Load().observing(o))
}

// publish makes a view current. The caller holds l.viewMu.
func (l *Ledger) publish(next *View) {
	next.superseded = make(chan struct{})
	close(l.view.Swap(next).superseded)
}

// Stats describe a ledger. The counts are since Open.
type Stats struct {
	// Commits is the number of transactions that wrote.
	Commits int64
	// Conflicts is the number that another replica got ahead of.
	Conflicts int64
	// MirrorAge is the time since the store last confirmed the mirror.
	MirrorAge time.Duration
}

// Stats returns the ledger's counts.
func (l *Ledger) Stats() Stats {
	return Stats{l.commits.Load(), l.conflicts.Load(), time.Since(*l.currentAt.Load())}
}
