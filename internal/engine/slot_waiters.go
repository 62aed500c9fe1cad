package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// slotWaiters makes waiters of the advance reservations that are not whole, and of those that wait
// for their victims with nobody else to ask again. It belongs to the waiting loop.
type slotWaiters struct {
	changes  SlotChanges
	known    map[fleet.ID]*slotHistory
	follower waiting.Follower[slotWaiterKey]
}

// slotWaiterKey changes whenever a reservation has to be tried afresh.
type slotWaiterKey struct {
	standing, nomination *fleet.Reservation
	usable               int32
}

// slotHistory is what the leader remembers of a reservation.
type slotHistory struct {
	usable int32
	// evictions is nil until the reservation has evicted work that sat in its slots.
	evictions atomic.Pointer[slotEvictions]
}

func (e *Engine) followSlots(s *slotWaiters, list *waiting.List, view *reservation.View, leading bool, now time.Time) {
	var keys []slotWaiterKey
	if leading {
		keys = e.slotsThatWait(s, view)
	} else {
		s.changes, s.known = SlotChanges{}, nil
	}
	s.follower.Follow(list, keys, now, func(key slotWaiterKey) *waiting.Waiter {
		if key.standing == nil {
			return e.nominatedSlotsWaiter(key.nomination)
		}
		return e.repairWaiter(key, s.known[key.standing.Workload.ID])
	})
}

func (e *Engine) slotsThatWait(s *slotWaiters, view *reservation.View) (keys []slotWaiterKey) {
	changed, known := s.changes.Advance(view.Snapshot), make(map[fleet.ID]*slotHistory, len(s.known))
	for r := range view.Advances("") {
		id := r.Workload.ID
		if !keepsItselfWhole(r) {
			// With pushed reports it is the caller who evicts, and who then asks again.
			if e.source != nil && r.State == fleet.Nominated && !r.Repairs && r.Object == nil && id.Kind != fleet.KindGang && view.Entry(id) == nil {
				keys = append(keys, slotWaiterKey{nomination: r})
			}
			continue
		}
		known[id] = s.known[id]
		if known[id] == nil {
			known[id] = &slotHistory{}
		}
		if changed(r) {
			known[id].usable = e.SlotStatus(view.Snapshot, r).Usable()
		}
		// A nomination for a new request will replace all the slots.
		nomination := view.Nomination(id)
		if nomination == nil && known[id].usable < r.SlotCount() || nomination != nil && nomination.Repairs {
			keys = append(keys, slotWaiterKey{r, nomination, known[id].usable})
		}
	}
	s.known = known
	return keys
}

// nominatedSlotsWaiter repeats the request of a nomination, so that it is granted once its victims have left.
func (e *Engine) nominatedSlotsWaiter(nomination *fleet.Reservation) *waiting.Waiter {
	entry := &reservation.Entry{Workload: nomination.Workload, Advance: true}
	if nomination.Terms != nil {
		entry.Terms = *nomination.Terms
	}
	stillNominated := func(view *reservation.View, req Request) error {
		if view.Nomination(req.Workload.ID) != nomination {
			return waiting.ErrStale
		}
		return checkReplaceable(view, req)
	}
	entry.Terms.Gather = false
	w := e.Waiter(storedRequest(entry), nomination.CreatedAt)
	w.Try = func(ctx context.Context, attempt waiting.Attempt) (waiting.Result, error) {
		decision, err := e.tryRequest(ctx, attempt.Snapshot, requestOf(attempt.Snapshot, entry), stillNominated)
		if err != nil {
			return waiting.Result{}, err
		}
		return ResultOf(decision)
	}
	return w
}

// repairWaiter has waited since the reservation was made, so it goes before newer work of its priority.
func (e *Engine) repairWaiter(key slotWaiterKey, history *slotHistory) *waiting.Waiter {
	repair := &slotRepair{Engine: e, standing: key.standing, history: history}
	req := storedRequest(repair.entry())
	req.Workload.Replicas = 1 // Any one slot is progress.
	w := e.Waiter(req, key.standing.CreatedAt)
	// A search for this request would be content with a slot that the reservation has already.
	w.Try, w.CannotFitOn = repair.try, nil
	// Stranded slots can come back without free room: by a recall or a preemption, or because whoever sat in them has left.
	mayEvictInItsSlots := key.usable < replicasOf(key.standing.Assignments)
	if key.nomination == nil && !mayEvictInItsSlots && req.Workload.Topology.Required == "" {
		// Under another kind, the waiting loop's bound does not count the slots that it has as room for it.
		// The filters still see the real kind, so that its own slots are no peers to keep away from.
		w.Workload = new(*w.Workload)
		w.Workload.Kind = "Slot"
	}
	return w
}
