package engine

import (
	"slices"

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
	if e.controller == nil {
		return items
	}
	for _, entry := range e.controller.Waiting(view) {
		items = append(items, QueueItem{entry, true})
	}
	slices.SortStableFunc(items, func(a, b QueueItem) int { return a.Compare(b.Entry) })
	return items
}
