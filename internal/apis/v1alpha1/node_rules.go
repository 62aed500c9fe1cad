package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/openapi"
)

// These types have the JSON of Kubernetes' own. They exist to carry validation markers, which cannot
// be put on the nested fields of another package's type.

// LabelKey is the key of a label.
//
// +kubebuilder:validation:MaxLength=317
// +kubebuilder:validation:XValidation:rule="self.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')",message="must be the key of a label, such as rack or topology.kubernetes.io/zone"
type LabelKey string

// LabelValue is the value of a label.
//
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:XValidation:rule="self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')",message="must be the value of a label: letters and digits, with '-', '_' or '.' between them"
type LabelValue string

// Topology names labels of nodes, or on Karmada of clusters.
type Topology struct {
	// All slots stay within one value of this label, such as one rack.
	Required LabelKey `json:"required,omitempty"`
	// The same if there is room for that. Otherwise the slots use as few values as possible.
	Preferred LabelKey `json:"preferred,omitempty"`
}

// NodeAffinity is a pod's node affinity, or just the terms of its required part.
//
// +kubebuilder:validation:XValidation:rule="!has(self.nodeSelectorTerms) || !has(self.requiredDuringSchedulingIgnoredDuringExecution)",message="nodeSelectorTerms cannot stand beside requiredDuringSchedulingIgnoredDuringExecution"
type NodeAffinity struct {
	// Short for requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms.
	Terms NodeSelectorTerms `json:"nodeSelectorTerms,omitzero"`
	// What a slot's node must match.
	Required *NodeSelector `json:"requiredDuringSchedulingIgnoredDuringExecution,omitempty"`
	// Accepted so that a pod's nodeAffinity can be copied whole. It has no effect.
	Preferred []corev1.PreferredSchedulingTerm `json:"preferredDuringSchedulingIgnoredDuringExecution,omitempty"`
}

// NodeSelector selects nodes.
type NodeSelector struct {
	Terms NodeSelectorTerms `json:"nodeSelectorTerms"`
}

// NodeSelectorTerms selects the nodes that match any one of the terms.
//
// +kubebuilder:validation:MinItems=1
// +kubebuilder:validation:MaxItems=32
type NodeSelectorTerms []NodeSelectorTerm

// NodeSelectorTerm selects the nodes that meet all of its requirements.
type NodeSelectorTerm struct {
	// Requirements on a node's labels.
	// +kubebuilder:validation:MaxItems=32
	MatchExpressions []NodeSelectorRequirement `json:"matchExpressions,omitempty"`
	// Requirements on a node's metadata.name.
	// +kubebuilder:validation:MaxItems=32
	MatchFields []NodeSelectorRequirement `json:"matchFields,omitempty"`
}

// NodeSelectorRequirement compares one label or field of a node with some values.
//
// +kubebuilder:validation:XValidation:rule="!(self.operator in ['In', 'NotIn']) || has(self.values) && self.values.size() > 0",message="In and NotIn need values"
// +kubebuilder:validation:XValidation:rule="!(self.operator in ['Exists', 'DoesNotExist']) || !has(self.values) || self.values.size() == 0",message="Exists and DoesNotExist take no values"
// +kubebuilder:validation:XValidation:rule="!(self.operator in ['Gt', 'Lt']) || has(self.values) && self.values.size() == 1",message="Gt and Lt take one value"
type NodeSelectorRequirement struct {
	// The label or field.
	Key LabelKey `json:"key"`
	// How it is compared.
	// +kubebuilder:validation:Enum=In;NotIn;Exists;DoesNotExist;Gt;Lt
	Operator string `json:"operator"`
	// What it is compared with.
	Values []string `json:"values,omitempty"`
}

func (s *ReservationSpec) nodeRules() openapi.NodeRules {
	rules := openapi.NodeRules{Tolerations: s.Tolerations}
	if len(s.NodeSelector) > 0 {
		rules.NodeSelector = make(map[string]string, len(s.NodeSelector))
	}
	for key, value := range s.NodeSelector {
		rules.NodeSelector[key] = string(value)
	}
	rules.NodeAffinity.Terms = s.NodeAffinity.Terms.toCore()
	if required := s.NodeAffinity.Required; required != nil {
		rules.NodeAffinity.Required = &corev1.NodeSelector{NodeSelectorTerms: required.Terms.toCore()}
	}
	return rules
}

// toCore keeps an empty list, which is an error, apart from an absent one.
func (terms NodeSelectorTerms) toCore() []corev1.NodeSelectorTerm {
	if terms == nil {
		return nil
	}
	converted := make([]corev1.NodeSelectorTerm, len(terms))
	for i, term := range terms {
		converted[i].MatchExpressions = requirementsToCore(term.MatchExpressions)
		converted[i].MatchFields = requirementsToCore(term.MatchFields)
	}
	return converted
}

func requirementsToCore(requirements []NodeSelectorRequirement) []corev1.NodeSelectorRequirement {
	var converted []corev1.NodeSelectorRequirement
	for _, r := range requirements {
		converted = append(converted, corev1.NodeSelectorRequirement{
			Key: string(r.Key), Operator: corev1.NodeSelectorOperator(r.Operator), Values: r.Values,
		})
	}
	return converted
}
