// Package searchpool shares all cores but one among the searches for a placement or for
// victims, which leaves one for binds and grants.
//
// Searches take turns rather than wait for each other's end. Beside a dry run that takes 40 s,
// a preemption that needs 30 ms therefore takes 60 ms. Most searches end within their first
// time slice, for which they need no core of the pool.
package searchpool

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	// timeSlice is how long a search runs before it lets the next in line have the core.
	timeSlice = 10 * time.Millisecond
	slowAfter = 10
	// shutdownGrace is how long a search may take once the process is shutting down.
	shutdownGrace = 500 * time.Millisecond
)

// ErrStopping ends a long search because the process is shutting down. The call is safe to repeat.
var ErrStopping = errors.New("this replica is shutting down, and has stopped the search")

// Pool is safe for concurrent use.
type Pool struct {
	cores    chan struct{}
	stopping <-chan struct{}
	now      func() time.Time
	searches atomic.Int64
}

// New returns a pool for a process with so many cores. stopping is closed when it begins to shut down.
func New(cores int, stopping <-chan struct{}, now func() time.Time) *Pool {
	return &Pool{cores: make(chan struct{}, max(1, cores-1)), stopping: stopping, now: now}
}

// Searches returns how many are under way.
func (p *Pool) Searches() int64 { return p.searches.Load() }

// Search is one plan's use of the pool. It belongs to one goroutine.
type Search struct {
	pool                *Pool
	ctx                 context.Context //nolint:containedctx // Plugins reach it through a checkpoint that takes none.
	started, sliceBegan time.Time
	hasCore, left       bool
	slices              int
}

// Join begins a search that stops when ctx ends. The caller must call [Search.Leave].
func (p *Pool) Join(ctx context.Context) *Search {
	now := p.now()
	p.searches.Add(1)
	return &Search{pool: p, ctx: ctx, started: now, sliceBegan: now}
}

// Checkpoint returns at once during a time slice. After it, the search goes to the back of the line for a core.
func (s *Search) Checkpoint() error {
	now := s.pool.now()
	if s.left || now.Sub(s.sliceBegan) < timeSlice {
		return nil
	}
	s.releaseCore()
	s.slices++
	select {
	case <-s.ctx.Done():
		return s.abandoned()
	case <-s.pool.stopping:
		if now.Sub(s.started) > shutdownGrace {
			return ErrStopping
		}
	default:
	}
	select {
	case s.pool.cores <- struct{}{}:
		s.hasCore, s.sliceBegan = true, s.pool.now()
		return nil
	case <-s.ctx.Done():
		return s.abandoned()
	}
}

// Slow reports whether the search has needed more than a few time slices.
func (s *Search) Slow() bool { return s.slices > slowAfter }

// Leave ends the search. Later checkpoints do nothing.
func (s *Search) Leave() {
	s.releaseCore()
	s.left = true
	s.pool.searches.Add(-1)
}

func (s *Search) abandoned() error {
	return fmt.Errorf("the search was stopped, since its caller has gone or its time is up: %w", s.ctx.Err())
}

func (s *Search) releaseCore() {
	if s.hasCore {
		<-s.pool.cores
		s.hasCore = false
	}
}
