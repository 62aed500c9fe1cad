package simulate_test

import (
	"fmt"
	"testing"
	"time"
)

func TestAFederatedQuotaBinds(t *testing.T) {
	const (
		east  = "{kind: Cluster, metadata: {name: east}, status: {resourceSummary: {allocatable: {cpu: 20}}}}"
		west  = "{kind: Cluster, metadata: {name: west}, status: {resourceSummary: {allocatable: {cpu: 20}}}}"
		quota = "{kind: FederatedResourceQuota, metadata: {name: q}, spec: {overall: {cpu: 6}}, status: {overallUsed: {cpu: %d}}}"
		over  = " Unschedulable: it needs cpu=%d of FederatedResourceQuota q, which has cpu=%d left"
	)
	unused := fmt.Sprintf(quota, 0)
	checkScenarios(t, map[string]scenario{
		"each copy counts": {
			[]string{east, west, unused, binding("big", 4, 0, ""), binding("small", 2, 0, ""), binding("next", 2, 0, "")},
			[]string{"big" + fmt.Sprintf(over, 8, 6), "small Scheduled east=2 west=2", "next" + fmt.Sprintf(over, 4, 2)},
		},
		"only growth counts": {
			[]string{east, unused, binding("grows", 6, 0, "{name: east, replicas: 4}"), binding("next", 1, 0, "")},
			[]string{"grows Scheduled east=6", "next" + fmt.Sprintf(over, 1, 0)},
		},
		"the status counts": {[]string{east, fmt.Sprintf(quota, 5), binding("b", 2, 0, "")}, []string{"b" + fmt.Sprintf(over, 2, 1)}},
		"slots count": {
			[]string{east, unused, reservationObject("replicas: 2", ""), binding("b", 3, 0, "")},
			[]string{"r Scheduled east=2", "b" + fmt.Sprintf(over, 3, 2) + " beside the cpu=4 of unclaimed slots"},
		},
	})
}

func TestBookingsShareAQuotaWhileTheyOverlap(t *testing.T) {
	const quota = "{kind: ResourceQuota, metadata: {name: q}, spec: {hard: {cpu: 4}}}"
	now := time.Now()
	booking := func(name string, cpu, fromHour, hours int) string {
		return fmt.Sprintf("{kind: Reservation, metadata: {name: %s}, spec: {replicas: 1, requests: {cpu: %d}, startTime: '%s', duration: %dh}}",
			name, cpu, now.Add(time.Duration(fromHour)*time.Hour).Format(time.RFC3339), hours)
	}
	checkScenarios(t, map[string]scenario{
		"bookings": {
			[]string{node("a", 99), quota, booking("huge", 5, 24, 1), booking("first", 3, 24, 2), booking("second", 3, 26, 2), booking("across", 2, 23, 9), pod("p", "", 4)},
			[]string{
				"huge Unschedulable: it needs cpu=5 of ResourceQuota q, which has cpu=4 left", "first Scheduled", "second Scheduled",
				"across Unschedulable: it needs cpu=2 of ResourceQuota q, which has cpu=1 left", "p Scheduled",
			},
		},
		"slots that last into a booking": {
			[]string{node("a", 99), quota, booking("first", 3, 24, 2), reservationObject("replicas: 1", "")},
			[]string{"first Scheduled", "r Unschedulable: it needs cpu=2 of ResourceQuota q, which has cpu=1 left"},
		},
	})
}
