package api_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

const (
	lend   = `"lend": true`
	gather = `"gather": true`
)

func startAt(start time.Time) string {
	return fmt.Sprintf(`"startTime": %q`, start.Format(time.RFC3339Nano))
}

func TestAClaimantTakesALentSlotBackAfterARestart(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.report("a", 4)
	s.expect("Scheduled a=4", job("share", 0, 1, `"replicas": 4`), advance, lend)
	s.expect("Unschedulable", job("stubborn", 0, 1, `"preemptible": false`))
	wantEqual(t, "on loan", s.expect("Scheduled a=1", job("large", 0, 3)).Assignments[0].OnLoan, true)
	s.expect("Scheduled a=1", job("small", 0, 1))
	s.report("a", 4, running(job("large", 0, 3), job("small", 0, 1)))
	s.Restart()

	owner := job("owner", 0, 1, `"reservation": "share"`)
	decision := s.decide("schedule", owner)
	wantEqual(t, "the number of victims", len(decision.Victims), 1)
	wantEqual(t, "recalled", decision.Victims[0].Recalled, true)
	s.report("a", 4)
	s.expect("Scheduled a=1", owner)
}

func TestABookingSurvivesABackupAndStarts(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.report("a", 4)
	s.expect("Scheduled a=1", job("tomorrow", 0, 4), advance, startAt(time.Now().Add(24*time.Hour)))
	s.expect("Unschedulable", job("endless", 0, 1, `"preemptible": false`))
	s.expect("Scheduled a=1", job("short", 0, 1, `"preemptible": false`, `"maxRuntimeSeconds": 60`))

	s = restoredFromBackup(t, s, 3)

	s.expect("Scheduled a=1", job("soon", 0, 2), advance, startAt(time.Now().Add(time.Second)))
	s.Restart()
	wantEqual(t, "the state", s.slotsReach("soon", openapi.Slots{Size: 1, Idle: 1}).State, "Held")
}

func TestAQueueEntryGathersAndShortWorkBackfills(t *testing.T) {
	t.Parallel()
	s, began := start(t), time.Now().UTC().Truncate(time.Second)
	s.report("a", 4, running(job("old", 0, 1, startAt(began), `"maxRuntimeSeconds": 3600`)))
	wantEqual(t, "the estimate", s.expect("Queued", job("large", 0, 4), wait, gather).EstimatedStart, began.Add(time.Hour))
	harness.Eventually(t, func() error {
		if s.queue()[0].EstimatedStart.IsZero() {
			return errors.New("no room is gathered yet")
		}
		return nil
	})
	s.Restart()
	wantEqual(t, "the estimate in the queue", s.queue()[0].EstimatedStart, began.Add(time.Hour))
	s.expect("Unschedulable", job("long", 0, 1, `"maxRuntimeSeconds": 7200`))
	s.expect("Scheduled a=1", job("short", 0, 1, `"maxRuntimeSeconds": 600`))
	s.unreserve(named("short"), nil)
	s.report("a", 4)
	s.reaches("large", "Scheduled a=1")
}

func TestAPromiseThatCannotBeMadeNamesTheCause(t *testing.T) {
	t.Parallel()
	s, now := start(t), time.Now()
	s.report("a", 4)
	for cause, options := range map[string][]string{
		"must be a time such as":   {advance, `"startTime": "next Tuesday"`},
		"more than 365 days ahead": {advance, startAt(now.AddDate(1, 1, 0))},
		"has ended already":        {advance, startAt(now.Add(-time.Hour))},
		"startTime: needs advance": {startAt(now.Add(time.Hour))},
		"lend: needs advance":      {lend},
		"gather: needs wait":       {gather},
	} {
		var problem openapi.Problem
		s.post("schedule", job("w", 0, 1), options...).Want(t, http.StatusBadRequest).Decode(t, &problem)
		if !strings.Contains(problem.Detail, cause) {
			t.Errorf("%v: got %q, want %q in it", options, problem.Detail, cause)
		}
	}
	wantEqual(t, "reservations", len(s.reservations()), 0)
}
