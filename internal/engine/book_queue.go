package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
)

const (
	// A queue earns one second of work in every secondsPerWorkSecond, and can save up maxSavedWork.
	secondsPerWorkSecond = 10
	maxSavedWork         = 2 * time.Second
)

// bookingQueue is a rate-limited work queue for what bookings have to do because nodes have changed.
//
// Nodes can change all the time, and one change can concern thousands of bookings. So the limit is on the time that the work
// takes. Say that each booking takes 0.1 s. After a quiet spell the first 20 are served at once, and then one each second.
type bookingQueue struct {
	entries map[fleet.ID]bookingEntry
	// paidUntil is when the queue will have earned the time that it has spent. It does no work before then.
	paidUntil time.Time
}

type bookingEntry struct {
	id fleet.ID
	// dueAt is zero for an entry that waits for [bookingQueue.wakeAll].
	dueAt, createdAt time.Time
	hasLostSlots     bool
}

// add puts a booking in the queue. One that is there already keeps its time if that is earlier, and so its place.
func (q *bookingQueue) add(r *fleet.Reservation, dueAt time.Time, hasLostSlots bool) {
	if q.entries == nil {
		q.entries = map[fleet.ID]bookingEntry{}
	}
	id := r.Workload.ID
	q.entries[id] = bookingEntry{id: id, dueAt: waiting.Earliest(q.entries[id].dueAt, dueAt), createdAt: r.CreatedAt, hasLostSlots: hasLostSlots}
}

func (q *bookingQueue) remove(id fleet.ID) { delete(q.entries, id) }

// wakeAll makes every entry due. Those that are due already keep their places.
func (q *bookingQueue) wakeAll(now time.Time) {
	for id, entry := range q.entries {
		if !entry.isDue(now) {
			entry.dueAt = now
			q.entries[id] = entry
		}
	}
}

func (e bookingEntry) isDue(now time.Time) bool { return !e.dueAt.IsZero() && !now.Before(e.dueAt) }

// nextAt returns when the queue will next do some work, or zero.
func (q *bookingQueue) nextAt() (next time.Time) {
	for _, entry := range q.entries {
		next = waiting.Earliest(next, entry.dueAt)
	}
	if next.IsZero() {
		return next
	}
	return latest(next, q.paidUntil)
}

// serve takes the entries that are due out of the queue and works on them, for about bookingPassLimit at most.
// work returns whether its time is exempt from the rate limit.
func (q *bookingQueue) serve(now time.Time, work func(fleet.ID) (isExempt bool)) {
	if now.Before(q.paidUntil) {
		return
	}
	began, exempt := time.Now(), time.Duration(0)
	for _, entry := range q.due(now) {
		workBegan := time.Now()
		q.remove(entry.id)
		isExempt := work(entry.id)
		if isExempt {
			exempt += time.Since(workBegan)
		}
		if time.Since(began) >= bookingPassLimit {
			break
		}
	}
	q.charge(now, time.Since(began)-exempt)
}

func (q *bookingQueue) charge(now time.Time, spent time.Duration) {
	earningSince := latest(q.paidUntil, now.Add(-maxSavedWork*secondsPerWorkSecond))
	q.paidUntil = earningSince.Add(spent * secondsPerWorkSecond)
}

// due returns the entries that are due, those of bookings that have lost slots first. Next comes the entry that has been due
// longest, so that none starves while nodes keep changing. Of those that one change has woken, the oldest booking is first.
func (q *bookingQueue) due(now time.Time) (due []bookingEntry) {
	for _, entry := range q.entries {
		if entry.isDue(now) {
			due = append(due, entry)
		}
	}
	slices.SortFunc(due, func(a, b bookingEntry) int {
		switch {
		case a.hasLostSlots && !b.hasLostSlots:
			return -1
		case b.hasLostSlots && !a.hasLostSlots:
			return 1
		}
		return cmp.Or(a.dueAt.Compare(b.dueAt), a.createdAt.Compare(b.createdAt), a.id.Compare(b.id))
	})
	return due
}
