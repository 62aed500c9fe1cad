package karmada

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Cluster is Karmada's record of a member.
type Cluster struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ID             string                  `json:"id,omitempty"`
		SyncMode       string                  `json:"syncMode"`
		APIEndpoint    string                  `json:"apiEndpoint,omitempty"`
		SecretRef      *corev1.SecretReference `json:"secretRef,omitempty"`
		Taints         []corev1.Taint          `json:"taints,omitempty"`
		ResourceModels []resourceModel         `json:"resourceModels,omitempty"`
	} `json:"spec"`
	Status struct {
		Conditions     []metav1.Condition `json:"conditions,omitempty"`
		APIEnablements []apiEnablement    `json:"apiEnablements,omitempty"`
		Summary        Summary            `json:"resourceSummary,omitzero"`
	} `json:"status,omitzero"`
}

type apiEnablement struct {
	GroupVersion string        `json:"groupVersion"`
	Resources    []apiResource `json:"resources"`
}

type apiResource struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
}

// Summary is what a cluster's nodes offer, what its bound pods request, and what its unbound ones do.
type Summary struct {
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
	Allocated   corev1.ResourceList `json:"allocated,omitempty"`
	Allocating  corev1.ResourceList `json:"allocating,omitempty"`
	Grades      []gradeCount        `json:"allocatableModelings,omitempty"`
}

// gradeCount is the number of nodes whose free room lies in the ranges of a resource model.
type gradeCount struct {
	Grade int `json:"grade"`
	Count int `json:"count"`
}

type resourceModel struct {
	Grade  int          `json:"grade"`
	Ranges []modelRange `json:"ranges"`
}

type modelRange struct {
	Name corev1.ResourceName `json:"name"`
	Min  resource.Quantity   `json:"min"`
	Max  resource.Quantity   `json:"max"`
}

// NewCluster returns a Cluster with the resource models that Karmada's aggregated API server would give it.
func NewCluster(name string) *Cluster {
	c := &Cluster{
		TypeMeta:   metav1.TypeMeta{APIVersion: Clusters.GroupVersion().String(), Kind: "Cluster"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
	}
	c.Spec.ID, c.Spec.SyncMode = name, "Push"
	const unbounded = "9223372036854775807"
	cpu := []string{"0", "1", "2", "4", "8", "16", "32", "64", "128", unbounded}
	memory := []string{"0", "4Gi", "16Gi", "32Gi", "64Gi", "128Gi", "256Gi", "512Gi", "1Ti", unbounded}
	for grade := range len(cpu) - 1 {
		c.Spec.ResourceModels = append(c.Spec.ResourceModels, resourceModel{grade, []modelRange{
			{corev1.ResourceCPU, resource.MustParse(cpu[grade]), resource.MustParse(cpu[grade+1])},
			{corev1.ResourceMemory, resource.MustParse(memory[grade]), resource.MustParse(memory[grade+1])},
		}})
	}
	return c
}

// gradeOf returns the highest grade whose every minimum a node's free room reaches.
// So a node with 4 CPU and 14Gi free is of grade 1, and counts as 1 CPU and 4Gi.
func (c *Cluster) gradeOf(free corev1.ResourceList) (grade int) {
	for _, model := range c.Spec.ResourceModels {
		above := func(r modelRange) bool { return r.Min.Cmp(free[r.Name]) > 0 }
		if !slices.ContainsFunc(model.Ranges, above) {
			grade = model.Grade
		}
	}
	return grade
}

// room returns how many replicas the scheduler thinks that the cluster can take. Where the
// summary has grades, it goes by those alone, and so does not see the pods that wait for a node.
func (c *Cluster) room(requests corev1.ResourceList) int {
	summary := c.Status.Summary
	free := summary.Allocatable.DeepCopy()
	addTimes(free, summary.Allocated, -1)
	addTimes(free, summary.Allocating, -1)
	pods := max(0, int(free.Pods().Value()))
	if len(summary.Grades) == 0 {
		return min(pods, timesIn(free, requests))
	}
	replicas := 0
	for _, nodes := range summary.Grades {
		least := corev1.ResourceList{}
		for _, r := range c.Spec.ResourceModels[nodes.Grade].Ranges {
			least[r.Name] = r.Min
		}
		replicas += nodes.Count * min(pods, timesIn(least, requests))
	}
	return min(pods, replicas)
}

// repels reports whether the cluster has a taint of one of the effects that a placement does not tolerate.
func (c *Cluster) repels(p Placement, effects ...corev1.TaintEffect) bool {
	return slices.ContainsFunc(c.Spec.Taints, func(taint corev1.Taint) bool {
		tolerates := func(t corev1.Toleration) bool { return t.Key == taint.Key }
		return slices.Contains(effects, taint.Effect) && !slices.ContainsFunc(p.ClusterTolerations, tolerates)
	})
}

// timesIn returns how often requests fit into free.
func timesIn(free, requests corev1.ResourceList) int {
	count := int64(math.MaxInt32)
	for name, each := range requests {
		if have := free[name]; !each.IsZero() {
			count = min(count, have.MilliValue()/each.MilliValue())
		}
	}
	return int(max(0, count))
}

// addTimes adds a multiple of amounts to sum.
func addTimes(sum, amounts corev1.ResourceList, times int) {
	for name, amount := range amounts {
		total, multiple := sum[name].DeepCopy(), amount.DeepCopy()
		multiple.Mul(int64(times))
		total.Add(multiple)
		sum[name] = total
	}
}
