package reservation

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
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
