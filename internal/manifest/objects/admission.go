package objects

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"

	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

// wasAdmitted reports whether a pod comes from an API server. A LimitRange or a quota that was made later does not change it.
func wasAdmitted(p *corev1.Pod) bool { return p.UID != "" || !p.CreationTimestamp.IsZero() }

// admit fills in what an API server would have, in the order in which it does. at is where the document
// has the pod's spec. The result says why the server would refuse the pod, or is empty.
func (r *reader) admit(d manifest.Document, at string, p *corev1.Pod) (refusal string) {
	defaultAllRequestsToLimits(&p.Spec)
	r.labelClaimant(p)
	if wasAdmitted(p) {
		return ""
	}
	for _, limits := range r.limitRanges[p.Namespace] {
		applyLimitDefaults(limits, &p.Spec)
	}
	addDefaultTolerations(&p.Spec)
	refusal = r.applyRuntimeClass(d, at, &p.Spec)
	for _, limits := range r.limitRanges[p.Namespace] {
		refusal = cmp.Or(refusal, violationOf(limits, p))
	}
	return refusal
}

// labelClaimant gives a pod that the selector of a Reservation takes in the label that has the same effect.
func (r *reader) labelClaimant(p *corev1.Pod) {
	if name := r.claimOf(p.Namespace, p.Labels); name != "" {
		labels := map[string]string{}
		maps.Copy(labels, p.Labels)
		labels[kube.ReservationLabel], p.Labels = name, labels
	}
}

func defaultAllRequestsToLimits(spec *corev1.PodSpec) {
	var requested []corev1.ResourceName
	for _, c := range containersOf(spec) {
		defaultRequestsToLimits(&c.Resources, nil)
		requested = slices.AppendSeq(requested, maps.Keys(c.Resources.Requests))
	}
	if spec.Resources != nil {
		defaultRequestsToLimits(spec.Resources, requested)
	}
}

// defaultRequestsToLimits uses a limit as the request where there is none, as an API server does.
// For pod-level resources, elsewhere lists those that a container requests, which are left alone.
func defaultRequestsToLimits(resources *corev1.ResourceRequirements, elsewhere []corev1.ResourceName) {
	limits := maps.Clone(resources.Limits)
	for _, name := range elsewhere {
		delete(limits, name)
	}
	resources.Requests = withDefaults(resources.Requests, limits)
}

// withDefaults returns a list with those of the defaults that it lacks. It changes neither.
func withDefaults(list, defaults corev1.ResourceList) corev1.ResourceList {
	if len(defaults) == 0 {
		return list
	}
	merged := maps.Clone(defaults)
	maps.Copy(merged, list)
	return merged
}

func containersOf(spec *corev1.PodSpec) (all []*corev1.Container) {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			all = append(all, &containers[i])
		}
	}
	return all
}

// addDefaultTolerations adds those that every pod gets, unless it has its own for these taints.
func addDefaultTolerations(spec *corev1.PodSpec) {
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		covers := func(t corev1.Toleration) bool {
			return (t.Key == key || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
		}
		if !slices.ContainsFunc(spec.Tolerations, covers) {
			spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute})
		}
	}
}

func (r *reader) addRuntimeClass(d manifest.Document) error {
	class, err := openapi.DecodeKubernetes[nodev1.RuntimeClass](d.JSON)
	if err != nil {
		return err
	}
	r.runtimeClasses[class.Name] = class
	return r.registerClusterScoped(d, class.Name)
}

// applyRuntimeClass adds the overhead, the node selector and the tolerations of a pod's RuntimeClass.
func (r *reader) applyRuntimeClass(d manifest.Document, at string, spec *corev1.PodSpec) (refusal string) {
	if spec.RuntimeClassName == nil || *spec.RuntimeClassName == "" {
		return ""
	}
	class := r.runtimeClasses[*spec.RuntimeClassName]
	if class == nil {
		text := fmt.Sprintf("RuntimeClass %.80q is not in the files, so its overhead and its node rules are left out", *spec.RuntimeClassName)
		r.warnings.add(missingRuntimes, d, at+".runtimeClassName", text)
		return ""
	}
	if class.Overhead != nil {
		spec.Overhead = class.Overhead.PodFixed
	}
	if class.Scheduling == nil {
		return ""
	}
	spec.Tolerations = append(spec.Tolerations, class.Scheduling.Tolerations...)
	for _, key := range slices.Sorted(maps.Keys(class.Scheduling.NodeSelector)) {
		value := class.Scheduling.NodeSelector[key]
		if own, stated := spec.NodeSelector[key]; stated && own != value {
			return fmt.Sprintf("its nodeSelector has %s=%s, and that of RuntimeClass %s has %s=%s", key, own, class.Name, key, value)
		}
		if spec.NodeSelector == nil {
			spec.NodeSelector = map[string]string{}
		}
		spec.NodeSelector[key] = value
	}
	return ""
}
