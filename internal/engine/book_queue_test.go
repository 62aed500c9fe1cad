package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
)

func TestABookingQueueWorksATenthOfTheTimeAndStarvesNobody(t *testing.T) {
	const bookings, cost = 50, 100 * time.Millisecond
	began := time.Date(2030, 1, 8, 9, 0, 0, 0, time.UTC)
	var queue bookingQueue
	records := map[fleet.ID]*fleet.Reservation{}
	for i := range bookings {
		r := &fleet.Reservation{Workload: fleet.Workload{ID: jobID(fmt.Sprint("run-", i))}, CreatedAt: began.Add(time.Duration(i))}
		records[r.Workload.ID] = r
		queue.add(r, time.Time{}, 0)
	}

	// A node changes ten times a second for a minute. The test charges each search itself, so that it need not take that long.
	searches, searched := 0, map[fleet.ID]bool{}
	for now := began; now.Before(began.Add(time.Minute)); now = now.Add(cost) {
		queue.wakeAll(now)
		if queue.nextAt().After(now) {
			queue.serve(now, func(id fleet.ID) bool {
				t.Fatalf("%s is served although the queue has used up its time", id)
				return false
			})
			continue
		}
		id := queue.due(now)[0].id
		queue.remove(id)
		queue.add(records[id], time.Time{}, 0)
		queue.charge(now, cost)
		searches++
		searched[id] = true
	}
	if want := int((maxSavedWork + time.Minute/10) / cost); searches != want {
		t.Errorf("there were %d searches, want %d", searches, want)
	}
	if len(searched) != bookings {
		t.Errorf("%d bookings had a search, want all %d", len(searched), bookings)
	}
}

func TestBookingsThatHaveLostSlotsGoFirstButStarveNobody(t *testing.T) {
	const cost = 100 * time.Millisecond
	began, lostItsSlot := time.Date(2030, 1, 8, 9, 0, 0, 0, time.UTC), BookingStatus{Size: 1}
	bookingOf := func(id fleet.ID) *fleet.Reservation { return &fleet.Reservation{Workload: fleet.Workload{ID: id}} }
	var queue bookingQueue
	queue.add(bookingOf(jobID("blocked")), began, 0)
	for i := range 30 {
		queue.add(bookingOf(jobID(fmt.Sprint("lost-", i))), began, lostItsSlot.searchHeadStart())
	}

	searches := 0
	for now := began; now.Before(began.Add(2 * lostSlotsHeadStart)); now = now.Add(cost) {
		if queue.nextAt().After(now) {
			continue
		}
		id := queue.due(now)[0].id
		if id == jobID("blocked") {
			if searches < 30 {
				t.Errorf("it was served after only %d of the 30 that have lost slots", searches)
			}
			return
		}
		queue.remove(id)
		queue.add(bookingOf(id), now.Add(lostSlotsRetry), lostItsSlot.searchHeadStart())
		queue.charge(now, cost)
		searches++
	}
	t.Errorf("the booking with a pod in its way was not served, beside %d searches for the others", searches)
}
