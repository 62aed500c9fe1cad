package preemption_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/preemption"
)

// longSearch is a cycle that takes seconds at its full size.
type longSearch struct {
	name string
	// build makes it at one part in shrink of that size.
	build func(shrink int) (*fleet.Snapshot, *fleet.Workload)
}

// fullNodes returns a report for each of some nodes that pods of 1 to 3 CPU fill.
func fullNodes(count, podsEach int, change func(node, pod int, r *fleet.Running)) []*fleet.Report {
	random, reports := rand.New(rand.NewPCG(1, 1)), make([]*fleet.Report, count)
	for i := range reports {
		node, pods := fullNode(random, fmt.Sprint("n", i))
		node.Allocatable = fleet.CostOf(pods[:podsEach]...).Add(res("pods=100"))
		for j, r := range pods[:podsEach] {
			if change != nil {
				change(i, j, r)
			}
		}
		reports[i] = &fleet.Report{Nodes: []fleet.Node{node}, Running: pods[:podsEach]}
	}
	return reports
}

func asOneTarget(reports []*fleet.Report) []*fleet.Report {
	cluster := &fleet.Report{}
	for _, r := range reports {
		cluster.Nodes, cluster.Running = append(cluster.Nodes, r.Nodes...), append(cluster.Running, r.Running...)
	}
	return []*fleet.Report{cluster}
}

// snapshotOf also has a watched budget, ml/pdb.
func snapshotOf(reports []*fleet.Report) *fleet.Snapshot {
	draft, budget := fleet.NewSnapshot().Edit(), fleet.BudgetID{Namespace: "ml", Name: "pdb"}
	for i, r := range reports {
		draft.SetReport(fmt.Sprint("t", i), r)
	}
	draft.SetWatchedBudgets(map[fleet.BudgetID]fleet.Budget{budget: {BudgetID: budget, DisruptionsAllowed: 100}})
	return draft.Snapshot()
}

func bigPods(replicas int) *fleet.Workload {
	return workload("urgent", 10, int32(max(1, replicas)), res("cpu=4,memory=8Gi"))
}

// spreadOver returns clusters in 50 regions and 150 zones, and a workload that is spread over both.
func spreadOver(clusters, maxZones int, free fleet.Resources) (*fleet.Snapshot, *fleet.Workload) {
	reports := fullNodes(clusters, 8, nil)
	for i, r := range reports {
		r.Region, r.Zones = fmt.Sprint(i%50), []string{fmt.Sprint(i % 150)}
		r.Nodes[0].Allocatable = r.Nodes[0].Allocatable.Add(free)
	}
	w := bigPods(clusters / 10)
	w.Placement.SpreadConstraints = []fleet.SpreadConstraint{
		{SpreadByField: fleet.FieldRegion, MinGroups: 6, MaxGroups: 10}, {SpreadByField: fleet.FieldZone, MinGroups: 3, MaxGroups: maxZones},
	}
	return snapshotOf(reports), w
}

var longSearches = []longSearch{
	{"384 replicas on 400 targets", func(shrink int) (*fleet.Snapshot, *fleet.Workload) {
		return snapshotOf(fullNodes(400/shrink, 8, nil)), bigPods(384 / shrink)
	}},
	{"384 replicas on a target of 400 nodes", func(shrink int) (*fleet.Snapshot, *fleet.Workload) {
		return snapshotOf(asOneTarget(fullNodes(400/shrink, 8, nil))), bigPods(384 / shrink)
	}},
	{"64 replicas under one budget", func(shrink int) (*fleet.Snapshot, *fleet.Workload) {
		return snapshotOf(fullNodes(5000/shrink, 30, func(_, _ int, r *fleet.Running) { r.Budgets = []string{"pdb"} })), bigPods(64 / shrink)
	}},
	{"512 replicas", func(shrink int) (*fleet.Snapshot, *fleet.Workload) {
		return snapshotOf(fullNodes(5000/shrink, 30, nil)), bigPods(512 / shrink)
	}},
	{"one pod among gangs", func(shrink int) (*fleet.Snapshot, *fleet.Workload) {
		return snapshotOf(fullNodes(5000/shrink, 30, func(node, pod int, r *fleet.Running) { r.Gang = fmt.Sprint(node/8, "-", pod) })), bigPods(1)
	}},
	{"a filter to cure on every target", func(shrink int) (*fleet.Snapshot, *fleet.Workload) {
		w := bigPods(8)
		w.Groups.AntiAffinity = "7"
		return snapshotOf(fullNodes(5000/shrink, 30, func(_, pod int, r *fleet.Running) { r.Groups.AntiAffinity = fmt.Sprint(pod) })), w
	}},
	{"a spread with room", func(shrink int) (*fleet.Snapshot, *fleet.Workload) {
		return spreadOver(1000/shrink, 12, res("cpu=8,memory=16Gi"))
	}},
	{"a spread that cannot be met", func(shrink int) (*fleet.Snapshot, *fleet.Workload) {
		return spreadOver(1000/shrink, 5, res("cpu=8,memory=16Gi"))
	}},
	{"a spread without room", func(shrink int) (*fleet.Snapshot, *fleet.Workload) {
		return spreadOver(1000/shrink, 12, fleet.Resources{})
	}},
}

// avoidsGroup rejects a target on which a pod of the workload's anti-affinity group runs, until that is evicted.
type avoidsGroup struct{}

func (avoidsGroup) Name() string { return "avoids-group" }

func (avoidsGroup) Filter(c *policy.Cycle, candidate *policy.Candidate) (policy.Verdict, error) {
	group := c.Workload.Groups.AntiAffinity
	if group != "" && slices.ContainsFunc(candidate.Target.Report().Running, func(r *fleet.Running) bool { return r.Groups.AntiAffinity == group }) {
		return policy.Verdict{Reason: "the group is there", Resolvable: true}, nil
	}
	return policy.Verdict{}, nil
}

// answer is what a cycle came to.
type answer struct {
	placement policy.Placement
	proposal  policy.Proposal
}

// runCycle returns the answer of the step that it ended with.
func runCycle(s *fleet.Snapshot, w *fleet.Workload, checkpoint func() error) (answer, error) {
	profile := must(policy.NewProfile(policy.Member{Plugin: policy.Capacity()}, policy.Member{Plugin: preemption.New(preemption.Options{})},
		policy.Member{Plugin: avoidsGroup{}}))
	cycle := policy.NewCycle(policy.Input{Snapshot: s, Workload: w, Targets: s.Targets(), Now: now, Checkpoint: checkpoint})
	placement, err := profile.Place(cycle)
	if err != nil || placement.Refusal == "" {
		return answer{placement: placement}, err
	}
	proposal, err := profile.PostFilter(cycle)
	return answer{proposal: proposal}, err
}

var errHungUp = errors.New("the caller hung up")

func TestAStoppedSearchReturnsTheErrorAndNoAnswer(t *testing.T) {
	for _, search := range longSearches {
		t.Run(search.name, func(t *testing.T) {
			s, w := search.build(125)
			total := 0
			must(runCycle(s, w, func() error { total++; return nil }))
			for stopAt := 1; stopAt <= total; stopAt += 1 + stopAt/4 {
				calls := 0
				got, err := runCycle(s, w, func() error {
					calls++
					if calls == stopAt { // only once: the cycle must remember it
						return errHungUp
					}
					return nil
				})
				if !errors.Is(err, errHungUp) || !reflect.DeepEqual(got, answer{}) {
					t.Fatalf("stopped at checkpoint %d of %d: got %+v, %v", stopAt, total, got, err)
				}
			}
		})
	}
}

func TestASearchPassesACheckpointForEachPodThatItWeighs(t *testing.T) {
	const pods = 40 * 8
	for name, reports := range map[string][]*fleet.Report{"targets": fullNodes(40, 8, nil), "nodes": asOneTarget(fullNodes(40, 8, nil))} {
		calls := 0
		got := must(runCycle(snapshotOf(reports), bigPods(80), func() error { calls++; return nil }))
		if len(got.proposal.Victims) == 0 || calls < pods {
			t.Errorf("40 %s: %d checkpoints for %d pods and %d victims", name, calls, pods, len(got.proposal.Victims))
		}
	}
}

// BenchmarkCheckpointGap reports the longest time between two checkpoints, and how long
// a search takes to return once it is stopped. Each runs for 10 seconds at most.
func BenchmarkCheckpointGap(b *testing.B) {
	for _, search := range longSearches {
		b.Run(search.name, func(b *testing.B) {
			s, w := search.build(1)
			var longest, toReturn time.Duration
			for b.Loop() {
				started := time.Now()
				last := started
				_, _ = runCycle(s, w, func() error {
					at := time.Now()
					longest, last = max(longest, at.Sub(last)), at
					if at.Sub(started) > 10*time.Second {
						return errHungUp
					}
					return nil
				})
				toReturn = max(toReturn, time.Since(last))
			}
			b.ReportMetric(longest.Seconds()*1000, "gap-ms")
			b.ReportMetric(toReturn.Seconds()*1000, "return-ms")
		})
	}
}
