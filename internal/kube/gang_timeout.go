package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
)

// DefaultGangTimeout is how long a gang that has its slots may take to be bound.
const DefaultGangTimeout = 2 * time.Minute

const (
	// slotsOutlast is how long slots last beyond the timeout, so that it is the gang's waiter that ends them and says why.
	slotsOutlast = 30 * time.Second
	// timeoutsWithoutVictims is for how many timeouts a gang that has timed out evicts nobody, and keeps no room for replacements.
	timeoutsWithoutVictims = 10
)

// timedOutAnnotation says when a pod's gang last gave its room back. It is on the pods so that it outlasts a restart.
const timedOutAnnotation = "berth.dev/gang-timed-out"

// lastTimeout returns the latest time in the members' annotations, or zero.
//
// A pod's owner can write the annotation too. A time far in the future would keep the gang from ever timing out,
// so it is ignored. One that is less than a timeout ahead counts, since the clocks of replicas can differ.
func (s *Source) lastTimeout(members []*pod, now time.Time) (last time.Time) {
	tooLate := now.Add(s.gangTimeout)
	for _, p := range members {
		if at := p.member.timedOutAt; at.After(last) && at.Before(tooLate) {
			last = at
		}
	}
	return last
}

// restsUntil returns when a gang that has timed out may ask for room again. For any other gang, that is in the past.
func (s *Source) restsUntil(g *gang, now time.Time) time.Time {
	return s.lastTimeout(g.pending, now).Add(s.gangTimeout)
}

func (s *Source) timedOutLately(g *gang, now time.Time) bool {
	since := now.Add(-timeoutsWithoutVictims * s.gangTimeout)
	return s.lastTimeout(g.pending, now).After(since) || s.lastTimeout(g.placed, now).After(since)
}

// slotsTimeOutAt returns when the gang's slots time out, or zero if it has none.
func (g *gangState) slotsTimeOutAt() (at time.Time) {
	for _, r := range g.standing {
		if r.State != fleet.Nominated && !r.ExpiresAt.IsZero() {
			at = waiting.Earliest(at, r.ExpiresAt.Add(-slotsOutlast))
		}
	}
	return at
}

// partlyBoundUntil returns when the gang times out for running in part while members wait, or zero.
//
// It has the whole timeout from when it fell short. Say that four pods have run for an hour in one rack, and that
// a node dies. The other three hold their GPUs to no purpose unless the replacement finds room in that rack. So
// they are given two minutes, and then evicted, after which the whole gang can start in another rack.
func (s *Source) partlyBoundUntil(g *gangState, now time.Time) (at time.Time) {
	if len(g.pending) == 0 {
		return at
	}
	timedOutAt := s.lastTimeout(g.pending, now)
	for _, p := range g.placed {
		// A member that has outlasted one timeout could not be evicted, and does not cause another.
		if p.member.boundAt.After(timedOutAt) {
			at = slices.MaxFunc([]time.Time{at, p.member.boundAt.Add(s.gangTimeout), g.shortSince.Add(s.gangTimeout)}, time.Time.Compare)
		}
	}
	return at
}

// evictedOnTimeout returns the members that run without the others, as far as a controller will make them again and they allow it.
func (s *Source) evictedOnTimeout(g *gang) []*pod {
	if len(g.pending) == 0 || !s.engine.Preempts() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(g.placed), func(p *pod) bool { return p.owner.Value() == Owner{} || p.running.NeverEvict })
}

// timeOutGang gives back all the room of a gang that was not bound in time. A step that a restart cuts short is taken again.
func (s *Source) timeOutGang(ctx context.Context, g *gangState, now time.Time) error {
	evicted := s.evictedOnTimeout(g.gang)
	cause := &fleet.Reservation{Workload: fleet.Workload{ID: fleet.ID{Kind: fleet.KindGang, Namespace: g.id.Namespace, Name: g.id.Name}}}
	err := waiting.InParallel(evicted, func(p *pod) error { return s.evict(ctx, cause, victim{&fleet.Victim{ID: p.running.ID}, p}, nil) })
	if err != nil {
		s.log.Warn("cannot evict a member of a gang that has timed out", zap.Stringer("gang", g.id), zap.Error(err))
	}

	message := fmt.Sprintf("Gang %s gives its room back: only %d of its %d members were bound within %s", g.id.Name, len(g.placed), g.Size, s.gangTimeout)
	told := g.pending
	if len(told) == 0 { // It was a replacement that never came.
		told = g.placed[:1]
	}
	for _, p := range slices.Concat(told, evicted) {
		s.warn(p.running.ID, reasonGangTimedOut, message)
	}
	// One annotated member is enough to make the gang rest.
	conflicts := make(chan struct{}, len(told))
	err = waiting.InParallel(told, func(p *pod) error {
		err := s.annotate(ctx, p.running.ID, p.version, timedOutAnnotation, now, new(""))
		if apierrors.IsConflict(err) {
			conflicts <- struct{}{}
			return nil
		}
		return err
	})
	if len(conflicts) == len(told) {
		return waiting.ErrStale
	}
	if err != nil {
		return err
	}
	if err := s.engine.EndAll(ctx, g.standing, "the gang was not bound in time"); !errors.Is(err, waiting.ErrStale) {
		return err
	}
	return nil // What is left is given back once the watch shows the gang resting.
}
