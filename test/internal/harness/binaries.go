package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
)

// build is the berth binary of this test process.
var build struct {
	dir  string
	once sync.Once
	err  error
}

// Main runs the tests, and then removes the berth binary that they built:
//
//	func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
func Main(m *testing.M) int {
	dir, err := os.MkdirTemp("", "berth-test-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer func() { _ = os.RemoveAll(dir) }()
	build.dir = dir
	return m.Run()
}

// Binary returns the path of berth: BERTH_BINARY, or ./cmd/berth built once per
// test process, with the race detector if the tests have it.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("BERTH_BINARY"); path != "" {
		return path
	}
	if build.dir == "" {
		t.Fatal("this package needs: func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }")
	}
	path, root := filepath.Join(build.dir, "berth"), RepoPath(t, ".")
	build.once.Do(func() { build.err = buildBerth(t.Context(), root, path) })
	must(t, build.err)
	return path
}

// buildBerth builds the berth of the source tree at root.
func buildBerth(ctx context.Context, root, output string) error {
	// Without debug tables the link is quicker, and stack traces stay whole.
	args := []string{"build", "-ldflags=-s -w", "-o", output}
	if raceEnabled() {
		args = append(args, "-race")
	}
	cmd := exec.CommandContext(ctx, "go", append(args, "./cmd/berth")...)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build berth in %s: %w\n%s", root, err, out)
	}
	return nil
}

func raceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// kubeBinary returns the path of a Kubernetes program. Without it the test is
// skipped, or fails under CI=true.
func kubeBinary(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("KUBEBUILDER_ASSETS")
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); dir != "" && err == nil {
		return path
	}
	SkipOrFail(t, "%s is not in KUBEBUILDER_ASSETS (%q): run `make test` with micromamba or conda installed, "+
		"or set KUBEBUILDER_ASSETS to the absolute path of a folder with kube-apiserver, kube-controller-manager and kube-scheduler", name, dir)
	return ""
}

// SkipOrFail ends a test that lacks a program. Under CI=true nothing may be skipped.
func SkipOrFail(t testing.TB, format string, args ...any) {
	t.Helper()
	noteSkip(t)
	if os.Getenv("CI") == "true" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// noteSkip lists the test for `make test`, since `go test` shows skips only with -v.
func noteSkip(t testing.TB) {
	t.Helper()
	path := os.Getenv("BERTH_SKIPPED_TESTS")
	if path == "" {
		return
	}
	list, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	_, err = fmt.Fprintln(list, t.Name())
	must(t, errors.Join(err, list.Close()))
}
