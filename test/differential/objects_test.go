package differential_test

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth/berth/test/internal/harness"
)

const (
	// scenarioLabel keeps each scenario's pods on its own nodes.
	scenarioLabel = "scenario"
	appLabel      = "app"
	runtimeClass  = "sandbox"
	overhead      = "cpu=250m"
)

// epoch is the time from which the ages of pods are counted back.
var epoch = time.Now()

func (n *node) object(scenario string) *corev1.Node {
	object := harness.Node(n.name, n.allocatable...)
	object.Labels[scenarioLabel], object.Labels[corev1.LabelTopologyZone] = scenario, n.zone
	object.Spec.Unschedulable = n.cordoned
	if n.tainted {
		object.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
	}
	return object
}

func (b budget) object() *policyv1.PodDisruptionBudget {
	object := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: b.name}, Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: selectApps(b.apps...), MinAvailable: new(intstr.FromInt(b.minAvailable)),
	}}
	if b.policy != "" {
		object.Spec.UnhealthyPodEvictionPolicy = &b.policy
	}
	return object
}

func selectApps(apps ...string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: appLabel, Operator: metav1.LabelSelectorOpIn, Values: apps}}}
}

// object gets a new name each time, as a controller's replacement for a pod does.
func (p *pod) object(scenario string) *corev1.Pod {
	object := &corev1.Pod{Spec: p.resourceSpec(), ObjectMeta: metav1.ObjectMeta{
		Namespace: scenario, GenerateName: p.name + "-", Labels: map[string]string{appLabel: p.app}, Annotations: map[string]string{},
	}}
	object.Spec.PriorityClassName = p.class.name
	object.Spec.NodeSelector = map[string]string{scenarioLabel: scenario}
	p.setConstraints(&object.Spec)
	if p.claims {
		object.Labels["berth.dev/reservation"] = reservationName
	}
	if p.node != nil {
		p.setRunning(object)
	}
	return object
}

// resourceSpec returns the part of the spec that decides what the pod costs.
func (p *pod) resourceSpec() corev1.PodSpec {
	spec := corev1.PodSpec{Containers: []corev1.Container{harness.Container("app", p.requests...)}}
	if p.sidecarRequest != "" {
		sidecar := harness.Container("sidecar", p.sidecarRequest)
		sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		spec.InitContainers = append(spec.InitContainers, sidecar)
	}
	if p.initRequest != "" {
		spec.InitContainers = append(spec.InitContainers, harness.Container("init", p.initRequest))
	}
	if p.podRequest != "" {
		spec.Resources = &corev1.ResourceRequirements{Requests: harness.Resources(p.podRequest)}
	}
	if p.overhead {
		spec.RuntimeClassName, spec.Overhead = new(runtimeClass), harness.Resources(overhead)
	}
	return spec
}

func (p *pod) setConstraints(spec *corev1.PodSpec) {
	if p.hostPort != 0 {
		spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: p.hostPort, HostPort: p.hostPort}}
	}
	if p.tolerant {
		spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
	spec.Affinity = &corev1.Affinity{}
	if p.zone != "" {
		inZone := corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{p.zone}}
		spec.Affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{inZone}}},
		}}
	}
	if p.affinity != nil {
		spec.Affinity.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: p.affinity.terms()}
	}
	if p.antiAffinity != nil {
		spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: p.antiAffinity.terms()}
	}
	if p.spread != nil {
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: p.spread.topologyKey, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selectApps(p.spread.app),
		}}
	}
}

func (p *peers) terms() []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{{LabelSelector: selectApps(p.app), TopologyKey: p.topologyKey}}
}

func (p *pod) setRunning(object *corev1.Pod) {
	object.Spec.NodeName = p.node.name
	object.Annotations[harness.StartedAt] = epoch.Add(-p.age).Format(time.RFC3339)
	switch p.health {
	case ready:
	case unready:
		object.Annotations[harness.Unready] = "true"
	case starting:
		object.Annotations[harness.StaysPending] = "true"
	case succeeded:
		object.Annotations[harness.SucceedsAfter] = "0s"
	}
	if p.daemon {
		object.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "agent", UID: "agent", Controller: new(true)}}
	}
	if p.optedOut {
		object.Labels[preemptibleKey] = "false"
	}
	if p.minRuntime > 0 {
		object.Annotations[minRuntimeKey] = p.minRuntime.String()
	}
	if p.gang != "" {
		object.Labels[gangKey] = p.gang
	}
}
