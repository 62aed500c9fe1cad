package feed

import (
	"context"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	// An absent kind is looked for again after firstLookAgain, and then half as often each time, down to lastLookAgain.
	firstLookAgain = time.Second
	lastLookAgain  = 30 * time.Second
	lookTimeout    = 10 * time.Second
)

// Absence is why a feed of an optional kind has no objects.
type Absence int

// The absences.
const (
	// Present means that the kind is followed like any other.
	Present Absence = iota
	// NotServed means that the API server does not have the kind, so there are no objects.
	NotServed
	// Forbidden means that berth may not list or watch the kind, so there may be objects that it cannot see.
	Forbidden
)

// Optional makes a feed empty, rather than down, while its kind is not served or is forbidden.
//
// Say that berth is upgraded before its ClusterRole. The feed applies an empty listing, logs once
// which rights it lacks, and is healthy. It keeps asking, and once the rights are granted it applies
// the real listing. The same happens in reverse when a kind is uninstalled. Any other failure
// says nothing about the kind, and so leaves a present feed down and an absent one absent.
type Optional struct {
	// Group is the kind's API group. The feed's name must be its resource, such as "resourceslices".
	Group string
	// Consequence tells an operator what berth does without the kind, such as "devices cannot be reserved".
	Consequence string
	// Changed may be nil. It is called from the goroutine of Apply: before the empty listing when the
	// kind goes, and after the real one when it comes. So the feed is never present and wrongly empty.
	Changed func(Absence)
}

// optionalKind is what a feed needs to find out whether its kind is there.
type optionalKind struct {
	Optional
	// look tries both of the verbs that the feed needs.
	look  func(context.Context) error
	empty func()
}

func newOptionalKind[List runtime.Object, O Object, T any](client Client[List], config Config[O, T]) *optionalKind {
	look := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, lookTimeout)
		defer cancel()
		if _, err := client.List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
			return err
		}
		// No object has this name, so the watch sends none.
		w, err := client.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=-"})
		if err == nil {
			w.Stop()
		}
		return err
	}
	return &optionalKind{*config.Optional, look, func() { config.Apply(Change[T]{Reset: true}) }}
}

func absenceOf(err error) Absence {
	switch {
	case apierrors.IsNotFound(err):
		return NotServed
	case apierrors.IsForbidden(err):
		return Forbidden
	}
	return Present
}

// Absence returns why the feed is empty, or [Present].
func (f *Feed) Absence() Absence {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.absence
}

// awaitKind returns once the kind can be read, or with an error that does not say whether it can.
func (f *Feed) awaitKind(ctx context.Context) error {
	if f.optional == nil {
		return nil
	}
	for delay := firstLookAgain; ; delay = min(2*delay, lastLookAgain) {
		err := f.optional.look(ctx)
		absence := absenceOf(err)
		if absence == Present {
			return err
		}
		f.setAbsence(absence)
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// setAbsence reports a change, and empties the feed if the kind has gone.
func (f *Feed) setAbsence(absence Absence) {
	if f.optional == nil || absence == f.Absence() {
		return
	}
	if f.optional.Changed != nil {
		f.optional.Changed(absence)
	}
	if absence != Present {
		f.optional.empty()
	}
	f.locked(func() { f.absence, f.watchErr = absence, nil })

	log := f.log.With(zap.String("resource", f.name+"."+f.optional.Group))
	switch absence {
	case Present:
		log.Info("an optional kind has appeared, and is watched")
	case NotServed:
		log.Info("the cluster does not serve an optional kind", zap.String("consequence", f.optional.Consequence))
	case Forbidden:
		log.Warn("berth lacks the rights to read an optional kind; add them to its ClusterRole",
			zap.Strings("verbs", []string{"list", "watch"}), zap.String("consequence", f.optional.Consequence))
	}
}
