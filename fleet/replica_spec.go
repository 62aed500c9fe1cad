package fleet

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// replicaSpec is what one replica of a workload costs and which nodes it may use, worked out once for
// many targets.
type replicaSpec struct {
	cost       Resources
	components []componentSpec
	// selectsNodes is set if any component has a node selector or affinity.
	selectsNodes bool
	// ignoresLowerBounds is set where resource models only rule out what cannot fit. See [Target.modelMisfit].
	ignoresLowerBounds bool
}

// componentSpec is a component with its cost and its node rules compiled.
type componentSpec struct {
	count    int64
	cost     Resources
	rules    *NodeRules
	affinity *nodeaffinity.RequiredNodeAffinity // nil selects every node
	// isPod lets it ask for what a node does not count.
	isPod bool
}

func specOf(w *Workload) *replicaSpec {
	s := &replicaSpec{components: make([]componentSpec, 0, len(w.Components)), ignoresLowerBounds: !w.Placement.DividesByRoom()}
	for i := range w.Components {
		given := &w.Components[i]
		if given.Replicas == 0 {
			continue
		}
		c := componentSpec{count: int64(given.Replicas), cost: podCost(given.Requests), rules: &given.NodeRules, isPod: w.Kind == kindPod}
		if len(given.NodeSelector) > 0 || given.NodeAffinity != nil {
			affinity := nodeaffinity.NewRequiredNodeAffinity(given.NodeSelector, &corev1.Affinity{
				NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: given.NodeAffinity},
			})
			c.affinity, s.selectsNodes = &affinity, true
		}
		s.components = append(s.components, c)
		s.cost.accumulate(c.cost, c.count)
	}
	return s
}

func (c *componentSpec) selects(n *node) bool {
	if c.affinity == nil || n.object == nil {
		return true
	}
	// As in kube-scheduler, a term that does not parse matches no node.
	matches, _ := c.affinity.Match(n.object)
	return matches
}

// admits reports whether the pods select a node, tolerate its taints, and need nothing that it cannot promise them.
func (c *componentSpec) admits(n *node) bool {
	return Tolerates(c.rules.Tolerations, n.Taints) && c.selects(n) && c.needsUncounted(n) == ""
}

// needsUncounted names a resource that the pods need and cannot be promised on a node. See [Report.Uncounted].
func (c *componentSpec) needsUncounted(n *node) string {
	for _, name := range n.uncounted {
		if !c.isPod && c.cost.Get(name) > 0 {
			return name
		}
	}
	return ""
}

func (s *replicaSpec) selects(n *node) bool {
	return slices.ContainsFunc(s.components, func(c componentSpec) bool { return c.selects(n) })
}

// findsNodes reports whether every component accepts at least one of the nodes. That holds if no node is known.
func (s *replicaSpec) findsNodes(nodes []node, accepts func(*componentSpec, *node) bool) bool {
	if len(nodes) == 0 {
		return true
	}
components:
	for i := range s.components {
		for j := range nodes {
			if accepts(&s.components[i], &nodes[j]) {
				continue components
			}
		}
		return false
	}
	return true
}

// contains reports whether o has no more and no larger pods than s, with the same node rules.
func (s *replicaSpec) contains(o *replicaSpec) bool {
	return slices.EqualFunc(s.components, o.components, func(a, b componentSpec) bool {
		return a.count >= b.count && a.cost.Covers(b.cost) && equality.Semantic.DeepEqual(a.rules, b.rules)
	})
}

// Tolerates reports whether the tolerations cover every taint that keeps new work away.
func Tolerates(tolerations []corev1.Toleration, taints []corev1.Taint) bool {
	for i := range taints {
		if taints[i].Effect != corev1.TaintEffectPreferNoSchedule &&
			!corev1helpers.TolerationsTolerateTaint(logr.Discard(), tolerations, &taints[i], true) {
			return false
		}
	}
	return true
}
