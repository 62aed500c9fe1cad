package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/fleet"
)

// An API server refuses a definition whose CEL rules could cost too much, and it takes a string with
// no maxLength to be 3 MB long. No marker can set a maxLength on the values of a ResourceList. So a
// rule for requests can afford to scan each amount once, with a pattern of four characters at most,
// and that is also why there can be 24 of them at most.
//
// No rule parses an amount, since parsing one such as 1e-999999999 takes minutes. Exponents are
// refused for the same reason: berth parses whatever was stored.

// Reservation keeps room for a number of like pods. A pod of the same namespace claims one of its
// slots with the label berth.dev/reservation, whose value is the reservation's name.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=resv
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.slots
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Replicas,type=integer,JSONPath=`.spec.replicas`
// +kubebuilder:printcolumn:name=Claimed,type=integer,JSONPath=`.status.claimed`
// +kubebuilder:printcolumn:name=Idle,type=integer,JSONPath=`.status.idle`
// +kubebuilder:printcolumn:name=Lent,type=integer,JSONPath=`.status.lent`
// +kubebuilder:printcolumn:name=Starts,type=string,JSONPath=`.status.estimatedStart`
// +kubebuilder:printcolumn:name=Expires,type=string,JSONPath=`.status.expiresAt`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Reason,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="metadata.name must be at most 63 characters long, since pods name the reservation in a label"
type Reservation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ReservationSpec   `json:"spec"`
	Status ReservationStatus `json:"status,omitzero"`
}

// ReservationSpec is the room that is asked for.
type ReservationSpec struct {
	// The number of slots. Each is the room for one pod.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	Replicas int32 `json:"replicas"`

	// What each slot keeps, as in a container's resources.requests.
	// +kubebuilder:validation:MaxProperties=24
	// +kubebuilder:validation:XValidation:rule="self.exists(k, type(self[k]) == int ? self[k] != 0 : self[k] != '0')",message="must ask for more than 0 of some resource"
	// +kubebuilder:validation:XValidation:rule="self.all(k, k.matches('^(cpu|memory|ephemeral-storage|hugepages-[0-9]+[kKMG]?i?|[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)$'))",message="a resource name must be cpu, memory, ephemeral-storage, hugepages-SIZE, or have a domain as nvidia.com/gpu does"
	// +kubebuilder:validation:XValidation:rule="self.all(k, !k.startsWith('requests.'))",message="a resource name must not start with 'requests.', as it does in a ResourceQuota"
	// +kubebuilder:validation:XValidation:rule="self.all(k, type(self[k]) == int ? self[k] >= 0 : !self[k].startsWith('-'))",message="an amount must not be negative"
	// +kubebuilder:validation:XValidation:rule="self.all(k, type(self[k]) == int || self[k].size() <= 20 && !self[k].matches('[eE]') && !self[k].endsWith('B'))",message="an amount must be a quantity such as 2, 500m or 4Gi, with no exponent and at most 20 characters"
	// +kubebuilder:validation:XValidation:rule="self.all(k, !k.contains('/') || type(self[k]) == int || !(self[k].contains('.') || self[k].endsWith('m') || self[k].endsWith('u') || self[k].endsWith('n')))",message="the amount of a resource such as nvidia.com/gpu must be a whole number, since it cannot be divided"
	Requests corev1.ResourceList `json:"requests"`

	// The labels that a slot's node must have, as in a pod.
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))",message="each key must be the key of a label, such as rack or topology.kubernetes.io/zone"
	NodeSelector map[string]LabelValue `json:"nodeSelector,omitempty"`

	// Which nodes a slot may be on. It takes a pod's nodeAffinity whole, or just its nodeSelectorTerms.
	NodeAffinity NodeAffinity `json:"nodeAffinity,omitzero"`

	// The taints that a slot tolerates, as in a pod. On Karmada they cover the taints of clusters too.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:XValidation:rule="!has(self.operator) || self.operator in ['', 'Equal', 'Exists', 'Lt', 'Gt']",message="operator must be one of Equal, Exists, Lt, Gt"
	// +kubebuilder:validation:items:XValidation:rule="!has(self.effect) || self.effect in ['', 'NoSchedule', 'PreferNoSchedule', 'NoExecute']",message="effect must be one of NoSchedule, PreferNoSchedule, NoExecute"
	// +kubebuilder:validation:items:XValidation:rule="has(self.operator) && self.operator == 'Exists' || has(self.key) && self.key.size() > 0",message="key is required unless the operator is Exists"
	// +kubebuilder:validation:items:XValidation:rule="!has(self.operator) || self.operator != 'Exists' || !has(self.value) || self.value.size() == 0",message="value must be empty when the operator is Exists"
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// Keeps the slots close together.
	Topology Topology `json:"topology,omitzero"`

	// On Karmada, which clusters the slots may be in and how they are divided, as in a PropagationPolicy.
	// +kubebuilder:validation:XValidation:rule="!has(self.clusterAffinity) || !has(self.clusterAffinities) || self.clusterAffinities.size() == 0",message="clusterAffinities cannot stand beside clusterAffinity"
	// +kubebuilder:validation:XValidation:rule="!has(self.clusterAffinity) || !has(self.clusterAffinity.labelSelector) || !has(self.clusterAffinity.labelSelector.matchExpressions) || self.clusterAffinity.labelSelector.matchExpressions.all(e, e.operator in ['In', 'NotIn', 'Exists', 'DoesNotExist'])",message="an operator of clusterAffinity.labelSelector must be one of In, NotIn, Exists, DoesNotExist"
	// +kubebuilder:validation:XValidation:rule="!has(self.replicaScheduling) || !has(self.replicaScheduling.replicaSchedulingType) || self.replicaScheduling.replicaSchedulingType in ['Duplicated', 'Divided']",message="replicaSchedulingType must be one of Duplicated, Divided"
	// +kubebuilder:validation:XValidation:rule="!has(self.replicaScheduling) || !has(self.replicaScheduling.replicaDivisionPreference) || self.replicaScheduling.replicaDivisionPreference in ['Aggregated', 'Weighted']",message="replicaDivisionPreference must be one of Aggregated, Weighted"
	Placement fleet.Placement `json:"placement,omitzero"`

	// The PriorityClass that gives the reservation its priority, and says whether it preempts.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$')",message="must be the name of a PriorityClass"
	PriorityClassName string `json:"priorityClassName,omitempty"`

	// Pods of the namespace that claim the slots, besides those with the label berth.dev/reservation.
	// +kubebuilder:validation:XValidation:rule="has(self.matchLabels) && self.matchLabels.size() > 0 || has(self.matchExpressions) && self.matchExpressions.size() > 0",message="must not be empty, since that would make every pod of the namespace a claimant"
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, e.operator in ['In', 'NotIn', 'Exists', 'DoesNotExist'])",message="an operator must be one of In, NotIn, Exists, DoesNotExist"
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, has(e.values) && e.values.size() > 0 ? !(e.operator in ['Exists', 'DoesNotExist']) : !(e.operator in ['In', 'NotIn']))",message="In and NotIn need values, and Exists and DoesNotExist take none"
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// When the reservation starts, such as 2027-01-05T09:00:00+01:00, at most 365 days ahead. Until then its room is lent.
	// Without it, it starts now.
	StartTime *metav1.Time `json:"startTime,omitempty"`

	// Lets pods that can be evicted use the slots while they are idle. A claimant gets its slot back.
	Lend bool `json:"lend,omitempty"`

	// How long the reservation lasts from its startTime, or else from its creation, such as 90m or 48h. Without it, it lasts until it is deleted.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(h|m|s|ms))+$') && duration(self) > duration('0s')",message="must be a positive time in hours, minutes or seconds, such as 90m or 48h"
	Duration *metav1.Duration `json:"duration,omitempty"`
}
