package embedded

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.uber.org/zap"
)

// fingerprint gives the mode, time and content hash of everything under root.
func fingerprint(t *testing.T, root string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		must(t, err)
		info, err := entry.Info()
		must(t, err)
		var content []byte
		if !entry.IsDir() {
			content, err = os.ReadFile(path)
		}
		tree[path] = fmt.Sprintf("%v %v %x", info.Mode(), info.ModTime(), sha256.Sum256(content))
		return err
	}))
	return tree
}

// refused checks that Start fails, names the directory and the cause, and changes nothing.
func refused(t *testing.T, cfg Config, cause string) error {
	t.Helper()
	before := fingerprint(t, cfg.Dir)
	s, err := Start(t.Context(), cfg)
	if err == nil {
		s.Close()
		t.Fatal("Start succeeded")
	}
	// The path holds the test's name, which must not pass for the cause.
	if msg := err.Error(); !strings.Contains(msg, cfg.Dir) || !strings.Contains(strings.ReplaceAll(msg, cfg.Dir, ""), cause) {
		t.Errorf("got %q, want the directory and %q", msg, cause)
	}
	if diff := cmp.Diff(before, fingerprint(t, cfg.Dir)); diff != "" {
		t.Errorf("the directory changed (-before +after):\n%s", diff)
	}
	return err
}

// fill makes n writes to the store in dir and closes it.
func fill(t *testing.T, dir string, n int) {
	t.Helper()
	s := start(t, Config{Dir: dir})
	var writers sync.WaitGroup
	for i := range n {
		writers.Go(func() {
			if _, err := s.Client().Put(t.Context(), fmt.Sprint("key", i), strings.Repeat("v", 500)); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	s.Close()
}

func clone(t *testing.T, dir string) string {
	t.Helper()
	dst := t.TempDir()
	must(t, os.CopyFS(dst, os.DirFS(dir)))
	return dst
}

func segments(t *testing.T, dir string) []string {
	t.Helper()
	names, err := filepath.Glob(filepath.Join(datadir.ToWALDir(dir), "*.wal"))
	must(t, err)
	return names
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(content), 0o600))
}

func garbage(b []byte) []byte {
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func updateDatabase(t *testing.T, dir string, update func(*bolt.Tx) error) {
	t.Helper()
	db, err := bolt.Open(datadir.ToBackendFileName(dir), 0o600, nil)
	must(t, err)
	must(t, db.Update(update))
	must(t, db.Close())
}

func TestDamageIsRefusedAndLeftUntouched(t *testing.T) {
	sound := t.TempDir()
	fill(t, sound, 100)
	db := datadir.ToBackendFileName
	editDB := func(change func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, dir string) { edit(t, db(dir), change) }
	}
	editLog := func(change func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, dir string) { edit(t, segments(t, dir)[0], change) }
	}
	remove := func(path func(string) string) func(*testing.T, string) {
		return func(t *testing.T, dir string) { must(t, os.RemoveAll(path(dir))) }
	}
	page := os.Getpagesize()

	for _, tc := range []struct {
		name, cause string
		damage      func(t *testing.T, dir string)
	}{
		{"db missing", "no such file", remove(db)},
		{"db folder missing", "no such file", remove(datadir.ToSnapDir)},
		{"db empty", "is empty", editDB(func([]byte) []byte { return nil })},
		{"db garbage", "db: damaged", editDB(garbage)},
		{"db garbage after its header", "fails bbolt's check", editDB(func(b []byte) []byte { garbage(b[2*page:]); return b })},
		{"db cut in its header", "db: damaged", editDB(func(b []byte) []byte { return b[:page+10] })},
		{"db truncated", "truncated", editDB(func(b []byte) []byte { return b[:4*page] })},
		{"db with a cycle", "fails bbolt's check", func(t *testing.T, dir string) {
			var root int
			updateDatabase(t, dir, func(tx *bolt.Tx) error { root = int(tx.Bucket(schema.Key.Name()).Root()); return nil })
			edit(t, db(dir), func(b []byte) []byte {
				const firstChildAt = 24
				binary.NativeEndian.PutUint64(b[root*page+firstChildAt:], uint64(root))
				return b
			})
		}},
		{"db of another program", "buckets are missing", func(t *testing.T, dir string) {
			must(t, os.Remove(db(dir)))
			updateDatabase(t, dir, func(*bolt.Tx) error { return nil })
		}},
		{"db with a bad record", "revision 2", func(t *testing.T, dir string) {
			updateDatabase(t, dir, func(tx *bolt.Tx) error {
				keys := tx.Bucket(schema.Key.Name())
				first, _ := keys.Cursor().First()
				return keys.Put(first, []byte{0xff})
			})
		}},
		{"db of a newer etcd", "etcd 9.0.0", func(t *testing.T, dir string) {
			updateDatabase(t, dir, func(tx *bolt.Tx) error {
				return tx.Bucket(schema.Meta.Name()).Put(schema.MetaStorageVersionName, []byte("9.0.0"))
			})
		}},
		{"db older than the log", "resumes after entry", func(t *testing.T, dir string) {
			fill(t, dir, 1100)
			old, err := os.ReadFile(db(sound))
			must(t, err)
			must(t, os.WriteFile(db(dir), old, 0o600))
		}},
		{"log folder missing", "wal: damaged", remove(datadir.ToWALDir)},
		{"log missing", "wal: damaged", func(t *testing.T, dir string) { must(t, os.Remove(segments(t, dir)[0])) }},
		{"log empty", "no starting record", editLog(func([]byte) []byte { return nil })},
		{"log garbage", "wal: damaged", editLog(garbage)},
		{"log truncated", "it ends at entry", editLog(func(b []byte) []byte { return b[:20_000] })},
		{"log zeroed from the middle", "it ends at entry", editLog(func(b []byte) []byte { clear(b[20_480:]); return b })},
		{"log with a flipped bit", "crc mismatch", editLog(func(b []byte) []byte { b[bytes.Index(b, []byte("vvvv"))] ^= 1; return b })},
		{"log without its last segments", "it ends at entry", func(t *testing.T, dir string) {
			fill(t, dir, 600)
			fill(t, dir, 1) // One batch may have put all of those in the first segment.
			for _, name := range segments(t, dir)[1:] {
				must(t, os.Remove(name))
			}
		}},
		{"a file for the store", "not a directory", func(t *testing.T, dir string) {
			must(t, os.RemoveAll(datadir.ToMemberDir(dir)))
			must(t, os.WriteFile(datadir.ToMemberDir(dir), []byte("x"), 0o600))
		}},
		{"a file for the directory", "not a directory", func(t *testing.T, dir string) {
			must(t, os.RemoveAll(dir))
			must(t, os.WriteFile(dir, []byte("x"), 0o600))
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			dir := clone(t, sound)
			tc.damage(t, dir)
			_ = refused(t, Config{Dir: dir}, tc.cause)
		})
	}
}

// The preflight must survive each flip. Whatever it lets through, bbolt must find sound.
func TestPreflightAgreesWithBoltOnFlippedBits(t *testing.T) {
	if testing.Short() {
		t.Skip("a long test; `make test LONG=1` runs it")
	}
	dir := t.TempDir()
	fill(t, dir, 40)
	var size int64
	db, err := bolt.Open(datadir.ToBackendFileName(dir), 0, &bolt.Options{ReadOnly: true})
	must(t, err)
	must(t, db.View(func(tx *bolt.Tx) error { size = tx.Size(); return nil }))
	must(t, db.Close())
	sound, err := os.ReadFile(datadir.ToBackendFileName(dir))
	must(t, err)
	sound = sound[:size]
	random, page, caught := rand.New(rand.NewPCG(1, 2)), os.Getpagesize(), 0
	for range 200 {
		content, path := bytes.Clone(sound), filepath.Join(t.TempDir(), "db")
		content[random.IntN(len(content)/page)*page+random.IntN(96)] ^= 1 << random.IntN(8)
		must(t, os.WriteFile(path, content, 0o600))
		if _, err := readDatabase(t.Context(), path, zap.NewNop()); err != nil {
			caught++
			continue
		}
		db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true})
		must(t, err)
		must(t, db.View(func(tx *bolt.Tx) error { return <-tx.Check() }))
		must(t, db.Close())
	}
	if caught == 0 {
		t.Error("no flipped bit was caught")
	}
}

func TestLockedDirectoryIsRefused(t *testing.T) {
	dir := t.TempDir()
	fill(t, dir, 1)

	lock, err := lockDir(dir)
	must(t, err)
	_ = refused(t, Config{Dir: dir}, "locked by another process")
	must(t, lock.Close())

	// A plain etcd locks its database and not the directory.
	db, err := bolt.Open(datadir.ToBackendFileName(dir), 0o600, &bolt.Options{NoFreelistSync: true})
	must(t, err)
	_ = refused(t, Config{Dir: dir}, "locked by another process")
	must(t, db.Close())
}

func TestTornLastRecordOpens(t *testing.T) {
	dir := t.TempDir()
	fill(t, dir, 10)
	edit(t, segments(t, dir)[0], func(b []byte) []byte {
		end := 0
		for binary.LittleEndian.Uint64(b[end:]) != 0 {
			// A frame gives its record's length, and the padding in its top byte.
			frame := binary.LittleEndian.Uint64(b[end:])
			end += 8 + int(frame&(1<<56-1)+frame>>56&7)
		}
		binary.LittleEndian.PutUint64(b[end:], 4096)
		garbage(b[end+8:][:100])
		return b
	})
	get(t, start(t, Config{Dir: dir}), "key9")
}
