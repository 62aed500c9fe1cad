package handlers_test

import (
	"errors"
	"testing"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/openapi"
	"github.com/berth/berth/preemption"
)

// reserveSlots asks the engine for two slots of 2 CPUs, as only a source can.
func (a *api) reserveSlots(kind, name string, object *engine.ObjectRequest) {
	a.t.Helper()
	requests, err := fleet.ParseResources("cpu=2")
	must(a.t, err)
	workload := (&openapi.Workload{ID: openapi.ID{Kind: kind, Name: name}, Replicas: new(int32(2)), Requests: requests}).ToFleet()
	decision, err := a.engine.Schedule(a.t.Context(), engine.Request{Workload: workload, Advance: true, Object: object})
	must(a.t, err)
	same(a.t, decision.Outcome, engine.Scheduled)
}

func TestTheReservationOfAnObjectIsShownButNotChanged(t *testing.T) {
	a := newAPI(t, preemption.New(preemption.Options{}))
	a.put("a", `{"allocatable": {"cpu": 4}}`)
	a.reserveSlots("Workload", "team", &engine.ObjectRequest{ObjectVersion: fleet.ObjectVersion{UID: "1"}})
	const workload = `"workload": {"name": "team", "requests": {"cpu": 1}}`
	a.call("POST /v1/schedule", `{"advance": true, `+workload+`}`).is(409)
	a.call("POST /v1/reserve", `{"assignments": [{"target": "a"}], `+workload+`}`).is(409)
	a.call("POST /v1/confirm", `{"name": "team"}`).is(409)

	decision := read[openapi.Decision](a.call("POST /v1/schedule",
		`{"workload": {"name": "high", "priority": 9, "preemptionPolicy": "PreemptLowerPriority", "requests": {"cpu": 3}}}`).is(200))
	same(t, decision.Victims[0].Room.String(), "cpu=3")
	a.call("GET /v1/reservations/default/team", "").equals(`{
		"kind": "Workload", "namespace": "default", "name": "team", "state": "Confirmed", "priority": 0,
		"createdAt": "2030-01-01T00:00:00Z", "advance": true, "landed": false, "ownedByObject": true, "requests": {"cpu": "2"},
		"assignments": [{"target": "a", "replicas": 1, "landed": false, "lost": {"cpu": "1"}}],
		"slots": {"size": 2, "claimed": 0, "idle": 0, "missing": 1, "stranded": [{"target": "a", "slots": 1, "cause": "preemption has taken cpu=1"}]}}`)
}

// unlistedSource is a source that has yet to hear from its API server.
type unlistedSource struct{ engine.Source }

func (unlistedSource) Health() error { return errors.New("nothing is listed yet") }

func TestSlotsAreNotCalledStrandedBeforeTheSourceHasListedItsTargets(t *testing.T) {
	a := newAPI(t)
	a.put("a", `{"allocatable": {"cpu": 4}}`)
	a.reserveSlots("Workload", "team", nil)
	a.call("DELETE /v1/targets/a", "").is(200)
	must(t, a.engine.Attach(unlistedSource{}))
	shown := read[openapi.Reservation](a.call("GET /v1/reservations/default/team", "").is(200))
	same(t, shown.Assignments, []openapi.Holding{{Target: "a", Replicas: 2}})
	same(t, shown.Slots, nil)
}
