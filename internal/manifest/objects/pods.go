package objects

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/devices"
	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

func (r *reader) addNode(d manifest.Document) error {
	node, err := openapi.DecodeKubernetes[corev1.Node](d.JSON)
	if err != nil {
		return err
	}
	if err := checkName(node.Name); err != nil {
		return err
	}
	if node.Status.Allocatable == nil {
		node.Status.Allocatable = node.Status.Capacity
	}
	translated := kube.NodeOf(node)
	r.devices.inventory.UpdateNode(fleet.Resources{}, translated.Allocatable)
	return r.putTarget(d, node.Name, kube.ReportOf(translated, nil))
}

func (r *reader) addPod(d manifest.Document) error {
	p, err := openapi.DecodeKubernetes[corev1.Pod](d.JSON)
	if err != nil {
		return err
	}
	if !wasAdmitted(p) {
		warnOfUnknownField[corev1.Pod](r, d)
	}
	r.pods = append(r.pods, p)
	r.resolveLater(d, func() error { return r.resolvePod(d, p) })
	return r.registerNamespaced(d, &p.ObjectMeta)
}

func finished(p *corev1.Pod) bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

func (r *reader) resolvePod(d manifest.Document, p *corev1.Pod) error {
	switch {
	case finished(p):
		return nil
	case p.Spec.NodeName != "":
		return r.addBoundPod(d, p)
	case p.DeletionTimestamp != nil, r.propagated[kube.Owner{Namespace: p.Namespace, Kind: d.Kind, Name: p.Name}]:
		return nil
	}
	pending, placeable, err := r.pendingOf(d, "spec", p, 1)
	if !placeable {
		return err
	}
	if pending.admitted {
		for _, c := range pending.charges {
			c.quota.waiting = c.quota.waiting.Add(c.perPod)
		}
	}
	r.addPods(pending, p.Name)
	return nil
}

func (r *reader) addBoundPod(d manifest.Document, p *corev1.Pod) error {
	r.admit(d, "spec", p) // The pod is on a node, so it is too late for a refusal.
	report := r.reportOf(kindNode, p.Spec.NodeName)
	if report != nil && !r.forServer {
		if err := r.setPriority(d, "spec", &p.Spec); err != nil {
			return err
		}
		r.warnOfMissingClaims(d, p)
		running := r.budgets.RunningOf(p)
		running.Gang = r.podGroupOf(p).VictimGang(running.Gang)
		report.Running, r.devices.bound[running] = append(report.Running, running), devices.PodClaimsOf(p)
	} else if !r.forServer {
		r.warnings.add(missingTargets, d, "spec.nodeName", fmt.Sprintf("Node %.80q is not in the files, so pod %q takes no room", p.Spec.NodeName, p.Name))
	}
	for _, c := range r.chargesOf(p) {
		c.quota.addBound(p.Labels[kube.ReservationLabel], c.perPod)
	}
	return nil
}

// pendingOf makes one workload, of the document's kind, of a number of like pods. at is where the document has their spec.
// If the pods are not placeable, there is an error or a warning that says why.
func (r *reader) pendingOf(d manifest.Document, at string, p *corev1.Pod, replicas int32) (pending Pending, placeable bool, err error) {
	what := fleet.ID{Kind: d.Kind, Namespace: p.Namespace, Name: p.Name}.String()
	switch {
	case len(p.Spec.Containers) == 0:
		return pending, false, &openapi.FieldError{Field: at + ".containers", Reason: "is required"}
	case len(p.Spec.SchedulingGates) > 0 && !r.forServer:
		r.warnings.add(gatedPods, d, at+".schedulingGates", what+" has scheduling gates, and is left out")
		return pending, false, nil
	case len(p.Spec.SchedulingGates) > 0:
		r.warnings.add(gatedPods, d, at+".schedulingGates", what+" has scheduling gates, and waits until they are lifted, whatever the room")
	case kube.HasPodConstraints(p) || p.Spec.NodeName != "":
		r.warnings.add(schedulerRules, d, at, what+" is placed without regard to its pod affinity, topology spread, host ports, volumes or nodeName")
	}
	pending.admitted, pending.Refusal = wasAdmitted(p), r.admit(d, at, p)
	if err := r.setPriority(d, at, &p.Spec); err != nil {
		return pending, false, err
	}
	pending.charges = r.chargesOf(p)
	r.warnOfFederatedQuotas(d, p)
	if !pending.admitted {
		pending.Refusal = cmp.Or(pending.Refusal, unstatedIn(p, pending.charges))
	}
	claimed, err := r.devicesWantedBy(d, at, p, replicas)
	if err != nil {
		return pending, false, err
	}
	w := devices.WithClaimed(kube.WorkloadOf(p), claimed)
	w.Kind, w.Replicas, pending.Workload = d.Kind, replicas, w
	membership, err := kube.MembershipOf(p)
	if err != nil {
		return pending, false, &openapi.FieldError{Field: strings.TrimSuffix(at, "spec") + "metadata", Reason: err.Error()}
	}
	if membership != nil {
		w.Topology = membership.Topology
		pending.member = &gangMember{Membership: membership, document: d}
	}
	return pending, true, nil
}

// addPods adds a workload of like pods under a name.
func (r *reader) addPods(p Pending, name string) {
	p.Workload.Name = name
	p.Subject = subjectOf(p.Workload)
	r.Pending = append(r.Pending, p)
}

// subjectOf states a workload of like pods in the terms of the API.
func subjectOf(w *fleet.Workload) openapi.Subject {
	pod, placement := w.Components[0], w.Placement
	// The API adds the pods' tolerations to those of the placement by itself.
	placement.ClusterTolerations = placement.ClusterTolerations[:max(0, len(placement.ClusterTolerations)-len(pod.Tolerations))]
	if len(placement.ClusterTolerations) == 0 {
		placement.ClusterTolerations = nil
	}
	return openapi.Subject{Workload: &openapi.Workload{
		ID: openapi.ID(w.ID), Priority: w.Priority, PriorityClassName: w.PriorityClassName, PreemptionPolicy: w.PreemptionPolicy,
		Replicas: new(w.Replicas), Requests: pod.Requests, Reservation: w.Claim, Topology: w.Topology, Placement: placement,
		NodeRules: openapi.NodeRules{NodeSelector: pod.NodeSelector, NodeAffinity: openapi.NodeAffinity{Required: pod.NodeAffinity}, Tolerations: pod.Tolerations},
		Protection: openapi.Protection{
			Preemptible: new(!w.NeverEvict), MinRuntimeSeconds: w.MinRuntimeSeconds, MinReplicas: w.MinReplicas, Gang: w.Gang,
		},
		Runtime: openapi.Runtime{MaxRuntimeSeconds: w.MaxRuntimeSeconds, TerminationGracePeriodSeconds: w.GraceSeconds},
	}}
}
