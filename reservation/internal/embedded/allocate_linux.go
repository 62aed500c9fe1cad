package embedded

import (
	"errors"
	"os"
	"syscall"
)

// allocate gives the file at path, which it makes if need be, disk blocks for its first size bytes.
// The file's length and content stay as they are. Where the file system cannot, it does nothing.
func allocate(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	const keepSize = 0x1 // FALLOC_FL_KEEP_SIZE
	for {
		err := syscall.Fallocate(int(file.Fd()), keepSize, 0, size)
		switch {
		case errors.Is(err, errors.ErrUnsupported):
			return nil
		case !errors.Is(err, syscall.EINTR):
			return os.NewSyscallError("fallocate", err)
		}
	}
}
