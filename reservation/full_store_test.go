package reservation

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// setNoSpace raises or clears the alarm that etcd raises at its quota.
func setNoSpace(t *testing.T, l *Ledger, action pb.AlarmRequest_AlarmAction) {
	t.Helper()
	_, err := pb.NewMaintenanceClient(l.client.ActiveConnection()).
		Alarm(t.Context(), &pb.AlarmRequest{Action: action, MemberID: 1, Alarm: pb.AlarmType_NOSPACE})
	must(t, err)
}

// The version key is absent each time that the store is full, so it cannot tell one time from the next.
func TestReleaseOnAFullStoreIsNeverFromAStaleMirror(t *testing.T) {
	a, b := twoReplicas(t)
	apply(t, a, report("a", 9), grant("first", 1, "a"), grant("second", 1, "a"), grant("renewed", 1, "a"))
	setNoSpace(t, a, pb.AlarmRequest_ACTIVATE)
	apply(t, a, release("first"))
	must(t, b.Sync(t.Context()))

	b.viewMu.Lock()
	resume := sync.OnceFunc(b.viewMu.Unlock)
	defer resume()
	setNoSpace(t, a, pb.AlarmRequest_DEACTIVATE)
	apply(t, a, grant("renewed", 2, "a"))
	setNoSpace(t, a, pb.AlarmRequest_ACTIVATE)
	apply(t, a, release("second"))

	// Like an expiry, this ends the hold only as it was before its renewal.
	must(t, b.Update(t.Context(), func(tx *Tx) error {
		defer resume()
		if content(tx.View()) == "[a:cpu=7 renewed@a×1 second@a×1]" {
			return release("renewed")(tx)
		}
		return nil
	}))
	must(t, a.load(t.Context()))
	wantContent(t, a, "[a:cpu=7 renewed@a×2]")
	if err := b.Update(t.Context(), grant("third", 1, "a")); !errors.Is(err, ErrStoreFull) {
		t.Errorf("a grant gave %v, want %v", err, ErrStoreFull)
	}
}

// Expiry is what empties a full store, and that grants no lease to elect anyone with.
func TestWorkGoesOnThoughAFullStoreCanElectNobody(t *testing.T) {
	t.Parallel()
	l := open(t, startEtcd(t).config())
	setNoSpace(t, l, pb.AlarmRequest_ACTIVATE)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var worked bool
	l.Lead(ctx, "expiry", func(context.Context) { worked = true; cancel() })
	if !worked {
		t.Error("the work never ran")
	}
}

func TestEmbeddedStoreAtItsQuotaReleasesAndRecovers(t *testing.T) {
	l := open(t, Config{DataDir: t.TempDir(), QuotaBytes: 64 << 20})
	apply(t, l, report("a", 9), grant("first", 1, "a"))
	// This goes on past the first refusal, after which a flush can still free a few pages.
	for i := range 100 {
		if _, err := l.client.Put(t.Context(), fmt.Sprint("filler", i), strings.Repeat("v", 1<<20)); !errors.Is(err, rpctypes.ErrNoSpace) {
			must(t, err)
		}
	}
	if err := l.Update(t.Context(), grant("second", 1, "a")); !errors.Is(err, ErrStoreFull) {
		t.Fatalf("a grant gave %v, want %v", err, ErrStoreFull)
	}
	apply(t, l, release("first"))
	deleted, err := l.client.Delete(t.Context(), "filler", clientv3.WithPrefix())
	must(t, err)
	_, err = l.client.Compact(t.Context(), deleted.Header.Revision, clientv3.WithCompactPhysical())
	must(t, err)
	eventually(t, "a grant is stored", func() bool { return l.Update(t.Context(), grant("second", 1, "a")) == nil })
	wantContent(t, l, "[a:cpu=8 second@a×1]")
}
