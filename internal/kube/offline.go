package kube

import (
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/fleet"
)

// Budgets translates pods and disruption budgets that come from a file rather than a watch.
// The zero value has none.
type Budgets struct{ cluster cluster }

// Add takes in a budget, and returns its translation.
func (b *Budgets) Add(pdb *policyv1.PodDisruptionBudget) fleet.Budget {
	if b.cluster.budgets == nil {
		b.cluster.budgets = map[string]map[string]budget{}
	}
	if b.cluster.budgets[pdb.Namespace] == nil {
		b.cluster.budgets[pdb.Namespace] = map[string]budget{}
	}
	added := budgetOf(pdb)
	b.cluster.budgets[pdb.Namespace][pdb.Name] = added
	return added.Budget
}

// RunningOf translates a bound pod, with the budgets that cover it.
func (b *Budgets) RunningOf(p *corev1.Pod) *fleet.Running {
	kept := podOf(p)
	kept.running.Budgets = b.cluster.covering(kept)
	return kept.running
}

// HasPodConstraints reports whether a pod has rules that only kube-scheduler enforces, apart from its resource claims.
func HasPodConstraints(p *corev1.Pod) bool {
	t := constraintsOf(p, p.Namespace)
	return t.conflicts&^resourceClaims != 0 || len(t.affinity)+len(t.antiAffinity) > 0
}

// Membership is what a pod says about its gang.
type Membership struct {
	// Gang has the name under which a server reserves for the gang.
	Gang types.NamespacedName
	GangTerms
	// PodGroup gives the size if the pod states none. Its name is empty if the pod names no PodGroup.
	PodGroup PodGroupID
	// OwnedByJob says that a Job's parallelism gives the size if nothing else does.
	OwnedByJob bool
	// BoundByBerth is false for a pod that waits, and for one that was bound in another way.
	BoundByBerth bool
	CreatedAt    time.Time
}

// MembershipOf returns nil for a pod that names no gang. If a key of the gang cannot be read, the error names it, and the result has the rest.
func MembershipOf(p *corev1.Pod) (*Membership, error) {
	m := gangMemberOf(p, WorkloadOf(p))
	if m == nil {
		return nil, nil
	}
	membership := &Membership{
		Gang: m.gang, GangTerms: m.GangTerms, PodGroup: m.podGroup,
		OwnedByJob: m.job != "", BoundByBerth: m.boundByBerth, CreatedAt: m.createdAt,
	}
	if m.fault != "" {
		return membership, errors.New(m.fault)
	}
	return membership, nil
}

// HasCommonSize reports whether the size is one for all pods with the gang's name, rather than one for each Job.
func (m *Membership) HasCommonSize() bool { return m.Size > 0 || m.PodGroup.Name != "" }

// QuotaCounts reports whether the scopes of a quota take in a pod of its namespace.
func QuotaCounts(q *corev1.ResourceQuota, p *corev1.Pod) bool {
	hasDeadline := p.Spec.ActiveDeadlineSeconds != nil
	requests := RequestsOf(p)
	isBestEffort := requests.Get("cpu") == 0 && requests.Get("memory") == 0
	holds := map[corev1.ResourceQuotaScope]bool{
		corev1.ResourceQuotaScopeTerminating: hasDeadline, corev1.ResourceQuotaScopeNotTerminating: !hasDeadline,
		corev1.ResourceQuotaScopeBestEffort: isBestEffort, corev1.ResourceQuotaScopeNotBestEffort: !isBestEffort,
	}
	return !slices.ContainsFunc(resourceQuotaOf(q).scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool {
		if scope.ScopeName == corev1.ResourceQuotaScopePriorityClass {
			return !scopeCovers(scope, p.Spec.PriorityClassName)
		}
		return !holds[scope.ScopeName]
	})
}

// ResourceListOf is the reverse of [fleet.ResourcesOf].
func ResourceListOf(resources fleet.Resources) (list corev1.ResourceList) {
	// Both types have the same JSON, and only that says in which unit each amount is kept. Neither step can fail.
	encoded, _ := resources.MarshalJSON()
	_ = json.Unmarshal(encoded, &list)
	return list
}
