//go:build !linux

package embedded

// allocate does nothing. Only Linux can allocate a given range of a file, and leave its length.
func allocate(string, int64) error { return nil }
