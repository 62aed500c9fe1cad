package reservation

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth/berth/fleet"
)

// The sizes of bulky reports that take two parts, and three.
const twoParts, threeParts = maxValueBytes + 1, 2*maxValueBytes + 1

// wantStore checks the store's format, and how many parts it has.
func wantStore(t *testing.T, l *Ledger, format string, parts int64) {
	t.Helper()
	stored, err := l.client.Get(t.Context(), l.keys.format())
	must(t, err)
	found, err := l.client.Get(t.Context(), string(l.keys)+reportParts, clientv3.WithPrefix(), clientv3.WithCountOnly())
	must(t, err)
	if got := string(stored.Kvs[0].Value); got != format || found.Count != parts {
		t.Fatalf("the store has format %s and %d parts, want format %s and %d", got, found.Count, format, parts)
	}
}

// wantBulky checks that target a has the report that bulky makes.
func wantBulky(t *testing.T, l *Ledger, size int) {
	t.Helper()
	want := &Tx{editor: emptyView().edit()}
	must(t, bulky("a", size)(want))
	must(t, l.Sync(t.Context()))
	if got := l.Latest().Target("a").Report().Region; got != want.View().Target("a").Report().Region {
		t.Fatalf("the report has %d bytes, and is not that of size %d", len(got), size)
	}
}

func removeTarget(name string) write {
	return func(tx *Tx) error { tx.PutReport(name, nil); return nil }
}

// afterUpload runs a write, and calls then in the decision that follows its upload.
func afterUpload(w, then write) write {
	return func(tx *Tx) error {
		if tx.upload == nil {
			return w(tx)
		}
		return errors.Join(w(tx), then(tx))
	}
}

func TestAReportIsSplitOnlyIfItMustBeAndLeavesNoParts(t *testing.T) {
	onEachStore(t, func(t *testing.T, l *Ledger) {
		apply(t, l, bulky("a", 900<<10))
		wantStore(t, l, "1", 0)
		apply(t, l, bulky("a", threeParts))
		wantStore(t, l, "2", 3)
		must(t, l.load(t.Context()))
		wantBulky(t, l, threeParts)
		apply(t, l, bulky("a", twoParts))
		wantStore(t, l, "2", 2)
		apply(t, l, report("a", 1))
		wantStore(t, l, "2", 0)
		apply(t, l, bulky("a", twoParts), bulky("b", twoParts), removeTarget("b"))
		wantStore(t, l, "2", 2)
	})
}

func TestASplitReportThatIsRefusedLeavesNoTrace(t *testing.T) {
	onEachStore(t, func(t *testing.T, l *Ledger) {
		refusal := errors.New("no")
		if err := l.Update(t.Context(), afterUpload(bulky("a", twoParts), func(*Tx) error { return refusal })); !errors.Is(err, refusal) {
			t.Fatalf("got %v, want %v", err, refusal)
		}
		apply(t, l, report("a", 1))
		wantStore(t, l, "1", 0)
		apply(t, l, bulky("a", twoParts))
		wantStore(t, l, "2", 2)
	})
}

func TestAReportMayBeBuiltAnewInEachDecision(t *testing.T) {
	t.Parallel()
	l := open(t, startEtcd(t).config())
	apply(t, l, func(tx *Tx) error { return bulky("a", twoParts)(tx) })
	wantBulky(t, l, twoParts)
	size := 800 << 10
	apply(t, l, func(tx *Tx) error { size++; return bulky("a", size)(tx) })
	wantBulky(t, l, size)
}

func TestASplitReportReplacesOneThatWasStoredDuringItsUpload(t *testing.T) {
	a, b := twoReplicas(t)
	overtake := sync.OnceValue(func() error { return b.Update(t.Context(), bulky("a", threeParts)) })
	apply(t, a, afterUpload(bulky("a", twoParts), func(*Tx) error { return overtake() }))
	wantBulky(t, b, twoParts)
	wantStore(t, b, "2", 2)
}

// The target's key then comes before the parts in the transaction, and in the watch.
func TestTheWatchJoinsAReportThatWasPutTwice(t *testing.T) {
	a, b := twoReplicas(t)
	watched, err := a.client.Put(t.Context(), a.keys.turn(), "")
	must(t, err)
	first, second := bulky("a", threeParts), bulky("a", twoParts)
	apply(t, a, func(tx *Tx) error { return errors.Join(first(tx), second(tx)) })
	wantStore(t, a, "2", 2)
	wantBulky(t, b, twoParts)

	// b would have got there by a reload too, so this ledger has nothing but the events.
	l := &Ledger{keys: a.keys}
	l.view.Store(emptyView())
	changes := a.client.Watch(t.Context(), DefaultPrefix, clientv3.WithPrefix(), clientv3.WithRev(watched.Header.Revision))
	for l.Latest().Target("a") == nil {
		must(t, l.applyEvents((<-changes).Events))
	}
}

func TestPartsThatHaveRunOutAreNeverNamed(t *testing.T) {
	t.Parallel()
	l := open(t, startEtcd(t).config())
	apply(t, l, bulky("a", threeParts))
	err := l.Update(t.Context(), afterUpload(bulky("a", twoParts), func(tx *Tx) error {
		l.revoke(t.Context(), tx.upload.lease)
		return nil
	}))
	if !errors.Is(err, ErrUnavailable) {
		t.Fatalf("got %v, want ErrUnavailable", err)
	}
	must(t, l.load(t.Context()))
	wantBulky(t, l, threeParts)
	wantStore(t, l, "2", 3)
}

func TestAFullStoreRefusesASplitReportAndRemovesOne(t *testing.T) {
	t.Parallel()
	l := open(t, startEtcd(t).config())
	apply(t, l, bulky("a", twoParts), bulky("b", twoParts))
	setNoSpace(t, l, pb.AlarmRequest_ACTIVATE)
	if err := l.Update(t.Context(), bulky("a", threeParts)); !errors.Is(err, ErrStoreFull) {
		t.Errorf("got %v, want %v", err, ErrStoreFull)
	}
	apply(t, l, removeTarget("a"), removeTarget("b"))
	wantStore(t, l, "2", 0)
}

func TestABackupHasItsStoresFormatAndNothingThatPasses(t *testing.T) {
	t.Parallel()
	config := startEtcd(t).config()
	l := open(t, config)
	restored := func(prefix string, backup *bytes.Buffer) *Ledger {
		t.Helper()
		config.Prefix = prefix
		count, err := Restore(t.Context(), config, backup)
		if err != nil || count != 1 {
			t.Fatalf("restored %d records, %v; want 1", count, err)
		}
		return open(t, config)
	}
	apply(t, l, report("a", 1), func(tx *Tx) error { tx.PutPreemptCall(fleet.ID{Name: "pod"}, &PreemptCall{}); return nil })

	var during, after bytes.Buffer
	apply(t, l, afterUpload(bulky("a", twoParts), func(*Tx) error { return l.Backup(t.Context(), &during) }))
	must(t, l.Backup(t.Context(), &after))
	wantStore(t, restored("/during/", &during), "1", 0)
	copied := restored("/after/", &after)
	wantStore(t, copied, "2", 2)
	wantBulky(t, copied, twoParts)
}

func TestAReplicaStandsDownWhenTheFormatIsRaisedBeyondIt(t *testing.T) {
	t.Parallel()
	l := open(t, startEtcd(t).config())
	apply(t, l, report("a", 1))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var ended bool
	l.Lead(ctx, "expiry", func(term context.Context) {
		defer cancel()
		_, err := l.client.Txn(ctx).Then(clientv3.OpPut(l.keys.format(), "3"), clientv3.OpPut(l.keys.version(), "")).Commit()
		must(t, err)
		eventually(t, "the role is given up", func() bool { return term.Err() != nil })
		ended = true
	})
	if err := l.Ready(); !ended || !errors.Is(err, ErrFormat) || !strings.Contains(err.Error(), "upgrade berth") {
		t.Errorf("the role ended: %v; readiness is %v", ended, err)
	}
	if err := l.Update(t.Context(), grant("w", 1, "a")); !errors.Is(err, ErrUnavailable) {
		t.Errorf("a grant gave %v, want ErrUnavailable", err)
	}
}
