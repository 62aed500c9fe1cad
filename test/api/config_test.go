package api_test

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

const oneCPU = `"workload": {"name": "w", "requests": {"cpu": 1}}, "dryRun": true`

func configFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "berth.yaml")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestTheExampleProfiles(t *testing.T) {
	t.Parallel()
	s := start(t, "--config", harness.RepoPath(t, "examples/config.yaml"))
	s.push("empty", `{"allocatable": {"cpu": 10}}`)
	s.push("busy", `{"allocatable": {"cpu": 10}, "used": {"cpu": 8}}`)
	s.wantDecided("schedule", oneCPU, "Scheduled empty=1")
	s.wantDecided("schedule", oneCPU+`, "profile": "packed"`, "Scheduled busy=1")

	s.push("full", `{"allocatable": {"cpu": 1}, "running": [{"name": "low", "requests": {"cpu": 1}, "startTime": "2020-01-01T00:00:00Z"}]}`)
	urgent := with(oneCPU, `"name": "w"`, `"name": "w", "priority": 1`) + `, "preemptionPolicy": "PreemptLowerPriority", "targets": ["full"]`
	s.wantDecided("schedule", urgent+`, "profile": "packed"`, "Preempting full=1")
	s.wantDecided("schedule", urgent+`, "profile": "gentle"`, "Unschedulable")

	// The minimum runtime of default reaches the profile that extends it.
	s.push("full", `{"allocatable": {"cpu": 1}, "running": [{"name": "low", "requests": {"cpu": 1}, "startTime": "`+time.Now().Format(time.RFC3339)+`"}]}`)
	s.wantDecided("schedule", urgent+`, "profile": "packed"`, "Unschedulable")
}

func TestWeightsAndArgumentsReachTheScoresAndAreInherited(t *testing.T) {
	t.Parallel()
	s := start(t, "--config", configFile(t, `
profiles:
- name: base
  disabled: ["*"]
  plugins:
  - name: capacity
  - {name: most-allocated, weight: 3, args: {resources: {memory: 0}}}
  - name: least-allocated
- {name: child, extends: base, plugins: [{name: most-allocated, weight: 1}]}
`))
	s.push("a", `{"allocatable": {"cpu": 10, "memory": 10}, "used": {"cpu": 7, "memory": 1}}`)
	for profile, score := range map[string]int64{"base": (3*80 + 50) / 4, "child": (80 + 50) / 2} {
		got := post[openapi.ScoreResult](s, "score", `"workload": {"name": "w", "requests": {"cpu": 1, "memory": 1}}, "profile": "`+profile+`"`)
		wantEqual(t, profile, got.Scores, []openapi.Score{{Target: "a", Score: score, Plugins: map[string]int64{"most-allocated": 80, "least-allocated": 50}}})
	}
}

func TestAWrongConfigurationStopsStartUpAndSaysWhere(t *testing.T) {
	t.Parallel()
	const profile, plugin = "profiles:\n- name: p\n  ", "profiles:\n- name: p\n  plugins:\n  - name: "
	for content, want := range map[string]string{
		"#\nprofile: []":                                          ":2: profile: is not a known key; the keys are profiles",
		"profiles: 3":                                             ":1: profiles: must be a list",
		"profiles: []\n---\nprofiles: []":                         ":3: the configuration must be one document",
		"profiles:\n- name: a/b":                                  `:2: profiles[0].name: must not contain "/"`,
		"profiles:\n- name: p\n- name: p":                         ":3: profiles[1].name: every profile needs a name of its own",
		profile + "plugin: []":                                    ":3: profiles[0].plugin: is not a known key; the keys are name, extends, aggregate, disabled, plugins",
		profile + "extends: later":                                `:3: profiles[0].extends: "later" is not one of default, karmada`,
		profile + "aggregate: best":                               `:3: profiles[0].aggregate: "best" is not one of bestScored, roomiest`,
		profile + "disabled: [taint]":                             `:3: profiles[0].disabled[0]: "taint" is not one of advance-slots, api-enablement,`,
		profile + "disabled: [capacity]":                          `:2: profiles[0]: plugin "capacity" is required`,
		plugin + "local":                                          `:4: profiles[0].plugins[0].name: "local" is not one of advance-slots, api-enablement,`,
		plugin + "quota\n  - name: quota":                         `:5: profiles[0].plugins[1].name: "quota" is listed twice`,
		plugin + "locality\n    weight: 0":                        ":5: profiles[0].plugins[0].weight: 0 is not between 1 and 100",
		plugin + "locality\n    weight: 1.5":                      ":5: profiles[0].plugins[0].weight: must be a whole number, without quotes",
		plugin + "locality\n    wieght: 1":                        ":5: profiles[0].plugins[0].wieght: is not a known key; the keys are name, weight, args",
		plugin + "taints\n    weight: 2":                          `:5: profiles[0].plugins[0].weight: "taints" does not score`,
		plugin + "taints\n    args: {a: 1}":                       ":5: profiles[0].plugins[0].args.a: is not a known key; this takes none",
		plugin + "preemption\n    args:\n      step: 1":           ":6: profiles[0].plugins[0].args.step: is not a known key; the keys are violateBudgets, minRuntimeSeconds, steps",
		plugin + "preemption\n    args:\n      steps: 0":          ":6: profiles[0].plugins[0].args.steps: must be at least 1",
		plugin + "preemption\n    args:\n      violateBudgets: 1": ":6: profiles[0].plugins[0].args.violateBudgets: must be true or false",
		plugin + "most-allocated\n    args:\n      resources:\n        nvidia.com/gpu: -1": ":7: profiles[0].plugins[0].args.resources.nvidia.com/gpu: the weight -1 is not between 0 and 100",
	} {
		path, dir := configFile(t, content), filepath.Join(t.TempDir(), "data")
		exit := harness.RunBerth(t, "serve", "--listen", "127.0.0.1:0", "--data-dir", dir, "--config", path)
		if _, err := os.Stat(dir); exit.Code != 1 || !strings.Contains(exit.Output, path+want) || !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%q: got %+v and directory %v, want %s and no directory", content, exit, err, want)
		}
	}
}

// It is not parallel, since it names the binary in the environment.
func TestTheExamplePluginIsServed(t *testing.T) {
	harness.Long(t)
	dir, binary := harness.RepoPath(t, "examples/plugin"), filepath.Join(t.TempDir(), "berth")
	// The flags are those of berth's own build, so that only the example is compiled.
	args := []string{"build", "-C", dir, "-ldflags=-s -w", "-o", binary}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput(); err != nil {
		t.Fatalf("%v; after a change of dependencies, run make tidy\n%s", err, out)
	}
	t.Setenv("BERTH_BINARY", binary)

	sh, blocks := harness.NewShell(t, "curl"), harness.ShellBlocks(t, "examples/plugin/README.md", 2)
	sh.Link(filepath.Join(dir, "config.yaml"), "config.yaml")
	sh.Env = []string{"TMPDIR=" + sh.Dir}
	sh.Put("curl --fail ", "curl ")
	s := start(t, sh.ServeFlags(blocks[0])...)
	sh.Put(s.Address, "127.0.0.1:8888")
	sh.Run(blocks[1]) // it pushes spot and steady
	s.push("dear", `{"labels": {"example.com/price": "11"}, "allocatable": {"cpu": 64}}`)
	scores := map[string]int64{}
	for _, score := range post[openapi.ScoreResult](s, "score", `"workload": {"name": "w", "requests": {"cpu": 1}}`).Scores {
		scores[score.Target] = score.Plugins["cheapest"]
	}
	if !maps.Equal(scores, map[string]int64{"spot": 100, "steady": 25}) {
		t.Errorf("cheapest gave %v", scores)
	}
	wantEqual(t, "the objector", s.wantDecided("schedule", oneCPU, "Scheduled spot=1").Rejected[0].Plugin, "cheapest")
	s.wantDecided("schedule", oneCPU+`, "profile": "karmada"`, "Scheduled dear=1")
}
