package fleet_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/berth/berth/fleet"
)

func drawNodeRules(t *rapid.T) (rules fleet.NodeRules) {
	node := rapid.SampledFrom([]string{"n1", "n2", "n3"})
	if sometimes(t, "selector") {
		rules.NodeSelector = map[string]string{"name": node.Draw(t, "selected")}
	}
	if sometimes(t, "affinity") {
		avoid := corev1.NodeSelectorRequirement{Key: "name", Operator: corev1.NodeSelectorOpNotIn, Values: []string{node.Draw(t, "avoided")}}
		rules.NodeAffinity = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{avoid}}}}
	}
	if sometimes(t, "toleration") {
		rules.Tolerations = []corev1.Toleration{{Key: "k", Operator: corev1.TolerationOpExists}}
	}
	return rules
}

func TestSkippingFullNodesLaysPodsAsPlainFirstFitDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		report := nodes("cpu=4,memory=9", "cpu=9,memory=4", "cpu=6,memory=6", "cpu=9,memory=9")
		report.Nodes[rapid.IntRange(0, 3).Draw(t, "tainted")].Taints = []corev1.Taint{{Key: "k", Effect: corev1.TaintEffectNoSchedule}}
		report.Running = []*fleet.Running{running("w3", 2, "cpu=1", "n3")}
		draft := fleet.NewSnapshot().Edit()
		draft.SetReport("a", report)
		for i := range 20 {
			w := workload(fmt.Sprint("w", i), drawAmounts(t, 1, 2))
			w.Components[0].NodeRules = drawNodeRules(t)
			draft.Put(onTarget(draft.Snapshot().Ask(w, false), "a", rapid.Int32Range(1, 2).Draw(t, "replicas")))
		}
		target := draft.Snapshot().Target("a")
		if got, want := target.NodeRooms(true), target.NodeRooms(false); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestAReservationThatIsPutBackInOneDraftIsChargedOnce(t *testing.T) {
	s := newScene(t, nodes("cpu=4", "cpu=4"))
	back, gone := onTarget(s.Ask(workload("back", "cpu=1"), false), "a", 1), onTarget(s.Ask(workload("gone", "cpu=2"), false), "a", 1)
	s.edit(func(d *fleet.Draft) {
		d.Put(back)
		d.Put(gone)
		d.Delete(id("back"))
		d.Put(back)
		d.Delete(id("gone"))
	})
	s.wantFree("cpu=7")
}

// BenchmarkLargeTarget derives one target whose holds fill its nodes, or are more than they take.
func BenchmarkLargeTarget(b *testing.B) {
	for _, size := range []struct{ nodes, holds, cpus int }{{5000, 5000, 1}, {1000, 10_000, 10}, {1000, 10_000, 8}} {
		report := &fleet.Report{}
		for i := range size.nodes {
			report.Nodes = append(report.Nodes, fleet.Node{Name: fmt.Sprint("n", i), Allocatable: res(fmt.Sprint("cpu=", size.cpus))})
		}
		draft := fleet.NewSnapshot().Edit()
		draft.SetReport("a", report)
		empty := draft.Snapshot()
		var holds []*fleet.Reservation
		for i := range size.holds {
			holds = append(holds, onTarget(empty.Ask(workload(fmt.Sprint("w", i), "cpu=1"), false), "a", 1))
		}
		putAll := func(d *fleet.Draft) {
			for _, r := range holds {
				d.Put(r)
			}
		}
		draft = empty.Edit()
		putAll(draft)
		full := draft.Snapshot()
		for _, bench := range []struct {
			name string
			from *fleet.Snapshot
			edit func(*fleet.Draft)
		}{
			{"report", full, func(d *fleet.Draft) { d.SetReport("a", report) }},
			{"grant all", empty, putAll},
			{"replace all", full, putAll},
		} {
			b.Run(fmt.Sprintf("%d nodes of %d CPU/%d holds/%s", size.nodes, size.cpus, size.holds, bench.name), func(b *testing.B) {
				for b.Loop() {
					draft := bench.from.Edit()
					bench.edit(draft)
					draft.Snapshot()
				}
			})
		}
	}
}
