package karmada

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/events"
)

// resizeWarning says that a binding's pods have grown where they are, or returns "".
func resizeWarning(old, b *binding) string {
	if old == nil {
		return ""
	}
	was, is, placed := shares(old.workload.Shares(1)), shares(b.workload.Shares(1)), b.placed()
	if was.covers(is) || !slices.ContainsFunc(old.placed(), func(a fleet.Assignment) bool { return replicasOn(placed, a.Target) > 0 }) {
		return ""
	}
	return fmt.Sprintf("each replica now takes %s, where it took %s; berth charges that where it runs, and cannot refuse it", is.cost(), was.cost())
}

// noteResize counts a resize that the watch shows, and records an Event for it.
func (s *Source) noteResize(old, b *binding) {
	warning := resizeWarning(old, b)
	if warning == "" {
		return
	}
	event := events.New(events.BindingAPI, b.id(), s.engine.Now(), b.Metadata.ResourceVersion, "Resized", warning)
	event.Type = corev1.EventTypeWarning
	s.metrics.resizes.Inc()
	s.warnings.Add(event)
}
