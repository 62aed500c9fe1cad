package kube

import (
	"maps"
	"slices"
	"sync"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/feed"
	"github.com/berth/berth/internal/quota"
)

const (
	reasonQuotaReserved = "QuotaReserved"
	quotaIsReserved     = reasonPrefix + "reservations of the namespace hold the rest of its quota"
)

// clusterQuotas is a cluster's ResourceQuotas, with what it takes to count slots against them. It has
// a lock of its own, since the committer reads it and must not wait for the cluster's.
type clusterQuotas struct {
	mu     sync.Mutex
	quotas map[string]map[string]resourceQuota
	usage  map[string]*namespaceUsage
}

// namespaceUsage is the pods of one namespace that are not terminating.
type namespaceUsage struct {
	// byClass adds them up by priority class. It counts where a quota's status lags behind the pod watch.
	byClass map[string]fleet.Resources
	// users are those that claim a reservation, or wait.
	users map[string]*pod
}

type resourceQuota struct {
	name string
	fleet.Quota
	scopes []corev1.ScopedResourceSelectorRequirement
}

func resourceQuotaOf(q *corev1.ResourceQuota) resourceQuota {
	kept := resourceQuota{
		name:  q.Name,
		Quota: fleet.Quota{Namespace: q.Namespace, Hard: fleet.ResourcesOf(q.Spec.Hard), Used: fleet.ResourcesOf(q.Status.Used)},
	}
	for _, scope := range q.Spec.Scopes {
		kept.scopes = append(kept.scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	if q.Spec.ScopeSelector != nil {
		kept.scopes = append(kept.scopes, q.Spec.ScopeSelector.MatchExpressions...)
	}
	return kept
}

func (q resourceQuota) key() types.NamespacedName {
	return types.NamespacedName{Namespace: q.Namespace, Name: q.name}
}

// limits returns what the quota allows when nothing is used.
func (q resourceQuota) limits() fleet.Resources {
	unused := fleet.Quota{Hard: q.Hard}
	return unused.Left(fleet.Resources{})
}

// covers reports whether the scopes take in a slot of a priority class. A slot counts as a pod that has requests and no deadline.
func (q resourceQuota) covers(priorityClassName string) bool {
	return !slices.ContainsFunc(q.scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool {
		return !scopeCovers(scope, priorityClassName)
	})
}

func scopeCovers(scope corev1.ScopedResourceSelectorRequirement, class string) bool {
	if scope.ScopeName != corev1.ResourceQuotaScopePriorityClass {
		return scope.ScopeName == corev1.ResourceQuotaScopeNotTerminating || scope.ScopeName == corev1.ResourceQuotaScopeNotBestEffort
	}
	switch scope.Operator {
	case corev1.ScopeSelectorOpIn:
		return slices.Contains(scope.Values, class)
	case corev1.ScopeSelectorOpNotIn:
		return !slices.Contains(scope.Values, class)
	case corev1.ScopeSelectorOpExists:
		return class != ""
	case corev1.ScopeSelectorOpDoesNotExist:
	}
	return class == ""
}

// forReport returns the quota as a member cluster's report has it, for all priority classes or for a list of them.
//
// applies is false if the quota covers no ordinary pod, or if no list can say which classes it covers. So a quota for
// the classes "In [a, b]" and "NotIn [b]" applies to a, while one with only "NotIn [b]" is left to the member cluster.
func (q resourceQuota) forReport() (quota fleet.Quota, applies bool) {
	quota = q.Quota
	hasClassScope := false
	for _, scope := range q.scopes {
		if scope.ScopeName != corev1.ResourceQuotaScopePriorityClass {
			continue
		}
		hasClassScope = true
		if scope.Operator == corev1.ScopeSelectorOpIn {
			quota.PriorityClassNames = slices.DeleteFunc(slices.Clone(scope.Values), func(class string) bool { return !q.covers(class) })
		}
	}
	if hasClassScope {
		return quota, len(quota.PriorityClassNames) > 0
	}
	return quota, q.covers("")
}

// hasOnlyClassScopes reports whether berth can tell from a pod's priority class alone that the quota counts it.
func (q resourceQuota) hasOnlyClassScopes() bool {
	return !slices.ContainsFunc(q.scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool {
		return scope.ScopeName != corev1.ResourceQuotaScopePriorityClass
	})
}

func (c *cluster) watchQuotas(client kubernetes.Interface, log *zap.Logger) {
	c.quotas = &clusterQuotas{usage: map[string]*namespaceUsage{}}
	c.feeds = append(c.feeds, feed.New(client.CoreV1().ResourceQuotas(corev1.NamespaceAll), feed.Config[*corev1.ResourceQuota, resourceQuota]{
		Name: "resourcequotas", Example: &corev1.ResourceQuota{}, Convert: resourceQuotaOf, Apply: c.quotas.apply, Logger: log,
		Optional: &feed.Optional{Consequence: "reservations do not count against quotas"},
	}))
}

func (q *clusterQuotas) apply(change feed.Change[resourceQuota]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.quotas = feed.ApplyByNamespace(q.quotas, change, resourceQuota.key)
}

// replacePod counts a pod in place of its earlier version. Either may be nil. A member cluster has no clusterQuotas, and counts nothing.
func (q *clusterQuotas) replacePod(old, p *pod) {
	if q == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if old != nil && !old.running.Terminating {
		q.removePod(old)
	}
	if p != nil && !p.running.Terminating {
		q.addPod(p)
	}
}

func (q *clusterQuotas) addPod(p *pod) {
	r := p.running
	if q.usage[r.Namespace] == nil {
		q.usage[r.Namespace] = &namespaceUsage{map[string]fleet.Resources{}, map[string]*pod{}}
	}
	usage := q.usage[r.Namespace]
	usage.byClass[r.PriorityClassName] = usage.byClass[r.PriorityClassName].Add(fleet.CostOf(r))
	if r.Claim != "" || p.waits() {
		usage.users[r.Name] = p
	}
}

func (q *clusterQuotas) removePod(p *pod) {
	r := p.running
	usage := q.usage[r.Namespace]
	usage.byClass[r.PriorityClassName] = usage.byClass[r.PriorityClassName].Sub(fleet.CostOf(r))
	delete(usage.users, r.Name)
	if usage.byClass[r.PriorityClassName].Get(fleet.Pods) == 0 {
		delete(usage.byClass, r.PriorityClassName)
	}
	if len(usage.byClass) == 0 {
		delete(q.usage, r.Namespace)
	}
}

func (q *clusterQuotas) waitingClaimants() (pods []*pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, usage := range q.usage {
		for _, p := range usage.users {
			if p.waits() && p.running.Claim != "" {
				pods = append(pods, p)
			}
		}
	}
	return pods
}

// QuotasOf implements [engine.QuotaReader].
func (s *Source) QuotasOf(name string) quota.Namespace {
	q, namespace := s.cluster.quotas, quota.Namespace{Name: name}
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.quotas[name]) == 0 {
		return namespace
	}
	usage := q.usage[name]
	if usage == nil {
		usage = &namespaceUsage{}
	}
	for _, quotaName := range slices.Sorted(maps.Keys(q.quotas[name])) {
		kept := q.quotas[name][quotaName]
		var seen fleet.Resources
		for class, cost := range usage.byClass {
			if kept.covers(class) && kept.hasOnlyClassScopes() {
				seen = seen.Add(cost)
			}
		}
		namespace.Quotas = append(namespace.Quotas, quota.Quota{Name: "ResourceQuota " + quotaName, Hard: kept.limits(), Left: kept.Left(seen), Applies: kept.covers})
	}
	for _, p := range usage.users {
		r := p.running
		namespace.Users = append(namespace.Users, quota.User{ID: r.ID, Claim: r.Claim, PriorityClassName: r.PriorityClassName, Cost: fleet.CostOf(r), Waits: p.waits()})
	}
	return namespace
}

// warnOfReservedQuota tells a pod that it must wait because slots count against its quota.
func (s *Source) warnOfReservedQuota(id fleet.ID, exceeded error) {
	s.warn(id, reasonQuotaReserved, "The pod waits for its namespace's quota: "+exceeded.Error()+". Let it claim a reservation, or shrink one")
}
