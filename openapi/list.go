package openapi

import (
	"net/url"
	"slices"
	"strconv"
)

// List is one page of a listing.
type List[T any] struct {
	Items []T `json:"items"`
	// Continue asks for the next page. It is empty on the last.
	Continue string `json:"continue,omitempty"`
}

// Page selects a part of a listing. The zero value selects all of it.
type Page struct {
	Limit    int
	Continue string
}

func (p Page) addTo(query url.Values) url.Values {
	if p.Limit != 0 {
		query.Set("limit", strconv.Itoa(p.Limit))
	}
	query.Set("continue", p.Continue)
	return query
}

// ReservationFilter narrows a listing of reservations. Empty fields match all.
type ReservationFilter struct {
	Namespace string `json:"namespace" validate:"omitempty,name"`
	Kind      string `json:"kind" validate:"omitempty,name"`
	State     string `json:"state" validate:"omitempty,oneof=Held Confirmed Nominated Booked Gathering"`
	Target    string `json:"target" validate:"omitempty,name"`
}

// Matches reports whether a reservation passes the filter. The state is the one that is
// shown; the target may also be one that a nominee has been granted.
func (f ReservationFilter) Matches(r *Reservation) bool {
	onTarget := func(h Holding) bool { return h.Target == f.Target }
	return (f.Namespace == "" || f.Namespace == r.Namespace) &&
		(f.Kind == "" || f.Kind == r.Kind) &&
		(f.State == "" || f.State == string(r.State)) &&
		(f.Target == "" || slices.ContainsFunc(r.Assignments, onTarget) || slices.ContainsFunc(r.Granted, onTarget))
}
