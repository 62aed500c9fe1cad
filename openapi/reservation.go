package openapi

import (
	"time"

	"github.com/berth/berth/fleet"
)

// Reservation is one workload's promised replicas per target.
type Reservation struct {
	ID
	State       fleet.State `json:"state"`
	Priority    int32       `json:"priority"`
	Assignments []Holding   `json:"assignments"`
	CreatedAt   time.Time   `json:"createdAt"`
	// ExpiresAt is zero when there is nothing left to expire.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	// Advance says that the replicas are slots for other workloads.
	Advance bool `json:"advance"`
	// Landed says that all of it was seen running, so that it costs nothing.
	Landed bool `json:"landed"`
	// Victims are those that a nomination still waits for.
	Victims []Victim `json:"victims,omitempty"`
	// Granted is what a nominee holds already. Its Assignments are totals, and not in addition.
	Granted []Holding `json:"granted,omitempty"`
	// Slots is set for an advance reservation that has been granted, except for a gang's and while a watched source is down.
	Slots *Slots `json:"slots,omitzero"`
	// OwnedByObject says that a Reservation object of this namespace and name has asked for it.
	OwnedByObject bool `json:"ownedByObject,omitzero"`
	// Requests is what one replica takes, or one slot of an advance reservation.
	Requests fleet.Resources `json:"requests,omitzero"`
	// StartTime is the start that was booked. It stays once it has passed.
	StartTime time.Time `json:"startTime,omitzero"`
	// Lend says that others may borrow the idle slots.
	Lend bool `json:"lend,omitzero"`
	// Booking is set until StartTime, except while a watched source is down.
	Booking *Booking `json:"booking,omitzero"`
	// For names the waiting workloads that a gathering keeps room for.
	For []ID `json:"for,omitempty"`
	// EstimatedStart is theirs, where declared runtimes and expiries determine it.
	EstimatedStart time.Time `json:"estimatedStart,omitzero"`
}

// Holding is a reservation's replicas on one target.
type Holding struct {
	Target   string `json:"target"`
	Replicas int32  `json:"replicas"`
	Landed   bool   `json:"landed"`
	// Lost is the part of these slots that preemptors have taken, or nil.
	Lost *fleet.Resources `json:"lost,omitzero"`
	// OnLoan says that the workload borrows promised room there, and can be evicted when its owner needs it.
	OnLoan bool `json:"onLoan,omitzero"`
}

func holdingOf(a fleet.Assignment) Holding {
	return Holding{Target: a.Target, Replicas: a.Replicas, Landed: a.Landed, Lost: optionalRoom(a.Lost), OnLoan: a.OnLoan}
}

// ReservationOf translates a reservation, without what takes the fleet to tell: Victims, Granted, Slots and Booking. Nil stays nil.
func ReservationOf(r *fleet.Reservation) *Reservation {
	if r == nil {
		return nil
	}
	out := &Reservation{
		ID: ID(r.Workload.ID), State: r.State, Priority: r.Workload.Priority,
		Assignments: convert(r.Assignments, holdingOf),
		CreatedAt:   r.CreatedAt, ExpiresAt: r.ExpiresAt, Advance: r.Advance, Landed: r.Landed(),
		OwnedByObject: r.Object != nil, Lend: r.Lend,
	}
	out.Requests = r.SlotCost().Without(func(name string) bool { return name == fleet.Pods })
	switch {
	case r.State == fleet.Gathering:
		out.EstimatedStart = r.StartsAt
		out.For = convert(r.For, func(id fleet.ID) ID { return ID(id) })
	case r.Advance:
		out.StartTime = r.StartsAt
	}
	return out
}

// ReserveRequest asks for replicas on targets that the caller has chosen.
type ReserveRequest struct {
	Subject
	Assignments []Wanted `json:"assignments" validate:"min=1,dive"`
	Lifetime
}

// Wanted is an assignment that is asked for.
type Wanted struct {
	Target string `json:"target" validate:"name"`
	// Replicas defaults to the workload's.
	Replicas *int32 `json:"replicas,omitzero" validate:"omitnil,replicas"`
}

func (r *ReserveRequest) check() error {
	if err := r.Subject.check(); err != nil {
		return err
	}
	return distinct("assignments[%d].target", r.Assignments, func(w Wanted) string { return w.Target })
}

// AssignmentsFor returns the assignments, with w's replicas where they name none.
func (r *ReserveRequest) AssignmentsFor(w *fleet.Workload) []fleet.Assignment {
	return convert(r.Assignments, func(wanted Wanted) fleet.Assignment {
		return fleet.Assignment{Target: wanted.Target, Replicas: valueOr(wanted.Replicas, w.Replicas)}
	})
}

// Lifetime is how long a hold lasts.
type Lifetime struct {
	// TTLSeconds is from 1 second to 30 days, and defaults to 5 minutes.
	TTLSeconds *int32 `json:"ttlSeconds,omitzero" validate:"omitnil,min=1,max=2592000"`
}

// TTL returns the lifetime, or 0 for the default.
func (l Lifetime) TTL() time.Duration { return time.Duration(valueOr(l.TTLSeconds, 0)) * time.Second }

// UnreserveRequest ends a reservation.
type UnreserveRequest struct {
	ID
	// Targets are where it ends. Nil means everywhere, and empty nowhere.
	Targets []string `json:"targets,omitzero" validate:"dive,name"`
}

func (r *UnreserveRequest) check() error { return distinctTargets(r.Targets) }

// UnreserveResult is what an unreserve left.
type UnreserveResult struct {
	Remaining *Reservation `json:"remaining,omitzero"`
}
