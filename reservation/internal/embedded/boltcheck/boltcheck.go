// Package boltcheck runs bbolt's consistency check on a file, in a child process.
//
// Tx.Check is not safe to run on a damaged file in a process that must survive. etcd stores no
// free list, so bbolt first rebuilds one, on a goroutine where nothing recovers a panic or a
// memory fault. And it believes the sizes that it reads: a page that claims 4 billion overflow
// pages fills all memory.
//
// The child is this same program. This package's init takes it over before main or TestMain can
// run, so every program that imports the package can serve. The package imports little, so that
// its init comes before most others.
package boltcheck

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"syscall"
)

var (
	// ErrDamaged means that the file failed the check.
	ErrDamaged = errors.New("damaged")
	// ErrNoChild means that the check did not begin, because this program could not be run as a child.
	ErrNoChild = errors.New("cannot run this program as a child process")
)

// InChild checks the bbolt file at path, and writes nothing.
func InChild(ctx context.Context, path string) error {
	program, err := thisProgram()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoChild, err)
	}
	cmd := exec.CommandContext(ctx, program, childFlag, path)
	// A crash is to print its cause alone, and dump no core.
	cmd.Env = append(os.Environ(), "GOTRACEBACK=none", "GORACE=atexit_sleep_ms=0")
	output, err := cmd.CombinedOutput()
	_, report, began := strings.Cut(string(output), childBegan)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case !began:
		return errors.Join(fmt.Errorf("%w: it printed %.200q", ErrNoChild, output), err)
	case err == nil:
		return nil
	case !cmd.ProcessState.Exited():
		// A signal from outside, as when memory is short, says nothing about the file.
		return fmt.Errorf("its check was interrupted: %w", err)
	}
	cause, _, _ := strings.Cut(strings.TrimSpace(report), "\n")
	if strings.Contains(cause, syscall.ENOMEM.Error()) || strings.Contains(cause, syscall.EAGAIN.Error()) || strings.Contains(cause, "failed to create new OS thread") {
		return fmt.Errorf("its check lacked memory or threads: %.300s", cause)
	}
	return fmt.Errorf("%w: it fails bbolt's check: %.300s", ErrDamaged, strings.TrimPrefix(cause, "panic: "))
}

func thisProgram() (string, error) {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			// The executable that has loaded a plugin or a C library does not have this package's init.
			if setting.Key == "-buildmode" && setting.Value != "exe" && setting.Value != "pie" {
				return "", fmt.Errorf("it was built with -buildmode=%s", setting.Value)
			}
		}
	}
	return os.Executable()
}
