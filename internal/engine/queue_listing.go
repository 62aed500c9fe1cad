package engine

import (
	"slices"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/reservation"
)

// QueueItem is an entry of the queue, or a Reservation object that waits in the same order and is not stored.
type QueueItem struct {
	*reservation.Entry
	IsObject bool
}

// Queue returns the queue as users are shown it, in its order.
func (e *Engine) Queue(view *reservation.View) []QueueItem {
	items := make([]QueueItem, 0, len(view.Queue()))
	for _, entry := range view.Queue() {
		items = append(items, QueueItem{Entry: entry})
	}
	for _, entry := range e.waitingObjects(view) {
		items = append(items, QueueItem{entry, true})
	}
	slices.SortStableFunc(items, func(a, b QueueItem) int { return a.Compare(b.Entry) })
	return items
}

func (e *Engine) waitingObjects(view *reservation.View) []*reservation.Entry {
	if e.controller == nil {
		return nil
	}
	return e.controller.Waiting(view)
}

// queuePosition returns a workload's number in [Engine.Queue], counting from 1, or 0 if it is not there.
func (e *Engine) queuePosition(view *reservation.View, id fleet.ID) int {
	entry, objects := view.Entry(id), e.waitingObjects(view)
	// An object can have the name of an entry, and then only its UID tells them apart.
	i := slices.IndexFunc(objects, func(o *reservation.Entry) bool { return o.Workload.Matches(id) })
	if i >= 0 && (entry == nil || id.UID != "") {
		entry = objects[i]
	}
	if entry == nil {
		return 0
	}
	ahead := view.Position(entry)
	for _, o := range objects {
		if o.Compare(entry) < 0 {
			ahead++
		}
	}
	return ahead + 1
}
