package waiting

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/reservation"
)

const (
	// minRest lets changes gather, so that a busy ledger is not walked for each one.
	minRest = 25 * time.Millisecond
	maxRest = 500 * time.Millisecond
	// maxParallelCalls bounds the background calls that are open at an API server.
	maxParallelCalls = 16
)

// Pass does what is due. It returns when it next has work even if nothing changes, or zero.
type Pass func(context.Context, *reservation.View) (next time.Time, err error)

// Job is background work that follows the ledger.
type Job struct {
	// Name says in the log which work failed.
	Name string
	// View returns what to work on. The job pauses while it fails.
	View func(context.Context) (*reservation.View, error)
	Pass Pass
	Now  func() time.Time
	Log  *zap.Logger
}

// Run makes a pass whenever the view changes or its time comes, until ctx ends. A pass that fails is made again.
func (j Job) Run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		view, err := j.View(ctx)
		if err != nil {
			sleep(ctx, maxRest) // The ledger and the sources log their own outages.
			continue
		}
		started := j.Now()
		next, err := survivingPanics(func() (time.Time, error) { return j.Pass(ctx, view) })
		if err != nil {
			if failures == 0 && ctx.Err() == nil {
				j.Log.Warn("background work failed, and will be tried again", zap.String("work", j.Name), zap.Error(err))
			}
			sleep(ctx, Backoff(firstDelay, failures, maxRest))
			failures++
			continue
		}
		failures = 0
		// A slow pass rests as long as it took, within reason, to leave the CPU to requests.
		sleep(ctx, min(max(minRest, j.Now().Sub(started)), maxRest))
		j.awaitWork(ctx, view, next)
	}
}

// survivingPanics turns a panic into an error. Background work is driven by stored objects, so a fault that one
// of them brings out would otherwise end every replica, again after each restart, and stop all scheduling.
func survivingPanics[T any](work func() (T, error)) (result T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return work()
}

// RunAll runs jobs side by side until ctx ends.
func RunAll(ctx context.Context, jobs []Job) {
	var workers sync.WaitGroup
	for _, job := range jobs {
		workers.Go(func() { job.Run(ctx) })
	}
	workers.Wait()
}

func (j Job) awaitWork(ctx context.Context, view *reservation.View, next time.Time) {
	var due <-chan time.Time
	if !next.IsZero() {
		due = time.After(next.Sub(j.Now()))
	}
	select {
	case <-view.Superseded():
	case <-due:
	case <-ctx.Done():
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// InParallel calls an API server for all items, a few at a time, and returns the first error.
func InParallel[T any](items []T, call func(T) error) error {
	var calls errgroup.Group
	calls.SetLimit(maxParallelCalls)
	for _, item := range items {
		calls.Go(func() error { return call(item) })
	}
	return calls.Wait()
}
