package reservation

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// orderAfter returns a's turn order after some transactions: "a+" won and was busy, "a" won, and "a!" lost.
func orderAfter(history string) (*turnOrder, time.Time) {
	l, now := newTurnOrder("a"), time.Unix(1, 0)
	l.turnBegan = now
	for revision, event := range strings.Fields(history) {
		signature, lost := strings.CutSuffix(event, "!")
		l.record(signature, attempt{revision: int64(revision + 1), lost: lost}, now)
	}
	return l, now
}

func TestWhoWaitsForWhom(t *testing.T) {
	const turn = 3 * time.Millisecond
	for _, c := range []struct {
		name, history string
		since, want   time.Duration
	}{
		{"alone", "a+ a+", 0, 0},
		{"after a replica with one request", "b a+", 0, 0},
		{"a newcomer", "b+ c+", 0, 0},
		{"the least recent of the busy", "a+ b+ c+", 0, 0},
		{"behind a busy one", "b+ a+ c+", time.Millisecond, turn - time.Millisecond},
		{"once that one has let its turn pass", "b+ a+ c+", turn, 0},
		{"once another has overtaken it", "b+ c+ a+ c+", 0, 0},
		{"behind a loser", "a+ b!", turn, minYield - turn},
		{"a newcomer behind a loser", "c b!", 0, minYield},
		{"behind a loser that it beat again", "a+ b! a+", 0, minYield},
		{"once the loser has written", "a+ b! b", 0, 0},
		{"the first of two losers", "c+ a! b!", 0, 0},
		{"the second of two losers", "c+ b! a!", 0, minYield},
	} {
		l, now := orderAfter(c.history)
		if got := l.nextWait(turn, now.Add(c.since)); got != c.want {
			t.Errorf("%s (%s): waits %s, want %s", c.name, c.history, got, c.want)
		}
	}
}

func TestADeadReplicaIsWaitedForOnce(t *testing.T) {
	l, now := newTurnOrder("a"), time.Unix(1, 0)
	l.record("b", attempt{revision: 1, lost: true}, now)
	now = now.Add(l.nextWait(0, now))
	if wait := l.nextWait(0, now); wait != 0 {
		t.Fatalf("waits %s more", wait)
	}
	l.record("a+", attempt{revision: 2, lost: false}, now)
	if wait := l.nextWait(0, now); wait != 0 {
		t.Errorf("waits %s again", wait)
	}
}

func TestWritesFromBehindDoNotProlongAWait(t *testing.T) {
	for _, history := range []string{"b!", "b+ a+"} {
		for _, writer := range []string{"c", "c+"} {
			l, now := orderAfter(history)
			for revision := int64(10); now.Before(time.Unix(1, 0).Add(minYield)); revision++ {
				now = now.Add(time.Millisecond)
				l.record(writer, attempt{revision: revision, lost: false}, now)
			}
			if wait := l.nextWait(minYield, now); wait != 0 {
				t.Errorf("after %q, the writes of %q leave %s more to wait", history, writer, wait)
			}
		}
	}
}

func TestASlowLoserGetsTheTimeThatItAsksFor(t *testing.T) {
	for decidedIn, want := range map[time.Duration]time.Duration{
		time.Millisecond:       minYield,
		400 * time.Millisecond: minYield + 800*time.Millisecond,
		time.Hour:              minYield + maxSlowYield,
	} {
		synctest.Test(t, func(t *testing.T) {
			l, started := newTurnOrder("a"), time.Now()
			l.record(newTurnOrder("b").turnValue(&batch{decidedIn: decidedIn}), attempt{revision: 1, lost: true}, started)
			l.awaitTurn(t.Context(), 0)
			l.awaitTurn(t.Context(), 0) // it is waited for only once
			if waited := time.Since(started); waited != want {
				t.Errorf("a loser that decided in %s was waited for %s, want %s", decidedIn, waited, want)
			}
		})
	}
}

func TestAWaitEndsThoughOthersKeepLosing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newTurnOrder("a")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		l.record("b", attempt{revision: 1, lost: true}, time.Now())
		go func() {
			revision := int64(1)
			for range every(ctx, time.Millisecond) {
				revision++
				l.record(fmt.Sprint(revision), attempt{revision: revision, lost: true}, time.Now())
			}
		}()
		started := time.Now()
		l.awaitTurn(ctx, 0)
		if waited := time.Since(started); waited != maxTurnsWaited*minYield {
			t.Errorf("waited %s", waited)
		}
	})
}
