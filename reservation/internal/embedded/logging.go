package embedded

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	etcderrors "go.etcd.io/etcd/server/v3/etcdserver/errors"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// lifecycle tracks whether etcd is starting, running or stopping, which decides what its log entries
// do. A fatal one fails the start, but ends a running process. Errors that a stop causes are routine.
type lifecycle struct {
	// fatal carries the first fatal entry of the start.
	fatal    chan error
	stopping atomic.Bool

	mu      sync.Mutex
	running bool
}

func newLifecycle() *lifecycle { return &lifecycle{fatal: make(chan error, 1)} }

// logger returns the logger to give to etcd.
func (l *lifecycle) logger(base *zap.Logger) *zap.Logger {
	return base.Named("etcd").WithOptions(
		zap.WrapCore(func(c zapcore.Core) zapcore.Core { return quietCore{Core: c, life: l} }),
		zap.WithFatalHook(fatalHook{life: l, running: zapcore.WriteThenFatal}),
		zap.WithPanicHook(fatalHook{life: l, running: zapcore.WriteThenPanic}),
	)
}

// started ends the start, and returns its fatal error if there was one. From
// here on a fatal entry ends the process, as etcd expects.
func (l *lifecycle) started() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case err := <-l.fatal:
		return err
	default:
		l.running = true
		return nil
	}
}

// failStart makes err the result of the start. It reports false, and does nothing, if the start is over.
func (l *lifecycle) failStart(err error) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running {
		return false
	}
	select {
	case l.fatal <- err:
	default:
	}
	return true
}

// fatalHook turns a fatal entry of the start, from any goroutine, into an error. Later ones
// end the process. A full disk is no bug, so it does that without a panic.
type fatalHook struct {
	life    *lifecycle
	running zapcore.CheckWriteHook
}

func (h fatalHook) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	err := errors.New(entry.Message)
	if cause := errorIn(fields); cause != nil {
		err = fmt.Errorf("%s: %w", entry.Message, cause)
	}
	if h.life.failStart(err) {
		select {} // etcd relies on this call never returning.
	}
	if isOutOfSpace(err) {
		zapcore.WriteThenFatal.OnWrite(entry, fields)
	}
	h.running.OnWrite(entry, fields)
}

// quietCore lowers to debug level what an operator need not act on, and names a full disk as such.
type quietCore struct {
	zapcore.Core
	life *lifecycle
}

func (c quietCore) Enabled(level zapcore.Level) bool {
	if level == zapcore.InfoLevel {
		level = zapcore.DebugLevel
	}
	return c.Core.Enabled(level)
}

func (c quietCore) With(fields []zapcore.Field) zapcore.Core {
	return quietCore{Core: c.Core.With(fields), life: c.life}
}

func (c quietCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c quietCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	if c.routine(entry, fields) {
		entry.Level, entry.Stack = zapcore.DebugLevel, ""
	}
	if entry.Level >= zapcore.PanicLevel && isOutOfSpace(errorIn(fields)) {
		entry.Level, entry.Stack = zapcore.FatalLevel, ""
		entry.Message = "stopping, since the disk under the data directory filled up during a write: " + entry.Message
	}
	if !c.Core.Enabled(entry.Level) {
		return nil
	}
	return c.Core.Write(entry, fields)
}

// harmless are warnings that a sound start or stop can cause.
var harmless = []string{
	// The data directory's mode is the operator's choice; etcd's folder in it is private.
	"check file permission",
	// There is no port.
	"Running http and grpc server on single port. This is not recommended for production.",
	"server has stopped; skipping GoAttach",
}

func (c quietCore) routine(entry zapcore.Entry, fields []zapcore.Field) bool {
	switch {
	case entry.Level <= zapcore.InfoLevel:
		return true
	case entry.Level > zapcore.ErrorLevel:
		return false
	case slices.Contains(harmless, entry.Message):
		return true
	case strings.HasSuffix(entry.Message, "since there are still pending configuration changes to apply"):
		return true // A new member's first election can come before it has applied its own joining, and is tried again.
	}
	err := errorIn(fields)
	// A new store may look for its term before its first flush, and then looks again.
	if err != nil && strings.HasSuffix(err.Error(), "missing term information") {
		return true
	}
	// Background work that a requested stop cut short.
	return c.life.stopping.Load() &&
		(errors.Is(err, etcderrors.ErrStopped) || errors.Is(err, etcderrors.ErrCanceled) || errors.Is(err, context.Canceled))
}

func errorIn(fields []zapcore.Field) error {
	for _, f := range fields {
		if err, ok := f.Interface.(error); ok {
			return err
		}
	}
	return nil
}
