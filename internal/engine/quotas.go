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

const kindPod = "Pod"

func hasAdvances(snapshot *fleet.Snapshot, namespace string) bool {
	for range snapshot.Advances(namespace) {
		return true
	}
	return false
}

// vetoOverQuota is [Engine.CheckQuotas] for a reservation or a nomination that is about to be stored.
func (e *Engine) vetoOverQuota(snapshot *fleet.Snapshot, r *fleet.Reservation) error {
	if err := e.CheckQuotas(snapshot, &r.Workload, r.Advance, r.SlotCount()); err != nil {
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
