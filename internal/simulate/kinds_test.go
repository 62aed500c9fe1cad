package simulate_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func templateOf(cpu int, spec string) string {
	return fmt.Sprintf("{spec: {containers: [{resources: {requests: {cpu: %d}}}], %s}}", cpu, spec)
}

// pyTorchJob has a master of one CPU, and workers of four.
func pyTorchJob(workers int, spec string) string {
	return fmt.Sprintf("{kind: PyTorchJob, metadata: {name: t}, spec: {pytorchReplicaSpecs: {Master: {template: %s}, Worker: {replicas: %d, template: %s}}}}",
		templateOf(1, spec), workers, templateOf(4, spec))
}

func reservationObject(spec, status string) string {
	return "{apiVersion: berth.dev/v1alpha1, kind: Reservation, metadata: {name: r}, spec: {requests: {cpu: 2}, " + spec + "}, status: {" + status + "}}"
}

func policyObject(kind, name, selector, spec string) string {
	return fmt.Sprintf("{kind: %s, metadata: {name: %s}, spec: {resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, %s}], %s}}", kind, name, selector, spec)
}

// scenario is some documents with the start of each decision that they should lead to.
type scenario struct{ given, want []string }

func TestWhatUsersHaveIsDecided(t *testing.T) {
	const (
		activeOnA = "phase: Active, assignments: [{target: a, replicas: 2}]"
		claimant  = "c, labels: {berth.dev/reservation: r}"
		high      = "{kind: PriorityClass, metadata: {name: high}, value: 9}"
		cluster   = "{kind: Cluster, metadata: {name: %s}, status: {resourceSummary: {allocatable: {cpu: 10, pods: 99}}}}"
		quota     = "{kind: ResourceQuota, metadata: {name: q}, spec: {hard: {cpu: 4}}}"
	)
	web := "{kind: Deployment, metadata: {name: web, labels: {app: web}}, spec: {replicas: 4, template: " + templateOf(1, "") + "}}"
	east, west := fmt.Sprintf(cluster, "east"), fmt.Sprintf(cluster, "west")
	only := func(name string) string { return "placement: {clusterAffinity: {clusterNames: [" + name + "]}}" }
	checkScenarios(t, map[string]scenario{
		"the parts of a job start together": {
			[]string{node("a", 4), node("b", 1), pyTorchJob(1, "")},
			[]string{"t:master Scheduled b=1", "t:worker Scheduled a=1"},
		},
		"or none holds room": {
			[]string{node("a", 4), pyTorchJob(2, ""), pod("p", "", 4)},
			[]string{"t:master Unschedulable: it starts together with t:worker", "t:worker Unschedulable: there is room for 1 of 2", "p Scheduled a=1"},
		},
		"parts that fit only one at a time": {
			[]string{node("a", 4), pyTorchJob(1, "")},
			[]string{"t:master Unschedulable: it fits by itself", "t:worker Unschedulable: it fits by itself"},
		},
		"a job evicts for all its parts": {
			[]string{node("a", 5), high, pod("low", "nodeName: a", 5), pyTorchJob(1, "priorityClassName: high"), pod("p", "", 1)},
			[]string{"t:master Preempting a=1", "t:worker Preempting a=1 evicts low", "p Unschedulable"},
		},
		"and for none if one has no room": {
			[]string{node("a", 5), high, pod("low", "nodeName: a", 5), pyTorchJob(2, "priorityClassName: high")},
			[]string{"t:master Unschedulable", "t:worker Unschedulable"},
		},
		"each group of a LeaderWorkerSet starts by itself": {
			[]string{node("a", 5), "{kind: LeaderWorkerSet, metadata: {name: l}, spec: {replicas: 2, leaderWorkerTemplate: {size: 3, workerTemplate: " + templateOf(1, "") + "}}}"},
			[]string{"l:0 Scheduled a=3", "l:1 Unschedulable"},
		},
		"each Job of a JobSet chooses its own rack": {
			[]string{
				"{kind: Target, name: a, labels: {rack: a}, allocatable: {cpu: 3}}", "{kind: Target, name: b, labels: {rack: b}, allocatable: {cpu: 2}}",
				`{kind: JobSet, metadata: {name: s}, spec: {replicatedJobs: [{name: w, replicas: 3, template: {spec: {parallelism: 2, template: {
  metadata: {labels: {berth.dev/gang: g, berth.dev/topology: rack}}, spec: {containers: [{resources: {requests: {cpu: 1}}}]}}}}}]}}`,
			},
			[]string{"s:0 Scheduled b=2", "s:1 Scheduled a=2", "s:2 Unschedulable"},
		},
		"the templates of a propagated job go to one cluster": {
			[]string{
				east, west, pyTorchJob(2, ""),
				"{kind: PropagationPolicy, metadata: {name: p}, spec: {resourceSelectors: [{apiVersion: kubeflow.org/v1, kind: PyTorchJob}], " + only("west") + "}}", binding("next", 2, 0, ""),
			},
			[]string{"t-pytorchjob Scheduled west=1", "next Scheduled east=2:"},
		},
		"a booking takes no room from work that ends before it": {
			[]string{
				node("a", 4), reservationObject("replicas: 2, startTime: '"+time.Now().Add(48*time.Hour).Format(time.RFC3339)+"', duration: 1h", ""),
				"{kind: Job, metadata: {name: j}, spec: {activeDeadlineSeconds: 60, template: {metadata: {labels: {berth.dev/preemptible: 'false'}}, spec: {containers: [{resources: {requests: {cpu: 2}}}]}}}}",
				pod("p, labels: {berth.dev/preemptible: 'false'}", "", 2),
			},
			[]string{"r Scheduled a=2", "j Scheduled a=1", "p Unschedulable"},
		},
		"a daemon stays on its node": {
			[]string{node("a", 1), node("b", 9), "{kind: DaemonSet, metadata: {name: d}, spec: {template: " + templateOf(2, "") + "}}"},
			[]string{"d:a Unschedulable", "d:b Scheduled b=1"},
		},
		"a runtime brings its nodes": {
			[]string{
				node("a", 9), "{kind: Node, metadata: {name: vm, labels: {vm: x}}, spec: {taints: [{key: vm, effect: NoSchedule}]}, status: {allocatable: {cpu: 1}}}",
				"{kind: RuntimeClass, metadata: {name: kata}, scheduling: {nodeSelector: {vm: x}, tolerations: [{key: vm, operator: Exists}]}}", pod("p", "runtimeClassName: kata", 1),
			},
			[]string{"p Scheduled vm=1"},
		},
		"a quota binds across nodes and parts": {
			[]string{node("a", 9), node("b", 9), quota, pyTorchJob(1, ""), pod("p", "", 3), pod("q", "", 2)},
			[]string{"t:master Unschedulable: it needs", "t:worker Unschedulable: it needs", "p Scheduled", "q Unschedulable: it needs cpu=2 of ResourceQuota q, which has cpu=1 left"},
		},
		"slots and their claimants count once against a quota": {
			[]string{node("a", 9), quota, reservationObject("replicas: 2", activeOnA), pod("p", "", 1), pod(claimant, "", 2)},
			[]string{"p Unschedulable: it needs cpu=1 of ResourceQuota q, which has cpu=0 left beside the cpu=4 of unclaimed slots", "c Scheduled a=1"},
		},
		"a fully reserved node takes only claimants": {
			[]string{node("a", 4), reservationObject("replicas: 2, selector: {matchLabels: {team: x}}", activeOnA), pod("p", "", 1), pod(claimant, "", 2), pod("s, labels: {team: x}", "", 2)},
			[]string{"p Unschedulable", "c Scheduled a=1", "s Scheduled a=1"},
		},
		"a running claimant uses its slot": {
			[]string{node("a", 5), reservationObject("replicas: 2", activeOnA), pod(claimant, "nodeName: a", 2), pod("p", "", 1), pod("q", "", 1)},
			[]string{"p Scheduled a=1", "q Unschedulable"},
		},
		"a new reservation comes before its claimant": {
			[]string{node("a", 4), pod(claimant, "", 2), pod("p", "", 1), reservationObject("replicas: 2", "")},
			[]string{"r Scheduled a=2", "c Scheduled a=1", "p Unschedulable"},
		},
		"a reservation grows": {[]string{node("a", 6), reservationObject("replicas: 3", activeOnA), pod("p", "", 1)}, []string{"r Scheduled a=3", "p Unschedulable"}},
		"a reservation evicts": {
			[]string{node("a", 4), high, pod("low", "nodeName: a", 4), reservationObject("replicas: 2, priorityClassName: high", ""), pod("p", "", 1)},
			[]string{"r Preempting a=2 evicts low", "p Unschedulable"},
		},
		"a reservation is preempted": {
			[]string{node("a", 4), high, reservationObject("replicas: 2", activeOnA), pod("p", "priorityClassName: high", 2)},
			[]string{"p Scheduled a=1 evicts r"},
		},
		"an expired reservation holds nothing": {
			[]string{node("a", 4), reservationObject("replicas: 2, startTime: '2020-01-01T00:00:00Z', duration: 1h", activeOnA), pod("p", "", 4)},
			[]string{"p Scheduled a=1"},
		},
		"a policy duplicates by default": {[]string{east, west, web, policyObject("PropagationPolicy", "p", "", "")}, []string{"web-deployment Scheduled east=4 west=4"}},
		"the closest policy of the namespace wins": {
			[]string{
				east, west, web, policyObject("ClusterPropagationPolicy", "a", "name: web", "priority: 9, "+only("east")),
				policyObject("PropagationPolicy", "b", "", only("east")), policyObject("PropagationPolicy", "c", "labelSelector: {matchLabels: {app: web}}", only("west")),
			},
			[]string{"web-deployment Scheduled west=4"},
		},
		"a policy gives a priority": {
			[]string{
				"{kind: Cluster, metadata: {name: c}, status: {resourceSummary: {allocatable: {cpu: 4}, allocated: {cpu: 4}}}}", binding("low", 4, 0, "{name: c, replicas: 4}"),
				high, web, policyObject("PropagationPolicy", "p", "", "schedulePriority: {priorityClassName: high}"),
			},
			[]string{"web-deployment Preempting c=4 evicts low"},
		},
	})
}

func checkScenarios(t *testing.T, scenarios map[string]scenario) {
	t.Helper()
	for name, c := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result, err := run(t.Context(), t, func(int, int) {}, c.given...)
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, d := range result.Decisions {
				line := fmt.Sprint(d.Name, " ", d.Outcome)
				for _, a := range d.Assignments {
					line += fmt.Sprintf(" %s=%d", a.Target, a.Replicas)
				}
				for _, v := range d.Victims {
					line += " evicts " + v.Name
				}
				got = append(got, line+": "+d.Reason)
			}
			startsAlike := cmp.Comparer(func(a, b string) bool { return strings.HasPrefix(a, b) || strings.HasPrefix(b, a) })
			if diff := cmp.Diff(c.want, got, startsAlike); diff != "" {
				t.Error(diff)
			}
		})
	}
}
