package karmada

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/events"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/internal/waiting"
)

// Progress implements [waiting.Evictor].
func (s *Source) Progress(_ *fleet.Snapshot, r *fleet.Reservation, now time.Time) waiting.Progress {
	if cause, known := s.obsolete(r); !known || cause != "" {
		return waiting.Progress{Abandon: cause}
	}
	if slices.ContainsFunc(r.Victims, func(v fleet.Victim) bool { return v.Fate == fleet.Evict && !s.settingsKnown(v.ID) }) {
		return waiting.Progress{RetryAt: now.Add(recountDelay)} // They say whether the victim is to be parked.
	}
	// One patch takes a victim from all its clusters.
	patches := map[*binding]bindingPatch{}
	for _, v := range r.Victims {
		if b, _ := s.watched.binding(v.ID); b != nil && v.Fate == fleet.Evict {
			if patch, needed := b.shrunkFor(r); needed {
				patches[b] = patch
			}
		}
	}
	if len(patches) == 0 {
		return waiting.Progress{Begun: true}
	}
	return waiting.Progress{Evict: func(ctx context.Context) (begun bool, failed error) {
		for b, patch := range patches {
			err := s.patch(ctx, b, patch)
			begun = begun || err == nil
			if !errors.Is(err, waiting.ErrStale) {
				failed = cmp.Or(failed, err)
			}
		}
		return begun, failed
	}}
}

// obsolete returns why a nomination is no longer needed, or "". It is not known while the watch is older than the nomination.
func (s *Source) obsolete(r *fleet.Reservation) (cause string, known bool) {
	nominee := &r.Workload
	if nominee.Version == 0 {
		return "", true // it was made through the REST API, and is its caller's to end
	}
	switch b, read := s.watched.binding(nominee.ID); {
	case read < nominee.Version:
		return "", false
	case b == nil || !b.schedulable():
		return "the binding is gone, or is no longer to be scheduled", true
	case b.workload.Version > nominee.Version && (len(added(b.placed(), r.Assignments)) == 0 || !s.watched.waits(nominee.ID)):
		return "placed", true
	case b.workload.Replicas < nominee.Replicas || b.workload.Priority < nominee.Priority:
		return "the binding asks for less", true
	}
	return "", true
}

// shrunkFor returns the patch that lowers a victim's spec.clusters to what a nomination leaves it.
// The marks, and the nomination's room, keep the scheduler from putting it back.
func (b *binding) shrunkFor(by *fleet.Reservation) (patch bindingPatch, needed bool) {
	var left []object.TargetCluster
	for _, c := range b.Spec.Clusters {
		keep := int32(fleet.Unlimited)
		for _, v := range by.Victims {
			if v.ID == b.id() && v.Target == c.Name && v.Fate == fleet.Evict {
				keep = min(keep, v.Keep)
			}
		}
		shrinks := replicasOn(b.placed(), c.Name) > keep
		if shrinks {
			c.Replicas, needed = keep, true
		}
		if !shrinks || c.Replicas > 0 {
			left = append(left, c)
		}
	}
	if needed && b.goesWhole() {
		left = nil // also where its gang may shrink, or it has gained a cluster since the plan
	}
	patch = bindingPatch{clusters: &left, annotations: map[string]*string{}}
	if b.parks() {
		patch.suspension, patch.annotations[parkedAnnotation] = &suspension{new(true)}, new(by.Workload.String())
	}
	if b.workload.Placement.Division() == fleet.Duplicated {
		// The scheduler is content with the clusters that are left, and would never ask for these back.
		patch.annotations[clustersBeforeAnnotation] = new(strconv.Itoa(max(b.clustersBeforePreemption(), len(b.placed()))))
	}
	return patch, needed
}

// Announce implements [waiting.Evictor].
func (s *Source) Announce(ctx context.Context, nomination *fleet.Reservation) {
	s.events.Record(ctx, events.OfBindingPreemption(nomination, s.engine.Now())...)
}
