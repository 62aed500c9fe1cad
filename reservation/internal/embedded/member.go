package embedded

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

// member is a running etcd.
type member struct {
	etcd *embed.Etcd
	life *lifecycle
}

func etcdConfig(dir string, logger *zap.Logger) *embed.Config {
	cfg := embed.NewConfig()
	cfg.Name = "berth"
	cfg.Dir = dir
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(logger)

	// The advertised peer URL stays: it names the member, and is never dialled.
	cfg.ListenPeerUrls, cfg.ListenClientUrls, cfg.AdvertiseClientUrls = nil, nil, nil
	cfg.InitialCluster = cfg.InitialClusterFromName(cfg.Name)
	cfg.AuthToken = ""

	// A lone member cannot lose an election, so short ticks only hasten the start.
	cfg.TickMs, cfg.ElectionMs = 20, 100

	// History serves only a watch that has fallen behind.
	cfg.AutoCompactionMode, cfg.AutoCompactionRetention = embed.CompactorModePeriodic, "1m"
	cfg.QuotaBackendBytes = MaxQuotaBytes

	// The raft log is kept back to the last snapshot, and no follower needs more.
	cfg.SnapshotCount, cfg.SnapshotCatchUpEntries = 1000, 10
	cfg.MaxSnapFiles, cfg.MaxWalFiles = 2, 2
	return cfg
}

// startMember returns once etcd has replayed its log and can commit. After a
// fatal error etcd is abandoned, not stopped: its state is unknown, and stopping
// it would write.
func startMember(ctx context.Context, dir string, logger *zap.Logger) (*member, error) {
	m := &member{life: newLifecycle()}
	launched := make(chan error, 1)
	go func() {
		launched <- catchPanic(func() (err error) {
			m.etcd, err = embed.StartEtcd(etcdConfig(dir, m.life.logger(logger)))
			return err
		})
	}()

	var err error
	select {
	case err = <-m.life.fatal:
	case err = <-launched:
		if err == nil {
			err = m.awaitReady(ctx)
		}
	}
	if isOutOfSpace(err) {
		err = fmt.Errorf("%w: %w", ErrDiskFull, err)
	}
	if err != nil {
		return nil, fmt.Errorf("start etcd: %w", err)
	}
	return m, nil
}

func (m *member) awaitReady(ctx context.Context) error {
	select {
	case err := <-m.life.fatal:
		return err
	case <-m.etcd.Server.ReadyNotify():
		return m.life.started()
	case <-m.etcd.Server.StopNotify():
		m.stop()
		return errors.New("it stopped before it was ready")
	case <-ctx.Done():
		if err := m.life.started(); err != nil {
			return err
		}
		m.stop()
		return context.Cause(ctx)
	}
}

func (m *member) stop() {
	m.life.stopping.Store(true)
	m.etcd.Close()
	awaitForks()
}

// catchPanic turns a panic in f into an error. etcd and bbolt panic on bad data.
func catchPanic(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%v", r)
		}
	}()
	return f()
}
