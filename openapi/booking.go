package openapi

// Booking is what a reservation can expect at a start that has not come yet.
type Booking struct {
	// Size is how many slots it has when it is whole.
	Size int32 `json:"size"`
	// Clear are those for which nothing is in the way.
	Clear int32 `json:"clear"`
	// Stranded are slots whose targets can no longer take them. They move once there is room.
	Stranded []StrandedSlots `json:"stranded,omitempty"`
	// InTheWay are the first 100 of the workloads that have not said that they end in time, and cannot be recalled.
	InTheWay []Obstacle `json:"inTheWay,omitempty"`
	// Message says all this for people to read, and its wording may change.
	Message string `json:"message"`
}

// Obstacle is a workload in the way of a booking.
type Obstacle struct {
	ID
	Target string `json:"target"`
}
