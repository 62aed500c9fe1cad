package engine

import (
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/quota"
	"github.com/berth/berth/policy"
)

// QuotaRecheck is how often something that a namespace's quota keeps waiting is tried again. No target changes when a quota does.
const QuotaRecheck = time.Second

// QuotaReader knows quotas that limit a namespace across all targets. A [Source] may be one.
type QuotaReader interface {
	// QuotasOf is called on the committer, and must not wait for it.
	QuotasOf(namespace string) quota.Namespace
}

// CheckQuotas returns a [*quota.ExceededError] if the replicas of a workload, with the slots of its namespace, would be over a quota.
func (e *Engine) CheckQuotas(snapshot *fleet.Snapshot, w *fleet.Workload, advance bool, replicas int32) error {
	reader, hasQuotas := e.source.(QuotaReader)
	switch {
	case !hasQuotas:
		return nil
	case advance && w.Kind != fleet.KindGang:
		return reader.QuotasOf(w.Namespace).CheckSlots(snapshot, w, replicas)
	case (w.Kind == kindPod || w.Kind == fleet.KindGang) && hasAdvances(snapshot, w.Namespace):
		return reader.QuotasOf(w.Namespace).CheckPods(snapshot, w, replicas)
	}
	return nil
}

// CheckRequestQuotas is [Engine.CheckQuotas] for a request. A booking only has to fit beside the reservations of its time.
func (e *Engine) CheckRequestQuotas(snapshot *fleet.Snapshot, req Request) error {
	now := e.now()
	r := &fleet.Reservation{Workload: *req.Workload, Advance: req.Advance, StartsAt: req.StartsAt, ExpiresAt: req.expiry(now), Missing: req.Workload.Replicas}
	if req.books(now) {
		r.State = fleet.Booked
	}
	return e.checkQuotasOf(snapshot, r)
}

func (e *Engine) checkQuotasOf(snapshot *fleet.Snapshot, r *fleet.Reservation) error {
	w := &r.Workload
	if r.State != fleet.Booked {
		if err := e.CheckQuotas(snapshot, w, r.Advance, r.SlotCount()); err != nil {
			return err
		}
	}
	reader, hasQuotas := e.source.(QuotaReader)
	if !hasQuotas || !r.KeepsSlots() || r.State != fleet.Booked && !growsBesideBookings(snapshot, r) {
		return nil
	}
	return reader.QuotasOf(w.Namespace).CheckWindow(snapshot, w, r.SlotCount(), fleet.WindowOf(r))
}

// growsBesideBookings reports whether slots that start now are more than before, in a namespace that has a booking.
func growsBesideBookings(snapshot *fleet.Snapshot, r *fleet.Reservation) bool {
	if old := snapshot.Reservation(r.Workload.ID); old != nil && !old.IsFuture() && old.SlotCount() >= r.SlotCount() {
		return false
	}
	for other := range snapshot.Advances(r.Workload.Namespace) {
		if other.IsFuture() {
			return true
		}
	}
	return false
}

const kindPod = "Pod"

func hasAdvances(snapshot *fleet.Snapshot, namespace string) bool {
	for range snapshot.Advances(namespace) {
		return true
	}
	return false
}

// vetoOverQuota is [Engine.CheckQuotas] for a reservation or a nomination that is about to be stored.
func (e *Engine) vetoOverQuota(snapshot *fleet.Snapshot, r *fleet.Reservation) error {
	if err := e.checkQuotasOf(snapshot, r); err != nil {
		return &refusalError{policy.Rejection{Plugin: quotaPlugin, Verdict: policy.Verdict{Reason: err.Error()}}}
	}
	return nil
}

var quotaPlugin = policy.Quota().Name()

// refuseOverQuota makes a plan the refusal of a request that is over a quota, so that no victims are sought for it.
func (p *Plan) refuseOverQuota(cause error) {
	p.overQuota, p.placement.Refusal = true, cause.Error()
	p.proposal = policy.Proposal{Refusal: "nobody is evicted for a quota", Optimal: true, RetryAt: p.cycle.Now.Add(QuotaRecheck)}
}
