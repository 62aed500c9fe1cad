package events

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/flowcontrol"
)

const (
	queueLength     = 1000
	eventsPerSecond = 20
	eventBurst      = 100
	// rememberFor is shorter than the hour for which an API server keeps an Event, so one that still holds comes back.
	rememberFor   = 15 * time.Minute
	maxRemembered = 20_000
)

// Queue records Events in the background, at a bounded rate, and each only once. It is for Events that
// explain a state, and are raised again and again while it lasts. So one that finds the queue full is dropped.
type Queue struct {
	recorder Recorder
	waiting  chan *corev1.Event
	recent   *cache.LRUExpireCache

	// mu guards the values in limits, which has a *topicLimit for each topic.
	mu     sync.Mutex
	limits *cache.LRUExpireCache
}

// NewQueue returns a queue, which records nothing before [Queue.Run].
func NewQueue(recorder Recorder) *Queue {
	return &Queue{
		recorder: recorder, waiting: make(chan *corev1.Event, queueLength),
		recent: cache.NewLRUExpireCache(maxRemembered), limits: cache.NewLRUExpireCache(maxRemembered),
	}
}

// Add never blocks.
func (q *Queue) Add(event *corev1.Event) {
	if q.isRepeat(event) {
		return
	}
	select {
	case q.waiting <- event:
		q.recent.Add(keyOf(event), struct{}{}, rememberFor)
	default:
	}
}

func keyOf(event *corev1.Event) types.NamespacedName {
	return types.NamespacedName{Namespace: event.Namespace, Name: event.Name}
}

func (q *Queue) isRepeat(event *corev1.Event) bool {
	_, isRecent := q.recent.Get(keyOf(event))
	return isRecent
}

// Run records the Events until ctx ends.
func (q *Queue) Run(ctx context.Context) {
	limiter := flowcontrol.NewTokenBucketRateLimiter(eventsPerSecond, eventBurst)
	for limiter.Wait(ctx) == nil {
		select {
		case event := <-q.waiting:
			q.recorder.Record(ctx, event)
		case <-ctx.Done():
		}
	}
}
