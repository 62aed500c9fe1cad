package fleet

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Placement says which targets a workload may use, and how its replicas are
// divided. Its JSON is that of Karmada's Placement.
type Placement struct {
	ClusterAffinity *ClusterAffinity `json:"clusterAffinity,omitzero"`
	// ClusterAffinities are tried in order, until one can take the workload.
	ClusterAffinities  []AffinityTerm      `json:"clusterAffinities,omitempty"`
	ClusterTolerations []corev1.Toleration `json:"clusterTolerations,omitempty"`
	SpreadConstraints  []SpreadConstraint  `json:"spreadConstraints,omitempty"`
	// ReplicaScheduling defaults to Aggregated.
	ReplicaScheduling *ReplicaScheduling `json:"replicaScheduling,omitzero"`
	// WorkloadAffinity names the labels from which a caller derives the workload's [Groups].
	WorkloadAffinity *WorkloadAffinity `json:"workloadAffinity,omitzero"`
}

// Topology keeps a workload's replicas close together. Each field names a label of targets, such as that of their rack.
type Topology struct {
	// Required keeps them all within one value of the label.
	Required string `json:"required,omitempty"`
	// Preferred does the same if it can, and otherwise uses as few values as possible.
	Preferred string `json:"preferred,omitempty"`
}

// ClusterAffinity selects the targets that meet all of its parts.
type ClusterAffinity struct {
	LabelSelector *metav1.LabelSelector `json:"labelSelector,omitzero"`
	FieldSelector *FieldSelector        `json:"fieldSelector,omitzero"`
	ClusterNames  []string              `json:"clusterNames,omitempty"`
	Exclude       []string              `json:"exclude,omitempty"`
}

// FieldSelector selects by provider, region and zone.
type FieldSelector struct {
	MatchExpressions []corev1.NodeSelectorRequirement `json:"matchExpressions,omitempty"`
}

// NamedAffinity is an affinity that a status can refer to.
type NamedAffinity struct {
	AffinityName string `json:"affinityName"`
	// The empty tag inlines it, as no tag would. The generator of the Reservation kind needs a tag.
	ClusterAffinity `json:""`
}

// AffinityTerm is one choice of targets.
type AffinityTerm struct {
	NamedAffinity `json:""`
	// OverflowAffinities take, in order, the replicas that the term has no room for.
	OverflowAffinities []NamedAffinity `json:"overflowAffinities,omitempty"`
}

// The fields of a target that select and group it.
const (
	FieldCluster  = "cluster"
	FieldProvider = "provider"
	FieldRegion   = "region"
	FieldZone     = "zone"
)

// SpreadConstraint bounds the number of groups that the selected targets fall into.
type SpreadConstraint struct {
	// SpreadByField defaults to [FieldCluster], unless SpreadByLabel is set.
	SpreadByField string `json:"spreadByField,omitempty"`
	SpreadByLabel string `json:"spreadByLabel,omitempty"`
	// MaxGroups of 0 is no limit, and MinGroups of 0 is 1.
	MaxGroups int `json:"maxGroups,omitzero"`
	MinGroups int `json:"minGroups,omitzero"`
}

// ReplicaScheduling says how replicas are divided. [Placement.Division] interprets it.
type ReplicaScheduling struct {
	Type             string            `json:"replicaSchedulingType,omitempty"`
	Preference       string            `json:"replicaDivisionPreference,omitempty"`
	WeightPreference *WeightPreference `json:"weightPreference,omitzero"`
}

// WeightPreference weighs targets by a list, or by their room.
type WeightPreference struct {
	StaticWeightList []StaticWeight `json:"staticWeightList,omitempty"`
	DynamicWeight    string         `json:"dynamicWeight,omitempty"`
}

// StaticWeight gives a weight to each target that an affinity selects.
type StaticWeight struct {
	TargetCluster ClusterAffinity `json:"targetCluster"`
	Weight        int64           `json:"weight"`
}

// WorkloadAffinity keeps workloads with the same value of a label together, or apart.
type WorkloadAffinity struct {
	Affinity     *GroupBy `json:"affinity,omitzero"`
	AntiAffinity *GroupBy `json:"antiAffinity,omitzero"`
}

// GroupBy names a label of workloads.
type GroupBy struct {
	GroupByLabelKey string `json:"groupByLabelKey"`
}

// Division is a way to divide replicas over targets.
type Division string

// The divisions.
const (
	// Aggregated uses as few targets as it can.
	Aggregated Division = "Aggregated"
	// Duplicated puts all replicas on each target.
	Duplicated Division = "Duplicated"
	// ByStaticWeight divides by a list of weights.
	ByStaticWeight Division = "StaticWeight"
	// ByDynamicWeight divides in proportion to room.
	ByDynamicWeight Division = "DynamicWeight"
)

// Division returns how the placement divides replicas.
func (p *Placement) Division() Division {
	switch r := p.ReplicaScheduling; {
	case r == nil:
		return Aggregated
	case r.Type == string(Duplicated):
		return Duplicated
	case r.Preference == string(Aggregated):
		return Aggregated
	case r.WeightPreference != nil && r.WeightPreference.DynamicWeight != "":
		return ByDynamicWeight
	}
	return ByStaticWeight
}

// DividesByRoom reports whether each target's share depends on how much room it has.
func (p *Placement) DividesByRoom() bool {
	division := p.Division()
	return division == Aggregated || division == ByDynamicWeight
}
