package surface_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/test/internal/harness"
)

func TestOpenAPIKeepsTheRelease(t *testing.T) {
	harness.Long(t)
	const document = "openapi/openapi.yaml"
	wantBreaks(t, openAPIBreaks(t, filepath.Join(harness.ReleaseSource(t), document), harness.RepoPath(t, document)), "")
}

func TestOpenAPIBreaksAreFound(t *testing.T) {
	harness.Long(t)
	released := harness.RepoPath(t, "test/compat/surface/testdata/openapi.yaml")
	document, err := os.ReadFile(released)
	must(t, err)
	for _, tc := range []struct{ name, from, to, want string }{
		{"a new optional field", "size: {", "note: {type: string}\n                    size: {", ""},
		{"a new value in an answer", "[Held, Confirmed]", "[Held, Confirmed, Nominated]", ""},
		{"a wider limit", "maximum: 10", "maximum: 20", ""},
		{"a removed route", "/things/{name}:", "/items/{name}:", "api-path-removed"},
		{"a removed parameter", "name: limit", "name: count", "request-parameter-removed"},
		{"a tighter limit on a path's parameter", "maxLength: 63", "maxLength: 62", "request-parameter-max-length-decreased"},
		{"a removed request field", "size: {", "length: {", "request-property-removed"},
		{"a removed answer field", "reason: {", "cause: {", "response-optional-property-removed"},
		{"a removed request value", "[Never, Always]", "[Never]", "request-property-enum-value-removed"},
		{"a removed answer value", "[Held, Confirmed]", "[Held]", "response-property-enum-value-removed"},
		{"a removed status", `"409"`, `"410"`, "response-non-success-status-removed"},
		{"another type", "reason: {type: string", "reason: {type: integer", "response-property-type-changed"},
		{"another default", "default: 1", "default: 2", "request-property-default-value-changed"},
		{"a newly required field", "required: [id]", "required: [id, policy]", "request-property-became-required"},
		{"a tighter limit", "maximum: 10", "maximum: 9", "request-property-max-decreased"},
		{"a new limit", "id: {type: string", "id: {type: string, maxLength: 9", "request-property-max-length-set"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			changed := filepath.Join(t.TempDir(), "openapi.yaml")
			must(t, os.WriteFile(changed, []byte(replace(t, string(document), tc.from, tc.to)), 0o600))
			wantBreaks(t, openAPIBreaks(t, released, changed), tc.want)
		})
	}
}

// openAPIBreaks returns oasdiff's errors and warnings. testdata/severities.txt says where berth differs from its rating.
func openAPIBreaks(t *testing.T, released, current string) (breaks []string) {
	t.Helper()
	// The race detector would sleep for a second at each exit.
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	out := runGo(t, harness.RepoPath(t, "hack/tools"), "tool", "oasdiff", "breaking", released, current,
		"--format=json", "--flatten-allof", "--flatten-params", "--allow-external-refs=false",
		"--severity-levels", harness.RepoPath(t, "test/compat/surface/testdata/severities.txt"))
	var changes []struct{ ID, Operation, Path, Text string }
	must(t, json.Unmarshal(out, &changes))
	for _, c := range changes {
		breaks = append(breaks, fmt.Sprintf("%s %s: %s (%s)", c.Operation, c.Path, c.Text, c.ID))
	}
	return breaks
}
