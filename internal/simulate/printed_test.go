package simulate_test

import "testing"

func TestWhatBerthGetPrintsTakesItsRoom(t *testing.T) {
	const (
		hold    = "{kind: Workload, name: held, state: Held, priority: 1, requests: {cpu: 2}, assignments: [{target: a, replicas: 2}]}"
		full    = "{name: a, allocatable: {cpu: 4}, occupied: {}, reserved: {cpu: 4}, free: {cpu: 0}}"
		nominee = "{kind: Workload, name: next, state: Nominated, priority: 1, requests: {cpu: 4}, assignments: [{target: a, replicas: 1}]}"
		queued  = "{kind: Job, name: queued, position: 1, priority: 1, enqueuedAt: '2020-01-01T00:00:00Z', replicas: 2, requests: {cpu: 2}}"
	)
	checkScenarios(t, map[string]scenario{
		"a hold":              {[]string{node("a", 5), hold, pod("p", "", 2), pod("q", "", 1)}, []string{"p Unschedulable", "q Scheduled a=1"}},
		"a nomination":        {[]string{node("a", 5), nominee, pod("p", "", 2)}, []string{"p Unschedulable"}},
		"a hold is preempted": {[]string{full, hold, urgent("u", 4)}, []string{"u Preempting a=1 evicts held"}},
		"a workload keeps its own hold": {
			[]string{full, hold, "{kind: Workload, name: held, priority: 1, replicas: 2, requests: {cpu: 2}}", pod("p", "", 1)},
			[]string{"held Scheduled a=2", "p Unschedulable"},
		},
		"a queue entry": {[]string{node("a", 5), pod("p", "", 2), queued}, []string{"queued Scheduled a=2", "p Unschedulable"}},
	})
}
