package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/openapi"
)

// Reservation keeps room for a number of like pods.
type Reservation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ReservationSpec   `json:"spec"`
	Status ReservationStatus `json:"status,omitzero"`
}

// ReservationSpec is the room that is asked for.
type ReservationSpec struct {
	Replicas          int32                 `json:"replicas"`
	Requests          corev1.ResourceList   `json:"requests"`
	NodeSelector      map[string]string     `json:"nodeSelector,omitempty"`
	NodeAffinity      openapi.NodeAffinity  `json:"nodeAffinity,omitzero"`
	Tolerations       []corev1.Toleration   `json:"tolerations,omitempty"`
	Topology          fleet.Topology        `json:"topology,omitzero"`
	Placement         fleet.Placement       `json:"placement,omitzero"`
	PriorityClassName string                `json:"priorityClassName,omitempty"`
	Selector          *metav1.LabelSelector `json:"selector,omitempty"`
	// Duration counts from the object's creation. Without it, the reservation lasts until it is deleted.
	Duration *metav1.Duration `json:"duration,omitempty"`
}
