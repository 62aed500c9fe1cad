package karmada

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	resourcehelper "k8s.io/component-helpers/resource"
)

// workload is a Deployment, a Job or a Trainer, on the control plane or on a member.
type workload struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas    *int                   `json:"replicas,omitempty"`
		Parallelism *int                   `json:"parallelism,omitempty"`
		Completions *int                   `json:"completions,omitempty"`
		Suspend     *bool                  `json:"suspend,omitempty"`
		Paused      bool                   `json:"paused,omitempty"`
		Strategy    json.RawMessage        `json:"strategy,omitempty"`
		Selector    *metav1.LabelSelector  `json:"selector,omitempty"`
		Template    corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
	Status WorkloadStatus `json:"status,omitzero"`
}

// BindingName returns the name of the binding that Karmada makes for a workload.
func BindingName(kind, name string) string { return name + "-" + strings.ToLower(kind) }

func (w *workload) replicas() int {
	if w.Kind == "Job" {
		return min(*w.Spec.Parallelism, *cmp.Or(w.Spec.Completions, w.Spec.Parallelism))
	}
	return *w.Spec.Replicas
}

// detect gives each workload that a policy selects a binding, and deletes the bindings of workloads that are gone.
func (d *driver) detect(ctx context.Context) {
	bindings, policies, workloads := d.bindings(), d.policies(), d.workloads()
	for _, policy := range policies {
		_ = change(ctx, d.Dynamic.Resource(Policies), policy, func(p *Policy) { metav1.SetMetaDataLabel(&p.ObjectMeta, PolicyIDLabel, string(p.UID)) })
	}
	for _, w := range workloads {
		selector := ResourceSelector{w.APIVersion, w.Kind, w.Name}
		policy := find(policies, func(p *Policy) bool {
			return p.Labels[PolicyIDLabel] != "" && p.Namespace == w.Namespace && slices.Contains(p.Spec.ResourceSelectors, selector)
		})
		_ = change(ctx, d.Dynamic.Resource(WorkloadKinds[w.Kind]), w, func(w *workload) { claim(&w.ObjectMeta, policy) })
		switch b := find(bindings, func(b *Binding) bool { return b.Spec.Resource.UID == w.UID }); {
		case b != nil:
			_ = change(ctx, d.Dynamic.Resource(Bindings), b, func(b *Binding) { b.describe(w, policy, d.classes()) })
		case policy != nil:
			created := Recode[unstructured.Unstructured](w.newBinding(policy, d.classes()))
			_, _ = d.Dynamic.Resource(Bindings).Namespace(w.Namespace).Create(ctx, created, metav1.CreateOptions{})
		}
	}
	for _, b := range bindings {
		if find(workloads, func(w *workload) bool { return w.UID == b.Spec.Resource.UID }) == nil {
			_ = d.Dynamic.Resource(Bindings).Namespace(b.Namespace).Delete(ctx, b.Name, *metav1.NewPreconditionDeleteOptions(string(b.UID)))
		}
	}
}

// BindingOf returns the binding that the detector makes for a stored Deployment under a policy with no priority.
func BindingOf(deployment *appsv1.Deployment, policy *Policy) *Binding {
	w := Recode[workload](deployment)
	w.APIVersion, w.Kind = Deployments.GroupVersion().String(), "Deployment"
	return w.newBinding(policy, nil)
}

// newBinding copies no label or annotation of the workload.
func (w *workload) newBinding(policy *Policy, classes []*schedulingv1.PriorityClass) *Binding {
	b := &Binding{
		TypeMeta: metav1.TypeMeta{APIVersion: Bindings.GroupVersion().String(), Kind: "ResourceBinding"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: w.Namespace, Name: BindingName(w.Kind, w.Name),
			Labels:          map[string]string{"resourcebinding.karmada.io/permanent-id": string(w.UID)},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(w, w.GroupVersionKind())},
		},
	}
	b.describe(w, policy, classes)
	return b
}

// describe brings a binding up to date. One whose policy is gone loses the policy's marks, and keeps the rest.
func (b *Binding) describe(w *workload, policy *Policy, classes []*schedulingv1.PriorityClass) {
	claim(&b.ObjectMeta, policy)
	if policy == nil {
		return
	}
	b.Spec.Resource = corev1.ObjectReference{
		APIVersion: w.APIVersion, Kind: w.Kind, Namespace: w.Namespace, Name: w.Name, UID: w.UID, ResourceVersion: w.ResourceVersion,
	}
	b.Spec.Replicas = w.replicas()
	b.Spec.ReplicaRequirements.ResourceRequest = requestsOf(&corev1.Pod{Spec: w.Spec.Template.Spec})
	b.Spec.Placement = policy.Spec.Placement
	b.Spec.SchedulerName = cmp.Or(policy.Spec.SchedulerName, defaultScheduler)
	b.Spec.PreserveResources = policy.Spec.PreserveResources
	class := find(classes, func(c *schedulingv1.PriorityClass) bool { return c.Name == policy.Spec.SchedulePriority.Name })
	if class != nil {
		b.Spec.SchedulePriority.Priority = int(class.Value)
	}
}

// claim marks a workload or a binding as a policy's, or with nil as nobody's.
func claim(object *metav1.ObjectMeta, policy *Policy) {
	if policy == nil {
		delete(object.Labels, PolicyIDLabel)
		delete(object.Annotations, policyNameAnnotation)
		delete(object.Annotations, policyNamespaceAnnotation)
		return
	}
	metav1.SetMetaDataLabel(object, PolicyIDLabel, policy.Labels[PolicyIDLabel])
	metav1.SetMetaDataAnnotation(object, policyNameAnnotation, policy.Name)
	metav1.SetMetaDataAnnotation(object, policyNamespaceAnnotation, policy.Namespace)
}

func requestsOf(pod *corev1.Pod) corev1.ResourceList {
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
}
