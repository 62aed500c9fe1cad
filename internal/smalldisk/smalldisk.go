// Package smalldisk gives a test a file system of its own, which it can fill.
//
// It is a tmpfs in a user and mount namespace, so it needs Linux but not root, and leaves no mount behind.
package smalldisk

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// Disk is a file system that lasts as long as its test.
type Disk struct {
	// Dir is its root. Any process of the same user can reach it.
	Dir string
}

// New mounts a disk. Where the system does not allow that the test is skipped, or fails under CI=true.
func New(t testing.TB, mebibytes int) Disk {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("a small disk needs Linux")
	}
	// The shell keeps the namespace until its input closes. Others enter it through /proc.
	mountPoint := t.TempDir()
	script := fmt.Sprintf(`mount -t tmpfs -o size=%dm tmpfs "$0" && echo mounted && read -r _`, mebibytes)
	//nolint:noctx // A test's context ends before its clean-ups, which still need the disk.
	shell := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-c", script, mountPoint)
	var stderr strings.Builder
	shell.Stderr = &stderr
	input, inputErr := shell.StdinPipe()
	output, outputErr := shell.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		t.Fatal(err)
	}
	if err := shell.Start(); err != nil {
		unavailable(t, err)
	}
	if !bufio.NewScanner(output).Scan() {
		err := shell.Wait()
		unavailable(t, fmt.Errorf("%w: %s", err, &stderr))
	}
	t.Cleanup(func() {
		_ = input.Close()
		_ = shell.Wait()
	})
	return Disk{Dir: fmt.Sprintf("/proc/%d/root%s", shell.Process.Pid, mountPoint)}
}

func unavailable(t testing.TB, cause error) {
	t.Helper()
	end := t.Skipf
	if os.Getenv("CI") == "true" {
		end = t.Fatalf
	}
	end("cannot mount a tmpfs, which needs unshare and user namespaces: %v", cause)
}

func (d Disk) filler() string { return filepath.Join(d.Dir, "filler") }

// Fill takes all the space that is free, as another program might.
func (d Disk) Fill(t testing.TB) {
	t.Helper()
	file, err := os.OpenFile(d.filler(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
}

// Free gives back what [Disk.Fill] took.
func (d Disk) Free(t testing.TB) {
	t.Helper()
	if err := os.Remove(d.filler()); err != nil {
		t.Fatal(err)
	}
}
