// Package feed follows one kind of object on an API server. Unlike an informer it
// keeps no copy of the objects, hands over each event with the resourceVersion
// up to which it has read, and knows when it may have missed a change.
package feed

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// reopenGrace is how long the routine renewal of a watch may take before the feed counts as down.
const reopenGrace = time.Second

// ErrNotListed is the error of a feed whose first listing has neither ended nor failed.
var ErrNotListed = errors.New("not listed yet")

var errNoAnswer = errors.New("the API server does not answer")

// noWatch is what client-go returns, with no error, when a watch request times out or is cut.
var noWatch = reflect.TypeOf(watch.NewEmptyWatch())

// Client is the part of a typed or dynamic client that a feed uses.
type Client[List runtime.Object] interface {
	List(ctx context.Context, options metav1.ListOptions) (List, error)
	Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error)
}

// Object is a Kubernetes object.
type Object interface {
	runtime.Object
	metav1.Object
}

// Config says what to follow.
type Config[O Object, T any] struct {
	// Name appears in logs and errors.
	Name          string
	Example       O
	FieldSelector string
	// Convert keeps what is needed of an object.
	Convert func(O) T
	// Apply is called for each change, in order, from one goroutine.
	Apply  func(Change[T])
	Logger *zap.Logger
	// Optional is set for a kind that the cluster may lack, or that berth may not read.
	Optional *Optional
}

// Feed is one list-and-watch.
type Feed struct {
	name      string
	log       *zap.Logger
	reflector *cache.Reflector
	// optional is nil for a kind that must be there.
	optional *optionalKind

	mu sync.Mutex
	// listErr is why there is no complete listing, or nil.
	listErr error
	// openingSince is when the watch that is being opened was asked for, or zero.
	openingSince time.Time
	// watchErr is why the last watch could not be opened, or failed.
	watchErr error
	// absence is why an optional kind is taken to be empty.
	absence Absence
}

// New prepares a feed. It is down until [Feed.Run] has listed the objects.
func New[List runtime.Object, O Object, T any](client Client[List], config Config[O, T]) *Feed {
	f := &Feed{name: config.Name, log: config.Logger, listErr: ErrNotListed}
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// Never a listing from a lagging cache: room would be given away on it.
			options.FieldSelector, options.ResourceVersion = config.FieldSelector, ""
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = config.FieldSelector
			if options.SendInitialEvents != nil {
				options.ResourceVersion = ""
			}
			return f.open(func() (watch.Interface, error) { return client.Watch(ctx, options) })
		},
	}
	f.reflector = cache.NewReflectorWithOptions(source, config.Example, &store[O, T]{config, f}, cache.ReflectorOptions{Name: config.Name})
	if config.Optional != nil {
		f.optional = newOptionalKind(client, config)
	}
	return f
}

// open starts a watch, and notes the failures that client-go would keep to itself.
func (f *Feed) open(start func() (watch.Interface, error)) (watch.Interface, error) {
	f.locked(func() { f.openingSince = time.Now() })
	w, err := start()
	if err == nil && reflect.TypeOf(w) == noWatch {
		err = errNoAnswer
	}
	f.locked(func() { f.openingSince, f.watchErr = time.Time{}, err })
	switch {
	case utilnet.IsConnectionRefused(err):
		// The reflector would retry this by itself, backing off for up to a minute.
		return nil, errors.New(err.Error())
	case err != nil:
		return nil, err
	}
	return watch.Filter(w, func(event watch.Event) (watch.Event, bool) {
		// After some errors the reflector sleeps with no watch open, and does not return.
		if event.Type == watch.Error {
			f.locked(func() { f.watchErr = apierrors.FromObject(event.Object) })
		}
		return event, true
	}), nil
}

// Run follows the objects until ctx ends.
func (f *Feed) Run(ctx context.Context) {
	backoff := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 5}
	for delay, warned := backoff, false; ; {
		started := time.Now()
		err := f.awaitKind(ctx)
		if err == nil {
			err = f.reflector.ListAndWatchWithContext(ctx)
		}
		if ctx.Err() != nil {
			return
		}
		if time.Since(started) > time.Minute {
			delay, warned = backoff, false
		}
		if err == nil {
			err = errors.New("the watch ended")
		} else if !warned && (f.optional == nil || absenceOf(err) == Present) {
			warned = true
			f.log.Warn("cannot watch, and will keep trying", zap.String("watch", f.name), zap.Error(err))
		}
		f.locked(func() { f.listErr = err })
		select {
		case <-time.After(delay.Step()):
		case <-ctx.Done():
			return
		}
	}
}

// Health returns why changes may be missing, or nil.
func (f *Feed) Health() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.absence != Present:
	case f.listErr != nil:
		return fmt.Errorf("%s: %w", f.name, f.listErr)
	case f.watchErr != nil:
		return fmt.Errorf("%s: %w", f.name, f.watchErr)
	case !f.openingSince.IsZero() && time.Since(f.openingSince) > reopenGrace:
		return fmt.Errorf("%s: %w", f.name, errNoAnswer)
	}
	return nil
}

// Health returns the error of the first feed that is down.
func Health(feeds ...*Feed) error {
	for _, f := range feeds {
		if err := f.Health(); err != nil {
			return err
		}
	}
	return nil
}

func (f *Feed) locked(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

// Version reads a resourceVersion. Within one kind on one API server they are
// integers that only rise. Anything else reads as 0.
func Version(resourceVersion string) uint64 {
	version, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return version
}
