package simulate_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// berth runs in the root of the repository.
func berth(t *testing.T, stdin string, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	var out, errs strings.Builder
	cmd := exec.CommandContext(t.Context(), harness.Binary(t), args...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = harness.RepoPath(t, "."), strings.NewReader(stdin), &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

func read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(harness.RepoPath(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestTheManualShowsWhatItsCommandsPrint(t *testing.T) {
	for _, block := range harness.Blocks(t, "docs/simulate.md") {
		command, want, _ := strings.Cut(strings.TrimPrefix(block.Text, "$ berth "), "\n")
		stdout, stderr, code := berth(t, "", strings.Fields(command)...)
		if diff := cmp.Diff(want, stdout); diff != "" || stderr != "" || code != 0 {
			t.Errorf("%s: exit %d, %s\n%s", command, code, stderr, diff)
		}
	}
}

func TestARunThatDecidesNothingSaysSo(t *testing.T) {
	const said = "No decision was made: nothing in the files waits for room"
	if stdout, _, code := berth(t, "", "simulate", "-f", "examples/simulate/cluster.yaml"); code != 0 || !strings.Contains(stdout, said) {
		t.Errorf("exit %d, %s", code, stdout)
	}
	if stdout, stderr, _ := berth(t, "", "simulate", "-f", "examples/simulate/cluster.yaml", "-o", "json"); !json.Valid([]byte(stdout)) || !strings.Contains(stderr, said) {
		t.Errorf("got %s%s", stdout, stderr)
	}
}

func TestAnEmptyExportGetsAWarning(t *testing.T) {
	_, stderr, code := berth(t, "", "simulate", "-f", "examples/simulate", "-f", "-")
	if want := "warning: -f - has no objects\n"; stderr != want || code != 0 {
		t.Errorf("exit %d with %q, want %q", code, stderr, want)
	}
}

func TestAFileFromPowerShellGivesTheSameResult(t *testing.T) {
	want, _, _ := berth(t, "", "simulate", "-f", "examples/simulate", "-o", "json")
	saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(
		strings.ReplaceAll("---\n---\n"+read(t, "examples/simulate/cluster.yaml"), "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	got, stderr, code := berth(t, saved, "simulate", "-f", "-", "-f", "examples/simulate/pending.yaml", "-o", "json")
	if diff := cmp.Diff(want, got); diff != "" || code != 0 || !strings.Contains(got, `"name": "sweep"`) || strings.Contains(got, "null") {
		t.Errorf("exit %d, %s\n%s\n%s", code, stderr, got, diff)
	}
}

func TestAProfileChangesThePlacement(t *testing.T) {
	const given = `[{kind: Target, name: empty, allocatable: {cpu: 8}}, {kind: Target, name: busy, allocatable: {cpu: 8}, used: {cpu: 4}},
  {kind: Workload, namespace: ml, name: w, requests: {cpu: 1}}, {kind: Service}]`
	for profile, target := range map[string]string{"default": "empty", "packed": "busy"} {
		stdout, stderr, _ := berth(t, given, "simulate", "-f", "-", "--config", "examples/config.yaml", "--profile", profile, "-o", "json")
		var result struct {
			Decisions []struct {
				Namespace, Name string
				openapi.Decision
			}
		}
		if err := json.Unmarshal([]byte(stdout), &result); err != nil || len(result.Decisions) != 1 {
			t.Fatalf("%v: %s%s", err, stdout, stderr)
		}
		if d := result.Decisions[0]; d.Namespace != "ml" || d.Name != "w" || !cmp.Equal(d.Assignments, []openapi.Assignment{{Target: target, Replicas: 1}}) {
			t.Errorf("%s: got %+v", profile, d)
		}
		if stderr != "warning: kinds that are not used: 1 Service\n" {
			t.Errorf("standard error has %q", stderr)
		}
	}
}

func TestDevicesAreCountedAndOtherResourcesCanBeIgnored(t *testing.T) {
	const given = `[{kind: Node, metadata: {name: node}, status: {allocatable: {cpu: 8}}},
  {kind: DeviceClass, metadata: {name: gpu}, spec: {extendedResourceName: x.io/gpu, selectors: [{cel: {expression: 'device.driver == "x.io"'}}]}},
  {kind: ResourceSlice, metadata: {name: s}, spec: {driver: x.io, nodeName: node, pool: {name: p}, devices: [{name: a}, {name: b}, {name: c}]}},
  {kind: ResourceClaimTemplate, metadata: {name: one}, spec: {spec: {devices: {requests: [{exactly: {deviceClassName: gpu}}]}}}},
  {kind: ResourceClaim, metadata: {name: used}, status: {allocation: {devices: {results: [{driver: x.io, pool: p, device: a}]}}}},
  {kind: Pod, metadata: {name: running}, spec: {nodeName: node, containers: [{}], resourceClaims: [{resourceClaimName: used}]}},
  {kind: Pod, metadata: {name: by-claim}, spec: {containers: [{}], resourceClaims: [{resourceClaimTemplateName: one}]}},
  {kind: Pod, metadata: {name: by-name}, spec: {containers: [{resources: {limits: {x.io/gpu: 1}}}]}},
  {kind: Pod, metadata: {name: one-too-many}, spec: {containers: [{resources: {limits: {x.io/gpu: 1}}}]}},
  {kind: Pod, metadata: {name: licensed}, spec: {containers: [{resources: {limits: {y.io/seat: 1}}}]}}]`
	const warning = "no target has a count of y.io/seat;"
	stdout, stderr, _ := berth(t, given, "simulate", "-f", "-")
	if !strings.Contains(stdout, "placed: 2, unschedulable: 2") || !strings.Contains(stderr, warning) {
		t.Errorf("without the flag:\n%s%s", stdout, stderr)
	}
	stdout, stderr, _ = berth(t, given, "simulate", "-f", "-", "--ignored-resources", "y.io/*")
	if !strings.Contains(stdout, "placed: 3, unschedulable: 1") || strings.Contains(stderr, warning) {
		t.Errorf("with the flag:\n%s%s", stdout, stderr)
	}
}

func TestWhatCannotBeRunIsRefused(t *testing.T) {
	for args, want := range map[string]string{
		"":                "name the files to read with -f",
		"-f missing.yaml": "missing.yaml",
		"-f - -f -":       "standard input can be read only once",
		"-f examples/simulate/cluster.yaml --profile x": `"x" is not one of default, karmada`,
		"-f - --ignored-resources y.io/gpu*":            `"y.io/gpu*" is neither a resource name`,
		"-f -":                                          "there is no Target, Node or Cluster",
		"-f examples/simulate -f examples/simulate/cluster.yaml": `cluster.yaml:2: target "gpu-1" is already at examples/simulate/cluster.yaml:2`,
	} {
		if stdout, stderr, code := berth(t, "", strings.Fields("simulate "+args)...); code == 0 || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%q: exit %d, %s%s", args, code, stdout, stderr)
		}
	}
}

func TestLoadDoubtsThousandthsOfAByte(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fleet.yaml")
	if err := os.WriteFile(path, []byte("name: a\nallocatable:\n  memory: 100m\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if logs := harness.StartBerth(t, "--load", path).Logs(); !strings.Contains(logs, "fleet.yaml:3: allocatable.memory: 100m is") {
		t.Errorf("the log has no warning:\n%s", logs)
	}
}
