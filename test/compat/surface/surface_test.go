// Package surface_test fails when the source breaks what the latest release offers to its users:
// the Go API, the OpenAPI document and the command line. hack/release-source.sh names that release.
package surface_test

import (
	"os/exec"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// runGo runs the go command in dir, and returns its standard output.
func runGo(t *testing.T, dir string, args ...string) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v in %s: %v\n%s", cmd, dir, err, &stderr)
	}
	return out
}

// wantBreaks checks that some break mentions want, or that there is none if want is empty.
func wantBreaks(t *testing.T, breaks []string, want string) {
	t.Helper()
	all := strings.Join(breaks, "\n")
	switch {
	case want == "" && len(breaks) > 0:
		t.Errorf("these changes break users:\n%s", all)
	case !strings.Contains(all, want):
		t.Errorf("want a break with %q, got:\n%s", want, all)
	}
}

// replace is strings.Replace for a text that must be there.
func replace(t *testing.T, text, from, to string) string {
	t.Helper()
	if !strings.Contains(text, from) {
		t.Fatalf("%q is not in the text", from)
	}
	return strings.Replace(text, from, to, 1)
}
