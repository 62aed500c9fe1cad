package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
)

const (
	// A queue works for one part in dutyDivisor of the time. While it is idle it saves up to maxSavedWork for a burst.
	dutyDivisor  = 10
	maxSavedWork = 2 * time.Second
	// lostSlotsHeadStart puts the search of a booking that has lost slots ahead of those that have been due for less than this.
	// If it always went first, a dozen such bookings with nowhere to go would take all of the queue's time.
	lostSlotsHeadStart = time.Minute
)

// bookingQueue is a rate-limited work queue for what bookings have to do because nodes have changed.
//
// Nodes can change all the time, and one change can concern thousands of bookings. So the limit is on the time that the work
// takes. Say that each booking takes 0.1 s. After a quiet spell the first 20 are served at once, and then one each second.
type bookingQueue struct {
	entries map[fleet.ID]bookingEntry
	// restsUntil is when the queue may work again. It lies in the past while the queue has time saved up.
	restsUntil time.Time
}

type bookingEntry struct {
	id fleet.ID
	// dueAt is zero for an entry that waits for [bookingQueue.wakeAll].
	dueAt, createdAt time.Time
	headStart        time.Duration
}

// add puts a booking in the queue. One that is there already keeps its time if that is earlier, and so its place.
func (q *bookingQueue) add(r *fleet.Reservation, dueAt time.Time, headStart time.Duration) {
	if q.entries == nil {
		q.entries = map[fleet.ID]bookingEntry{}
	}
	id := r.Workload.ID
	q.entries[id] = bookingEntry{id: id, dueAt: waiting.Earliest(q.entries[id].dueAt, dueAt), createdAt: r.CreatedAt, headStart: headStart}
}

// searchHeadStart returns how far ahead in the queue a booking's search is put.
func (s BookingStatus) searchHeadStart() time.Duration {
	if s.hasLostSlots() {
		return lostSlotsHeadStart
	}
	return 0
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
	return latest(next, q.restsUntil)
}

// serve takes the entries that are due out of the queue and works on them, for about bookingPassLimit at most.
// work returns whether its time is exempt from the rate limit.
func (q *bookingQueue) serve(now time.Time, work func(fleet.ID) (isExempt bool)) {
	if now.Before(q.restsUntil) {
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
	savingSince := latest(q.restsUntil, now.Add(-maxSavedWork*dutyDivisor))
	q.restsUntil = savingSince.Add(spent * dutyDivisor)
}

// due returns the entries that are due. The one that has been due longest, its head start included, comes first,
// so that none starves while nodes keep changing. Of those that one change has woken, the oldest booking is first.
func (q *bookingQueue) due(now time.Time) (due []bookingEntry) {
	for _, entry := range q.entries {
		if entry.isDue(now) {
			due = append(due, entry)
		}
	}
	slices.SortFunc(due, func(a, b bookingEntry) int {
		return cmp.Or(a.dueAt.Add(-a.headStart).Compare(b.dueAt.Add(-b.headStart)), a.createdAt.Compare(b.createdAt), a.id.Compare(b.id))
	})
	return due
}
