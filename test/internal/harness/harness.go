// Package harness runs berth and the programs around it for black-box tests:
// etcd, the Kubernetes control plane, a stand-in kubelet, and a proxy that injects faults.
//
// Everything listens on loopback and ends with the test that started it. A
// package that runs berth calls [Main] from its TestMain.
package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Patience bounds every wait. It is long because only a failing test uses it up.
const Patience = 60 * time.Second

// Eventually calls check until it returns nil, and fails the test with its last
// error after [Patience].
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	if err := poll(func() (bool, error) { err := check(); return err == nil, err }); err != nil {
		t.Fatal(err)
	}
}

// poll calls step until it is done, and returns its last error.
func poll(step func() (done bool, err error)) error {
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		done, err := step()
		if done {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %v: %w", Patience, err)
		}
		time.Sleep(pause)
	}
}

// Long leaves a test out of a run with -short, as `make test` is without LONG=1. CI runs all of them.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("a long test; `make test LONG=1` runs it")
	}
}

// RepoPath returns the absolute path of a file named from the repository's root.
func RepoPath(t testing.TB, name string) string {
	t.Helper()
	dir, err := os.Getwd()
	must(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, name)
		}
	}
	t.Fatal("no go.mod above the working directory")
	return ""
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writeFile writes a file that lasts as long as the test, and returns its path.
func writeFile(t testing.TB, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, content, 0o600))
	return path
}
