package waiting

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/fleet"
)

// maxSlowTries bounds the tries that go on in the background. Beyond it a pass waits for each.
const maxSlowTries = 64

// Loop tries the waiters of its list. Its methods belong to one goroutine.
type Loop struct {
	List
	Now func() time.Time
	// Latest returns the fleet with whatever the tries so far have stored.
	Latest func() *fleet.Snapshot
	// MaxWaitForTry is how long a pass waits for one try before it goes on to the next waiter, so that a
	// long search for victims holds up nobody else. With 0 it waits to the end.
	MaxWaitForTry time.Duration
	// Notify asks for another pass, when such a try has ended.
	Notify func()
	Log    *zap.Logger

	slow []*try
}

// try is one call of [Waiter.Try]. Its result and err may be read once done is closed.
type try struct {
	*status
	ctx    context.Context //nolint:containedctx // It tells whether the waiter has left the list.
	done   chan struct{}
	result Result
	err    error
}

// Pass tries the waiters that are worth it, in order, and wakes those that fit. It
// returns when it next has work even if nothing changes, or zero.
func (l *Loop) Pass(ctx context.Context, snapshot *fleet.Snapshot) (next time.Time) {
	// A wake is sent at once, since the tries behind it may take seconds.
	var woken []*try
	var wakes errgroup.Group
	wakes.SetLimit(maxParallelCalls)
	wakeIfItFits := func(t *try) {
		if t != nil && t.state == Woken {
			woken = append(woken, t)
			wakes.Go(func() error {
				t.err = t.result.Wake(ctx)
				return nil
			})
		}
	}
	for _, t := range l.collectSlowTries() {
		wakeIfItFits(t)
	}
	l.Observe(snapshot, l.Now())
	var setAside roomSetAside
	for _, s := range l.inOrder {
		if s.state == Ready && ctx.Err() == nil {
			wakeIfItFits(l.tryIfWorthIt(ctx, s, &setAside))
		}
		setAside.add(s)
	}
	_ = wakes.Wait() // Each error is in its try.
	for _, t := range woken {
		if t.err == nil {
			t.wakeSent(l.Now())
		} else if ctx.Err() == nil {
			l.fail(t.status, t.err)
		}
	}
	return l.next()
}

// tryIfWorthIt returns the try, if there was one and it has ended.
func (l *Loop) tryIfWorthIt(ctx context.Context, s *status, setAside *roomSetAside) *try {
	latest, now := l.Latest(), l.Now()
	offered := setAside.takenFrom(latest, now)
	worthTrying := l.screen(s, latest, offered)
	if !worthTrying {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	run := s.nextTry(offered)
	s.beginTry(cancel)
	t := &try{status: s, ctx: ctx, done: make(chan struct{})}
	attempt := Attempt{Snapshot: offered, Now: now, Refusals: s.refusals, Unanswered: s.unanswered}
	go func() {
		defer close(t.done)
		t.result, t.err = survivingPanics(func() (Result, error) { return run(ctx, attempt) })
	}()

	var waitIsOver <-chan time.Time
	if l.MaxWaitForTry > 0 && len(l.slow) < maxSlowTries {
		waitIsOver = time.After(l.MaxWaitForTry)
	}
	select {
	case <-t.done:
		l.record(t)
		return t
	case <-waitIsOver:
		l.slow = append(l.slow, t)
		go func() {
			<-t.done
			l.Notify()
		}()
		return nil
	}
}

// collectSlowTries records and returns those that have ended.
func (l *Loop) collectSlowTries() (ended []*try) {
	var running []*try
	for _, t := range l.slow {
		select {
		case <-t.done:
			l.record(t)
			ended = append(ended, t)
		default:
			running = append(running, t)
		}
	}
	l.slow = running
	return ended
}

func (l *Loop) record(t *try) {
	defer t.cancel()
	switch {
	case t.ctx.Err() != nil: // The waiter has left the list, or berth is stopping.
	case t.err != nil:
		l.fail(t.status, t.err)
	default:
		t.unproved = !t.result.Proved
		t.endTry(t.result, l.Now())
	}
}

// fail backs one waiter off, so that its fault does not slow the others down.
func (l *Loop) fail(s *status, err error) {
	if !s.logged && !errors.Is(err, ErrStale) {
		s.logged = true
		l.Log.Warn("cannot serve a waiting workload, and will keep trying", zap.Stringer("workload", s.Workload.ID), zap.Error(err))
	}
	l.putRoomBack(s)
	s.fail(l.Now())
}

// roomSetAside is the room that is set aside for the woken waiters that a pass has come by.
//
// It exists only in the pass, not in the ledger. If 5 CPU come free and three bindings of
// 4 CPU wait, the first is woken, and the other two see 1 CPU until its scheduler has not answered in time.
type roomSetAside struct {
	woken []*status
	// result is the fleet base, less the room of woken[:applied]. It saves taking that out again for each try.
	base, result *fleet.Snapshot
	applied      int
}

func (b *roomSetAside) add(s *status) {
	if len(s.setAside) > 0 {
		b.woken = append(b.woken, s)
	}
}

func (b *roomSetAside) takenFrom(latest *fleet.Snapshot, now time.Time) *fleet.Snapshot {
	if latest != b.base {
		b.base, b.result, b.applied = latest, latest, 0
	}
	if b.applied == len(b.woken) {
		return b.result
	}
	draft := b.result.Edit()
	for _, s := range b.woken[b.applied:] {
		if latest.Nomination(s.Workload.ID) == nil { // A nomination keeps its room already.
			draft.Put(b.result.Ask(s.Workload, s.Advance).Reserve(s.setAside, now, s.until))
		}
	}
	b.result, b.applied = draft.Snapshot(), len(b.woken)
	return b.result
}
