package cli_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

func TestExplain(t *testing.T) {
	t.Parallel()
	term, job := openTerminal(t), harness.RepoPath(t, "examples/job.yaml")
	wantMention(t, term.berth(0, "explain -f "+job).stdout, "Job default/tune fits: 1 on gpu-east", "least-allocated=")

	term.post("/v1/schedule", `{"workload": {"name": "low", "replicas": 2, "requests": {"nvidia.com/gpu": 8}}}`)
	term.post("/v1/schedule", `{"wait": true, "workload": {"name": "next", "namespace": "ml", "requests": {"nvidia.com/gpu": 8}}}`)
	wantMention(t, term.berth(3, "explain next -n ml").stdout, "number 1 in the queue", "nvidia.com/gpu=8", "default/low (2 Held: nvidia.com/gpu=16)")
	wantSame(t, fromJSON[openapi.Explanation](t, term.berth(3, "explain workload/next -n ml -o json").stdout).QueuePosition, 1)

	wantMention(t, term.berth(3, "explain -n ml -f "+job).stdout, "Job ml/tune does not fit")
	wantMention(t, term.berth(4, "explain low").stderr, "berth: not found: Workload default/low is not waiting")
	wantMention(t, term.berth(0, "get reservation/low").stdout, "gpu-east")
	wantMention(t, term.berth(4, "explain pod next -n ml").stderr, "no Pod named ml/next")
	wantMention(t, term.berth(2, "explain").stderr, "name one pending workload, or give -f")
}

func TestNamesAreUnderstoodAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	term := openTerminal(t)
	for _, id := range []string{`"namespace": "batch", "name": "job-01"`, `"kind": "Job", "name": "tune"`} {
		term.post("/v1/schedule", `{"wait": true, "workload": {`+id+`, "requests": {"nvidia.com/gpu": 9}}}`)
	}
	for typed, meant := range map[string]string{
		"batch/job-01": "Workload batch/job-01", "workloads batch/job-01": "Workload batch/job-01", "WORKLOAD/job-01 -n batch": "Workload batch/job-01",
		"job/tune": "Job default/tune",
	} {
		wantMention(t, term.berth(3, "explain "+typed).stdout, meant+" does not fit")
	}
	wantMention(t, term.berth(4, "explain job-01").stderr, "did you mean Workload batch/job-01?")
	wantMention(t, term.berth(1, "explain a/b/c").stderr, "must be NAME, KIND/NAME or NAMESPACE/NAME")
	wantMention(t, term.berth(0, "get queue batch/job-01").stdout, "job-01")
	wantMention(t, term.berth(0, "release batch/job-01 --kind workload").stdout, "batch/job-01 withdrawn")
	wantMention(t, term.berth(0, "release job/tune").stdout, "default/tune withdrawn")
}

func TestMistakesInRequestsAreNamed(t *testing.T) {
	t.Parallel()
	term, file := openTerminal(t), filepath.Join(t.TempDir(), "workload.yaml")
	explain := func(code int, requests string) string {
		noError(t, os.WriteFile(file, []byte("kind: Workload\nname: w\nrequests: {"+requests+"}\n"), 0o600))
		return term.berth(code, "explain --limit 1 -f "+file).stdout
	}
	wantMention(t, explain(3, "CPU: 4"), `no target has a resource named "CPU"; did you mean cpu?`, "and 1 more")
	wantMention(t, explain(0, ""), "it requests no resources")
	wantMention(t, explain(3, "cpu: 65, memory: 644245094401"), "memory=100Gi", "unnamed work (memory=300Gi)")
	wantMention(t, term.berth(3, "reserve r --requests gpu=1").stderr, "did you mean nvidia.com/gpu?")
}
