// Package karmada runs a Karmada control plane for black-box tests.
//
// The API server and the member clusters are always real. Karmada's own programs are real if
// BERTH_KARMADA_DIR names a folder that has them. Otherwise a driver in the test process does
// what berth can see of their work.
//
// The package declares Karmada's kinds apart from berth, so that a test would see a misspelt field.
package karmada

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The resources of Karmada's API.
var (
	Clusters        = schema.GroupVersionResource{Group: "cluster.karmada.io", Version: "v1alpha1", Resource: "clusters"}
	Bindings        = schema.GroupVersionResource{Group: "work.karmada.io", Version: "v1alpha2", Resource: "resourcebindings"}
	ClusterBindings = schema.GroupVersionResource{Group: "work.karmada.io", Version: "v1alpha2", Resource: "clusterresourcebindings"}
	Policies        = schema.GroupVersionResource{Group: "policy.karmada.io", Version: "v1alpha1", Resource: "propagationpolicies"}
	ClusterPolicies = schema.GroupVersionResource{Group: "policy.karmada.io", Version: "v1alpha1", Resource: "clusterpropagationpolicies"}
	Quotas          = schema.GroupVersionResource{Group: "policy.karmada.io", Version: "v1alpha1", Resource: "federatedresourcequotas"}
	// Works exist only with Karmada's own programs.
	Works = schema.GroupVersionResource{Group: "work.karmada.io", Version: "v1alpha1", Resource: "works"}
)

// The workloads that the driver propagates.
var (
	Deployments = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	Jobs        = schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}
	// Trainers are a custom kind with spec.replicas and spec.template. Karmada is told how to read
	// those, but not how to judge its health, and no operator makes its pods.
	Trainers = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "trainers"}

	// WorkloadKinds has each of them by its kind.
	WorkloadKinds = map[string]schema.GroupVersionResource{"Deployment": Deployments, "Job": Jobs, "Trainer": Trainers}
)

const (
	// AppliedPlacement is the annotation in which the scheduler notes the placement that it has served.
	AppliedPlacement = "policy.karmada.io/applied-placement"
	// PolicyIDLabel ties a workload and its binding to their PropagationPolicy.
	PolicyIDLabel = "propagationpolicy.karmada.io/permanent-id"

	policyNameAnnotation      = "propagationpolicy.karmada.io/name"
	policyNamespaceAnnotation = "propagationpolicy.karmada.io/namespace"
	defaultScheduler          = "default-scheduler"
)

// Binding is a ResourceBinding, or without a namespace a ClusterResourceBinding.
type Binding struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Resource            corev1.ObjectReference `json:"resource"`
		Replicas            int                    `json:"replicas"`
		ReplicaRequirements struct {
			ResourceRequest   corev1.ResourceList `json:"resourceRequest"`
			PriorityClassName string              `json:"priorityClassName,omitempty"`
			NodeClaim         json.RawMessage     `json:"nodeClaim,omitempty"`
		} `json:"replicaRequirements"`
		Clusters         []Share   `json:"clusters,omitempty"`
		Placement        Placement `json:"placement"`
		SchedulerName    string    `json:"schedulerName,omitempty"`
		SchedulePriority struct {
			Priority int `json:"priority"`
		} `json:"schedulePriority,omitzero"`
		Suspension struct {
			Scheduling *bool `json:"scheduling,omitempty"`
		} `json:"suspension,omitzero"`
		EvictionTasks     []EvictionTask `json:"gracefulEvictionTasks,omitempty"`
		PreserveResources bool           `json:"preserveResourcesOnDeletion,omitempty"`
	} `json:"spec"`
	Status BindingStatus `json:"status,omitzero"`
}

// BindingStatus is what the scheduler and the clusters report of a binding.
type BindingStatus struct {
	ObservedGeneration int64              `json:"schedulerObservedGeneration,omitempty"`
	AffinityName       string             `json:"schedulerObservingAffinityName,omitempty"`
	LastScheduledTime  metav1.Time        `json:"lastScheduledTime,omitzero"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
	AggregatedStatus   []ClusterStatus    `json:"aggregatedStatus,omitempty"`
}

// ClusterStatus is what one cluster reports of a binding's workload.
type ClusterStatus struct {
	ClusterName    string         `json:"clusterName"`
	Applied        bool           `json:"applied,omitempty"`
	AppliedMessage string         `json:"appliedMessage,omitempty"`
	Health         string         `json:"health"`
	Status         WorkloadStatus `json:"status,omitzero"`
}

// WorkloadStatus has the fields that Karmada copies from a Deployment, and then those from a Job.
type WorkloadStatus struct {
	Generation                 int64 `json:"generation,omitempty"`
	ResourceTemplateGeneration int64 `json:"resourceTemplateGeneration,omitempty"`
	ObservedGeneration         int64 `json:"observedGeneration,omitempty"`
	Replicas                   int   `json:"replicas,omitempty"`
	UpdatedReplicas            int   `json:"updatedReplicas,omitempty"`
	ReadyReplicas              int   `json:"readyReplicas,omitempty"`
	AvailableReplicas          int   `json:"availableReplicas,omitempty"`
	UnavailableReplicas        int   `json:"unavailableReplicas,omitempty"`

	Active         int             `json:"active,omitempty"`
	Succeeded      int             `json:"succeeded,omitempty"`
	Failed         int             `json:"failed,omitempty"`
	StartTime      string          `json:"startTime,omitempty"`
	CompletionTime string          `json:"completionTime,omitempty"`
	Conditions     json.RawMessage `json:"conditions,omitempty"`
}

// Share is a number of replicas on a cluster.
type Share struct {
	Name     string `json:"name"`
	Replicas int    `json:"replicas"`
}

// EvictionTask keeps a workload on a cluster that it has failed over from.
type EvictionTask struct {
	FromCluster       string      `json:"fromCluster"`
	Replicas          int         `json:"replicas,omitempty"`
	PurgeMode         string      `json:"purgeMode,omitempty"`
	Reason            string      `json:"reason"`
	Producer          string      `json:"producer"`
	CreationTimestamp metav1.Time `json:"creationTimestamp,omitzero"`
}

// Placement says which clusters a workload may use, and how its replicas are spread over them.
type Placement struct {
	ClusterAffinity    *Affinity           `json:"clusterAffinity,omitempty"`
	ClusterAffinities  []Affinity          `json:"clusterAffinities,omitempty"`
	ClusterTolerations []corev1.Toleration `json:"clusterTolerations,omitempty"`
	ReplicaScheduling  Division            `json:"replicaScheduling"`
}

// Affinity is a set of clusters.
type Affinity struct {
	AffinityName string   `json:"affinityName,omitempty"`
	ClusterNames []string `json:"clusterNames"`
}

// Division is a way to spread replicas.
type Division struct {
	Type       string `json:"replicaSchedulingType"`
	Preference string `json:"replicaDivisionPreference,omitempty"`
	Weights    struct {
		Dynamic string `json:"dynamicWeight,omitempty"`
	} `json:"weightPreference,omitzero"`
}

// Aggregated uses as few clusters as it can.
func Aggregated() Division { return Division{Type: "Divided", Preference: "Aggregated"} }

// Duplicated puts all the replicas on each cluster.
func Duplicated() Division { return Division{Type: "Duplicated"} }

// StaticWeight gives each cluster the same weight.
func StaticWeight() Division { return Division{Type: "Divided", Preference: "Weighted"} }

// DynamicWeight weighs each cluster by its room.
func DynamicWeight() Division {
	d := StaticWeight()
	d.Weights.Dynamic = "AvailableReplicas"
	return d
}

// Policy is a PropagationPolicy.
type Policy struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ResourceSelectors []ResourceSelector `json:"resourceSelectors"`
		Placement         Placement          `json:"placement"`
		SchedulerName     string             `json:"schedulerName,omitempty"`
		SchedulePriority  struct {
			Source string `json:"priorityClassSource"`
			Name   string `json:"priorityClassName"`
		} `json:"schedulePriority,omitzero"`
		PreserveResources bool `json:"preserveResourcesOnDeletion,omitempty"`
	} `json:"spec"`
}

// ResourceSelector names a workload of the policy's namespace.
type ResourceSelector struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name,omitempty"`
}

// Quota is a FederatedResourceQuota.
type Quota struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Overall corev1.ResourceList `json:"overall"`
	} `json:"spec"`
	Status struct {
		Overall     corev1.ResourceList `json:"overall,omitempty"`
		OverallUsed corev1.ResourceList `json:"overallUsed,omitempty"`
	} `json:"status,omitzero"`
}

// Shares returns spec.clusters as sorted texts such as "c1=5".
func (b *Binding) Shares() (texts []string) {
	for _, s := range b.Spec.Clusters {
		texts = append(texts, fmt.Sprintf("%s=%d", s.Name, s.Replicas))
	}
	slices.Sort(texts)
	return texts
}

// Scheduled returns the Scheduled condition, which is empty until the scheduler has had a look.
func (b *Binding) Scheduled() metav1.Condition {
	if c := meta.FindStatusCondition(b.Status.Conditions, "Scheduled"); c != nil {
		return *c
	}
	return metav1.Condition{}
}

// Suspended reports whether the scheduler is told to leave the binding alone.
func (b *Binding) Suspended() bool {
	return b.Spec.Suspension.Scheduling != nil && *b.Spec.Suspension.Scheduling
}

// StatusOn returns what a cluster reports, which is empty until it has.
func (b *Binding) StatusOn(cluster string) ClusterStatus {
	for _, status := range b.Status.AggregatedStatus {
		if status.ClusterName == cluster {
			return status
		}
	}
	return ClusterStatus{}
}

func (b *Binding) placedOn(cluster string) bool {
	return slices.ContainsFunc(b.Spec.Clusters, func(s Share) bool { return s.Name == cluster })
}

func (b *Binding) failingOverFrom(cluster string) bool {
	return slices.ContainsFunc(b.Spec.EvictionTasks, func(task EvictionTask) bool { return task.FromCluster == cluster })
}

// Total adds up the replicas of shares.
func Total(shares []Share) (replicas int) {
	for _, s := range shares {
		replicas += s.Replicas
	}
	return replicas
}
