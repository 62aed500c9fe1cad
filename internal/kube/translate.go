package kube

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/devices"
	"github.com/berth/berth/internal/feed"
)

const (
	// KindPod is the kind of a pod's workload.
	KindPod = "Pod"
	// ReservationLabel names the advance reservation that a pod claims.
	ReservationLabel = "berth.dev/reservation"
)

// WorkloadOf translates a pod.
func WorkloadOf(p *corev1.Pod) *fleet.Workload {
	rules := fleet.NodeRules{NodeSelector: p.Spec.NodeSelector, Tolerations: p.Spec.Tolerations}
	if affinity := p.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		rules.NodeAffinity = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	w := &fleet.Workload{
		ID:                fleet.ID{Kind: KindPod, Namespace: cmp.Or(p.Namespace, corev1.NamespaceDefault), Name: p.Name, UID: string(p.UID)},
		Priority:          corev1helpers.PodPriority(p),
		PriorityClassName: p.Spec.PriorityClassName,
		PreemptionPolicy:  corev1.PreemptLowerPriority,
		Replicas:          1,
		Components:        []fleet.Component{{Replicas: 1, Requests: RequestsOf(p), NodeRules: rules}},
		// A node that was pushed as totals has its taints on the target.
		Placement:  fleet.Placement{ClusterTolerations: p.Spec.Tolerations},
		Claim:      p.Labels[ReservationLabel],
		Protection: protectionOf(p),
		Runtime:    runtimeOf(p),
		Version:    feed.Version(p.ResourceVersion),
	}
	if p.Spec.PreemptionPolicy != nil {
		w.PreemptionPolicy = *p.Spec.PreemptionPolicy
	}
	return w
}

// RequestsOf returns what a pod takes on its node, as kube-scheduler counts it.
func RequestsOf(p *corev1.Pod) fleet.Resources {
	return fleet.ResourcesOf(resourcehelper.PodRequests(p, resourcehelper.PodResourcesOptions{
		UseStatusResources: true,
		InPlacePodLevelResourcesVerticalScalingEnabled: true,
	}))
}

// NodeOf translates a node. A cordon becomes the taint that stands for it.
func NodeOf(n *corev1.Node) fleet.Node {
	taints := n.Spec.Taints
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	if n.Spec.Unschedulable && !slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&cordon) }) {
		taints = append(slices.Clone(taints), cordon)
	}
	return fleet.Node{Name: n.Name, Labels: n.Labels, Taints: taints, Allocatable: fleet.ResourcesOf(n.Status.Allocatable)}
}

// ReportOf returns the report of a target that is one node.
func ReportOf(node fleet.Node, running []*fleet.Running) *fleet.Report {
	return &fleet.Report{Labels: node.Labels, Nodes: []fleet.Node{node}, Running: running}
}

// pod is what berth keeps of a pod. It is immutable.
type pod struct {
	// running has no Node until the pod is bound.
	running *fleet.Running
	version uint64
	labels  labelSet
	owner   unique.Handle[Owner]
	claims  *devices.PodClaims
	// member is nil unless the pod names a gang.
	member *gangMember
	// pending and constraints are set until the pod is bound.
	pending     *fleet.Workload
	constraints *podConstraints
	// optOut is set if the pod has opted out of preemption, and says how.
	optOut unique.Handle[string]
	// sparedUntil is when to try again to evict a pod whose eviction was refused, in Unix seconds.
	sparedUntil int64
	// ownRuntime is what the pod itself declares. Its Job may shorten that.
	ownRuntime int32
	conflicts  conflicts
	health     podHealth
	// specUnknown is set for a pod of a pushed report, whose labels and spec are not known.
	specUnknown bool
	// unschedulable is set while the scheduler reports that it has found no node, and rejected if berth was a reason.
	unschedulable, rejected bool
	// gated says that the pod has a scheduling gate, and so is not there for the scheduler yet.
	gated bool
}

// startOf goes by the binding until the kubelet has said more. From its creation, a pod that has waited long would seem to have overrun.
func startOf(p *corev1.Pod) time.Time {
	if p.Status.StartTime != nil {
		return p.Status.StartTime.UTC()
	}
	for _, c := range p.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionTrue && !c.LastTransitionTime.IsZero() {
			return c.LastTransitionTime.UTC()
		}
	}
	return p.CreationTimestamp.UTC()
}

func podOf(p *corev1.Pod) *pod {
	w := WorkloadOf(p)
	kept := &pod{
		running: &fleet.Running{
			ID: w.ID, Priority: w.Priority, PriorityClassName: w.PriorityClassName, Claim: w.Claim,
			Replicas: 1, Requests: w.Components[0].Requests, Node: p.Spec.NodeName, StartTime: startOf(p),
			Terminating: p.DeletionTimestamp != nil, Protection: w.Protection, Runtime: w.Runtime,
		},
		ownRuntime: w.MaxRuntimeSeconds,
		version:    w.Version, labels: labelSetOf(p.Labels), conflicts: conflictsOf(p), health: healthOf(p), owner: unique.Make(controllerOf(p)),
	}
	if w.NeverEvict {
		kept.optOut = unique.Make(optOutOf(p))
	}
	if p.DeletionTimestamp != nil {
		kept.running.GraceEndsAt = p.DeletionTimestamp.UTC()
	}
	kept.claims, kept.member = devices.PodClaimsOf(p), gangMemberOf(p, w)
	if until, err := time.Parse(time.RFC3339, p.Annotations[sparedAnnotation]); err == nil {
		// As a minimum runtime it ends by itself, and tells preemptors when to try again.
		kept.sparedUntil = until.Unix()
		kept.running.MinRuntimeSeconds = max(w.MinRuntimeSeconds, wholeSeconds(until.Sub(kept.running.StartTime)))
	}
	if p.Spec.NodeName == "" {
		kept.pending, kept.constraints = w, constraintsOf(p, w.Namespace)
		kept.gated = len(p.Spec.SchedulingGates) > 0
		for _, c := range p.Status.Conditions {
			if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
				kept.unschedulable, kept.rejected = true, strings.Contains(c.Message, reasonPrefix)
			}
		}
	}
	return kept
}

func (p *pod) key() types.NamespacedName { return keyOf(p.running.ID) }

func keyOf(id fleet.ID) types.NamespacedName {
	return types.NamespacedName{Namespace: id.Namespace, Name: id.Name}
}

// waits reports whether the pod still wants a node.
func (p *pod) waits() bool { return p.pending != nil && !p.running.Terminating }
