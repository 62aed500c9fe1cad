package engine

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

const (
	// maxWaitForTry is how long one waiter's search may hold up those behind it.
	maxWaitForTry = 500 * time.Millisecond
	// followEvery is how often the source is asked for its waiters when nothing changes.
	followEvery = 5 * time.Second
)

// Run does the background work until ctx ends. Some of it is done by one elected replica for
// all. Safety never depends on there being only one, since every write is conditional.
func (e *Engine) Run(ctx context.Context) {
	own := []waiting.Job{e.job("serving what waits", e.newWaitingPass(maxWaitForTry))}
	elected := []waiting.Job{
		e.job("expiry", e.expire), e.job("keeping slots", e.newSlotUpkeep()),
		e.job("keeping bookings", (&bookingUpkeep{Engine: e}).pass), e.job("gathering room", (&gatherUpkeep{Engine: e}).pass),
	}
	if e.source != nil {
		settling := e.job("settling writes", e.settleWrites)
		// A source may not be healthy until it has settled, so this job cannot wait for that.
		settling.View = func(context.Context) (*reservation.View, error) { return e.Latest(), nil }
		own = append(own, settling)

		evictions := &waiting.Evictions{Evictor: e.source, End: e.EndNomination}
		evict := func(ctx context.Context, view *reservation.View) (time.Time, error) {
			return evictions.Pass(ctx, view.Snapshot, e.now())
		}
		elected = append(elected, e.job("evicting", evict), e.job("fencing", e.fenceWrites))
	}
	elected = append(elected, e.addedJobs...)

	var workers sync.WaitGroup
	workers.Go(func() { waiting.RunAll(ctx, own) })
	e.ledger.Lead(ctx, "housekeeping", func(ctx context.Context) {
		e.setLeading(true)
		defer e.setLeading(false)
		waiting.RunAll(ctx, elected)
	})
	workers.Wait()
}

// AddElectedJob adds background work that the elected replica does for all. name says in the log
// which work failed. It must be called before [Engine.Run].
//
// A replica can lose the election and win it again, and another may have done the work in between.
// Each term has a context of its own, which ends with the term.
func (e *Engine) AddElectedJob(name string, pass waiting.Pass) {
	e.addedJobs = append(e.addedJobs, e.job(name, pass))
}

func (e *Engine) job(name string, pass waiting.Pass) waiting.Job {
	return waiting.Job{Name: name, View: e.View, Pass: pass, Now: e.now, Log: e.log}
}

func (e *Engine) setLeading(leading bool) {
	e.leading.Store(leading)
	e.Notify()
}

// newWaitingPass returns the pass of this replica's one waiting loop. It serves the waiters
// that the source names, and the queue and the advance reservations while the replica leads.
func (e *Engine) newWaitingPass(maxWait time.Duration) waiting.Pass {
	var entries waiting.Follower[*reservation.Entry]
	var slots slotWaiters
	loop := &waiting.Loop{
		Now: e.now, Latest: func() *fleet.Snapshot { return e.Latest().Snapshot }, MaxWaitForTry: maxWait, Notify: e.Notify, Log: e.log,
	}
	loop.IgnoreOptOutsFrom(e.protectionCeiling)
	if !e.Preempts() {
		loop.IgnoreOptOutsFrom(math.MinInt32) // The scheduler chooses the victims, and it knows no opt-outs.
	}
	return func(ctx context.Context, view *reservation.View) (time.Time, error) {
		var queue []*reservation.Entry
		now, leading := e.now(), e.leading.Load()
		if leading {
			queue = view.Queue()
		}
		entries.Follow(&loop.List, queue, now, e.queuedWaiter)
		e.followSlots(&slots, &loop.List, view, leading, now)
		if e.source != nil {
			e.source.FollowWaiters(&loop.List, view, leading, now)
		}
		if e.controller != nil {
			e.controller.FollowWaiters(&loop.List, view, leading, now)
		}
		next := loop.Pass(ctx, view.Snapshot)
		e.publishGatherers(&loop.List, view, leading)
		return waiting.Earliest(next, now.Add(followEvery)), nil
	}
}
