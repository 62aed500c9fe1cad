package openapi

import "github.com/berth/berth/fleet"

// Slots is how the slots of an advance reservation stand. Each is claimed, idle, stranded or missing, so those add up to Size.
type Slots struct {
	// Size is how many slots the reservation has when it is whole.
	Size int32 `json:"size"`
	// Claimed are those of which claimants use any part.
	Claimed int32 `json:"claimed"`
	// Idle are those that a claimant could use now.
	Idle int32 `json:"idle"`
	// Lent are those of the idle slots that borrowers use meanwhile.
	Lent int32 `json:"lent,omitzero"`
	// Missing are those that hold nothing, and wait for room.
	Missing  int32           `json:"missing"`
	Stranded []StrandedSlots `json:"stranded,omitempty"`
	// Borrowers are the workloads in the lent slots.
	Borrowers []Borrower `json:"borrowers,omitempty"`
}

// Borrower is a workload that uses idle slots on one target.
type Borrower struct {
	ID
	Target string `json:"target"`
	// Room is what it uses of them.
	Room fleet.Resources `json:"room"`
}

// StrandedSlots are slots on one target that no claimant could use. They move once there is room.
type StrandedSlots struct {
	Target string `json:"target"`
	Slots  int32  `json:"slots"`
	// Cause is for people to read, and its wording may change.
	Cause string `json:"cause"`
}

// optionalRoom returns nil for no room. The pointer keeps the types that hold it comparable.
func optionalRoom(room fleet.Resources) *fleet.Resources {
	if room.IsZero() {
		return nil
	}
	return &room
}
