package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Phase says how far a reservation has come.
//
// +kubebuilder:validation:Enum=Pending;Booked;Active;Expired
type Phase string

// The phases.
const (
	// PhasePending has no room yet. The Ready condition says why.
	PhasePending Phase = "Pending"
	// PhaseBooked has been promised its room from its startTime on.
	PhaseBooked Phase = "Booked"
	// PhaseActive has room that pods can claim.
	PhaseActive Phase = "Active"
	// PhaseExpired has outlived its duration, and holds nothing.
	PhaseExpired Phase = "Expired"
)

// ConditionReady is the type of the condition that is true while a reservation has all that its spec asks for.
const ConditionReady = "Ready"

// ReservationStatus is what berth holds for a reservation. Changing it changes nothing that is held.
type ReservationStatus struct {
	// The generation of the spec that this status answers.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Pending until the reservation has room, Booked until its startTime, then Active, and Expired once its duration is over.
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// Where the slots are.
	// +optional
	// +listType=atomic
	Assignments []Assignment `json:"assignments,omitempty"`
	// How many slots it holds that a claimant uses or can use.
	// +optional
	Slots int32 `json:"slots"`
	// How many of the slots are in use.
	// +optional
	Claimed int32 `json:"claimed"`
	// How many of the slots are free.
	// +optional
	Idle int32 `json:"idle"`
	// How many of the idle slots borrowers use.
	// +optional
	Lent int32 `json:"lent"`
	// When it will have its room, where that follows from its startTime, or from declared runtimes and expiries.
	// +optional
	EstimatedStart *metav1.Time `json:"estimatedStart,omitempty"`
	// When the reservation ends, if it has a duration.
	// +optional
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// Ready is true while the reservation has all that its spec asks for. Otherwise it says why not.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Assignment is a number of slots in one place.
type Assignment struct {
	// A node, or on Karmada a cluster.
	Target string `json:"target"`
	// The number of slots there.
	Replicas int32 `json:"replicas"`
}
