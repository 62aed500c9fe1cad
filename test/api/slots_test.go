package api_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

// slotsReach waits until a reservation's slots stand as wanted, and returns the reservation.
func (s server) slotsReach(name string, want openapi.Slots) (r *openapi.Reservation) {
	s.t.Helper()
	harness.Eventually(s.t, func() (err error) {
		r, err = s.api.Reservation(s.t.Context(), named(name))
		if err != nil {
			return err
		}
		if diff := cmp.Diff(&want, r.Slots); diff != "" {
			return errors.New(diff)
		}
		return nil
	})
	return r
}

func TestAPreemptedReservationLosesOnlyWhatIsNeededAndRegainsIt(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.report("a", 8)
	expiry := s.expect("Scheduled a=4", job("team", 0, 2, `"replicas": 4`), advance).ExpiresAt
	s.report("a", 8, running(job("member", 0, 2, `"reservation": "team"`)))
	s.slotsReach("team", openapi.Slots{Size: 4, Claimed: 1, Idle: 3})

	victim := s.expect("Scheduled a=1 -team@a(cancelled)", urgent("p", 50, 3)).Victims[0]
	wantEqual(t, "the victim's room", victim.Room, new(res("cpu=3")))
	s.wantQueue("")
	short := s.slotsReach("team", openapi.Slots{
		Size: 4, Claimed: 1, Idle: 1, Missing: 1,
		Stranded: []openapi.StrandedSlots{{Target: "a", Slots: 1, Cause: "preemption has taken cpu=1"}},
	})
	wantEqual(t, "assignments", short.Assignments, []openapi.Holding{{Target: "a", Replicas: 3, Lost: new(res("cpu=1"))}})

	s.unreserve(named("p"), nil)
	whole := s.slotsReach("team", openapi.Slots{Size: 4, Claimed: 1, Idle: 3})
	wantEqual(t, "assignments", whole.Assignments, []openapi.Holding{{Target: "a", Replicas: 4}})
	wantEqual(t, "the expiry", whole.ExpiresAt, expiry)
}

func TestEveryAnswerWithAnAdvanceReservationHasItsSlots(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.report("a", 2)
	s.report("b", 2)
	s.expect("Scheduled a=2 b=2", job("team", 0, 1, `"replicas": 4`), advance)
	wantEqual(t, "listed", s.reservations()[0].Slots, &openapi.Slots{Size: 4, Idle: 4})
	confirmed, err := s.api.Confirm(t.Context(), named("team"))
	must(t, err)
	wantEqual(t, "confirmed", confirmed.Slots, &openapi.Slots{Size: 4, Idle: 4})
	left, err := s.api.Unreserve(t.Context(), openapi.UnreserveRequest{ID: named("team"), Targets: []string{"b"}})
	must(t, err)
	wantEqual(t, "remaining", left.Remaining.Slots, &openapi.Slots{Size: 2, Idle: 2})

	s.expect("Scheduled b=1", job("plain", 0, 1))
	wantEqual(t, "the slots of an ordinary hold", s.reservations()[0].Slots, nil)
}

func TestSlotsOnADeletedTargetAreStrandedUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.report("a", 2)
	s.expect("Scheduled a=2", job("team", 0, 1, `"replicas": 2`), advance)
	s.Call(t, http.MethodDelete, "/v1/targets/a", nil).Want(t, http.StatusOK)
	s.slotsReach("team", openapi.Slots{Size: 2, Stranded: []openapi.StrandedSlots{{Target: "a", Slots: 2, Cause: "it no longer exists"}}})
	s.report("b", 2)
	wantEqual(t, "assignments", s.slotsReach("team", openapi.Slots{Size: 2, Idle: 2}).Assignments, []openapi.Holding{{Target: "b", Replicas: 2}})
}

func TestAReservationThatPreemptsToRegainSlotsShowsItsOwnExpiry(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.report("a", 2)
	expiry := s.expect("Scheduled a=1", urgent("team", 10, 2), advance, `"ttlSeconds": 86400`).ExpiresAt
	s.expect("Scheduled a=1 -team@a(cancelled)", urgent("p", 50, 2))
	s.report("b", 2, running(job("low", 0, 2)))
	s.reaches("team", "Preempting b=1 -low@b")
	shown := s.slotsReach("team", openapi.Slots{Size: 1, Missing: 1})
	wantEqual(t, "the state", shown.State, "Nominated")
	wantEqual(t, "the expiry", shown.ExpiresAt, expiry)
}

func TestAReservationWithoutAssignmentsIsListedAndRestored(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.report("a", 4)
	s.expect("Scheduled a=2", job("team", 0, 2, `"replicas": 2`), advance)
	s.expect("Scheduled a=1 -team@a(cancelled)", urgent("p", 50, 4))
	empty := s.slotsReach("team", openapi.Slots{Size: 2, Missing: 2})
	wantEqual(t, "assignments", empty.Assignments, []openapi.Holding{})
	wantEqual(t, "landed", empty.Landed, false)
	for filter, want := range map[openapi.ReservationFilter][]string{{State: "Held"}: {"p", "team"}, {Target: "a"}: {"p"}} {
		list, err := s.api.Reservations(t.Context(), filter, openapi.Page{})
		must(t, err)
		var names []string
		for _, r := range list.Items {
			names = append(names, r.Name)
		}
		wantEqual(t, "the listing", names, want)
	}
	// A repeat of the request must not pass for a grant.
	s.expect("Unschedulable", job("team", 0, 2, `"replicas": 2`), advance)

	s = restoredFromBackup(t, s, 3)
	_, err := s.api.Confirm(t.Context(), named("team"))
	must(t, err)
	s.report("b", 4)
	wantEqual(t, "the state", s.slotsReach("team", openapi.Slots{Size: 2, Idle: 2}).State, "Confirmed")
}
