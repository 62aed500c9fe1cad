package reservation

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

const (
	heartbeatEvery = 500 * time.Millisecond
	// staleAfter is how long the mirror is trusted without word from the store.
	staleAfter = 3 * time.Second
	// catchUpTimeout is how long the watch may take to bring a known commit.
	catchUpTimeout = 2 * time.Second
)

var errLagging = errors.New("the watch lags behind the store")

// heartbeat keeps proving that the mirror is current. A silent watch alone
// cannot tell a quiet store from a lost one.
func (l *Ledger) heartbeat(ctx context.Context) {
	healthy := true
	for range every(ctx, heartbeatEvery) {
		attempt, cancel := context.WithTimeout(ctx, staleAfter-heartbeatEvery)
		err := l.Sync(attempt)
		cancel()
		switch {
		case ctx.Err() != nil || errors.Is(err, ErrBusy):
			continue
		case err != nil && healthy:
			l.log.Warn("lost the store", zap.Error(err))
		case err == nil && !healthy:
			l.log.Info("the store is back")
		}
		healthy = err == nil
	}
}

// Sync returns once the mirror includes every write that any replica had
// answered when it was called.
func (l *Ledger) Sync(ctx context.Context) error {
	started, before := time.Now(), l.view.Load()
	response, err := l.get(ctx, l.keys.version(), clientv3.WithKeysOnly())
	if err != nil {
		return err
	}
	var stored int64
	if len(response.Kvs) > 0 {
		stored = response.Kvs[0].ModRevision
	}
	if err := l.catchUp(ctx, before, stored); err != nil {
		return err
	}
	l.markCurrent(started)
	return nil
}

// catchUp waits for the mirror to reach the version that the store has reported.
// before is the mirror as it was when the store was asked.
func (l *Ledger) catchUp(ctx context.Context, before *View, stored int64) error {
	switch {
	case stored == 0: // the store is full, or was; see full_store.go
		return l.awaitMirror(ctx, func(v *View) bool { return v.version == 0 || v.version > before.version })
	case stored < before.version:
		l.requestReload()
		return unavailable(errors.New("it went back in time, as after a restore"))
	}
	return l.awaitMirror(ctx, func(v *View) bool { return v.version >= stored || v.version == 0 && v.revision >= stored })
}

// awaitMirror waits for the watch to bring what the store is known to have, and reloads if it does not.
func (l *Ledger) awaitMirror(ctx context.Context, arrived func(*View) bool) error {
	view := l.view.Load()
	if arrived(view) {
		return nil
	}
	timeout := time.NewTimer(catchUpTimeout)
	defer timeout.Stop()
	for ; !arrived(view); view = l.view.Load() {
		select {
		case <-view.Superseded():
		case <-timeout.C:
			if !l.applying.Load() {
				l.requestReload()
				return unavailable(errLagging)
			}
			timeout.Reset(catchUpTimeout) // a large report takes long to read, and a reload would take longer
		case <-ctx.Done():
			if l.applying.Load() {
				return fmt.Errorf("%w: it is still reading those of another replica: %w", ErrBusy, ctx.Err())
			}
			return unavailable(ctx.Err())
		}
	}
	return nil
}

func (l *Ledger) requestReload() {
	select {
	case l.reloads <- struct{}{}:
	default:
	}
}

// markCurrent records that the mirror had everything that was stored at a moment.
func (l *Ledger) markCurrent(moment time.Time) {
	for {
		last := l.currentAt.Load()
		if last != nil && !moment.After(*last) {
			return
		}
		swapped := l.currentAt.CompareAndSwap(last, &moment)
		if swapped {
			return
		}
	}
}
