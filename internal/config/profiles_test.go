package config_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/policy"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scoresOn returns the default profile's scores for a target with these resources.
func scoresOn(t *testing.T, allocatable, file string, plugins ...policy.Factory) map[string]int64 {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	must(t, os.WriteFile(path, []byte(file), 0o600))
	profiles, err := config.Profiles(config.Options{File: path, Plugins: plugins})
	must(t, err)
	room, err := fleet.ParseResources(allocatable)
	must(t, err)
	draft := fleet.NewSnapshot().Edit()
	draft.SetReport("a", &fleet.Report{Allocatable: room})
	snapshot := draft.Snapshot()
	w := &fleet.Workload{Replicas: 1, Components: []fleet.Component{{Replicas: 1}}}
	cycle := policy.NewCycle(policy.Input{Snapshot: snapshot, Workload: w, Targets: snapshot.Targets()})
	_, err = profiles["default"].Place(cycle)
	must(t, err)
	return cycle.PluginScores(cycle.Feasible()[0])
}

func TestWhenFragmentationTakesPart(t *testing.T) {
	const gpus = "cpu=1,example.com/gpu=1"
	for _, tc := range []struct {
		name, allocatable, file string
		want                    bool
	}{
		{"by default", gpus, "", true},
		{"not without devices", "cpu=1,hugepages-2Mi=1Gi,kubernetes.io/batch-cpu=1,example.com/gpu=0", "", false},
		{"beside other settings", gpus, "profiles: [{name: default, plugins: [{name: preemption, args: {steps: 9}}]}]", true},
		{"not beside scores that the file has chosen", gpus, "profiles: [{name: default, plugins: [{name: least-allocated, weight: 2}]}]", false},
		{"unless it names it too", gpus, "profiles: [{name: default, plugins: [{name: most-allocated}, {name: fragmentation}]}]", true},
		{"not if it is disabled", gpus, "profiles: [{name: default, disabled: [fragmentation]}]", false},
	} {
		scores := scoresOn(t, tc.allocatable, tc.file)
		if _, got := scores["fragmentation"]; got != tc.want {
			t.Errorf("%s: the scores are %v", tc.name, slices.Sorted(maps.Keys(scores)))
		}
	}
}

type ownFragmentation struct{}

func (ownFragmentation) Name() string { return "fragmentation" }

func (ownFragmentation) Score(*policy.Cycle, *policy.Candidate) (int64, error) { return 7, nil }

func TestAProgramKeepsItsOwnPluginNamedFragmentation(t *testing.T) {
	own := policy.NewFactory("fragmentation", func(struct{}) (policy.Plugin, error) { return ownFragmentation{}, nil })
	for file, want := range map[string]int64{"": 0, "profiles: [{name: default, plugins: [{name: fragmentation}]}]": 7} {
		if got := scoresOn(t, "example.com/gpu=1", file, own)["fragmentation"]; got != want {
			t.Errorf("with %q the score is %d, want %d", file, got, want)
		}
	}
}
