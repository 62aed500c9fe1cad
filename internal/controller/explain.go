package controller

import (
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/apis/v1alpha1"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/reservation"
)

// waits reports whether the object still wants something that the ledger has not granted.
func (o *object) waits(view *reservation.View, now time.Time) bool {
	return !o.deleting && !o.hasExpired(now) && !o.isGranted(view)
}

// Pending implements [engine.Controller]. An object goes by its own kind, and by that of its reservation in the ledger.
func (c *Controller) Pending(view *reservation.View, reference fleet.ID) (engine.Pending, bool) {
	for _, o := range c.watched.liveObjects() {
		asObject := o.id
		asObject.Kind = v1alpha1.Kind
		isMeant := engine.Names(reference, o.id) || engine.Names(reference, asObject)
		if !isMeant || !o.waits(view, c.Engine.Now()) {
			continue
		}
		req, blocked := c.requestOf(view, o)
		if blocked != nil {
			return engine.Pending{
				Request: engine.Request{Workload: &fleet.Workload{ID: o.id}}, CannotAsk: true,
				WaitsFor: []string{"it cannot ask for room (" + blocked.reason + "): " + blocked.message},
			}, true
		}
		return engine.Pending{Request: req}, true
	}
	return engine.Pending{}, false
}

// Waiting implements [engine.Controller].
func (c *Controller) Waiting(view *reservation.View) (entries []*reservation.Entry) {
	now := c.Engine.Now()
	for _, o := range c.watched.liveObjects() {
		if !o.waits(view, now) {
			continue
		}
		entry := &reservation.Entry{Workload: fleet.Workload{ID: o.id}, Advance: true, EnqueuedAt: o.createdAt}
		// An object that cannot ask for room is listed too, since it is Pending all the same.
		if req, _ := c.requestOf(view, o); req.Workload != nil {
			entry.Workload, entry.Terms.Gather = *req.Workload, req.Gather
		}
		entries = append(entries, entry)
	}
	return entries
}
