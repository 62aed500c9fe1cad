// Package v1alpha1 has the Go types of berth's Kubernetes kind, Reservation.
//
// `make manifests` generates the kind's definition from these types and their markers. The comments
// of the types and their fields become what `kubectl explain` prints.
//
// +groupName=berth.dev
package v1alpha1

import "k8s.io/apimachinery/pkg/runtime/schema"

// Kind is the kind of a [Reservation].
const Kind = "Reservation"

var (
	// GroupVersion is the apiVersion of a [Reservation].
	GroupVersion = schema.GroupVersion{Group: "berth.dev", Version: "v1alpha1"}
	// Resource is where an API server serves Reservations.
	Resource = GroupVersion.WithResource("reservations")
)
