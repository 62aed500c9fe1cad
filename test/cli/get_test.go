package cli_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

// contested leaves batch/low a victim of ml/high, and batch/later waiting.
func contested(t *testing.T) terminal {
	t.Helper()
	term := openTerminal(t)
	term.post("/v1/schedule", `{"workload": {"namespace": "batch", "name": "low", "replicas": 2, "requests": {"nvidia.com/gpu": 8}}}`)
	term.post("/v1/schedule", `{"workload": {"namespace": "ml", "name": "high", "priority": 9, "preemptionPolicy": "PreemptLowerPriority",
		"requests": {"nvidia.com/gpu": 8}}}`)
	term.post("/v1/schedule", `{"workload": {"namespace": "batch", "name": "later", "priority": -1, "requests": {"nvidia.com/gpu": 8}}, "wait": true}`)
	return term
}

func TestGetShowsWhoHoldsAndWhoWaits(t *testing.T) {
	t.Parallel()
	term := contested(t)
	for line, want := range map[string][]string{
		"get reservations -A -o wide": {
			"NAMESPACE NAME STATE PRIORITY REPLICAS SIZE CLAIMED IDLE LENT TARGETS EXPIRES AGE KIND ASSIGNMENTS VICTIMS UNUSABLE BORROWERS",
			"batch low Held 0 2 <none> <none> <none> <none> gpu-east SPAN SPAN Workload gpu-east=2 <none> <none> <none>",
			"ml high Nominated 9 1 <none> <none> <none> <none> gpu-east SPAN SPAN Workload gpu-east=1 batch/low <none> <none>",
		},
		"get -n ml reservation": {
			"NAME STATE PRIORITY REPLICAS SIZE CLAIMED IDLE LENT TARGETS EXPIRES AGE",
			"high Nominated 9 1 <none> <none> <none> <none> gpu-east SPAN SPAN",
		},
		"get queue -n batch":   {"NAME POSITION PRIORITY PREEMPTED-BY AGE ESTIMATED-START", "low 1 0 ml/high SPAN <none>", "later 2 -1 <none> SPAN <none>"},
		"get queue later -A":   {"NAMESPACE NAME POSITION PRIORITY PREEMPTED-BY AGE ESTIMATED-START", "batch later 2 -1 <none> SPAN <none>"},
		"get victims -n batch": {"NAME TARGET PRIORITY LEAVING REMAINING PREEMPTOR", "low gpu-east 0 2 0 ml/high"},
		"get queue -n ml":      nil,
		"get reservations":     nil,
		"get target cpu-west -o wide": {
			"NAME RESOURCE ALLOCATABLE USED RESERVED NOMINATED FREE HEADROOM REGION LABELS NOTICE",
			"cpu-west cpu 200 120 0 0 80 0 us-west tier=general <none>",
			"cpu-west memory 800Gi 300Gi 0 0 500Gi 0 us-west tier=general <none>",
		},
	} {
		wantSame(t, linesOf(line+"\n"+term.berth(0, line).stdout), append([]string{line}, want...))
	}

	asJSON := term.berth(0, "get reservation high -n ml -o json").stdout
	wantSame(t, fromJSON[openapi.Reservation](t, asJSON).Victims[0].Name, "low")
	asYAML, err := yaml.JSONToYAML([]byte(asJSON))
	noError(t, err)
	wantSame(t, term.berth(0, "get reservation high -n ml -o yaml").stdout, string(asYAML))
	wantSame(t, len(fromJSON[openapi.Target](t, term.berth(0, "get target gpu-east -o json").stdout).Nodes), 2)
	wantSame(t, len(fromJSON[openapi.List[openapi.Mark]](t, term.berth(0, "get victim low -n batch -o json").stdout).Items), 1)
	wantSame(t, term.berth(0, "get victims -o yaml").stdout, "items: []\n")
}

func TestGetReadsEveryPage(t *testing.T) {
	t.Parallel()
	var file strings.Builder
	var want, got []string
	for i := range 1001 {
		want = append(want, fmt.Sprintf("t%04d", i))
		fmt.Fprintf(&file, "---\nname: %s\n", want[i])
	}
	path := filepath.Join(t.TempDir(), "fleet.yaml")
	noError(t, os.WriteFile(path, []byte(file.String()), 0o600))
	term := terminal{t, harness.StartBerth(t, "--load", path)}
	for _, row := range linesOf(term.berth(0, "get targets").stdout)[1:] {
		got = append(got, strings.Fields(row)[0])
	}
	wantSame(t, got, want)
}

func TestUsersTextCannotCommandTheTerminal(t *testing.T) {
	t.Parallel()
	term := openTerminal(t)
	term.Call(t, http.MethodPut, "/v1/targets/odd", `{"region": "a\u001b[2J\tb\n\u202e"}`).Want(t, http.StatusCreated)
	wantMention(t, term.berth(0, "get target odd -o wide").stdout, `a\x1b[2J\tb\n\u202e`)
}

func TestCompletionAsksTheServer(t *testing.T) {
	t.Parallel()
	term := contested(t)
	term.Call(t, http.MethodPut, "/v1/targets/gpu-$HOME", `{}`).Want(t, http.StatusCreated)
	for line, want := range map[string][]string{
		"get ":                          {"targets", "reservations", "bookings", "queue", "victims"},
		"get targets g":                 {"gpu-east"},
		"get reservations -A ":          {"high", "low"},
		"get reservations -n ":          {"batch", "ml"},
		"get targets -o ":               {"wide", "json", "yaml"},
		"release -n batch ":             {"later", "low"},
		"reserve x --target c":          {"cpu-west"},
		"get targets -s 127.0.0.1:0 ":   nil,
		"get targets gpu-east cpu-west": nil,
	} {
		// The last line tells the shell not to offer files.
		wantSame(t, append(linesOf(term.berth(0, "__complete "+line).stdout), line), append(want, ":4", line))
	}
}
