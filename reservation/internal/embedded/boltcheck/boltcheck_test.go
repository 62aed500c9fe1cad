package boltcheck

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Offsets in a bbolt page.
const (
	flagsAt     = 8
	overflowAt  = 12
	elementsAt  = 16
	childAt     = elementsAt + 8  // of a branch's first element
	valueSizeAt = elementsAt + 12 // of a leaf's first element
)

func TestDamageNeitherCrashesNorHangs(t *testing.T) {
	// Like etcd's, the file has no free list. It has a bucket of many pages, and one stored inline.
	path := filepath.Join(t.TempDir(), "db")
	db, err := bolt.Open(path, 0o600, &bolt.Options{NoFreelistSync: true})
	must(t, err)
	must(t, db.Update(func(tx *bolt.Tx) error {
		large, _ := tx.CreateBucket([]byte("large"))
		for i := range 500 {
			must(t, large.Put(fmt.Append(nil, i), make([]byte, 200)))
		}
		small, _ := tx.CreateBucket([]byte("small"))
		return small.Put([]byte("key"), []byte("value"))
	}))
	var branch, last int
	page := db.Info().PageSize
	must(t, db.View(func(tx *bolt.Tx) error {
		branch, last = int(tx.Bucket([]byte("large")).Root()), int(tx.Size())/page-1
		return nil
	}))
	must(t, db.Close())
	must(t, InChild(t.Context(), path))
	sound, err := os.ReadFile(path)
	must(t, err)
	inline := bytes.Index(sound, []byte("keyvalue")) - 2*elementsAt

	put32, put64 := binary.NativeEndian.PutUint32, binary.NativeEndian.PutUint64
	for _, tc := range []struct {
		name, cause string
		damage      func(b []byte)
	}{
		{"a panic", "identifies as", func(b []byte) { put64(b[branch*page:], 1<<20) }},
		{"a memory fault", "", func(b []byte) { put64(b[branch*page+childAt:], 1<<30) }},
		{"a cycle", "", func(b []byte) { put64(b[branch*page+childAt:], uint64(branch)) }},
		{"endless overflow pages", "takes more than 64 MiB", func(b []byte) { put32(b[last*page+overflowAt:], 1<<32-1) }},
		{"one overflow page too many", "refers to", func(b []byte) { put32(b[last*page+overflowAt:], 1) }},
		{"a value past the end", "", func(b []byte) { put32(b[inline+valueSizeAt:], 1<<30) }},
		{"a bucket marked as a value", "is not a bucket", func(b []byte) { put32(b[last*page+elementsAt:], 0) }},
		{"a cycle in an inline bucket", "", func(b []byte) {
			binary.NativeEndian.PutUint16(b[inline+flagsAt:], 1) // a branch
			put64(b[inline+childAt:], 0)
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			damaged := bytes.Clone(sound)
			tc.damage(damaged)
			must(t, os.WriteFile(path, damaged, 0o600))
			err := InChild(t.Context(), path)
			if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), tc.cause) || strings.Contains(err.Error(), "\n") {
				t.Errorf("got %v, want damage in one line, with %q", err, tc.cause)
			}
		})
	}
}

func TestACheckThatDidNotRunIsNoDamage(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "db")
	if err := InChild(t.Context(), missing); !errors.Is(err, ErrNoChild) {
		t.Errorf("got %v from a child that ended before the check, want ErrNoChild", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := InChild(ctx, missing); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
}
