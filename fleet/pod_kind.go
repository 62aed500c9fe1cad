package fleet

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// podKind is what one pass of first-fit has learned about pods with the same cost and the
// same node rules. Room only shrinks during a pass, so a node that could not take one such
// pod will not take the next. Without this, 5,000 like pods that each fill a node would
// look at 12 million nodes.
type podKind struct {
	cost      Resources
	component *componentSpec
	// firstNode is the first node that may still take such a pod.
	firstNode int
	// fitsAlone is how many the nodes would take if there were no holds, or -1 until that is needed.
	fitsAlone int64
}

// podKinds finds a kind by a hash of its cost. A nil map remembers nothing.
type podKinds map[int64][]*podKind

// maxKindsPerCost keeps the lookup short where many pods of one size each have their own
// node rules. Further kinds are not remembered, which costs time and changes no result.
const maxKindsPerCost = 16

// find returns the kind of a component's pods that are charged a cost, or nil if it is not remembered.
func (kinds podKinds) find(c *componentSpec, cost Resources) *podKind {
	if kinds == nil {
		return nil
	}
	var hash int64
	for _, a := range cost.amounts {
		hash = hash*1_000_003 + a.value
	}
	for _, kind := range kinds[hash] {
		if kind.cost.Equal(cost) && kind.component.cost.Equal(c.cost) && sameNodeRules(kind.component.rules, c.rules) {
			return kind
		}
	}
	if len(kinds[hash]) == maxKindsPerCost {
		return nil
	}
	kind := &podKind{cost: cost, component: c, fitsAlone: -1}
	kinds[hash] = append(kinds[hash], kind)
	return kind
}

func sameNodeRules(a, b *NodeRules) bool {
	return maps.Equal(a.NodeSelector, b.NodeSelector) &&
		slices.EqualFunc(a.Tolerations, b.Tolerations, func(x, y corev1.Toleration) bool { return x.MatchToleration(&y) }) &&
		(a.NodeAffinity == b.NodeAffinity || reflect.DeepEqual(a.NodeAffinity, b.NodeAffinity))
}

// distinct returns the first batch of each kind.
func distinct(batches []*podBatch) []*podBatch {
	kinds, seen := podKinds{}, map[*podKind]bool{}
	var firsts []*podBatch
	for _, p := range batches {
		if kind := kinds.find(p.component, p.cost); kind == nil || !seen[kind] {
			seen[kind] = true
			firsts = append(firsts, p)
		}
	}
	return firsts
}
