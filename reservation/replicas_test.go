package reservation

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/berth/berth/fleet"
)

func twoReplicas(t *testing.T) (a, b *Ledger) {
	t.Parallel()
	config := startEtcd(t).config()
	return open(t, config), open(t, config)
}

// decideStale has b decide a write on a mirror that lacks what a has just stored.
func decideStale(t *testing.T, a, b *Ledger, ofA, ofB write) (decisions, aborts int, err error) {
	t.Helper()
	must(t, b.Sync(t.Context()))
	b.viewMu.Lock()
	resume := sync.OnceFunc(b.viewMu.Unlock)
	defer resume()
	apply(t, a, ofA)
	err = b.Update(t.Context(), func(tx *Tx) error {
		defer resume()
		decisions++
		tx.OnAbort(func() { aborts++ })
		return ofB(tx)
	})
	return decisions, aborts, err
}

func TestConflictIsDecidedAgain(t *testing.T) {
	a, b := twoReplicas(t)
	apply(t, a, report("a", 4))
	decisions, aborts, err := decideStale(t, a, b, grant("first", 3, "a"), grant("second", 2, "a"))
	if !isMisfit(err) || decisions != 2 || aborts != 2 || b.Stats().Conflicts != 1 {
		t.Errorf("got %v after %d decisions, %d aborts and %+v; want a misfit the second time", err, decisions, aborts, b.Stats())
	}
	wantContent(t, b, "[a:cpu=1 first@a×3]")
}

func TestRefusalIsNeverFromAStaleMirror(t *testing.T) {
	a, b := twoReplicas(t)
	apply(t, a, report("a", 4), grant("first", 3, "a"))
	if decisions, _, err := decideStale(t, a, b, release("first"), grant("second", 2, "a")); err != nil || decisions != 2 {
		t.Errorf("got %v after %d decisions, want a grant the second time", err, decisions)
	}
	wantContent(t, b, "[a:cpu=2 second@a×2]")
}

func TestReplicasTogetherNeverOverCommit(t *testing.T) {
	a, b := twoReplicas(t)
	apply(t, a, report("a", 30), report("b", 40))
	var granted atomic.Int32
	var callers sync.WaitGroup
	for i := range 200 {
		callers.Go(func() {
			if err := []*Ledger{a, b}[i%2].Update(t.Context(), grant(fmt.Sprint(i), 1, "a", "b")); err == nil {
				granted.Add(1)
			} else if !isMisfit(err) {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	must(t, errors.Join(a.Sync(t.Context()), b.Sync(t.Context())))
	if stored := a.Latest().ReservationCount(); granted.Load() != 30 || stored != 30 {
		t.Errorf("%d granted and %d stored, want 30", granted.Load(), stored)
	}
	wantContent(t, b, content(a.Latest()))
}

func TestAWriterHearsOfALoserAndGivesUpOnOneThatWritesNothing(t *testing.T) {
	a, b := twoReplicas(t)
	apply(t, a, report("a", 4))
	if _, _, err := decideStale(t, a, b, grant("first", 3, "a"), grant("second", 2, "a")); !isMisfit(err) {
		t.Fatalf("got %v, want a misfit", err)
	}
	behindB := func() bool {
		a.turns.mu.Lock()
		defer a.turns.mu.Unlock()
		return a.turns.attempts[b.turns.self].lost
	}
	eventually(t, "the loser is in the winner's turn order", behindB)
	apply(t, a, release("first"))
	if behindB() {
		t.Error("the loser stays in the turn order")
	}
}

func TestASlowWriteGetsThroughWhileAnotherReplicaKeepsWriting(t *testing.T) {
	a, b := twoReplicas(t)
	ctx, cancel := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for ctx.Err() == nil {
			_ = a.Update(ctx, report("a", 1)) // only b's write is under test
		}
	})
	defer writer.Wait()
	defer cancel()
	must(t, b.Update(t.Context(), func(tx *Tx) error {
		sleep(ctx, 2*maxYield) // the work of a slow decision
		return report("b", 1)(tx)
	}))
}

func TestReplicaIsBehindUntilItsWatchReachesTheWatermark(t *testing.T) {
	a, b := twoReplicas(t)
	for _, resourceVersion := range []uint64{7, 5} { // it never falls
		apply(t, a, func(tx *Tx) error { tx.RaiseWatermark("pods", resourceVersion); return nil })
	}
	must(t, b.Sync(t.Context()))
	for read := uint64(5); read <= 8; read++ {
		b.Observe(Observation{Watch: "pods", ResourceVersion: read})
		if view := b.Latest(); view.Behind("pods") != (read < 7) || view.Behind("nodes") {
			t.Errorf("at %d: behind on pods %v, on nodes %v", read, view.Behind("pods"), view.Behind("nodes"))
		}
	}
}

func TestMirrorReloadsAfterCompactionAndKeepsWhatItObserved(t *testing.T) {
	t.Parallel()
	store := startEtcd(t)
	core, logs := observer.New(zap.WarnLevel)
	config, home := store.config(), store.address
	config.Logger = zap.New(core)
	l, watched := open(t, config), Observation{Reports: map[string]*fleet.Report{"a": {Allocatable: cpus(4)}}}
	l.Observe(watched)
	apply(t, l, grant("old", 1, "a"))

	store.restart(t, anyPort) // out of l's reach
	other := open(t, store.config())
	other.Observe(watched)
	apply(t, other, release("old"), grant("new", 1, "a"), grant("new", 2, "a"))
	_, err := other.client.Compact(t.Context(), other.Latest().revision)
	must(t, err)
	store.restart(t, home)

	eventually(t, "the mirror is current", func() bool { return content(l.Latest()) == "[a:cpu=2 new@a×2]" })
	if logs.FilterMessage("reloading the store").Len() == 0 {
		t.Error("the reload was not logged")
	}
}

func TestLostStoreIsAnErrorUntilItIsBack(t *testing.T) {
	if testing.Short() {
		t.Skip("a long test; `make test LONG=1` runs it")
	}
	t.Parallel()
	store := startEtcd(t)
	l := open(t, store.config())
	apply(t, l, report("a", 1))

	store.stop()
	eventually(t, "View fails", func() bool { _, err := l.View(); return errors.Is(err, ErrUnavailable) })
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if err := l.Update(ctx, grant("too large", 2, "a")); !errors.Is(err, ErrUnavailable) {
		t.Errorf("got %v, want ErrUnavailable rather than a refusal", err)
	}

	store.restart(t, store.address)
	eventually(t, "View works", func() bool { _, err := l.View(); return err == nil })
	apply(t, l, grant("w", 1, "a"))
	wantContent(t, l, "[a:cpu=0 w@a×1]")
}
