package reservation

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

func wantBusy(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, ErrBusy) || !errors.Is(err, ErrUnavailable) || strings.Contains(err.Error(), "store") {
		t.Errorf("got %v, want ErrBusy, which matches ErrUnavailable but does not blame the store", err)
	}
}

// later is a time by which whatever is wrong now makes a replica unready.
func later() time.Time { return time.Now().Add(2 * unreadyAfter) }

func TestAStuckCommitterIsBusyAndUnreadyUntilItGoesOn(t *testing.T) {
	t.Parallel()
	l := open(t, startEtcd(t).config())
	stuck, resume := make(chan struct{}), make(chan struct{})
	go func() { _ = l.Update(t.Context(), func(*Tx) error { close(stuck); <-resume; return nil }) }()
	<-stuck

	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	wantBusy(t, l.Update(ctx, report("a", 1)))
	l.health.startBatch(time.Now().Add(-2 * unreadyAfter))
	wantBusy(t, l.Ready())

	close(resume)
	eventually(t, "it is ready", func() bool { return l.Ready() == nil })
	wantContent(t, l, "[]")
}

func TestLosingEveryConflictIsBusyAndHealsWithoutTraffic(t *testing.T) {
	a, b := twoReplicas(t)
	wantBusy(t, b.Update(t.Context(), func(tx *Tx) error {
		_, err := a.client.Put(t.Context(), a.keys.version(), "") // as any other writer does
		return errors.Join(err, report("a", 1)(tx))
	}))
	eventually(t, "a probe is stored", func() bool { return b.Stats().Commits > 0 && b.health.check(later()) == nil })
	wantContent(t, b, "[]")
}

func TestAFullStoreIsReady(t *testing.T) {
	t.Parallel()
	l := open(t, startEtcd(t).config())
	setNoSpace(t, l, pb.AlarmRequest_ACTIVATE)
	if err := l.Update(t.Context(), report("a", 1)); !errors.Is(err, ErrStoreFull) {
		t.Fatalf("got %v, want %v", err, ErrStoreFull)
	}
	if l.health.failing() {
		t.Error("the refusal counts as a failed write")
	}
}

func TestWhoIsAtFault(t *testing.T) {
	start, refused := time.Unix(1, 0), unavailable(errors.New("permission denied"))
	for _, c := range []struct {
		name                  string
		outcomes              []error
		deciding, sending     bool
		after                 time.Duration
		unready, storeAtFault bool
	}{
		{name: "idle", after: time.Hour},
		{name: "a slow decision", deciding: true, after: unreadyAfter},
		{name: "a stuck decision", deciding: true, after: time.Hour, unready: true},
		{name: "a round trip", sending: true, after: slowStore},
		{name: "a slow round trip", sending: true, after: unreadyAfter, storeAtFault: true},
		{name: "a stuck round trip", sending: true, after: time.Hour, unready: true, storeAtFault: true},
		{name: "a recent failure", outcomes: []error{refused}, after: unreadyAfter, storeAtFault: true},
		{name: "lasting failures", outcomes: []error{refused, refused}, after: unreadyAfter + 1, unready: true, storeAtFault: true},
		{name: "a failure and a success", outcomes: []error{refused, nil}, after: time.Hour},
		{name: "lasting contention", outcomes: []error{errContended}, after: time.Hour, unready: true},
	} {
		var h writeHealth
		for i, outcome := range c.outcomes {
			h.startBatch(start.Add(time.Duration(i) * time.Second))
			h.recordOutcome(outcome)
			h.endBatch()
		}
		if c.deciding || c.sending {
			h.startBatch(start)
		}
		if c.sending {
			h.startSending(start)
		}
		now := start.Add(c.after)
		err := h.check(now)
		if (err != nil) != c.unready || h.storeAtFault(now) != c.storeAtFault || c.unready && errors.Is(err, ErrBusy) == c.storeAtFault {
			t.Errorf("%s: readiness is %v, and the store is at fault: %v", c.name, err, h.storeAtFault(now))
		}
	}
}
