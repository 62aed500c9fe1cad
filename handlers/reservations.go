package handlers

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/openapi"
)

func (s *server) reserve(ctx context.Context, in *openapi.ReserveRequest) (*openapi.Reservation, error) {
	req, err := requestOf(in.Subject, nil)
	if err != nil {
		return nil, err
	}
	req.TTL = in.TTL()
	granted, err := s.engine.Reserve(ctx, req, assignmentsOf(in, req.Workload))
	return openapi.ReservationOf(granted), err
}

func (s *server) confirm(ctx context.Context, id *openapi.ID) (*openapi.Reservation, error) {
	confirmed, err := s.engine.Confirm(ctx, id.ToFleet())
	if err != nil {
		return nil, err
	}
	return s.measuredReservation(s.engine.Latest().Snapshot, confirmed), nil
}

func (s *server) unreserve(ctx context.Context, in *openapi.UnreserveRequest) (openapi.UnreserveResult, error) {
	left, err := s.engine.Unreserve(ctx, in.ToFleet(), in.Targets)
	if left == nil || err != nil {
		return openapi.UnreserveResult{}, err
	}
	view, err := s.engine.Stored()
	if err != nil {
		return openapi.UnreserveResult{}, err
	}
	return openapi.UnreserveResult{Remaining: s.measuredReservation(view.Snapshot, left)}, nil
}

func (s *server) getReservation(r *http.Request) (answer, error) {
	id, err := pathID(r)
	if err != nil {
		return answer{}, err
	}
	view, err := s.engine.Stored()
	if err != nil {
		return answer{}, err
	}
	found := cmp.Or(view.Nomination(id.ToFleet()), view.Reservation(id.ToFleet()))
	if found == nil {
		return answer{}, fmt.Errorf("%w: %s has no reservation", engine.ErrNotFound, id.ToFleet())
	}
	return jsonAnswer(http.StatusOK, s.measuredReservation(view.Snapshot, found))
}

func (s *server) listReservations(r *http.Request) (answer, error) {
	page, err := pageOf[fleet.ID](r, "reservations")
	if err != nil {
		return answer{}, err
	}
	query := r.URL.Query()
	filter := openapi.ReservationFilter{
		Namespace: query.Get("namespace"), Kind: query.Get("kind"), State: query.Get("state"), Target: query.Get("target"),
	}
	if err := openapi.Validate(&filter); err != nil {
		return answer{}, err
	}
	view, err := s.engine.Stored()
	if err != nil {
		return answer{}, err
	}
	return listAnswer(page, func(yield func(fleet.ID, *openapi.Reservation) bool) {
		var last fleet.ID
		for found := range view.Reservations(page.from) {
			if found.Workload.ID == last {
				continue // it is shown within its nomination
			}
			last = found.Workload.ID
			item := reservationOf(view.Snapshot, found)
			if !filter.Matches(item) {
				continue
			}
			// Measuring slots runs the filters, so it is done only for what is listed.
			item.Slots, item.Booking = s.slotsOf(view.Snapshot, found), s.bookingOf(view.Snapshot, found)
			if !yield(last, item) {
				return
			}
		}
	})
}
