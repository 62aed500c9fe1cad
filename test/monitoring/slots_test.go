package monitoring_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func reserved(namespace, resource string) string {
	return fmt.Sprintf("berth_reserved_resources{namespace=%q,resource=%q}", namespace, resource)
}

func claimed(namespace, resource string) string {
	return fmt.Sprintf("berth_claimed_resources{namespace=%q,resource=%q}", namespace, resource)
}

func (b berth) reserveSlots(t *testing.T, namespace, name string, slots int, requests string) {
	t.Helper()
	b.schedule(t, "alice", fmt.Sprintf(`{"advance": true, "workload": {"namespace": %q, "name": %q, "replicas": %d, "requests": {%s}}}`,
		namespace, name, slots, requests), "Scheduled")
}

func TestReservedAndClaimedRoomAreReportedInBaseUnits(t *testing.T) {
	t.Parallel()
	const gpu = "nvidia.com/gpu"
	b := launch(t)
	b.WaitReady()
	b.call(t, "alice", "PUT /v1/targets/east", `{"allocatable": {"cpu": 10, "memory": "8Gi", "nvidia.com/gpu": 8}}`, http.StatusCreated)
	b.reserveSlots(t, "ml", "train", 4, `"cpu": "500m", "memory": "1Gi", "nvidia.com/gpu": 2`)
	b.reserveSlots(t, "ml", "etl", 1, `"cpu": "250m"`)
	b.schedule(t, "bob", `{"workload": {"namespace": "web", "name": "plain", "requests": {"cpu": 1}}}`, "Scheduled")
	b.await(t, values{reserved("ml", gpu): 8, reserved("ml", "cpu"): 2.25, reserved("ml", "memory"): 4 << 30, claimed("ml", gpu): 0})

	b.schedule(t, "bob", `{"workload": {"namespace": "ml", "name": "member", "reservation": "train", "requests": {"cpu": "100m", "nvidia.com/gpu": 1}}}`, "Scheduled")
	b.schedule(t, "bob", `{"workload": {"name": "urgent", "priority": 9, "preemptionPolicy": "PreemptLowerPriority", "requests": {"nvidia.com/gpu": 3}}}`, "Scheduled")
	b.await(t, values{reserved("ml", gpu): 5, claimed("ml", gpu): 1, claimed("ml", "cpu"): 0.1})

	for _, name := range []string{"train", "etl"} {
		b.call(t, "alice", "POST /v1/unreserve", fmt.Sprintf(`{"namespace": "ml", "name": %q}`, name), http.StatusOK)
	}
	if left := captured(`(?m)^(berth_\w+_resources\{.*)`, b.scrape(t)); len(left) > 0 {
		t.Errorf("without advance reservations there are the series %q", left)
	}
}

func TestLentRoomAndBookingsAreReported(t *testing.T) {
	t.Parallel()
	b := launch(t)
	b.WaitReady()
	b.call(t, "alice", "PUT /v1/targets/east", `{"allocatable": {"cpu": 8}}`, http.StatusCreated)
	b.schedule(t, "alice", `{"advance": true, "lend": true, "workload": {"name": "share", "replicas": 8, "requests": {"cpu": 1}}}`, "Scheduled")
	b.schedule(t, "bob", `{"workload": {"namespace": "web", "name": "guest", "requests": {"cpu": 3}}}`, "Scheduled")
	b.schedule(t, "alice", fmt.Sprintf(`{"advance": true, "startTime": %q, "workload": {"name": "later", "requests": {"cpu": 2}}}`,
		time.Now().Add(time.Hour).Format(time.RFC3339)), "Scheduled")
	b.await(t, values{reserved("default", "cpu"): 8, `berth_lent_resources{namespace="default",resource="cpu"}`: 3, `berth_reservations{state="Booked"}`: 1})
}

func TestTheSeriesOfReservedRoomAreBounded(t *testing.T) {
	t.Parallel()
	var devices []string
	for i := range 20 {
		devices = append(devices, fmt.Sprintf(`"example.com/d%02d": 1`, i))
	}
	b := launch(t)
	b.WaitReady()
	b.call(t, "alice", "PUT /v1/targets/east", `{"allocatable": {"cpu": 1000, `+strings.Join(devices, ", ")+`}}`, http.StatusCreated)
	b.reserveSlots(t, "a", "devices", 1, strings.Join(devices, ", "))
	b.reserveSlots(t, "z", "large", 2, `"cpu": 1`)
	for i := range 201 {
		b.reserveSlots(t, fmt.Sprintf("n%03d", i), "small", 1, `"cpu": 1`)
	}
	// z has the most slots. Then come a and n000 to n197, by name.
	b.await(t, values{reserved("z", "cpu"): 2, reserved("n197", "cpu"): 1, reserved("/other", "cpu"): 3, reserved("a", "example.com/d13"): 1})
	scrape := b.scrape(t)
	got := []int{len(captured(`namespace="(.*?)"`, scrape)), len(captured(`,resource="(.*?)"`, scrape))}
	if diff := cmp.Diff([]int{201, 16}, got); diff != "" {
		t.Errorf("the numbers of namespaces and resources (-want +got):\n%s", diff)
	}
}

// In these two hours, ml holds 8 GPUs, and in the second hour uses 2 of them and lends 1. Two replicas say so, and one of them then stops.
const idleHoursTest = `
tests:
  - interval: 1m
    input_series:
      - {series: 'berth_reserved_resources{job="berth", instance="0", namespace="ml", resource="nvidia.com/gpu"}', values: _ 8x119}
      - {series: 'berth_claimed_resources{job="berth", instance="0", namespace="ml", resource="nvidia.com/gpu"}', values: _ 0x59 2x59}
      - {series: 'berth_reserved_resources{job="berth", instance="1", namespace="ml", resource="nvidia.com/gpu"}', values: _ 8x29 stale}
      - {series: 'berth_claimed_resources{job="berth", instance="1", namespace="ml", resource="nvidia.com/gpu"}', values: _ 0x29 stale}
      - {series: 'berth_reserved_resources{job="berth", instance="0", namespace="ml", resource="cpu"}', values: _ 90x119}
      - {series: 'berth_claimed_resources{job="berth", instance="0", namespace="ml", resource="cpu"}', values: _ 0x119}
      - {series: 'berth_lent_resources{job="berth", instance="0", namespace="ml", resource="nvidia.com/gpu"}', values: _ 0x59 1x59}
      - {series: 'berth_lent_resources{job="berth", instance="1", namespace="ml", resource="nvidia.com/gpu"}', values: _ 0x29 stale}
      - {series: 'berth_lent_resources{job="berth", instance="0", namespace="ml", resource="cpu"}', values: _ 0x119}
    promql_expr_test:
      - {expr: %q, eval_time: 2h, exp_samples: [{labels: '{namespace="ml"}', value: 13}]}
`

func TestIdleGPUHoursCountEachGPUOnce(t *testing.T) {
	t.Parallel()
	panels := dashboardPanels(t)
	i := slices.IndexFunc(panels, func(p panel) bool { return strings.HasPrefix(p.Title, "Idle GPU-hours") })
	inManual := captured("(?s)```promql\n(.*?)```", readShipped(t, manualFile))
	if i < 0 || len(inManual) != 1 {
		t.Fatal("the dashboard or the manual lacks the query")
	}
	for _, query := range []string{withoutVariables(panels[i].Targets[0].Expr), inManual[0]} {
		promtool(t, "", "test", "rules", writeFile(t, "test.yaml", fmt.Sprintf(idleHoursTest, query)))
	}
}
