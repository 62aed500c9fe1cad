package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

var errLocked = errors.New("locked by another process; each server needs a data directory of its own")

// lockDir makes dir if need be and locks it until [unlockDir].
// The lock is on the directory itself, so taking it writes nothing and a killed
// process leaves nothing behind.
func lockDir(dir string) (*os.File, error) {
	if err := makeDir(filepath.Clean(dir)); err != nil {
		return nil, err
	}
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = f.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errLocked
		}
		return nil, fmt.Errorf("lock: %w", err)
	}
	return f, nil
}

func unlockDir(lock *os.File) {
	_ = lock.Close() // Nothing was written to it.
	awaitForks()
}

// awaitForks lets the locks of closed files end. A child process that another goroutine is
// starting has a copy of each open file, and so of its lock, until it runs its program.
func awaitForks() {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
}

// makeDir is os.MkdirAll whose new directories survive a loss of power.
func makeDir(dir string) error {
	info, err := os.Stat(dir)
	if err == nil && !info.IsDir() {
		return syscall.ENOTDIR
	}
	parent := filepath.Dir(dir)
	if !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return syncDir(parent)
}

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// checkWritable asks the kernel, since a trial write would change the directory.
func checkWritable(path string) error {
	const writeOK = 0x2
	if err := syscall.Access(path, writeOK); err != nil {
		return fmt.Errorf("%s is not writable: %w", path, err)
	}
	return nil
}
