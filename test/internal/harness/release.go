package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

// releaseMissing is the exit code of hack/release-source.sh when git cannot supply the release.
const releaseMissing = 3

// releaseBuild keeps the tests of one process from building the release side by side.
var releaseBuild sync.Mutex

// ReleaseSource returns a folder with the source of the latest release, without its tests.
// If git cannot supply it the test is skipped, or fails under CI=true.
func ReleaseSource(t testing.TB) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), RepoPath(t, "hack/release-source.sh"))
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == releaseMissing {
		SkipOrFail(t, "%s", &stderr)
	}
	if err != nil {
		t.Fatalf("hack/release-source.sh: %v\n%s", err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// ReleaseBinary returns the path of the latest release's berth, with the race detector if
// the tests have it. It is built once, and kept in [ReleaseSource] for later runs.
func ReleaseBinary(t testing.TB) string {
	t.Helper()
	source := ReleaseSource(t)
	path := filepath.Join(source, "bin", fmt.Sprintf("%s-race=%t", runtime.Version(), raceEnabled()), "berth")

	releaseBuild.Lock()
	defer releaseBuild.Unlock()
	if _, err := os.Stat(path); err == nil {
		return path
	}
	// The tests of another package may be building it too, so it appears whole or not at all.
	partial := fmt.Sprintf("%s.%d", path, os.Getpid())
	must(t, buildBerth(t.Context(), source, partial))
	must(t, os.Rename(partial, path))
	return path
}

// StartRelease is [StartBerth] with [ReleaseBinary].
func StartRelease(t testing.TB, flags ...string) *Berth {
	t.Helper()
	b := launchBerth(t, ReleaseBinary(t), flags)
	b.WaitReady()
	return b
}
