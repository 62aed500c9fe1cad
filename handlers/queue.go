package handlers

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/openapi"
	"github.com/berth/berth/reservation"
)

// entryKey is an entry's place in the queue.
type entryKey struct {
	Priority   int32     `json:"priority"`
	EnqueuedAt time.Time `json:"enqueuedAt"`
	ID         fleet.ID  `json:"id"`
}

func (s *server) listQueue(r *http.Request) (answer, error) {
	page, err := pageOf[entryKey](r, "queue")
	if err != nil {
		return answer{}, err
	}
	view, err := s.engine.Stored()
	if err != nil {
		return answer{}, err
	}
	queue, first := s.engine.Queue(view), 0
	if from := page.from; page.continues {
		place := &reservation.Entry{Workload: fleet.Workload{ID: from.ID, Priority: from.Priority}, EnqueuedAt: from.EnqueuedAt}
		first, _ = slices.BinarySearchFunc(queue, place, engine.QueueItem.Compare)
	}
	return listAnswer(page, func(yield func(entryKey, openapi.QueueEntry) bool) {
		for i, e := range queue[first:] {
			item := openapi.QueueEntry{
				ID: openapi.ID(e.Workload.ID), Position: first + i + 1, Priority: e.Workload.Priority,
				EnqueuedAt: e.EnqueuedAt, NotBefore: e.NotBefore, PreemptedBy: (*openapi.ID)(e.PreemptedBy),
				Replicas: e.Workload.Replicas, OwnedByObject: e.IsObject,
				Gather: e.Terms.Gather, EstimatedStart: engine.EstimatedStart(view.Snapshot, e.Workload.ID),
			}
			if requests := engine.RequestsOf(&e.Workload); !requests.IsZero() {
				item.Requests = &requests
			}
			if !yield(entryKey{e.Workload.Priority, e.EnqueuedAt, e.Workload.ID}, item) {
				return
			}
		}
	})
}

func (s *server) pollQueueEntry(r *http.Request) (answer, error) {
	id, err := pathID(r)
	if err != nil {
		return answer{}, err
	}
	poll, err := pollOf(r)
	if err != nil {
		return answer{}, err
	}
	wait := time.Duration(poll.WaitSeconds) * time.Second
	ctx, cancel := context.WithTimeout(r.Context(), wait+engineTimeout)
	defer cancel()
	waiting, stopWaiting := context.WithTimeout(s.serving, wait)
	defer stopWaiting()
	decision, err := s.engine.Await(ctx, id.ToFleet(), engine.Outcome(cmp.Or(poll.While, openapi.Queued)), waiting.Done())
	if err != nil {
		return answer{}, err
	}
	return jsonAnswer(http.StatusOK, decisionOf(decision))
}

func pollOf(r *http.Request) (poll openapi.Poll, err error) {
	query := r.URL.Query()
	poll.While = openapi.Outcome(query.Get("while"))
	if query.Has("waitSeconds") {
		poll.WaitSeconds, err = strconv.Atoi(query.Get("waitSeconds"))
		if err != nil {
			return poll, &openapi.FieldError{Field: "waitSeconds", Reason: "must be a whole number"}
		}
	}
	err = openapi.Validate(&poll)
	return poll, err
}

func (s *server) withdraw(r *http.Request) (answer, error) {
	id, err := pathID(r)
	if err != nil {
		return answer{}, err
	}
	ctx, cancel := engineContext(r)
	defer cancel()
	if err := s.engine.Withdraw(ctx, id.ToFleet()); err != nil {
		return answer{}, err
	}
	return jsonAnswer(http.StatusOK, struct{}{})
}
