package kube

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
)

const (
	// maxEventPrefix leaves room for the digest in a name of 253 characters.
	maxEventPrefix = 200
	// maxListed bounds the names in a message.
	maxListed = 5
)

// Announce implements [waiting.Evictor].
func (s *Source) Announce(ctx context.Context, nomination *fleet.Reservation) {
	if err := Record(ctx, s.client, eventsOf(nomination, s.engine.Now())); err != nil {
		s.log.Warn("cannot record the Events of a preemption", zap.Stringer("preemptor", nomination.Workload.ID), zap.Error(err))
	}
}

// Record creates Events. One that exists already is no fault.
func Record(ctx context.Context, client kubernetes.Interface, events []*corev1.Event) error {
	return waiting.InParallel(events, func(event *corev1.Event) error {
		ctx, cancel := context.WithTimeout(ctx, apiTimeout)
		defer cancel()
		if _, err := client.CoreV1().Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	})
}

func eventsOf(r *fleet.Reservation, now time.Time) (events []*corev1.Event) {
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
		events = append(events, NewEvent("v1", v.ID, now, Occasion(r), "Preempted",
			fmt.Sprintf("Preempted by %s (priority %d, over %d) %s", w.ID, w.Priority, v.Priority, why)))
	}
	if w.Kind != KindPod {
		return events
	}
	how := "where pods that were leaving, or reservations of lower priority, make room"
	if len(names) > 0 {
		how = "by evicting pods of lower priority: " + Abridge(names)
	}
	return append(events, NewEvent("v1", w.ID, now, Occasion(r), "Preempting", fmt.Sprintf("Nominated to node %s, %s", nodeOf(r), how)))
}

// Abridge lists the first few names, and counts the rest.
func Abridge(names []string) string {
	if len(names) <= maxListed {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s, and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
}

// Occasion tells one nomination from another.
func Occasion(r *fleet.Reservation) string {
	return fmt.Sprintf("%q %q %d", r.Workload.ID, r.Workload.UID, r.CreatedAt.UnixNano())
}

// NewEvent names an Event after its object and its occasion, so that a repeat is refused as existing.
func NewEvent(apiVersion string, about fleet.ID, at time.Time, occasion, reason, message string) *corev1.Event {
	digest := sha256.Sum256(fmt.Appendf(nil, "%s %q", occasion, about.UID))
	prefix := strings.TrimRight(about.Name[:min(len(about.Name), maxEventPrefix)], ".-")
	object := corev1.ObjectReference{APIVersion: apiVersion, Kind: about.Kind, Namespace: about.Namespace, Name: about.Name, UID: types.UID(about.UID)}
	if about.Namespace == fleet.ClusterScope {
		object.Namespace, about.Namespace = "", corev1.NamespaceDefault
	}
	now := metav1.NewTime(at)
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: about.Namespace, Name: fmt.Sprintf("%s.%x", prefix, digest[:8])},
		InvolvedObject: object,
		Type:           corev1.EventTypeNormal, Reason: reason, Message: message,
		Source:         corev1.EventSource{Component: "berth"},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}
