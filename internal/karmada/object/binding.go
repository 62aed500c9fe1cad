// Package object declares the few fields of Karmada's objects that berth reads,
// and translates them. Both kinds of binding share one type.
package object

import (
	"cmp"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
)

// The kinds.
const (
	KindBinding        = "ResourceBinding"
	KindClusterBinding = "ClusterResourceBinding"
	KindCluster        = "Cluster"
)

// Metadata is the part of an object's metadata that berth reads.
type Metadata struct {
	Namespace         string            `json:"namespace"`
	Name              string            `json:"name"`
	UID               string            `json:"uid"`
	ResourceVersion   string            `json:"resourceVersion"`
	Generation        int64             `json:"generation"`
	Labels            map[string]string `json:"labels"`
	Annotations       map[string]string `json:"annotations"`
	CreationTimestamp time.Time         `json:"creationTimestamp"`
	DeletionTimestamp time.Time         `json:"deletionTimestamp"`
}

// Binding is a ResourceBinding or a ClusterResourceBinding.
type Binding struct {
	Kind     string        `json:"kind"`
	Metadata Metadata      `json:"metadata"`
	Spec     BindingSpec   `json:"spec"`
	Status   BindingStatus `json:"status"`
}

// BindingSpec is what is to be placed, and where it is.
type BindingSpec struct {
	Resource              Reference       `json:"resource"`
	Replicas              int32           `json:"replicas"`
	ReplicaRequirements   *Requirements   `json:"replicaRequirements"`
	Components            []Component     `json:"components"`
	Clusters              []TargetCluster `json:"clusters"`
	Placement             fleet.Placement `json:"placement"`
	GracefulEvictionTasks []struct {
		FromCluster string `json:"fromCluster"`
		PurgeMode   string `json:"purgeMode"`
		Replicas    int32  `json:"replicas"`
	} `json:"gracefulEvictionTasks"`
	RescheduleTriggeredAt time.Time `json:"rescheduleTriggeredAt"`
	Suspension            struct {
		Scheduling            *bool `json:"scheduling"`
		Dispatching           bool  `json:"dispatching"`
		DispatchingOnClusters struct {
			ClusterNames []string `json:"clusterNames"`
		} `json:"dispatchingOnClusters"`
	} `json:"suspension"`
	PreserveResourcesOnDeletion bool `json:"preserveResourcesOnDeletion"`
	// RequiredBy lists the bindings that depend on this one, and so keep it on their clusters.
	RequiredBy       []struct{} `json:"requiredBy"`
	SchedulePriority struct {
		Priority int32 `json:"priority"`
	} `json:"schedulePriority"`
	SchedulerName          string       `json:"schedulerName"`
	WorkloadAffinityGroups fleet.Groups `json:"workloadAffinityGroups"`
}

// Reference names the resource that a binding places.
type Reference struct {
	APIVersion      string `json:"apiVersion"`
	Kind            string `json:"kind"`
	Namespace       string `json:"namespace"`
	Name            string `json:"name"`
	UID             string `json:"uid"`
	ResourceVersion string `json:"resourceVersion"`
}

// Requirements are those of one pod.
type Requirements struct {
	ResourceRequest   corev1.ResourceList `json:"resourceRequest"`
	PriorityClassName string              `json:"priorityClassName"`
	NodeClaim         struct {
		HardNodeAffinity *corev1.NodeSelector `json:"hardNodeAffinity"`
		NodeSelector     map[string]string    `json:"nodeSelector"`
		Tolerations      []corev1.Toleration  `json:"tolerations"`
	} `json:"nodeClaim"`
}

// Component is one pod template of a resource that has several.
type Component struct {
	Name                string        `json:"name"`
	Replicas            int32         `json:"replicas"`
	ReplicaRequirements *Requirements `json:"replicaRequirements"`
}

// TargetCluster is an entry of spec.clusters.
type TargetCluster struct {
	Name       string            `json:"name"`
	Replicas   int32             `json:"replicas,omitzero"`
	Components []TargetComponent `json:"components,omitempty"`
}

// TargetComponent is a component's replicas on a cluster.
type TargetComponent struct {
	Name     string `json:"name"`
	Replicas int32  `json:"replicas"`
}

// BindingStatus is what the scheduler and the clusters report.
type BindingStatus struct {
	SchedulerObservedGeneration int64           `json:"schedulerObservedGeneration"`
	AffinityName                string          `json:"schedulerObservingAffinityName"`
	LastScheduledTime           time.Time       `json:"lastScheduledTime"`
	Conditions                  []Condition     `json:"conditions"`
	AggregatedStatus            []ClusterStatus `json:"aggregatedStatus"`
}

// ClusterStatus is what one cluster reports of the resource.
type ClusterStatus struct {
	ClusterName    string         `json:"clusterName"`
	Applied        bool           `json:"applied"`
	AppliedMessage string         `json:"appliedMessage"`
	Health         string         `json:"health"`
	Status         jsontext.Value `json:"status"`
}

// Condition is an entry of status.conditions.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// ID names the binding.
func (b *Binding) ID() fleet.ID {
	id := fleet.ID{Kind: KindBinding, Namespace: cmp.Or(b.Metadata.Namespace, corev1.NamespaceDefault), Name: b.Metadata.Name, UID: b.Metadata.UID}
	// A typed Go client drops the kind. What was stored without a namespace is cluster-scoped.
	if b.Kind == KindClusterBinding || b.Kind == "" && b.Metadata.Namespace == "" && b.Metadata.UID != "" {
		id.Kind, id.Namespace = KindClusterBinding, fleet.ClusterScope
	}
	return id
}

// InSets reports whether each cluster gets one whole set of the components, rather than a number of replicas.
func (s *BindingSpec) InSets() bool {
	return len(s.Components) > 1 || len(s.Components) == 1 && s.Replicas == 0 && s.ReplicaRequirements == nil
}

// Workload translates the binding. It never preempts: a binding does not carry its policy.
func (b *Binding) Workload() *fleet.Workload {
	s := &b.Spec
	w := &fleet.Workload{
		ID:               b.ID(),
		Priority:         s.SchedulePriority.Priority,
		PreemptionPolicy: corev1.PreemptNever,
		Placement:        s.Placement,
		Groups:           s.WorkloadAffinityGroups,
		Resource:         fleet.Resource{APIVersion: s.Resource.APIVersion, Kind: s.Resource.Kind, UID: s.Resource.UID},
		Rescheduling:     fleet.Rescheduling{TriggeredAt: s.RescheduleTriggeredAt.UTC(), LastScheduled: b.Status.LastScheduledTime.UTC()},
		Term:             b.Status.AffinityName,
		Assigned:         s.Assignments(),
	}
	switch {
	case s.InSets():
		w.Replicas = 1
		for _, c := range s.Components {
			addComponent(w, c.Name, c.Replicas, c.ReplicaRequirements)
		}
	case s.Replicas > 0 || s.ReplicaRequirements != nil:
		w.Replicas = s.Replicas
		addComponent(w, "", 1, s.ReplicaRequirements)
	}
	// Karmada duplicates by default, and never divides a set.
	if s.Placement.ReplicaScheduling == nil || s.InSets() {
		w.Placement.ReplicaScheduling = &fleet.ReplicaScheduling{Type: string(fleet.Duplicated)}
	}
	for _, task := range s.GracefulEvictionTasks {
		w.EvictedFrom = append(w.EvictedFrom, task.FromCluster)
	}
	return w
}

func addComponent(w *fleet.Workload, name string, replicas int32, r *Requirements) {
	c := fleet.Component{Name: name, Replicas: max(0, replicas)}
	if r != nil {
		claim := r.NodeClaim
		c.Requests = fleet.ResourcesOf(r.ResourceRequest)
		c.NodeRules = fleet.NodeRules{NodeSelector: claim.NodeSelector, NodeAffinity: claim.HardNodeAffinity, Tolerations: claim.Tolerations}
		w.PriorityClassName = cmp.Or(w.PriorityClassName, r.PriorityClassName)
	}
	w.Components = append(w.Components, c)
}

// Assignments translates spec.clusters.
func (s *BindingSpec) Assignments() []fleet.Assignment {
	assignments := make([]fleet.Assignment, len(s.Clusters))
	for i, c := range s.Clusters {
		assignments[i] = fleet.Assignment{Target: c.Name, Replicas: max(0, c.Replicas)}
		if s.InSets() {
			assignments[i].Replicas, assignments[i].Base = 1, s.podsOn(c)
		}
	}
	return assignments
}

// podsOn returns the pods that a cluster was given, so that a set that has grown since is
// charged its growth. It is nil where the entry does not say.
func (s *BindingSpec) podsOn(cluster TargetCluster) []fleet.Share {
	if len(cluster.Components) == 0 {
		return nil
	}
	var given fleet.Workload
	for _, c := range s.Components {
		if i := slices.IndexFunc(cluster.Components, func(t TargetComponent) bool { return t.Name == c.Name }); i >= 0 {
			addComponent(&given, c.Name, cluster.Components[i].Replicas, c.ReplicaRequirements)
		}
	}
	return given.Shares(1)
}
