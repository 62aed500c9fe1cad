package embedded

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/coreos/go-semver/semver"
	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/version"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/berth/berth/reservation/internal/embedded/boltcheck"
)

// database is what etcd's bbolt file holds.
type database struct {
	applied uint64         // the last raft entry that it includes
	format  semver.Version // zero until etcd has recorded it
	live    map[string][]byte
}

// readDatabase checks and reads the file at path, and writes nothing.
func readDatabase(ctx context.Context, path string, log *zap.Logger) (*database, error) {
	// The plain faults come first, since they have the clearer messages.
	if err := view(path, func(*bolt.Tx) error { return nil }); err != nil {
		return nil, err
	}
	err := boltcheck.InChild(ctx, path)
	if errors.Is(err, boltcheck.ErrNoChild) {
		// To refuse would lock such a program out of a sound store.
		log.Warn("opening the database without checking its pages", zap.Error(err))
	} else if err != nil {
		return nil, err
	}
	var db database
	if err := view(path, db.read); err != nil {
		return nil, err
	}
	if semver.New(version.Version).LessThan(db.format) {
		return nil, fmt.Errorf("written by etcd %s, which is newer than this build's %s", db.format, version.Version)
	}
	return &db, nil
}

// view calls read on the file at path. Any failure but a lock means damage.
func view(path string, read func(*bolt.Tx) error) error {
	// bbolt maps the file, so a read error arrives as SIGBUS.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))

	err := catchPanic(func() error {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if info.Size() == 0 {
			return errors.New("the file is empty")
		}
		// The shortest time-out tries the file's lock once; none would wait for ever.
		store, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, Timeout: time.Nanosecond})
		if err != nil {
			return err
		}
		defer func() { _ = store.Close() }()
		return store.View(func(tx *bolt.Tx) error {
			if info.Size() < tx.Size() {
				return fmt.Errorf("the file is truncated to %d of %d bytes", info.Size(), tx.Size())
			}
			return read(tx)
		})
	})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return errLocked
	case err != nil:
		return fmt.Errorf("%w: %w", boltcheck.ErrDamaged, err)
	}
	return nil
}

func (db *database) read(tx *bolt.Tx) error {
	meta, keys := tx.Bucket(schema.Meta.Name()), tx.Bucket(schema.Key.Name())
	if meta == nil || keys == nil || tx.Bucket(schema.Members.Name()) == nil {
		return errors.New("etcd's buckets are missing")
	}
	if err := db.readMeta(meta); err != nil {
		return err
	}
	return db.readKeys(keys)
}

func (db *database) readMeta(meta *bolt.Bucket) error {
	index := meta.Get(schema.MetaConsistentIndexKeyName)
	if len(index) != 8 {
		return errors.New("its consistent index is missing")
	}
	db.applied = binary.BigEndian.Uint64(index)
	if format := meta.Get(schema.MetaStorageVersionName); format != nil {
		return db.format.Set(string(format))
	}
	return nil
}

// readKeys replays the bucket, which is ordered by revision.
func (db *database) readKeys(keys *bolt.Bucket) error {
	db.live = map[string][]byte{}
	return keys.ForEach(func(revision, record []byte) error {
		main := mvcc.BytesToRev(revision).Main
		var kv mvccpb.KeyValue
		if err := proto.Unmarshal(record, &kv); err != nil {
			return fmt.Errorf("revision %d: %w", main, err)
		}
		switch {
		case mvcc.IsTombstone(revision):
			delete(db.live, string(kv.GetKey()))
		case kv.GetModRevision() != main:
			return fmt.Errorf("revision %d holds a record of revision %d", main, kv.GetModRevision())
		default:
			db.live[string(kv.GetKey())] = kv.GetValue()
		}
		return nil
	})
}

// each visits the live keys in order, up to the first error.
func (db *database) each(visit func(key string, value []byte) error) error {
	for _, key := range slices.Sorted(maps.Keys(db.live)) {
		if err := visit(key, db.live[key]); err != nil {
			return fmt.Errorf("key %q: %w", key, err)
		}
	}
	return nil
}
