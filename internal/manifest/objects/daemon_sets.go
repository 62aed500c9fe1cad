package objects

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/karmada/object"
)

// addDaemons adds a workload of one pod for each node that should have the DaemonSet's pod, and lacks it.
func (r *reader) addDaemons(c *controller) error {
	t := c.templates[0]
	pod := c.podOf(t)
	// The controller chooses the nodes by the template, before admission adds anything to it.
	nodes := r.nodesLacking(c, pod)
	if len(nodes) == 0 && !r.forServer {
		return nil
	}
	pod.Spec.NodeName = ""
	daemon, placeable, err := r.pendingOf(c.document, t.path+".spec", pod, int32(max(1, len(nodes))))
	if !placeable {
		return err
	}
	if r.forServer {
		r.warnings.add(separateParts, c.document, "", c.id().String()+" has a pod on each node, and the server is asked about one such pod")
		r.addPods(daemon.withReplicas(1), c.meta.Name)
		return nil
	}
	for _, node := range nodes {
		daemon.Targets = []string{node}
		r.addPods(daemon.withReplicas(1), c.meta.Name+":"+node)
	}
	return nil
}

// nodesLacking returns the targets that are one node, that a DaemonSet's pod selects and tolerates, and that do not have it yet.
func (r *reader) nodesLacking(c *controller, pod *corev1.Pod) (names []string) {
	affinity, eligible, clusters := nodeaffinity.GetRequiredNodeAffinity(pod), 0, 0
	for _, name := range slices.Sorted(maps.Keys(r.Reports)) {
		report := r.Reports[name]
		if len(report.Nodes) > 1 || r.reportOf(object.KindCluster, name) != nil {
			clusters++
			continue
		}
		node := fleet.Node{Name: name, Labels: report.Labels}
		if len(report.Nodes) == 1 {
			node = report.Nodes[0]
		}
		// As in kube-scheduler, a term that does not parse matches no node.
		selected, _ := affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}})
		if !selected || !fleet.Tolerates(pod.Spec.Tolerations, slices.Concat(report.Taints, node.Taints)) || pod.Spec.NodeName != "" && pod.Spec.NodeName != node.Name {
			continue
		}
		eligible++
		if !c.templates[0].nodes[node.Name] {
			names = append(names, name)
		}
	}
	switch {
	case r.forServer:
	case clusters > 0:
		r.warnings.add(daemonsLeftOut, c.document, "", fmt.Sprintf("%s is left out on the %d targets that are clusters rather than nodes", c.id(), clusters))
	case eligible == 0:
		r.warnings.add(daemonsLeftOut, c.document, "", c.id().String()+" has no pods, since it selects and tolerates no node in the files")
	}
	return names
}

// nodeOfDaemon returns the node of a DaemonSet's pod. Until the pod is bound, only its affinity names the node.
func nodeOfDaemon(p *corev1.Pod) string {
	affinity := p.Spec.Affinity
	if p.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return p.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, match := range term.MatchFields {
			if match.Operator == corev1.NodeSelectorOpIn && len(match.Values) == 1 {
				return match.Values[0]
			}
		}
	}
	return ""
}

// addDaemonTolerations adds what the DaemonSet controller does, so that its pods also run on nodes that are cordoned or in trouble.
func addDaemonTolerations(_ *field, spec *corev1.PodSpec) {
	keys := []string{corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable}
	if spec.HostNetwork {
		keys = append(keys, corev1.TaintNodeNetworkUnavailable)
	}
	for _, key := range keys {
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
	}
	addDefaultTolerations(spec)
}
