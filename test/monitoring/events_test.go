package monitoring_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestEachEventIsCountedAndLoggedOnce(t *testing.T) {
	t.Parallel()
	b := launch(t)
	b.WaitReady()
	b.await(t, values{`berth_decisions_total{outcome="Preempting"}`: 0, "berth_grants_total": 0, "berth_targets": 0})
	b.call(t, "alice", "PUT /v1/targets/east", `{"allocatable": {"cpu": 10}}`, http.StatusCreated)

	// Two grants, of which one is asked for twice and the other is confirmed; then two refusals.
	const batch = `{"workload": {"name": "batch", "replicas": 3, "requests": {"cpu": 2}, "onPreemption": "Drop"}}`
	b.schedule(t, "alice", batch, "Scheduled")
	b.schedule(t, "alice", batch, "Unchanged")
	b.call(t, "bob", "POST /v1/reserve", `{"workload": {"name": "web", "priority": 100, "requests": {"cpu": 2}}, "assignments": [{"target": "east"}]}`, http.StatusOK)
	b.call(t, "bob", "POST /v1/confirm", `{"name": "web"}`, http.StatusOK)
	b.schedule(t, "bob", `{"workload": {"name": "huge", "requests": {"cpu": 3}}}`, "Unschedulable")
	b.call(t, "bob", "POST /v1/reserve", `{"workload": {"name": "huge", "requests": {"cpu": 3}}, "assignments": [{"target": "east"}]}`, http.StatusConflict)
	b.await(t, values{
		"berth_targets": 1, "berth_grants_total": 2, "berth_refusals_total": 1, "berth_cycles_total": 2, "berth_store_commits_total": 4, "berth_expiries_total": 0,
		`berth_reservations{state="Held"}`: 1, `berth_reservations{state="Confirmed"}`: 1,
		`berth_http_requests_total{code="409",method="POST",route="/v1/reserve"}`:       1,
		`berth_http_request_duration_seconds_count{method="POST",route="/v1/schedule"}`: 3,
		`berth_hook_duration_seconds_count{hook="Filter"}`:                              6, // What does not fit in the commit is planned outside it.
		`berth_hook_duration_seconds_count{hook="Score"}`:                               3,
		`berth_hook_duration_seconds_count{hook="PostFilter"}`:                          1,
	})

	// An expiry.
	b.schedule(t, "bob", `{"workload": {"name": "brief", "requests": {"cpu": 1}}, "ttlSeconds": 1}`, "Scheduled")
	b.await(t, values{"berth_expiries_total": 1, `berth_reservations{state="Held"}`: 1})

	// A preemption, tried as a dry run first and asked for twice, and a workload that waits.
	b.call(t, "alice", "PUT /v1/targets/east", `{"allocatable": {"cpu": 10}, "used": {"cpu": 6},
		"running": [{"name": "batch", "replicas": 3, "requests": {"cpu": 2}}]}`, http.StatusOK)
	const urgent = `{"workload": {"name": "urgent", "priority": 50, "preemptionPolicy": "PreemptLowerPriority", "requests": {"cpu": 8}}, "dryRun": %t}`
	for _, dryRun := range []bool{true, false, false} {
		b.schedule(t, "bob", fmt.Sprintf(urgent, dryRun), "Preempting")
	}
	b.schedule(t, "alice", `{"workload": {"name": "patient", "requests": {"cpu": 2}}, "wait": true}`, "Queued")
	b.await(t, values{
		"berth_victim_replicas_total": 3, "berth_queue_depth": 1,
		`berth_reservations{state="Held"}`: 0, `berth_reservations{state="Landed"}`: 1, `berth_reservations{state="Nominated"}`: 1,
	})

	// The victim leaves, the preemptor takes its room, and a release lets the queue move.
	b.call(t, "alice", "POST /v1/unreserve", `{"name": "batch"}`, http.StatusOK)
	b.call(t, "alice", "PUT /v1/targets/east", `{"allocatable": {"cpu": 10}}`, http.StatusOK)
	b.schedule(t, "bob", fmt.Sprintf(urgent, false), "Scheduled")
	for range 2 {
		b.call(t, "bob", "POST /v1/unreserve", `{"name": "web"}`, http.StatusOK)
	}
	b.await(t, values{
		"berth_grants_total": 5, "berth_expiries_total": 1, "berth_victim_replicas_total": 3, "berth_queue_depth": 0, "berth_store_conflicts_total": 0,
		`berth_decisions_total{outcome="Scheduled"}`: 3, `berth_decisions_total{outcome="Unchanged"}`: 1,
		`berth_decisions_total{outcome="Preempting"}`: 2, `berth_decisions_total{outcome="Queued"}`: 1,
		`berth_decisions_total{outcome="Unschedulable"}`: 1, `berth_decisions_total{outcome="Fits"}`: 0,
		`berth_reservations{state="Held"}`: 2, `berth_reservations{state="Confirmed"}`: 0,
		`berth_reservations{state="Landed"}`: 0, `berth_reservations{state="Nominated"}`: 0,
	})

	b.call(t, "bob", "GET /v1/reservations/default/patient", "", http.StatusOK)
	b.call(t, "bob", "GET /v1/targets/east", "", http.StatusOK)
	if chosen := captured(`(.*\{.*\b(?:east|batch|urgent|patient|alice|bob|default)\b.*)`, b.scrape(t)); len(chosen) > 0 {
		t.Errorf("labels hold names that callers chose: %q", chosen)
	}

	b.Stop()
	want := map[string][]string{
		"batch":   {"granted by alice", "released by alice: landed", "released by alice: unreserved"},
		"web":     {"granted by bob", "released by bob: unreserved"},
		"brief":   {"granted by bob", "released by berth: expired"},
		"urgent":  {"preempting by bob: Workload default/batch", "granted by bob"},
		"patient": {"granted by queue"},
	}
	got := auditTrail(t, b.Logs())
	// Housekeeping races the report's own request to see a hold land.
	if batch := got["batch"]; len(batch) > 1 && batch[1] == "released by berth: landed" {
		want["batch"][1] = batch[1]
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the audit log (-want +got):\n%s", diff)
	}
}

// auditTrail returns each workload's lines. Every line of the log must be JSON.
func auditTrail(t *testing.T, log string) map[string][]string {
	t.Helper()
	trail := map[string][]string{}
	for line := range strings.Lines(log) {
		var entry struct {
			Msg, Name, By, Cause string
			Victims              []string
		}
		must(t, json.Unmarshal([]byte(line), &entry))
		if entry.Msg != "granted" && entry.Msg != "released" && entry.Msg != "preempting" {
			continue
		}
		caller, _, _ := strings.Cut(entry.By, "@127.0.0.1:")
		event := entry.Msg + " by " + caller
		if detail := entry.Cause + strings.Join(entry.Victims, ", "); detail != "" {
			event += ": " + detail
		}
		trail[entry.Name] = append(trail[entry.Name], event)
	}
	return trail
}

func TestPluginsAreTimedInASampleOfTheCycles(t *testing.T) {
	t.Parallel()
	b := launch(t)
	b.WaitReady()
	b.call(t, "alice", "PUT /v1/targets/east", `{"allocatable": {"cpu": 10}}`, http.StatusCreated)
	b.samplePlugins(t)
	got := valuesOf(t, b.scrape(t))
	cycles, sampled := got[`berth_hook_duration_seconds_count{hook="Filter"}`], got[`berth_plugin_duration_seconds_count{hook="Filter",plugin="capacity"}`]
	if sampled == 0 || sampled >= cycles {
		t.Errorf("capacity was timed in %v of %v cycles, want some but not all", sampled, cycles)
	}
	hook, plugin := got[`berth_hook_duration_seconds_sum{hook="Score"}`], got[`berth_plugin_duration_seconds_sum{hook="Score",plugin="least-allocated"}`]
	if plugin > hook {
		t.Errorf("a plugin took %v s of its hook's %v s", plugin, hook)
	}
}
