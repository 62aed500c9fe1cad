package karmada

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/feed"
	"github.com/berth/berth/internal/karmada/object"
)

// A FederatedResourceQuota limits what the bindings of a namespace place in the whole fleet. Karmada's
// webhook adds each write that it admits to status.overallUsed, so the holds of writes are counted
// there. berth adds the nominations, of which Karmada knows nothing: with a quota of 8 CPU and
// a nominee of 6, another binding of 4 is denied, or the nominee's victims would have left in vain.
//
// No object says whether the quotas are enforced, which is a feature gate of that webhook. So the
// watch only tells when to ask, and a binding is refused only if a rehearsal with that usage is.

const (
	// anyPriority makes every nomination count against a quota.
	anyPriority = math.MinInt32
	// noPriority makes none count, since no PriorityClass is so high.
	noPriority = math.MaxInt32
)

var quotaResource = schema.GroupVersionResource{Group: policyGroup, Version: "v1alpha1", Resource: "federatedresourcequotas"}

type federatedQuota struct {
	namespace, name string
	limits, used    fleet.Resources
}

func (q federatedQuota) key() types.NamespacedName {
	return types.NamespacedName{Namespace: q.namespace, Name: q.name}
}

// quotas are the FederatedResourceQuotas that have an overall limit.
type quotas struct {
	mu          sync.RWMutex
	byNamespace map[string]map[string]federatedQuota
}

func (s *Source) quotaFeed() *feed.Feed {
	return feed.New(s.dynamic.Resource(quotaResource), feed.Config[*unstructured.Unstructured, federatedQuota]{
		Name: quotaResource.Resource, Example: &unstructured.Unstructured{}, Convert: quotaOf, Apply: s.quotas.apply, Logger: s.log,
		Optional: s.metrics.optional(quotaResource.GroupResource(),
			"reservations do not count against quotas, and a binding over its quota is held room until Karmada has denied it, and can take a nominee's quota"),
	})
}

func quotaOf(u *unstructured.Unstructured) federatedQuota {
	q := federatedQuota{namespace: u.GetNamespace(), name: u.GetName()}
	read, err := convert[struct {
		Spec struct {
			Overall corev1.ResourceList `json:"overall"`
		} `json:"spec"`
		Status struct {
			OverallUsed corev1.ResourceList `json:"overallUsed"`
		} `json:"status"`
	}](u)
	if err == nil { // One that cannot be read is left to Karmada.
		q.limits, q.used = fleet.ResourcesOf(read.Spec.Overall), fleet.ResourcesOf(read.Status.OverallUsed)
	}
	return q
}

func (q *quotas) apply(change feed.Change[federatedQuota]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.byNamespace = feed.ApplyByNamespace(q.byNamespace, change, federatedQuota.key)
}

func (q *quotas) existIn(namespace string) bool {
	q.mu.RLock()
	defer q.mu.RUnlock()
	return len(q.byNamespace[namespace]) > 0
}

// lookExceeded reports whether more usage seems to take a namespace beyond a quota.
func (q *quotas) lookExceeded(namespace string, more fleet.Resources) bool {
	q.mu.RLock()
	defer q.mu.RUnlock()
	for _, quota := range q.byNamespace[namespace] {
		total := quota.used.Add(more)
		for resource, limit := range quota.limits.All() {
			if total.Get(resource) > limit {
				return true
			}
		}
	}
	return false
}

// quotaUsage returns what a placement counts against a quota. Karmada counts requests and no pod
// slots, and all the components once for each cluster, whatever replicas it has there.
func (b *binding) quotaUsage(placement []fleet.Assignment) (usage fleet.Resources) {
	for _, c := range b.Spec.Components {
		if c.ReplicaRequirements != nil {
			usage = usage.Add(fleet.ResourcesOf(c.ReplicaRequirements.ResourceRequest).Times(int64(max(0, c.Replicas))))
		}
	}
	if len(b.Spec.Components) > 0 || b.Spec.ReplicaRequirements == nil {
		return withoutZeros(usage.Times(int64(len(placement))))
	}
	var replicas int64
	for _, a := range placement {
		replicas += int64(a.Replicas)
	}
	return withoutZeros(fleet.ResourcesOf(b.Spec.ReplicaRequirements.ResourceRequest).Times(replicas))
}

func withoutZeros(r fleet.Resources) fleet.Resources {
	return r.Without(func(name string) bool { return r.Get(name) == 0 })
}

// sharesQuota reports whether another binding counts against the same quotas as b.
func (b *binding) sharesQuota(other fleet.ID) bool {
	return b.id().Kind == object.KindBinding && other.Kind == object.KindBinding && other.Namespace == b.id().Namespace && other != b.id()
}

// quotaPromised returns what the other nominees of b's namespace, from a priority up, have yet to take.
// It leaves out the nominations that are among b's victims.
func (s *Source) quotaPromised(b *binding, priority int32, victims []fleet.Victim) (promised fleet.Resources) {
	for r := range s.engine.Latest().Nominations() {
		cancels := func(v fleet.Victim) bool { return v.Fate == fleet.CancelNomination && v.ID == r.Workload.ID }
		if !b.sharesQuota(r.Workload.ID) || r.Workload.Priority < priority || slices.ContainsFunc(victims, cancels) {
			continue
		}
		if nominee, _ := s.watched.binding(r.Workload.ID); nominee != nil {
			promised = promised.Add(nominee.quotaUsage(r.Assignments).Sub(nominee.quotaUsage(nominee.placed())))
		}
	}
	return withoutZeros(promised)
}

// quotaFreedBy returns what the victims in b's namespace have yet to give back.
func (s *Source) quotaFreedBy(b *binding, victims []fleet.Victim) (freed fleet.Resources) {
	for _, e := range s.evictionsOf(victims) {
		if victim := e.victim; b.sharesQuota(victim.id()) {
			freed = freed.Add(victim.quotaUsage(victim.placed()).Sub(e.quotaUsageLeft()))
		}
	}
	return withoutZeros(freed)
}

// quotaUsageLeft returns what the victim counts against a quota once it is evicted.
func (e eviction) quotaUsageLeft() fleet.Resources {
	after := e.victim.Spec
	after.Clusters = e.left
	return e.victim.quotaUsage(after.Assignments())
}

// knownQuotaRefusal returns how a placement exceeds a quota, or nil. Only nominees that b could not preempt count.
func (s *Source) knownQuotaRefusal(ctx context.Context, stored, b *binding, after []fleet.Assignment) *refusalError {
	if b.id().Kind != object.KindBinding || !s.quotas.existIn(b.id().Namespace) {
		return nil
	}
	usage, before := b.quotaUsage(after), stored.quotaUsage(stored.placed())
	if before.Covers(usage) {
		return nil
	}
	promised := s.quotaPromised(b, b.workload.Priority, nil)
	// A nominee was admitted with the others counted, so it does not wait for those that came later.
	if s.engine.Latest().Nomination(b.id()) != nil {
		promised = fleet.Resources{}
	}
	if !s.quotas.lookExceeded(b.id().Namespace, usage.Sub(before).Add(promised)) {
		return nil
	}
	denial, _ := s.rehearseUsage(ctx, b, after, usage.Add(promised))
	if !deniedForQuota(denial) {
		return nil
	}
	return quotaRefusal(denial, promised)
}

// rehearseUsage asks whether a binding could have a usage, by making it one replica that requests all of it.
func (s *Source) rehearseUsage(ctx context.Context, b *binding, after []fleet.Assignment, usage fleet.Resources) (*metav1.Status, error) {
	var spec struct {
		Clusters []object.TargetCluster `json:"clusters"`
		// Components is written as null, which removes them.
		Components          []object.Component `json:"components"`
		ReplicaRequirements struct {
			ResourceRequest fleet.Resources `json:"resourceRequest"`
		} `json:"replicaRequirements"`
	}
	spec.Clusters, spec.ReplicaRequirements.ResourceRequest = []object.TargetCluster{{Name: after[0].Target, Replicas: 1}}, usage
	return rehearse(ctx, s, b.id(), spec)
}

func quotaRefusal(denial *metav1.Status, promised fleet.Resources) *refusalError {
	refusal := refusalOf(denial)
	if !promised.IsZero() {
		refusal.message += fmt.Sprintf(" That counts %s that is kept for preemptors in its namespace.", promised)
	}
	return refusal
}
