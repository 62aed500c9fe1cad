package bench

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"

	corev1 "k8s.io/api/core/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/handlers"
	"github.com/berth/berth/internal/engine"
)

func TestACycleOverAThousandClustersAllocatesLittle(t *testing.T) {
	for division := range divisions {
		if allocations := testing.AllocsPerRun(3, clusterCycle(t, division)); allocations > 200 {
			t.Errorf("%s: %.0f allocations, want at most 200", division, allocations)
		}
	}
}

func TestFilterAndScoreAllocateNothingPerNode(t *testing.T) {
	allocations := func(nodes int) float64 {
		snapshot, w, profile := snapshotOf(nodeReports(nodes, podsPerNode, false)), workload("w", 1, small), profiles[engine.DefaultProfile]
		return testing.AllocsPerRun(3, func() {
			cycle := cycleOn(snapshot, w)
			check(profile.Filter(cycle))
			check(profile.Score(cycle))
		})
	}
	if few, many := allocations(10), allocations(500); many > few+2 {
		t.Errorf("%.0f allocations for 500 nodes, and %.0f for 10", many, few)
	}
}

func TestAGrantAndAReleaseAllocateTheSameWhateverIsHeld(t *testing.T) {
	allocations := func(holds int) float64 {
		snapshot := newEngine(t, roomyTargets(1), holds).Latest().Snapshot
		w, on := workload("w", 1, small), []fleet.Assignment{{Target: nodeName(0), Replicas: 1}}
		return testing.AllocsPerRun(50, func() {
			r, draft := snapshot.Ask(w, false).Reserve(on, epoch, epoch), snapshot.Edit()
			check(snapshot.Check(r))
			draft.Put(r)
			draft.Snapshot()
			draft.Delete(w.ID)
			draft.Snapshot()
		})
	}
	// The slack is for a deeper tree of reservations, and the store's own background work.
	if few, many := allocations(10), allocations(1000); many > few+30 {
		t.Errorf("%.0f allocations beside 1000 holds, and %.0f beside 10", many, few)
	}
}

func TestTheExtenderAllocatesNothingPerName(t *testing.T) {
	berth := handlers.New(handlers.Config{Engine: newEngine(t, nodeReports(1000, podsPerNode, false), 0)})
	allocations := func(offered int) float64 {
		body := must(json.Marshal(extenderv1.ExtenderArgs{Pod: deployedPod("pending"), NodeNames: new(nodeNames(offered))}))
		return testing.AllocsPerRun(20, func() {
			for _, verb := range []string{"filter", "prioritize"} {
				answer := httptest.NewRecorder()
				berth.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/extender/"+verb, bytes.NewReader(body)))
				if answer.Code != http.StatusOK || !bytes.Contains(answer.Body.Bytes(), []byte("ec2.internal")) {
					t.Fatalf("%s: %d %.200s", verb, answer.Code, answer.Body)
				}
			}
		})
	}
	// The slack is for buffers that grow, and the store's own background work.
	if few, many := allocations(10), allocations(1000); many > few+100 {
		t.Errorf("%.0f allocations for 1000 names, and %.0f for 10", many, few)
	}
}

func TestTheSearchForVictimsAllocatesLittlePerNode(t *testing.T) {
	const nodes = 1000
	snapshot, w := snapshotOf(nodeReports(nodes, podsPerNode, true)), workload("urgent", 1, resources("cpu=2,memory=4Gi"))
	w.Priority, w.PreemptionPolicy = 1000, corev1.PreemptLowerPriority
	profile := profiles[engine.DefaultProfile]
	allocations := testing.AllocsPerRun(3, func() {
		cycle := cycleOn(snapshot, w)
		must(profile.Place(cycle))
		if len(must(profile.PostFilter(cycle)).Victims) == 0 {
			t.Fatal("no victims")
		}
	})
	// Searching a node in full takes hundreds, so this also shows that most are skipped.
	if allocations > 10*nodes {
		t.Errorf("%.0f allocations for %d nodes, want at most 10 for each", allocations, nodes)
	}
}

// A step that goes through the whole plan for each victim, or for each target, nearly doubles this.
// In the recheck, which a dry run also makes, such a step holds up every grant.
func TestALargePreemptionAllocatesLittlePerVictim(t *testing.T) {
	const nodes, maxKiB = 400, 150
	e := newEngine(t, nodeReports(nodes, 8, true), 0)
	request := engine.Request{Workload: preemptor("large", nodes, resources("cpu=4,memory=8Gi")), DryRun: true}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	victims := must(e.Schedule(t.Context(), request)).Victims
	runtime.ReadMemStats(&after)
	if len(victims) == 0 {
		t.Fatal("no victims")
	}
	if kib := (after.TotalAlloc - before.TotalAlloc) / 1024 / uint64(len(victims)); kib > maxKiB {
		t.Errorf("%d KiB for each of %d victims, want at most %d", kib, len(victims), maxKiB)
	}
}
