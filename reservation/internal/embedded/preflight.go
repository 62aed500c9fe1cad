package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
)

// preflight reads the store in cfg.Dir, writing nothing, and says why etcd should not open it.
func preflight(ctx context.Context, cfg Config) error {
	err := filepath.WalkDir(datadir.ToMemberDir(cfg.Dir), func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return checkWritable(path)
	})
	if err != nil {
		return err
	}

	dbPath, walDir := datadir.ToBackendFileName(cfg.Dir), datadir.ToWALDir(cfg.Dir)
	db, err := readDatabase(ctx, dbPath, cfg.Logger)
	if err != nil {
		return fmt.Errorf("database %s: %w", dbPath, err)
	}
	log, err := readLog(walDir)
	if err != nil {
		return fmt.Errorf("write-ahead log %s: damaged: %w", walDir, err)
	}
	// etcd would skip as already applied the next writes that it acknowledges.
	if needed := max(db.applied, log.committed); log.last < needed {
		return fmt.Errorf("write-ahead log %s: damaged: it ends at entry %d, but entry %d was committed", walDir, log.last, needed)
	}
	if db.applied < log.snapshot {
		return fmt.Errorf("database %s: damaged: it ends at entry %d, but the write-ahead log resumes after entry %d", dbPath, db.applied, log.snapshot)
	}
	if cfg.Check == nil {
		return nil
	}
	return db.each(cfg.Check)
}

// logExtent gives the raft indexes that a write-ahead log covers.
type logExtent struct {
	snapshot  uint64 // replay starts after this entry
	committed uint64
	last      uint64
}

// readLog reads what etcd would replay. A torn last record is no damage: a kill
// can leave one, it was never acknowledged, and etcd drops it.
func readLog(dir string) (extent logExtent, err error) {
	err = catchPanic(func() error {
		snapshots, err := wal.ValidSnapshotEntries(zap.NewNop(), dir)
		if err != nil {
			return err
		}
		if len(snapshots) == 0 {
			return errors.New("it has no starting record")
		}
		start := snapshots[len(snapshots)-1]
		log, err := wal.OpenForRead(zap.NewNop(), dir, start)
		if err != nil {
			return err
		}
		defer func() { _ = log.Close() }()
		_, state, entries, err := log.ReadAll()
		if err != nil {
			return err
		}
		extent = logExtent{
			snapshot:  start.GetIndex(),
			committed: state.GetCommit(),
			last:      start.GetIndex() + uint64(len(entries)),
		}
		return nil
	})
	return extent, err
}
