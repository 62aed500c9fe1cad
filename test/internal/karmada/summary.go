package karmada

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (d *driver) summarise(ctx context.Context, m *watchedMember) {
	if c := find(d.clusters(), func(c *Cluster) bool { return c.Name == m.Name }); c != nil {
		_ = change(ctx, d.Dynamic.Resource(Clusters), c, func(c *Cluster) { c.Report(m.nodes(), m.pods()) }, "status")
	}
}

// Report sets the status of a ready cluster with these nodes and pods. The summary counts every
// pod that has not ended, so also those that a rollout adds and those that are terminating.
func (c *Cluster) Report(nodes []*corev1.Node, pods []*corev1.Pod) {
	meta.SetStatusCondition(&c.Status.Conditions, metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "ClusterReady", Message: "ready"})
	c.Status.APIEnablements = nil
	for _, kind := range slices.Sorted(maps.Keys(WorkloadKinds)) {
		served := WorkloadKinds[kind]
		c.Status.APIEnablements = append(c.Status.APIEnablements, apiEnablement{served.GroupVersion().String(), []apiResource{{served.Resource, kind}}})
	}

	summary := Summary{Allocatable: corev1.ResourceList{}, Allocated: corev1.ResourceList{}, Allocating: corev1.ResourceList{}}
	free := map[string]corev1.ResourceList{}
	for _, node := range nodes {
		addTimes(summary.Allocatable, node.Status.Allocatable, 1)
		free[node.Name] = node.Status.Allocatable.DeepCopy()
	}
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		requests := requestsOf(pod)
		requests[corev1.ResourcePods] = resource.MustParse("1")
		if pod.Spec.NodeName == "" {
			addTimes(summary.Allocating, requests, 1)
			continue
		}
		addTimes(summary.Allocated, requests, 1)
		if room, found := free[pod.Spec.NodeName]; found {
			addTimes(room, requests, -1)
		}
	}
	for _, model := range c.Spec.ResourceModels {
		summary.Grades = append(summary.Grades, gradeCount{Grade: model.Grade})
	}
	for _, room := range free {
		summary.Grades[c.gradeOf(room)].Count++
	}
	c.Status.Summary = summary
}
