package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

func (s server) explain(body string) (x openapi.Explanation) {
	s.t.Helper()
	s.Call(s.t, http.MethodPost, "/v1/explain", body).Want(s.t, http.StatusOK).Decode(s.t, &x)
	return x
}

func (s server) create(target, body string) {
	s.t.Helper()
	s.Call(s.t, http.MethodPut, "/v1/targets/"+target, body).Want(s.t, http.StatusCreated)
}

func (s server) submit(body string) {
	s.t.Helper()
	s.Call(s.t, http.MethodPost, "/v1/schedule", body).Want(s.t, http.StatusOK)
}

// holdersIn describes the holders on the first target that is refused.
func holdersIn(x openapi.Explanation) string {
	refused := x.Refusals[0].Targets[0]
	text := fmt.Sprintf("%d hold %s:", refused.HolderCount, refused.Missing)
	for _, h := range refused.HeldBy {
		text += fmt.Sprintf(" %s %s %s;", h.Name, h.State, h.Holds)
	}
	return strings.TrimSpace(text + " " + refused.Unnamed.String())
}

func TestHoldersAreThoseThatHoldWhatIsMissing(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.create("a", `{"allocatable": {"cpu": 20, "nvidia.com/gpu": 16}, "used": {"cpu": 5, "nvidia.com/gpu": 8}, "running": [
		{"name": "runs", "replicas": 2, "requests": {"cpu": 2, "nvidia.com/gpu": 3}},
		{"name": "leaves", "terminating": true, "requests": {"nvidia.com/gpu": 1}}]}`)
	s.submit(`{"advance": true, "workload": {"name": "gpus", "requests": {"nvidia.com/gpu": 8}}}`)
	for i := range 15 {
		s.submit(fmt.Sprintf(`{"workload": {"name": "cpu-%02d", "requests": {"cpu": 1}}}`, i))
	}

	wantEqual(t, "the holders of GPUs", holdersIn(s.explain(`{"workload": {"name": "w", "requests": {"nvidia.com/gpu": 1}}}`)),
		"3 hold nvidia.com/gpu=1: gpus Held nvidia.com/gpu=8; runs Running nvidia.com/gpu=6; leaves Terminating nvidia.com/gpu=1; nvidia.com/gpu=1")
	wantEqual(t, "the first holders of CPU", holdersIn(s.explain(`{"limit": 2, "workload": {"name": "w", "requests": {"cpu": 1}}}`)),
		"16 hold cpu=1: runs Running cpu=4; cpu-00 Held cpu=1; cpu=1")
	s.Call(t, http.MethodPost, "/v1/explain", `{"limit": 0, "workload": {"name": "w"}}`).Want(t, http.StatusBadRequest)
}

func TestHoldersAreOnlyThoseWhoseLeavingWouldHelp(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.create("a", `{"quotas": [{"namespace": "capped", "hard": {"cpu": 2}}],
		"nodes": [{"name": "n1", "labels": {"disk": "ssd"}, "allocatable": {"cpu": 4}}, {"name": "n2", "allocatable": {"cpu": 16}}],
		"running": [{"namespace": "capped", "name": "inside", "node": "n2", "requests": {"cpu": 2}}, {"name": "on-ssd", "node": "n1", "requests": {"cpu": 4}}]}`)
	wantEqual(t, "under a quota", holdersIn(s.explain(`{"workload": {"namespace": "capped", "name": "w", "requests": {"cpu": 1}}}`)),
		"1 hold cpu=1: inside Running cpu=2;")
	wantEqual(t, "with a selector", holdersIn(s.explain(`{"workload": {"name": "w", "nodeSelector": {"disk": "ssd"}, "requests": {"cpu": 1}}}`)),
		"1 hold cpu=1: on-ssd Running cpu=4;")
}

func TestVictimIsToldWhatItWaitsFor(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.report("a", 2)
	s.expect("Scheduled a=1", job("low", 0, 2))
	s.report("a", 2, running(job("low", 0, 2)))
	s.expect("Preempting a=1 -low@a", urgent("high", 9, 2))
	s.report("spare", 2)

	x := s.explain(`{"pending": {"name": "low"}}`)
	wantEqual(t, "the outcome", x.Decision.Outcome, openapi.Queued)
	wantEqual(t, "the wait", x.WaitsFor[0], "it was preempted by Workload default/high, and is not tried until that has its room")
}

func TestVictimIsToldOfItsBackoff(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.report("a", 2)
	// The first backoff is only a second, so on a busy machine it may take another preemption to see one.
	s.expect("Scheduled a=1", job("low", 0, 2))
	harness.Eventually(t, func() error {
		s.expect("Preempting a=1 -low@a", urgent("high", 9, 2))
		s.unreserve(named("high"), nil)
		x, err := s.api.Explain(t.Context(), openapi.ExplainRequest{Pending: new(named("low"))})
		if err == nil && x.Decision.Outcome == openapi.Queued && strings.HasPrefix(x.Decision.Reason, "it backs off after a preemption until ") {
			return nil
		}
		s.reaches("low", "Scheduled a=1")
		return fmt.Errorf("the explanation is %+v, and the error %w", x, err)
	})
}

func TestBookingIsToldOfItsStart(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.report("a", 2)
	at := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	s.submit(fmt.Sprintf(`{"advance": true, "startTime": %q, "workload": {"name": "later", "requests": {"cpu": 2}}}`, at))
	x := s.explain(`{"pending": {"kind": "reservation", "name": "later"}}`)
	wantEqual(t, "the answer", fmt.Sprint(x.Decision.Outcome, ": ", x.Decision.Reason), "Queued: it is booked, and starts at "+at)
}
