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
		queue.add(r, time.Time{}, true)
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
		queue.add(records[id], time.Time{}, true)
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
