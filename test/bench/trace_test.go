package bench

import (
	"encoding/csv"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/kube"
)

const traceVariable = "BERTH_ALIBABA_DIR"

// size is what a pod of the trace asks for, or what a node has free.
type size struct{ milliCPU, mebibytes, gpus int64 }

func (s size) covers(need size) bool {
	return s.milliCPU >= need.milliCPU && s.mebibytes >= need.mebibytes && s.gpus >= need.gpus
}

func (s size) less(need size) size {
	return size{s.milliCPU - need.milliCPU, s.mebibytes - need.mebibytes, s.gpus - need.gpus}
}

func (s size) resources() fleet.Resources {
	return resources("cpu=%dm,memory=%dMi,nvidia.com/gpu=%d", s.milliCPU, s.mebibytes, s.gpus)
}

// readSizes reads the list of nodes or of pods. Both have the CPU, the memory and the whole GPUs after the name.
func readSizes(file string) (sizes []size) {
	opened := must(os.Open(filepath.Join(os.Getenv(traceVariable), file)))
	defer opened.Close()
	number := func(text string) int64 { return must(strconv.ParseInt(text, 10, 64)) }
	for _, row := range must(csv.NewReader(opened).ReadAll())[1:] {
		sizes = append(sizes, size{number(row[1]), number(row[2]), number(row[3])})
	}
	return sizes
}

// arrivals shuffles the pods, and ends before the one that would ask for more GPUs than the nodes have.
func arrivals(nodes, pods []size, seed uint64) []size {
	pods = slices.Clone(pods)
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(pods), func(a, b int) { pods[a], pods[b] = pods[b], pods[a] })
	var left int64
	for _, node := range nodes {
		left += node.gpus
	}
	for i, pod := range pods {
		left -= pod.gpus
		if left < 0 {
			return pods[:i]
		}
	}
	return pods
}

// placer places a pod for good, and reports whether it has found a node.
type placer func(pod size) bool

// byBerth places with the default profile, which learns the mix from the pods that it has placed.
func byBerth(nodes []size) placer {
	reports := map[string]*fleet.Report{}
	for i, node := range nodes {
		name := fmt.Sprintf("node-%04d", i)
		reports[name] = kube.ReportOf(fleet.Node{Name: name, Allocatable: node.resources()}, nil)
	}
	snapshot, placed := snapshotOf(reports), 0
	return func(pod size) bool {
		cycle := cycleOn(snapshot, workload(fmt.Sprint("pod-", placed), 1, pod.resources()))
		placement := must(profiles[engine.DefaultProfile].Place(cycle))
		if placement.Refusal != "" {
			return false
		}
		draft := snapshot.Edit()
		draft.Put(cycle.Ask.Reserve(placement.Assignments, epoch, time.Time{}))
		snapshot = draft.Snapshot()
		placed++
		return true
	}
}

// byLeast places on the first node where a cost is least.
func byLeast(nodes []size, cost func(before, after size) float64) placer {
	free := slices.Clone(nodes)
	return func(pod size) bool {
		best, least := -1, math.Inf(1)
		for i, room := range free {
			if !room.covers(pod) {
				continue
			}
			if c := cost(room, room.less(pod)); c < least {
				best, least = i, c
			}
		}
		if best >= 0 {
			free[best] = free[best].less(pod)
		}
		return best >= 0
	}
}

// bestFit leaves the least GPUs and CPU free, each as a share of the largest node's.
func bestFit(_, after size) float64 { return float64(after.gpus)/8 + float64(after.milliCPU)/128_000 }

// papersRule is the rise in free GPUs that a pod drawn from the whole trace could not use.
func papersRule(pods []size) func(before, after size) float64 {
	mix, known := map[size]int64{}, map[size]int64{}
	for _, pod := range pods {
		mix[pod]++
	}
	unusable := func(room size) int64 {
		if _, found := known[room]; !found {
			known[room] = 0
			for pod, count := range mix {
				if pod.gpus == 0 || !room.covers(pod) {
					known[room] += count * room.gpus
				}
			}
		}
		return known[room]
	}
	return func(before, after size) float64 { return float64(unusable(after) - unusable(before)) }
}

func replay(pods []size, place placer) string {
	var asked, granted, large, largeRefused int64
	for _, pod := range pods {
		asked += pod.gpus
		if pod.gpus == 8 {
			large++
		}
		if place(pod) {
			granted += pod.gpus
		} else if pod.gpus == 8 {
			largeRefused++
		}
	}
	return fmt.Sprintf("%.2f%% of %d GPUs granted, %d of %d 8-GPU pods refused", 100*float64(granted)/float64(asked), asked, largeRefused, large)
}

func TestTraceAgainstOtherRules(t *testing.T) {
	measurement(t)
	if os.Getenv(traceVariable) == "" {
		t.Skipf("%s does not name the folder with the trace; docs/performance.md says where to get it", traceVariable)
	}
	nodes, pods := readSizes("openb_node_list_gpu_node.csv"), readSizes("openb_pod_list_default.csv")
	for seed := uint64(1); seed <= 3; seed++ {
		order := arrivals(nodes, pods, seed)
		state(fmt.Sprint("the GPU trace, seed ", seed), replay(order, byBerth(nodes)), "≥ 99.9%, none refused")
		state("the same by best fit", replay(order, byLeast(nodes, bestFit)), "")
		state("the same by the paper's rule, with the mix known", replay(order, byLeast(nodes, papersRule(pods))), "")
	}
}
