package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
)

// etcd ends the process when a write to its files fails. So a full disk is met in three ways:
//
//  1. The space that etcd is about to use is allocated ahead, where no other program can take it.
//     etcd does that for its present log segment and the next. This package does it for the
//     database (spaceGuard), and for the next segment while etcd is stopped (keepSpareSegment).
//  2. A write is refused before it reaches etcd, unless there is room to renew those allocations.
//  3. If etcd still runs out, as when the disk fills at the moment of a snapshot, the process
//     exits with a plain message (fatalHook). Every acknowledged write is in the log by then.

// ErrDiskFull means that a write or a start was refused for lack of disk space, and changed no data.
var ErrDiskFull = errors.New("the disk is full")

const (
	// smallFilesBytes is room for etcd's snapshot files, and for the file system's own records.
	smallFilesBytes = 8 << 20
	// databaseHeadroom is allocated beyond the end of the database. It takes the writes that etcd
	// has yet to flush when the disk fills, and those of a compaction and a restart.
	databaseHeadroom = 16 << 20
)

// minFreeBytes is what must be free for a write, since any write may start a new log segment.
func minFreeBytes() int64 { return wal.SegmentSizeBytes + smallFilesBytes }

// newStoreBytes is what must be free to make a store that then takes writes.
func newStoreBytes() int64 { return 2*wal.SegmentSizeBytes + 2*databaseHeadroom + minFreeBytes() }

// requireFree returns [ErrDiskFull] unless the file system of dir has that many bytes free.
func requireFree(dir string, bytes int64) error {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(dir, &stat); err != nil {
		return fmt.Errorf("measure the free disk space: %w", err)
	}
	// Some network and FUSE file systems report no size at all.
	if free := stat.Bavail * uint64(stat.Bsize); stat.Blocks > 0 && free < uint64(bytes) {
		return fmt.Errorf("%w: %d MiB are free, and %d MiB are needed", ErrDiskFull, free>>20, (bytes+1<<20-1)>>20)
	}
	return nil
}

// allocatedBytes returns the disk space that a file takes, or 0 if that is not known.
func allocatedBytes(path string) int64 {
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil {
		return 0
	}
	return stat.Blocks * 512
}

// isOutOfSpace goes by the text, since etcd and bbolt do not always wrap a cause.
func isOutOfSpace(err error) bool {
	return err != nil && (strings.Contains(err.Error(), syscall.ENOSPC.Error()) || strings.Contains(err.Error(), syscall.EDQUOT.Error()))
}

// keepSpareSegment allocates the file that etcd, once started, takes for its next log segment.
// etcd deletes it when it stops. If it could not allocate it again, it would start all the same,
// and end the process later, once the present segment is used up. etcd must not be running.
func keepSpareSegment(dir string) error {
	// etcd alternates between the two names, and starts with the first. A kill leaves either.
	first, second := filepath.Join(datadir.ToWALDir(dir), "0.tmp"), filepath.Join(datadir.ToWALDir(dir), "1.tmp")
	if err := os.Remove(second); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err := allocate(first, wal.SegmentSizeBytes)
	if isOutOfSpace(err) {
		_ = os.Remove(first) // It may have been given all that was left.
		return fmt.Errorf("%w: %d MiB are needed for the write-ahead log", ErrDiskFull, wal.SegmentSizeBytes>>20)
	}
	return err
}
