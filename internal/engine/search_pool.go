package engine

import (
	"context"
	"fmt"
	"runtime"
	"time"
)

const (
	// timeSlice is how long a search runs before it lets the next in line have the core.
	timeSlice = 10 * time.Millisecond
	// shutdownGrace is how long a search may take once the process is shutting down.
	shutdownGrace = 500 * time.Millisecond
)

// searchPool shares all cores but one among the searches, which leaves one for binds and grants.
//
// Searches take turns rather than wait for each other's end. Beside a dry run that takes 40 s,
// a preemption that needs 30 ms therefore takes 60 ms. Most plans end within their first
// slice, for which they need no core of the pool.
type searchPool struct {
	cores    chan struct{}
	stopping <-chan struct{}
}

func newSearchPool(stopping <-chan struct{}) searchPool {
	return searchPool{make(chan struct{}, max(1, runtime.GOMAXPROCS(0)-1)), stopping}
}

// search is one plan's use of the pool. It measures CPU time, so it reads the real clock.
type search struct {
	searchPool
	ctx                 context.Context //nolint:containedctx // Plugins reach it through a checkpoint that takes none.
	started, sliceBegan time.Time
	hasCore, left       bool
}

func (p searchPool) join(ctx context.Context) *search {
	now := time.Now()
	return &search{searchPool: p, ctx: ctx, started: now, sliceBegan: now}
}

// checkpoint returns at once during a slice. After it, the search goes to the back of the line for a core.
func (s *search) checkpoint() error {
	if s.left || time.Since(s.sliceBegan) < timeSlice {
		return nil
	}
	s.releaseCore()
	if s.ctx.Err() != nil {
		return s.abandoned()
	}
	select {
	case <-s.stopping:
		if time.Since(s.started) > shutdownGrace {
			return ErrStopping
		}
	default:
	}
	select {
	case s.cores <- struct{}{}:
		s.hasCore, s.sliceBegan = true, time.Now()
		return nil
	case <-s.ctx.Done():
		return s.abandoned()
	}
}

func (s *search) abandoned() error {
	return fmt.Errorf("the search was stopped after %s: %w", time.Since(s.started).Round(time.Second), s.ctx.Err())
}

func (s *search) releaseCore() {
	if s.hasCore {
		<-s.cores
		s.hasCore = false
	}
}

func (s *search) leave() {
	s.releaseCore()
	s.left = true
}
