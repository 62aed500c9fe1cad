package embedded

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"

	"github.com/berth/berth/internal/smalldisk"
)

func wantDiskFull(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, ErrDiskFull) {
		t.Fatalf("got %v, want ErrDiskFull", err)
	}
}

func TestAFullDiskRefusesEachKindOfWriteAndNoRead(t *testing.T) {
	disk := smalldisk.New(t, 64)
	s := start(t, Config{Dir: disk.Dir})
	ctx, client := t.Context(), s.Client()
	// The database has yet to take this when the disk fills.
	put(t, s, "k", strings.Repeat("v", 100<<10))
	disk.Fill(t)
	s.member.etcd.Server.Backend().ForceCommit()

	for _, op := range []clientv3.Op{
		clientv3.OpPut("k", ""),
		clientv3.OpDelete("k"),
		clientv3.OpTxn(nil, []clientv3.Op{clientv3.OpDelete("k")}, nil),
		clientv3.OpTxn(nil, nil, []clientv3.Op{clientv3.OpTxn(nil, []clientv3.Op{clientv3.OpPut("k", "")}, nil)}),
	} {
		_, err := client.Do(ctx, op)
		wantDiskFull(t, err)
	}
	_, err := client.Txn(ctx).Then(clientv3.OpGet("k")).Commit()
	must(t, err)

	// The stop frees nothing that the start needs, and the start leaves etcd able to begin new segments.
	s.Close()
	disk.Fill(t)
	s = start(t, Config{Dir: disk.Dir})
	if got := len(get(t, s, "k")); got != 100<<10 {
		t.Errorf("k has %d bytes", got)
	}
	disk.Free(t)
	for range 3 {
		put(t, s, "k", strings.Repeat("v", int(wal.SegmentSizeBytes)))
	}
}

func TestADatabaseThatFilledTheDiskTakesDeletionsAndThenPuts(t *testing.T) {
	// The disk has room for the database's first allocation and for 16 MiB of log, but not for a second allocation.
	disk := smalldisk.New(t, 60)
	cfg := Config{Dir: disk.Dir}
	s := start(t, cfg)
	value := strings.Repeat("v", 1<<20)
	var err error
	for i := 0; err == nil; i++ {
		_, err = s.Client().Put(t.Context(), fmt.Sprint("key", i), value)
		s.member.etcd.Server.Backend().ForceCommit()
	}
	wantDiskFull(t, err)

	deleted, err := s.Client().Delete(t.Context(), "key", clientv3.WithPrefix())
	must(t, err)
	_, err = s.Client().Compact(t.Context(), deleted.Header.Revision, clientv3.WithCompactPhysical())
	must(t, err)
	s.Close()
	put(t, start(t, cfg), "k", value)
}

func TestAStartWithoutRoomNamesTheCause(t *testing.T) {
	disk := smalldisk.New(t, 64)
	cfg := Config{Dir: filepath.Join(disk.Dir, "data")}
	must(t, os.Mkdir(cfg.Dir, 0o700))
	disk.Fill(t)
	wantDiskFull(t, refused(t, cfg, "MiB are needed"))
	disk.Free(t)
	fill(t, cfg.Dir, 1)

	// A copy of a store lacks the space that was allocated ahead.
	must(t, os.Remove(filepath.Join(datadir.ToWALDir(cfg.Dir), "0.tmp")))
	disk.Fill(t)
	_, err := Start(t.Context(), cfg)
	wantDiskFull(t, err)
	disk.Free(t)
	get(t, start(t, cfg), "key0")
}

// The child's writes are unguarded, as is one that was let through just before the disk filled.
func TestEtcdRunningOutOfSpaceEndsTheProcessPlainlyAndLosesNothing(t *testing.T) {
	disk := smalldisk.New(t, 64)
	c := startChild(t, disk.Dir, childUnguardedEnv+"=1")
	last := c.line()
	disk.Fill(t)
	acknowledged := 0
	for n, err := strconv.Atoi(last); err == nil; n, err = strconv.Atoi(last) {
		acknowledged, last = n, c.line()
	}
	if !strings.Contains(last, `"level":"fatal"`) || !strings.Contains(last, "the disk under the data directory filled up") {
		t.Errorf("the child said %q", last)
	}
	_ = c.cmd.Wait()
	if code := c.cmd.ProcessState.ExitCode(); code != 1 {
		t.Errorf("the child exited with %d, want 1", code)
	}
	disk.Free(t)
	s := start(t, Config{Dir: disk.Dir})
	wantCount(t, s, acknowledged)
	put(t, s, "k", "v")
}
