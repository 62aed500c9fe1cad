package boltcheck

import (
	"fmt"
	"hash/crc32"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"
)

const (
	// childFlag, followed by a path, makes a process the child.
	childFlag = "--berth-check-database-file"
	// childBegan is what the child prints first. What follows it is about the file.
	childBegan = "checking the database file\n"
)

func init() {
	if len(os.Args) != 3 || os.Args[1] != childFlag {
		return
	}
	info, err := os.Stat(os.Args[2])
	exitOn(err)
	fmt.Print(childBegan)
	debug.SetMaxStack(16 << 20)
	go func() { exitOn(awaitRunaway(info.Size())) }()
	exitOn(check(os.Args[2]))
	os.Exit(0)
}

func exitOn(err error) {
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// awaitRunaway returns once the check has used far more memory or time than a sound file of
// that size needs, which is some 100 bytes for each page of 4 KiB, and one read of the file.
func awaitRunaway(fileSize int64) error {
	maxHeap := uint64(64<<20 + fileSize/8)
	maxTime := time.Minute + time.Duration(fileSize>>20)*time.Second
	for began := time.Now(); time.Since(began) < maxTime; time.Sleep(20 * time.Millisecond) {
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		if memory.HeapAlloc > maxHeap {
			return fmt.Errorf("following its pages takes more than %d MiB", maxHeap>>20)
		}
	}
	return fmt.Errorf("following its pages takes more than %s", maxTime)
}

// check returns the first fault. It leaves the file open, since bbolt may still be reading it.
func check(path string) error {
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	tx, err := db.Begin(false)
	if err != nil {
		return err
	}
	if err := <-tx.Check(); err != nil {
		return err
	}
	// Check does not notice a last page that claims to run on past the end of the data.
	stats := tx.Cursor().Bucket().Stats()
	const metaPages = 2
	claimed := metaPages + db.Stats().FreePageN + stats.BranchPageN + stats.BranchOverflowN + stats.LeafPageN + stats.LeafOverflowN
	if pages := tx.Size() / int64(db.Info().PageSize); int64(claimed) > pages {
		return fmt.Errorf("it has %d pages, and refers to %d", pages, claimed)
	}
	return tx.ForEach(func(name []byte, bucket *bolt.Bucket) error {
		if bucket == nil {
			return fmt.Errorf("%.40q is not a bucket", name)
		}
		return readAll(bucket)
	})
}

// readAll reads every key and value. Check looks at no value, and not into a bucket that is small
// enough to be stored inside its parent, as most of etcd's are.
func readAll(bucket *bolt.Bucket) error {
	var previous []byte
	return bucket.ForEach(func(key, value []byte) error {
		if string(key) <= string(previous) {
			return fmt.Errorf("key %.40q is empty or out of order", key)
		}
		previous = key
		// The sums are of no use, but taking them faults if the bytes lie outside the file.
		crc32.ChecksumIEEE(key)
		crc32.ChecksumIEEE(value)
		return nil
	})
}
