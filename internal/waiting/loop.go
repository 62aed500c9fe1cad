package waiting

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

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
	// Patience is how long a pass waits for one try before it goes on to the next waiter, so that a
	// long search for victims holds up nobody else. With 0 it waits to the end.
	Patience time.Duration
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

// Pass tries the waiters that are worth it, in order, and then wakes those that fit. It
// returns when it next has work even if nothing changes, or zero.
func (l *Loop) Pass(ctx context.Context, snapshot *fleet.Snapshot) (next time.Time) {
	woken := l.collectSlowTries()
	l.Observe(snapshot, l.Now())
	var booked bookings
	for _, s := range l.inOrder {
		if s.state == Ready && ctx.Err() == nil {
			if t := l.tryIfWorthIt(ctx, s, &booked); t != nil && s.state == Woken {
				woken = append(woken, t)
			}
		}
		booked.add(s)
	}
	l.wake(ctx, woken)
	return l.next()
}

// tryIfWorthIt returns the try, if there was one and it has ended.
func (l *Loop) tryIfWorthIt(ctx context.Context, s *status, booked *bookings) *try {
	latest, now := l.Latest(), l.Now()
	offered := booked.takenFrom(latest, now)
	if !l.screen(s, latest, offered) {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	s.beginTry(cancel)
	t := &try{status: s, ctx: ctx, done: make(chan struct{})}
	attempt := Attempt{Snapshot: offered, Now: now, Refusals: s.refusals, Unanswered: s.unanswered}
	go func() {
		defer close(t.done)
		t.result, t.err = s.Try(ctx, attempt)
	}()

	var impatient <-chan time.Time
	if l.Patience > 0 && len(l.slow) < maxSlowTries {
		impatient = time.After(l.Patience)
	}
	select {
	case <-t.done:
		l.record(t)
		return t
	case <-impatient:
		l.slow = append(l.slow, t)
		go func() {
			<-t.done
			l.Notify()
		}()
		return nil
	}
}

// collectSlowTries records those that have ended, and returns the ones whose waiters are to be woken.
func (l *Loop) collectSlowTries() (woken []*try) {
	var running []*try
	for _, t := range l.slow {
		select {
		case <-t.done:
			l.record(t)
		default:
			running = append(running, t)
		}
		if t.state == Woken {
			woken = append(woken, t)
		}
	}
	l.slow = running
	return woken
}

func (l *Loop) record(t *try) {
	defer t.cancel()
	switch {
	case t.ctx.Err() != nil: // The waiter has left the list, or berth is stopping.
	case t.err != nil:
		l.fail(t.status, t.err)
	default:
		t.endTry(t.result, l.Now())
	}
}

func (l *Loop) wake(ctx context.Context, woken []*try) {
	_ = InParallel(woken, func(t *try) error {
		t.err = t.result.Wake(ctx)
		return nil
	})
	for _, t := range woken {
		if t.err == nil {
			t.wakeSent()
		} else if ctx.Err() == nil {
			l.fail(t.status, t.err)
		}
	}
}

// fail backs one waiter off, so that its fault does not slow the others down.
func (l *Loop) fail(s *status, err error) {
	if !s.logged && !errors.Is(err, ErrStale) {
		s.logged = true
		l.Log.Warn("cannot serve a waiting workload, and will keep trying", zap.Stringer("workload", s.Workload.ID), zap.Error(err))
	}
	l.unbook(s)
	s.fail(l.Now())
}

// bookings is the room that is left to the woken waiters that a pass has come by.
//
// It exists only in the pass, not in the ledger. If 5 CPU come free and three bindings of
// 4 CPU wait, the first is woken, and the other two see 1 CPU until its turn is over.
type bookings struct {
	woken []*status
	// result is base with the first applied of them.
	base, result *fleet.Snapshot
	applied      int
}

func (b *bookings) add(s *status) {
	if len(s.booked) > 0 {
		b.woken = append(b.woken, s)
	}
}

func (b *bookings) takenFrom(latest *fleet.Snapshot, now time.Time) *fleet.Snapshot {
	if latest != b.base {
		b.base, b.result, b.applied = latest, latest, 0
	}
	if b.applied == len(b.woken) {
		return b.result
	}
	draft := b.result.Edit()
	for _, s := range b.woken[b.applied:] {
		if latest.Nomination(s.Workload.ID) == nil { // A nomination keeps its room already.
			draft.Put(b.result.Ask(s.Workload, s.Advance).Reserve(s.booked, now, s.until))
		}
	}
	b.result, b.applied = draft.Snapshot(), len(b.woken)
	return b.result
}
