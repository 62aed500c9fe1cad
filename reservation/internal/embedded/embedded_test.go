package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	clientv3 "go.etcd.io/etcd/client/v3"
	etcderrors "go.etcd.io/etcd/server/v3/etcdserver/errors"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestMain(m *testing.M) {
	// Small segments are quick to copy and hash, and let the tests fill several.
	wal.SegmentSizeBytes = 256 << 10
	if dir := os.Getenv(childDirEnv); dir != "" {
		fmt.Println(runChild(dir))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, cfg Config) *Server {
	t.Helper()
	s, err := Start(t.Context(), cfg)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func put(t *testing.T, s *Server, key, value string) {
	t.Helper()
	_, err := s.Client().Put(t.Context(), key, value)
	must(t, err)
}

func get(t *testing.T, s *Server, key string) string {
	t.Helper()
	resp, err := s.Client().Get(t.Context(), key)
	must(t, err)
	if len(resp.Kvs) == 0 {
		t.Fatalf("key %q is missing", key)
	}
	return string(resp.Kvs[0].Value)
}

func TestCleanRestartsKeepDataAndLogNothing(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Chmod(dir, 0o755))
	core, logs := observer.New(zap.InfoLevel)
	cfg := Config{Dir: dir, Logger: zap.New(core)}

	start(t, cfg).Close()
	s := start(t, cfg)
	events := s.Client().Watch(t.Context(), "k", clientv3.WithRev(1))
	put(t, s, "k", "v")
	if got := (<-events).Events; len(got) != 1 {
		t.Errorf("the watch gave %v, want one event", got)
	}
	s.Close()
	s = start(t, cfg)
	if got := get(t, s, "k"); got != "v" {
		t.Errorf("k = %q after a restart, want v", got)
	}
	s.Close()

	for _, entry := range logs.All() {
		// A busy machine makes these true, and they are not about starting or stopping.
		if entry.Message != "apply request took too long" && entry.Message != "slow fdatasync" {
			t.Errorf("logged %s %q %v", entry.Level, entry.Message, entry.ContextMap())
		}
	}
}

func TestOpensNoSocket(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	sockets := func() (n int) {
		fds, err := filepath.Glob("/proc/self/fd/*")
		must(t, err)
		for _, fd := range fds {
			if target, _ := os.Readlink(fd); strings.HasPrefix(target, "socket:") {
				n++
			}
		}
		return n
	}
	before := sockets()
	put(t, start(t, Config{Dir: filepath.Join(t.TempDir(), "not", "yet")}), "k", "v")
	if after := sockets(); after != before {
		t.Errorf("%d sockets are open, want %d", after, before)
	}
}

func TestCheckSeesLatestLiveValuesInKeyOrder(t *testing.T) {
	dir := t.TempDir()
	s := start(t, Config{Dir: dir})
	for _, kv := range [][2]string{{"c", "old"}, {"gone", "x"}, {"back", "old"}, {"a", ""}, {"c", "new"}} {
		put(t, s, kv[0], kv[1])
	}
	_, err := s.Client().Txn(t.Context()).Then(clientv3.OpDelete("gone"), clientv3.OpDelete("back")).Commit()
	must(t, err)
	put(t, s, "back", "new")
	s.Close()

	var got []string
	start(t, Config{Dir: dir, Check: func(key string, value []byte) error {
		got = append(got, key+"="+string(value))
		return nil
	}}).Close()
	if diff := cmp.Diff([]string{"a=", "back=new", "c=new"}, got); diff != "" {
		t.Errorf("checked keys (-want +got):\n%s", diff)
	}

	errNewer := errors.New("a newer format")
	err = refused(t, Config{Dir: dir, Check: func(string, []byte) error { return errNewer }}, `key "a"`)
	if !errors.Is(err, errNewer) {
		t.Errorf("got %v, want it to wrap Check's error", err)
	}
}

func TestCancelledStartLeavesAUsableDirectory(t *testing.T) {
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Start(ctx, Config{Dir: dir}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want context.Canceled", err)
	}
	put(t, start(t, Config{Dir: dir}), "k", "v")
}

// These go past the preflight, so that etcd itself meets the fault.
func TestFatalDuringStartIsAnError(t *testing.T) {
	for want, breakIt := range map[string]func(dir string) error{
		"failed to create snapshot directory": func(dir string) error { return os.WriteFile(datadir.ToSnapDir(dir), nil, 0o600) },
		"failed to open database":             func(dir string) error { return os.MkdirAll(datadir.ToBackendFileName(dir), 0o700) },
	} {
		t.Run(want, func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.Mkdir(datadir.ToMemberDir(dir), 0o700))
			must(t, breakIt(dir))
			if _, err := startMember(t.Context(), dir, zap.NewNop()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestRealFaultsReachTheLogger(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	life := newLifecycle()
	logger := life.logger(zap.New(core)).With(zap.String("member", "a"))
	must(t, life.started())

	logger.Info("chatter")
	logger.Warn("stopped unasked", zap.Error(etcderrors.ErrStopped))
	if err := catchPanic(func() error { logger.Panic("broken"); return nil }); err == nil {
		t.Error("Panic returned while etcd was running")
	}
	life.stopping.Store(true)
	logger.Warn("stopped as asked", zap.Error(etcderrors.ErrStopped))
	logger.Error("disk", zap.Error(syscall.EIO))

	var got []string
	for _, entry := range logs.All() {
		got = append(got, entry.Level.String()+" "+entry.Message)
	}
	if diff := cmp.Diff([]string{"warn stopped unasked", "panic broken", "error disk"}, got); diff != "" {
		t.Errorf("log (-want +got):\n%s", diff)
	}
}
