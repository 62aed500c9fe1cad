package embedded

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap"
)

// With these set, the test binary runs runChild instead of the tests.
const (
	childDirEnv          = "EMBEDDED_TEST_DIR"
	childUnprivilegedEnv = "EMBEDDED_TEST_UNPRIVILEGED"
	// childUnguardedEnv lets its writes past the spaceGuard, and has it print etcd's fatal entries.
	childUnguardedEnv = "EMBEDDED_TEST_UNGUARDED"
)

// runChild prints "starting", then counts up in a key and prints each acknowledged number.
func runChild(dir string) error {
	// Root may write to anything.
	if os.Getenv(childUnprivilegedEnv) != "" && os.Getuid() == 0 {
		if err := syscall.Setuid(65534); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	fmt.Println("starting")
	cfg, unguarded := Config{Dir: dir}, os.Getenv(childUnguardedEnv) != ""
	if unguarded {
		cfg.Logger = zap.NewExample(zap.IncreaseLevel(zap.PanicLevel))
	}
	s, err := Start(ctx, cfg)
	if err == nil && unguarded {
		s.client = v3client.New(s.member.etcd.Server)
	}
	for i := 1; err == nil; i++ {
		if _, err = s.Client().Put(ctx, "count", fmt.Sprintf("%-8000d", i)); err == nil {
			fmt.Println(i)
		}
	}
	return err
}

type child struct {
	cmd   *exec.Cmd
	lines *bufio.Scanner
}

func startChild(t *testing.T, dir string, env ...string) child {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(append(os.Environ(), env...), childDirEnv+"="+dir)
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	c := child{cmd: cmd, lines: bufio.NewScanner(out)}
	if got := c.line(); got != "starting" {
		t.Fatalf("the child said %q", got)
	}
	return c
}

func (c child) line() string {
	c.lines.Scan()
	return c.lines.Text()
}

// kill returns the last number that the child printed from now on.
func (c child) kill(t *testing.T) (acknowledged int) {
	t.Helper()
	must(t, c.cmd.Process.Kill())
	for c.lines.Scan() {
		var err error
		if acknowledged, err = strconv.Atoi(c.lines.Text()); err != nil {
			t.Fatalf("the child said %q", c.lines.Text())
		}
	}
	_ = c.cmd.Wait()
	return acknowledged
}

func TestOpensAfterAKillAtAnyMoment(t *testing.T) {
	if testing.Short() {
		t.Skip("a long test; `make test LONG=1` runs it")
	}
	began := time.Now()
	start(t, Config{Dir: t.TempDir()}).Close()
	firstStart := time.Since(began)

	const rounds = 8
	random := rand.New(rand.NewPCG(3, 4))
	for round := range rounds {
		dir, acknowledged := t.TempDir(), 0
		// The second kill meets the recovery from the first.
		for range 2 {
			c := startChild(t, dir)
			// The sleep picks the moment of the kill; any moment must pass.
			time.Sleep(time.Duration((float64(round) + random.Float64()) / rounds * 1.5 * float64(firstStart)))
			acknowledged = c.kill(t)
		}
		s := start(t, Config{Dir: dir})
		if acknowledged > 0 {
			wantCount(t, s, acknowledged)
		}
		put(t, s, "k", "v")
		s.Close()
	}
}

func wantCount(t *testing.T, s *Server, atLeast int) {
	t.Helper()
	got, err := strconv.Atoi(strings.TrimSpace(get(t, s, "count")))
	must(t, err)
	if got < atLeast {
		t.Errorf("count = %d, but %d was acknowledged", got, atLeast)
	}
}

func TestLockLastsUntilItsProcessIsKilled(t *testing.T) {
	dir := t.TempDir()
	c := startChild(t, dir)
	const writes = 100 // enough for several log segments
	for i := 1; i <= writes; i++ {
		if got := c.line(); got != strconv.Itoa(i) {
			t.Fatalf("the child said %q", got)
		}
	}
	if _, err := Start(t.Context(), Config{Dir: dir}); err == nil || !strings.Contains(err.Error(), dir+": locked by another process") {
		t.Errorf("got %v, want the directory to be locked", err)
	}
	acknowledged := max(writes, c.kill(t))
	wantCount(t, start(t, Config{Dir: dir}), acknowledged)
}

func TestUnwritableDirectoryIsRefused(t *testing.T) {
	sound := t.TempDir()
	fill(t, sound, 1)
	for name, locate := range map[string]func(string) string{
		"directory": filepath.Clean,
		"database":  datadir.ToBackendFileName,
		"log":       datadir.ToWALDir,
	} {
		t.Run(name, func(t *testing.T) {
			dir := clone(t, sound)
			must(t, os.Chmod(filepath.Dir(dir), 0o755))
			for path := range fingerprint(t, dir) {
				must(t, os.Chmod(path, 0o777))
			}
			must(t, os.Chmod(locate(dir), 0o555))
			t.Cleanup(func() { must(t, os.Chmod(locate(dir), 0o777)) })

			before := fingerprint(t, dir)
			got := startChild(t, dir, childUnprivilegedEnv+"=1").line()
			if want := locate(dir) + " is not writable"; !strings.Contains(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
			if !maps.Equal(before, fingerprint(t, dir)) {
				t.Error("the directory changed")
			}
		})
	}
}
