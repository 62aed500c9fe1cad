// Package embedded runs a one-member etcd inside the process, with no listener.
//
// etcd writes to its data directory as it opens it, and takes some kinds of
// damage for a fresh start. So Start first reads the directory without writing,
// and hands etcd only what it found sound.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap"
)

// stagingName is the folder of the data directory in which a new store is made.
const stagingName = "member.new"

// Config says where the store lives and what it may hold.
type Config struct {
	// Dir is the data directory. It is made if it does not exist.
	Dir string
	// QuotaBytes bounds the database, and not the write-ahead log. Zero means [MaxQuotaBytes].
	QuotaBytes int64
	// Logger gets etcd's warnings and errors, and the rest at debug level. It may be nil.
	Logger *zap.Logger
	// Check, if set, is given the latest value of each live key in key order,
	// before anything is written. An error from it stops Start. The value is
	// valid only during the call. Writes made just before a crash may still be
	// in the write-ahead log alone, and Check does not see those.
	Check func(key string, value []byte) error
}

// Server is a running store.
type Server struct {
	dir    string
	lock   *os.File
	member *member
	client *clientv3.Client
	once   sync.Once
}

// Start opens the store in cfg.Dir, or makes one, and returns once it serves
// requests. ctx bounds only the start. A directory that is locked, damaged, not
// writable or refused by cfg.Check is left as it was.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	if cfg.Dir == "" {
		return nil, errors.New("no data directory is given")
	}
	cfg.QuotaBytes = cmp.Or(cfg.QuotaBytes, MaxQuotaBytes)
	if cfg.QuotaBytes < MinQuotaBytes || cfg.QuotaBytes > MaxQuotaBytes {
		return nil, fmt.Errorf("the quota is %d bytes, and must be from %d to %d MiB", cfg.QuotaBytes, MinQuotaBytes>>20, MaxQuotaBytes>>20)
	}
	if cfg.Logger == nil {
		cfg.Logger = zap.NewNop()
	}
	lock, err := lockDir(cfg.Dir)
	if err != nil {
		return nil, fmt.Errorf("data directory %s: %w", cfg.Dir, err)
	}
	m, err := open(ctx, cfg)
	if err != nil {
		unlockDir(lock)
		return nil, fmt.Errorf("data directory %s: %w", cfg.Dir, err)
	}
	return &Server{dir: cfg.Dir, lock: lock, member: m, client: newClient(m.etcd.Server, cfg)}, nil
}

// Client returns the in-process client. Its writes fail with [ErrDiskFull] while
// the disk is short of space, and its puts with etcd's ErrNoSpace at the quota. Close closes it.
func (s *Server) Client() *clientv3.Client { return s.client }

// Close stops the store and unlocks its directory. It is safe to repeat.
func (s *Server) Close() {
	s.once.Do(func() {
		_ = s.client.Close() // An in-process client always reports its own cancellation.
		s.member.stop()
		_ = keepSpareSegment(s.dir) // The next start tries again, and reports a failure.
		unlockDir(s.lock)
	})
}

func open(ctx context.Context, cfg Config) (*member, error) {
	if err := checkWritable(cfg.Dir); err != nil {
		return nil, err
	}
	_, err := os.Lstat(datadir.ToMemberDir(cfg.Dir))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = create(ctx, cfg.Dir, cfg.Logger)
	case err == nil:
		err = preflight(ctx, cfg)
	}
	if err != nil {
		return nil, err
	}
	// The staging folder is left over from the first start, whether that finished or was killed.
	if err := os.RemoveAll(filepath.Join(cfg.Dir, stagingName)); err != nil {
		return nil, err
	}
	if err := keepSpareSegment(cfg.Dir); err != nil {
		return nil, err
	}
	return startMember(ctx, cfg.Dir, cfg.Logger)
}

// create makes an empty store aside and renames it into place. A kill at any
// moment leaves a whole store or none, so a missing file always means damage.
func create(ctx context.Context, dir string, logger *zap.Logger) error {
	staging := filepath.Join(dir, stagingName)
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	if err := requireFree(dir, newStoreBytes()); err != nil {
		return err
	}
	m, err := startMember(ctx, staging, logger)
	if err != nil {
		return err
	}
	m.stop()
	// etcd syncs its log's folder, but not its database's.
	if err := syncDir(datadir.ToSnapDir(staging)); err != nil {
		return err
	}
	if err := os.Rename(datadir.ToMemberDir(staging), datadir.ToMemberDir(dir)); err != nil {
		return err
	}
	return syncDir(dir)
}
