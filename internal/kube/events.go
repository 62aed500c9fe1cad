package kube

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/events"
)

// Announce implements [waiting.Evictor].
func (s *Source) Announce(ctx context.Context, nomination *fleet.Reservation) {
	if err := events.Record(ctx, s.client, eventsOf(nomination, s.engine.Now())); err != nil {
		s.log.Warn("cannot record the Events of a preemption", zap.Stringer("preemptor", nomination.Workload.ID), zap.Error(err))
	}
}

func eventsOf(r *fleet.Reservation, now time.Time) (all []*corev1.Event) {
	var names []string
	w := &r.Workload
	for _, v := range r.Victims {
		if v.Fate != fleet.Evict || v.Kind != KindPod {
			continue
		}
		why := "to make room on node " + v.Target
		if r.On(v.Target) == nil {
			why = "with the rest of its gang or reservation, to make room on node " + nodeOf(r)
		}
		if v.OverBudget {
			why += ", beyond its disruption budget"
		}
		names = append(names, v.Namespace+"/"+v.Name)
		all = append(all, events.New("v1", v.ID, now, events.Occasion(r), "Preempted",
			fmt.Sprintf("Preempted by %s (priority %d, over %d) %s", w.ID, w.Priority, v.Priority, why)))
	}
	if w.Kind != KindPod {
		return all
	}
	how := "where pods that were leaving, or reservations of lower priority, make room"
	if len(names) > 0 {
		how = "by evicting pods of lower priority: " + events.Abridge(names)
	}
	return append(all, events.New("v1", w.ID, now, events.Occasion(r), "Preempting", fmt.Sprintf("Nominated to node %s, %s", nodeOf(r), how)))
}
