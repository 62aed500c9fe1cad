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

// timedOutAnnotation says when a pod's gang last gave its room back. It is on the pods so that it outlasts a restart.
const timedOutAnnotation = "berth.dev/gang-timed-out"

// timeOutGang gives back all the room of a gang that was not bound in time. The members that started without
// the others are evicted, if a controller will make them again. A step that a restart cuts short is taken again.
func (s *Source) timeOutGang(ctx context.Context, g *gangState, now time.Time) error {
	evicted := slices.DeleteFunc(g.startedAlone(), func(p *pod) bool { return p.owner.Value() == Owner{} || !s.engine.Preempts() })
	cause := &fleet.Reservation{Workload: fleet.Workload{ID: fleet.ID{Kind: fleet.KindGang, Namespace: g.id.Namespace, Name: g.id.Name}}}
	err := waiting.InParallel(evicted, func(p *pod) error { return s.evict(ctx, cause, victim{&fleet.Victim{ID: p.running.ID}, p}, nil) })
	if err != nil {
		s.log.Warn("cannot evict a member of a gang that has timed out", zap.Stringer("gang", g.id), zap.Error(err))
	}

	message := fmt.Sprintf("Gang %s gives its room back: only %d of its %d members were bound within %s", g.id.Name, len(g.placed), g.size, s.gangTimeout)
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
