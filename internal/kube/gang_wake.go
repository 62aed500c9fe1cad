package kube

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
)

// wakeAgainAfter is how long a member that has a slot has to be bound, before it is woken again.
const wakeAgainAfter = schedulerLag + 500*time.Millisecond

// wakeMembers sends a member to each slot. In a large cluster it names the node, since the scheduler offers only a sample.
func (s *Source) wakeMembers(ctx context.Context, snapshot *fleet.Snapshot, g *gangState, now time.Time) error {
	type wake struct {
		pod  *pod
		node *string
	}
	var wakes []wake
	for _, part := range g.parts {
		slots := snapshot.Reservation(part.id)
		members := part.pending[:min(len(part.pending), int(part.slots))]
		for p, node := range nodesFor(members, slots) {
			if woken := p.member.wokenAt; woken.After(slots.CreatedAt) && now.Sub(woken).Abs() < wakeAgainAfter {
				continue
			}
			wakes = append(wakes, wake{pod: p})
			if len(snapshot.Targets()) >= sampleSize {
				wakes[len(wakes)-1].node = &node
			}
		}
	}
	return waiting.InParallel(wakes, func(w wake) error {
		// A pod that has changed meanwhile has been bound, or tried again by the scheduler.
		if err := s.annotate(ctx, w.pod.running.ID, w.pod.version, wakeAnnotation, s.engine.Now(), w.node); !apierrors.IsConflict(err) {
			return err
		}
		return nil
	})
}

// nodesFor gives each member the node of one slot. One that has been sent to such a node keeps it.
func nodesFor(members []*pod, slots *fleet.Reservation) map[*pod]string {
	var free []string
	for _, a := range slots.Assignments {
		free = append(free, slices.Repeat([]string{a.Target}, int(a.Replicas))...)
	}
	nodes := map[*pod]string{}
	for _, p := range members {
		if i := slices.Index(free, p.member.nominatedNode); i >= 0 {
			nodes[p] = free[i]
			free = slices.Delete(free, i, i+1)
		}
	}
	for _, p := range members {
		if nodes[p] == "" {
			nodes[p] = free[0]
			free = free[1:]
		}
	}
	return nodes
}
