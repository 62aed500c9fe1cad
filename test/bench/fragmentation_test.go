package bench

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/policy"
)

// gpuFleet returns nodes of 8 GPUs that are partly used by pods of 256 sizes. Each has room for one more small pod.
func gpuFleet(nodes int) *fleet.Snapshot {
	random, reports := rand.New(rand.NewPCG(1, 1)), map[string]*fleet.Report{}
	for _, name := range nodeNames(nodes) {
		var running []*fleet.Running
		for left := random.IntN(8); left > 0; {
			gpus := min(left, 1<<random.IntN(3))
			left -= gpus
			running = append(running, &fleet.Running{
				ID: fleet.ID{Kind: kube.KindPod, Namespace: "default", Name: fmt.Sprint(name, "-", left)}, Replicas: 1, Node: name,
				Requests: resources("cpu=%d,memory=%dGi,nvidia.com/gpu=%d", gpus*(5+random.IntN(8)), gpus*(20+4*random.IntN(8)), gpus),
			})
		}
		reports[name] = kube.ReportOf(fleet.Node{Name: name, Allocatable: resources("cpu=96,memory=384Gi,nvidia.com/gpu=8")}, running)
	}
	return snapshotOf(reports)
}

func TestCycleWithFragmentationAgainstWithout(t *testing.T) {
	measurement(t)
	file := filepath.Join(t.TempDir(), "config.yaml")
	check(os.WriteFile(file, []byte("profiles: [{name: without, disabled: [fragmentation]}]"), 0o600))
	both, snapshot := must(config.Profiles(config.Options{File: file})), gpuFleet(5000)
	w := workload("w", 1, resources("cpu=8,memory=32Gi,nvidia.com/gpu=1"))
	cycle := func(profile *policy.Profile) side {
		return timed(func() {
			// As in a busy fleet, the mix has changed since the last cycle.
			draft := snapshot.Edit()
			draft.CountWaiting(w.Shares(1), 1)
			if placement := must(profile.Place(cycleOn(draft.Snapshot(), w))); placement.Refusal != "" {
				t.Fatal(placement.Refusal)
			}
		})
	}
	compare("cycle over 5000 GPU nodes, with fragmentation against without", "ms", "≤ 1.5×", cycle(both[engine.DefaultProfile]), cycle(both["without"]))
}
