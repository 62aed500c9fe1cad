package events

import (
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
)

const (
	wordingBurst    = 5
	wordingInterval = time.Minute
)

// topic is what the Events of one object with one reason have in common.
type topic struct {
	object corev1.ObjectReference
	reason string
}

// topicLimit paces the Events of one topic.
type topicLimit struct {
	limiter *rate.Limiter
	// delayed is the latest Event, if it waits for its turn.
	delayed *corev1.Event
}

// AddLimited is Add for a message that can keep changing. One object gets five for one reason, and then the latest one each minute.
// A message that names the pods in the way changes whenever those do, so 30 pending pods beside short Jobs would otherwise fill the queue.
//
// The latest is delayed rather than dropped, because it is the one that stays true, and its caller may not raise it again.
func (q *Queue) AddLimited(event *corev1.Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	limit := q.limitOf(topic{event.InvolvedObject, event.Reason})
	if limit.delayed != nil {
		limit.delayed = event
		return
	}
	if q.isRepeat(event) {
		return
	}
	delay := limit.limiter.Reserve().Delay()
	if delay == 0 {
		q.Add(event)
		return
	}
	limit.delayed = event
	time.AfterFunc(delay, func() { q.addDelayed(limit) })
}

func (q *Queue) addDelayed(limit *topicLimit) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.Add(limit.delayed)
	limit.delayed = nil
}

// limitOf returns a topic's limit, and remembers it for as long as it is in use. The caller holds the lock.
func (q *Queue) limitOf(t topic) *topicLimit {
	known, _ := q.limits.Get(t)
	limit, isKnown := known.(*topicLimit)
	if !isKnown {
		limit = &topicLimit{limiter: rate.NewLimiter(rate.Every(wordingInterval), wordingBurst)}
	}
	q.limits.Add(t, limit, rememberFor)
	return limit
}
