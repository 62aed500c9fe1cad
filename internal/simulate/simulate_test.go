package simulate_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/internal/manifest/objects"
	"github.com/berth/berth/internal/simulate"
)

func run(ctx context.Context, t *testing.T, progress func(done, all int), documents ...string) (*simulate.Result, error) {
	t.Helper()
	parsed, err := manifest.Parse("f", []byte(strings.Join(documents, "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	set, err := objects.Read(parsed, objects.Options{Now: time.Now()})
	if err != nil {
		t.Fatal(err)
	}
	profiles, err := config.Profiles(config.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return simulate.Run(ctx, simulate.Config{Profiles: profiles, Now: time.Now(), Progress: progress}, set)
}

func node(name string, cpu int) string {
	return fmt.Sprintf("{kind: Node, metadata: {name: %s}, status: {allocatable: {cpu: %d}}}", name, cpu)
}

func pod(metadata, spec string, cpu int) string {
	return fmt.Sprintf("{kind: Pod, metadata: {name: %s}, spec: {containers: [{resources: {requests: {cpu: %d}}}], %s}}", metadata, cpu, spec)
}

func urgent(name string, cpu int) string {
	return fmt.Sprintf("{kind: Workload, name: %s, priority: 9, preemptionPolicy: PreemptLowerPriority, requests: {cpu: %d}}", name, cpu)
}

func binding(name string, replicas, priority int, clusters string) string {
	return fmt.Sprintf(`{kind: ResourceBinding, metadata: {name: %s}, spec: {replicas: %d, schedulePriority: {priority: %d}, clusters: [%s],
  replicaRequirements: {resourceRequest: {cpu: 1}}}}`, name, replicas, priority, clusters)
}

func TestScenarios(t *testing.T) {
	const (
		cluster    = "{kind: Cluster, metadata: {name: c}, status: {resourceSummary: {allocatable: {cpu: 10}, allocated: {cpu: 6}}}}"
		preempting = "{kind: PriorityClass, metadata: {name: usual}, globalDefault: true}"
		budgeted   = "{kind: Target, name: %s, allocatable: {cpu: 2}, budgets: [{name: b, disruptionsAllowed: 1}], running: [{name: %s, requests: {cpu: 2}, budgets: [b]}]}"
	)
	for name, c := range map[string]struct{ given, want []string }{
		"priority goes first, then the order of the files": {
			[]string{node("n", 4), pod("z", "", 2), pod("a", "", 2), pod("high", "priority: 1", 2)},
			[]string{"high Scheduled n=1", "z Scheduled n=1", "a Unschedulable", "n 0 to 4"},
		},
		"a gang stays within its topology": {
			[]string{
				node("a, labels: {rack: x}", 1), node("b, labels: {rack: z}", 1),
				`{kind: Job, metadata: {name: j}, spec: {parallelism: 2, template: {
  metadata: {labels: {berth.dev/gang: j, berth.dev/topology: rack}}, spec: {containers: [{resources: {requests: {cpu: 1}}}]}}}}`,
			},
			[]string{"j Unschedulable", "a 0 to 0", "b 0 to 0"},
		},
		"a preemptor keeps its room, and the rest is free": {
			[]string{node("n", 4), pod("old", "nodeName: n", 4), urgent("u", 3), pod("big", "", 2), pod("small", "", 1)},
			[]string{"u Preempting n=1 -old", "big Unschedulable", "small Scheduled n=1", "n 4 to 4"},
		},
		"a victim is taken once": {
			[]string{node("n", 4), pod("old", "nodeName: n", 4), urgent("u", 2), urgent("v", 2), urgent("w", 2)},
			[]string{"u Preempting n=1 -old", "v Scheduled n=1", "w Unschedulable", "n 4 to 4"},
		},
		"a pod that is leaving is no victim": {
			[]string{node("n", 4), pod(`old, deletionTimestamp: "2026-01-01T00:00:00Z"`, "nodeName: n", 4), urgent("u", 3)},
			[]string{"u Preempting n=1", "n 4 to 3"},
		},
		"a disruption budget lasts for the whole run": {
			[]string{
				node("n", 6), "{kind: PodDisruptionBudget, metadata: {name: b}, spec: {minAvailable: 1, selector: {}}}",
				pod("a", "nodeName: n", 2), pod("b", "nodeName: n", 2), pod("c", "nodeName: n", 2), urgent("u", 2), urgent("v", 2), urgent("w", 2),
			},
			[]string{"u Preempting n=1 -a", "v Preempting n=1 -b", "w Unschedulable", "n 6 to 6"},
		},
		"so does one that several reports list": {
			[]string{fmt.Sprintf(budgeted, "s", "a"), fmt.Sprintf(budgeted, "t", "b"), urgent("u", 2), urgent("v", 2)},
			[]string{"u Preempting s=1 -a", "v Unschedulable", "s 2 to 2", "t 2 to 2"},
		},
		"a preemptor gets the nodes that were cleared": {
			[]string{`{kind: Target, name: t, nodes: [{name: a, allocatable: {cpu: 4}}, {name: b, allocatable: {cpu: 4}}],
  running: [{name: x, node: a, requests: {cpu: 3}}, {name: y, node: b, priority: 1, requests: {cpu: 3}}]}`, urgent("u", 4), urgent("v", 4)},
			[]string{"u Preempting t=1 -x", "v Preempting t=1 -y", "t 6 to 8"},
		},
		"a binding that grows is charged its increase": {
			[]string{cluster, binding("grows", 9, 0, "{name: c, replicas: 6}"), binding("new", 2, 0, "")},
			[]string{"grows Scheduled c=9", "new Unschedulable", "c 6 to 9"},
		},
		"pods under graceful eviction take room, and are no victims": {
			[]string{
				"{kind: Cluster, metadata: {name: c}, status: {resourceSummary: {allocatable: {cpu: 10}}}}", preempting, binding("new", 8, 5, ""),
				`{kind: ResourceBinding, metadata: {name: old}, spec: {replicas: 6, clusters: [{name: elsewhere, replicas: 6}],
  gracefulEvictionTasks: [{fromCluster: c, replicas: 6}], replicaRequirements: {resourceRequest: {cpu: 1}}}}`,
			},
			[]string{"new Unschedulable", "c 6 to 6"},
		},
		"a binding that was a victim cannot count on what it had": {
			[]string{cluster, preempting, binding("grows", 7, 0, "{name: c, replicas: 6}"), binding("new", 8, 5, "")},
			[]string{"new Preempting c=8 -grows", "grows Unschedulable", "c 6 to 8"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result, err := run(t.Context(), t, func(int, int) {}, c.given...)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(c.want, summary(result)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func summary(result *simulate.Result) (lines []string) {
	for _, d := range result.Decisions {
		line := d.Name + " " + string(d.Outcome)
		for _, a := range d.Assignments {
			line += fmt.Sprintf(" %s=%d", a.Target, a.Replicas)
		}
		for _, v := range d.Victims {
			line += " -" + v.Name
		}
		lines = append(lines, line)
	}
	for _, u := range result.Targets {
		lines = append(lines, fmt.Sprintf("%s %d to %d", u.Name, u.UsedBefore.Get("cpu")/1000, u.Used.Get("cpu")/1000))
	}
	return lines
}

func TestAnInterruptedRunLeavesNothingBehind(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := run(ctx, t, func(int, int) { cancel() }, node("n", 4), urgent("u", 1), urgent("v", 1))
	if !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "after 1 of 2") {
		t.Errorf("got %v", err)
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}
