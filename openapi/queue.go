package openapi

import (
	"time"

	"github.com/berth/berth/fleet"
)

// QueueEntry is a workload that waits for room.
type QueueEntry struct {
	ID
	// Position counts from 1.
	Position   int       `json:"position"`
	Priority   int32     `json:"priority"`
	EnqueuedAt time.Time `json:"enqueuedAt"`
	Replicas   int32     `json:"replicas,omitzero"`
	// Requests is what one replica takes.
	Requests *fleet.Resources `json:"requests,omitzero"`
	// OwnedByObject says that it is a Reservation object whose spec has not been granted. It cannot be polled or withdrawn.
	OwnedByObject bool `json:"ownedByObject,omitzero"`
	// NotBefore ends the backoff of a victim.
	NotBefore time.Time `json:"notBefore,omitzero"`
	// PreemptedBy is the preemptor that a victim waits behind.
	PreemptedBy *ID `json:"preemptedBy,omitzero"`
	// Gather says that it has asked to keep room as it comes free.
	Gather bool `json:"gather,omitzero"`
	// EstimatedStart is set for a workload that gathers, where declared runtimes and expiries determine it.
	EstimatedStart time.Time `json:"estimatedStart,omitzero"`
}

// Poll says how long to wait for a queued workload's outcome to change. The zero value does not wait.
type Poll struct {
	// WaitSeconds is at most 60.
	WaitSeconds int `json:"waitSeconds" validate:"min=0,max=60"`
	// While is the outcome to wait out: Queued, the default, or Preempting.
	While Outcome `json:"while" validate:"omitempty,oneof=Queued Preempting"`
}
