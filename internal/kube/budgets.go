package kube

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/feed"
)

// budget is what berth keeps of a PodDisruptionBudget.
type budget struct {
	fleet.Budget
	selector labels.Selector
	// protectsUnready says that the Eviction API charges the budget for a running pod that is not ready.
	protectsUnready bool
}

func (b budget) key() types.NamespacedName {
	return types.NamespacedName{Namespace: b.Namespace, Name: b.Name}
}

// podHealth is what decides whether a pod's budgets protect it.
type podHealth uint8

const (
	podReady podHealth = iota
	podUnready
	podPending
)

// healthOf takes a pod without a phase to be ready. Only one that was written by hand, in a file, has none.
func healthOf(p *corev1.Pod) podHealth {
	isReady := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
	switch {
	case p.Status.Phase == corev1.PodPending:
		return podPending
	case p.Status.Phase == "" || slices.ContainsFunc(p.Status.Conditions, isReady):
		return podReady
	}
	return podUnready
}

// protects follows the Eviction API, which lets a Pending pod go whatever its budget says.
func (b budget) protects(p *pod) bool {
	return (p.health == podReady || p.health == podUnready && b.protectsUnready) && b.selector.Matches(p.labels)
}

func budgetOf(b *policyv1.PodDisruptionBudget) budget {
	kept := budget{selector: selectorOf(b.Spec.Selector), Budget: fleet.Budget{
		BudgetID: fleet.BudgetID{Namespace: b.Namespace, Name: b.Name}, Version: feed.Version(b.ResourceVersion),
	}}
	// A status for an earlier spec allows nothing, as in the Eviction API.
	if b.Status.ObservedGeneration >= b.Generation {
		kept.DisruptionsAllowed = b.Status.DisruptionsAllowed
	}
	alwaysAllows := b.Spec.UnhealthyPodEvictionPolicy != nil && *b.Spec.UnhealthyPodEvictionPolicy == policyv1.AlwaysAllow
	enoughAreHealthy := b.Status.DesiredHealthy > 0 && b.Status.CurrentHealthy >= b.Status.DesiredHealthy
	kept.protectsUnready = !alwaysAllows && !enoughAreHealthy
	return kept
}

// selectorOf translates a selector. As in Kubernetes, an invalid one selects nothing.
func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	translated, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return translated
}

func sameSelector(a, b labels.Selector) bool {
	// Those that select everything and nothing both print as "".
	return a.Empty() == b.Empty() && a.String() == b.String()
}

func (c *cluster) applyBudgets(change feed.Change[budget]) {
	if change.IsBookmark() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	reselected := sets.New[string]()
	if change.Reset {
		reselected = sets.KeySet(c.budgets)
	}
	for _, b := range change.Put {
		if old, known := c.budgets[b.Namespace][b.Name]; !known || !sameSelector(old.selector, b.selector) || old.protectsUnready != b.protectsUnready {
			reselected.Insert(b.Namespace)
		}
	}
	for _, b := range change.Deleted {
		reselected.Insert(b.Namespace)
	}
	c.budgets = feed.ApplyByNamespace(c.budgets, change, budget.key)
	all := map[fleet.BudgetID]fleet.Budget{}
	for _, inNamespace := range c.budgets {
		for _, b := range inNamespace {
			all[b.BudgetID] = b.Budget
		}
	}
	c.changed(c.rematch(reselected), all)
}

// rematch finds the budgets of the pods in some namespaces anew, and returns the nodes that it touched.
func (c *cluster) rematch(namespaces sets.Set[string]) sets.Set[string] {
	touched := sets.New[string]()
	if len(namespaces) == 0 {
		return touched
	}
	for key, old := range c.pods {
		if !namespaces.Has(key.Namespace) {
			continue
		}
		if names := c.covering(old); !slices.Equal(names, old.running.Budgets) {
			p := old.clone()
			p.running.Budgets = names
			c.replacePod(old, p, touched)
		}
	}
	return touched
}

// covering returns the sorted names of the budgets that protect a pod. The caller holds mu.
func (c *cluster) covering(p *pod) (names []string) {
	for name, b := range c.budgets[p.running.Namespace] {
		if b.protects(p) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// hasSeveralBudgets reports whether the Eviction API refuses a pod outright, as it does if more than one budget selects it.
func (c *cluster) hasSeveralBudgets(p *pod) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	selecting := 0
	for _, b := range c.budgets[p.running.Namespace] {
		if b.selector.Matches(p.labels) {
			selecting++
		}
	}
	return selecting > 1 && p.health != podPending
}

// checkBudgets refuses, in the way of the Eviction API, a pod that is protected by a budget which allows no disruption.
func (c *cluster) checkBudgets(p *pod) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, name := range c.covering(p) {
		if c.budgets[p.running.Namespace][name].DisruptionsAllowed <= 0 {
			refusal := apierrors.NewTooManyRequests(fmt.Sprintf("PodDisruptionBudget %s/%s allows no more disruptions", p.running.Namespace, name), 0)
			refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause}}
			return refusal
		}
	}
	return nil
}
