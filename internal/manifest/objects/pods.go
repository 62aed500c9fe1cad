package objects

import (
	"fmt"
	"slices"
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
	r.pods = append(r.pods, p)
	r.resolveLater(d, func() error { return r.resolvePod(d, p) })
	return r.registerNamespaced(d, &p.ObjectMeta)
}

func finished(p *corev1.Pod) bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

func (r *reader) resolvePod(d manifest.Document, p *corev1.Pod) error {
	node := p.Spec.NodeName
	switch {
	case finished(p), node == "" && p.DeletionTimestamp != nil, node != "" && r.forServer:
		return nil
	case node == "":
		return r.addPending(d, "spec", p, 1)
	}
	report := r.reportOf(kindNode, node)
	if report == nil {
		r.warnings.add(missingTargets, d, "spec.nodeName", fmt.Sprintf("Node %.80q is not in the files, so pod %q takes no room", node, p.Name))
		return nil
	}
	if err := r.applyDefaults(d, "spec", &p.Spec); err != nil {
		return err
	}
	r.warnOfMissingClaims(d, p)
	running := r.budgets.RunningOf(p)
	report.Running, r.devices.bound[running] = append(report.Running, running), devices.PodClaimsOf(p)
	return nil
}

// addPending makes one workload, of the document's kind, of a number of like pods. at is where the document has their spec.
func (r *reader) addPending(d manifest.Document, at string, p *corev1.Pod, replicas int32) error {
	what := fleet.ID{Kind: d.Kind, Namespace: p.Namespace, Name: p.Name}.String()
	switch {
	case replicas <= 0 || r.propagated[kube.Owner{Namespace: p.Namespace, Kind: d.Kind, Name: p.Name}]:
		return nil
	case len(p.Spec.Containers) == 0:
		return &openapi.FieldError{Field: at + ".containers", Reason: "is required"}
	case len(p.Spec.SchedulingGates) > 0 && !r.forServer:
		r.warnings.add(gatedPods, d, at+".schedulingGates", what+" has scheduling gates, and is left out")
		return nil
	case len(p.Spec.SchedulingGates) > 0:
		r.warnings.add(gatedPods, d, at+".schedulingGates", what+" has scheduling gates, and waits until they are lifted, whatever the room")
	case kube.HasPodConstraints(p) || p.Spec.NodeName != "":
		r.warnings.add(schedulerRules, d, at, what+" is placed without regard to its pod affinity, topology spread, host ports, volumes or nodeName")
	}
	if err := r.applyDefaults(d, at, &p.Spec); err != nil {
		return err
	}
	claimed, err := r.devicesWantedBy(d, at, p, replicas)
	if err != nil {
		return err
	}
	w := devices.WithClaimed(kube.WorkloadOf(p), claimed)
	w.Kind, w.Replicas = d.Kind, replicas
	w.Topology, err = kube.TopologyOf(p)
	if err != nil {
		return &openapi.FieldError{Field: strings.TrimSuffix(at, "spec") + "metadata", Reason: err.Error()}
	}
	r.Pending = append(r.Pending, Pending{w, subjectOf(w)})
	return nil
}

// subjectOf states a workload of like pods in the terms of the API.
func subjectOf(w *fleet.Workload) openapi.Subject {
	pod := w.Components[0]
	return openapi.Subject{Workload: &openapi.Workload{
		ID: openapi.ID(w.ID), Priority: w.Priority, PriorityClassName: w.PriorityClassName, PreemptionPolicy: w.PreemptionPolicy,
		Replicas: new(w.Replicas), Requests: pod.Requests, Reservation: w.Claim, Topology: w.Topology,
		NodeRules: openapi.NodeRules{NodeSelector: pod.NodeSelector, NodeAffinity: openapi.NodeAffinity{Required: pod.NodeAffinity}, Tolerations: pod.Tolerations},
		Protection: openapi.Protection{
			Preemptible: new(!w.NeverEvict), MinRuntimeSeconds: w.MinRuntimeSeconds, MinReplicas: w.MinReplicas, Gang: w.Gang,
		},
	}}
}

// applyDefaults fills in what an API server would have. A pod that has been through one stays as it is.
func (r *reader) applyDefaults(d manifest.Document, at string, spec *corev1.PodSpec) error {
	var requested []corev1.ResourceName
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			defaultRequestsToLimits(&containers[i].Resources, nil)
			for name := range containers[i].Resources.Requests {
				requested = append(requested, name)
			}
		}
	}
	if spec.Resources != nil {
		defaultRequestsToLimits(spec.Resources, requested)
	}
	return r.setPriority(d, at, spec)
}

// defaultRequestsToLimits uses a limit as the request where there is none, as an API server does.
// For pod-level resources, elsewhere lists those that a container requests, which are left alone.
func defaultRequestsToLimits(resources *corev1.ResourceRequirements, elsewhere []corev1.ResourceName) {
	for name, limit := range resources.Limits {
		if _, stated := resources.Requests[name]; stated || slices.Contains(elsewhere, name) {
			continue
		}
		if resources.Requests == nil {
			resources.Requests = corev1.ResourceList{}
		}
		resources.Requests[name] = limit
	}
}
