package reservation

import (
	"slices"
	"time"

	"github.com/berth/berth/fleet"
)

// Confirm makes a reservation last until it is released. Where it had landed it
// counts again, so that can fail like a grant.
func (tx *Tx) Confirm(r *fleet.Reservation) (*fleet.Reservation, error) {
	if r.State == fleet.Confirmed {
		return r, nil
	}
	confirmed := r.Clone()
	confirmed.State, confirmed.ExpiresAt = fleet.Confirmed, time.Time{}
	confirmed.Assignments = slices.DeleteFunc(confirmed.Assignments, func(a fleet.Assignment) bool {
		return a.Landed && tx.View().Target(a.Target) == nil
	})
	for i := range confirmed.Assignments {
		confirmed.Assignments[i].Landed = false
	}
	return confirmed, tx.Grant(confirmed)
}

// Release ends a reservation on the named targets, or on all if they are nil.
// A nomination is of use only whole, and so ends whole. It returns what is left, or nil.
func (tx *Tx) Release(r *fleet.Reservation, targets []string) *fleet.Reservation {
	if targets == nil || r.State == fleet.Nominated && slices.ContainsFunc(targets, func(t string) bool { return r.On(t) != nil }) {
		tx.Delete(r)
		return nil
	}
	sorted := slices.Sorted(slices.Values(targets))
	return tx.drop(r, func(a fleet.Assignment) bool {
		_, named := slices.BinarySearch(sorted, a.Target)
		return named
	})
}

// Expire ends the part of a reservation that has not landed. It returns what is left, or nil.
func (tx *Tx) Expire(r *fleet.Reservation) *fleet.Reservation {
	if len(r.Assignments) == 0 {
		return tx.Release(r, nil)
	}
	return tx.drop(r, func(a fleet.Assignment) bool { return !a.Landed })
}

func (tx *Tx) drop(r *fleet.Reservation, ends func(fleet.Assignment) bool) *fleet.Reservation {
	if !slices.ContainsFunc(r.Assignments, ends) {
		return r
	}
	rest := r.Clone()
	rest.Assignments = slices.DeleteFunc(rest.Assignments, ends)
	return tx.replace(rest)
}

// Settle brings a held reservation up to date with the reports: it ends the hold
// where all of it is seen running, and forgets a target that the workload has
// left since. It returns what is left, or nil.
func (tx *Tx) Settle(r *fleet.Reservation) *fleet.Reservation {
	view := tx.Records()
	if !view.Unsettled(r) {
		return r
	}
	next := r.Clone()
	next.Assignments = next.Assignments[:0]
	for _, a := range r.Assignments {
		switch view.progress(r, a) {
		case arrived:
			a.Landed, a.Base = true, nil
		case departed:
			continue
		case unchanged:
		}
		next.Assignments = append(next.Assignments, a)
	}
	return tx.replace(next)
}

// replace stores a reservation that has shrunk.
func (tx *Tx) replace(r *fleet.Reservation) *fleet.Reservation {
	if len(r.Assignments) == 0 {
		tx.Delete(r)
		return nil
	}
	if r.Landed() {
		r.ExpiresAt = time.Time{}
	}
	tx.Put(r)
	return r
}

// Unsettled reports whether [Tx.Settle] would change a reservation.
func (v *View) Unsettled(r *fleet.Reservation) bool {
	return r.State == fleet.Held && !r.Advance && r.Write == nil &&
		slices.ContainsFunc(r.Assignments, func(a fleet.Assignment) bool { return v.progress(r, a) != unchanged })
}

type progress int

const (
	unchanged progress = iota
	arrived
	departed
)

func (v *View) progress(r *fleet.Reservation, a fleet.Assignment) progress {
	var some, all bool
	if t := v.Target(a.Target); t != nil {
		some, all = t.Sees(r)
	}
	switch {
	case all && !a.Landed:
		return arrived
	case !some && a.Landed:
		return departed
	}
	return unchanged
}
