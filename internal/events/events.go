// Package events words and records Kubernetes Events, for both sources.
package events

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
	// apiTimeout bounds one call to the API server.
	apiTimeout = 4 * time.Second
	// maxEventPrefix leaves room for the digest in a name of 253 characters.
	maxEventPrefix = 200
	// BindingAPI is the apiVersion of Karmada's bindings.
	BindingAPI = "work.karmada.io/v1alpha2"
	// maxListed bounds the names in a message.
	maxListed = 5
)

// Recorder creates Events on one API server.
type Recorder struct {
	Client kubernetes.Interface
	Log    *zap.Logger
}

// Record creates Events. One that exists already or has no namespace is no fault, and a failure holds nothing up.
func (r Recorder) Record(ctx context.Context, events ...*corev1.Event) {
	err := waiting.InParallel(events, func(event *corev1.Event) error {
		ctx, cancel := context.WithTimeout(ctx, apiTimeout)
		defer cancel()
		_, err := r.Client.CoreV1().Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			return nil
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		r.Log.Warn("cannot record an Event", zap.Error(err))
	}
}

// Abridge lists the first few names, and counts the rest.
func Abridge(names []string) string {
	if len(names) <= maxListed {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s, and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
}

// Warning is an Event about what is in an object's way. The same words about the same object are one Event.
func Warning(apiVersion string, about fleet.ID, at time.Time, reason, message string) *corev1.Event {
	event := New(apiVersion, about, at, reason+message, reason, message)
	event.Type = corev1.EventTypeWarning
	return event
}

// New names an Event after its object and its occasion, so that a repeat is refused as existing.
func New(apiVersion string, about fleet.ID, at time.Time, occasion, reason, message string) *corev1.Event {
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
