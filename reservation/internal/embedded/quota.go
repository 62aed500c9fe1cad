package embedded

import (
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.uber.org/zap"
)

// etcd's own quota goes by the length of the database's file, which never shrinks, and raises an alarm
// that outlasts a restart. Set below the size of an existing file, it would refuse puts for good. So it
// stays at MaxQuotaBytes, and [spaceGuard] applies the configured quota to the pages that are in use.
//
// For example, at a quota of 100 MiB puts are refused once 84 MiB are in use, which leaves databaseHeadroom
// for deletions and for writes under way. They resume when compaction has freed pages.

const (
	// MinQuotaBytes is the least [Config.QuotaBytes].
	MinQuotaBytes = 64 << 20
	// MaxQuotaBytes is the most, and the size beyond which etcd warns of slowness.
	MaxQuotaBytes = 8 << 30

	// oversizeAllowance is how much a database may grow that has reached its quota when it is opened.
	oversizeAllowance = 64 << 20
)

// quotaFor returns the quota to apply. A database that grew under a higher one keeps the space that it
// has, so that to lower the quota, as an upgrade of the chart can, does not stop a store that works.
// One that filled up under the same quota looks no different, so it too gains the allowance at a restart.
func quotaFor(database backend.Backend, cfg Config) int64 {
	size := database.Size()
	if size+databaseHeadroom <= cfg.QuotaBytes {
		return cfg.QuotaBytes
	}
	quota := min(size+oversizeAllowance, MaxQuotaBytes)
	cfg.Logger.Warn("the database has reached its quota, so a higher one applies; see \"A full store\" in docs/operations.md",
		zap.Int64("databaseMiB", size>>20), zap.Int64("configuredMiB", cfg.QuotaBytes>>20), zap.Int64("appliedMiB", quota>>20))
	return quota
}

// checkQuota refuses a put if the database has reached its quota, and counts it otherwise.
func (g *spaceGuard) checkQuota(requestBytes int64) error {
	limit := g.quota - databaseHeadroom
	if g.database.SizeInUse()+g.unflushed > limit {
		// The size in use is as of the last flush. It lacks the puts since then, which in a burst exceed the
		// headroom. It also includes pages that a compaction has freed, and refused puts would cause no flush.
		g.database.ForceCommit()
		g.unflushed = 0
	}
	if g.database.SizeInUse() > limit {
		return rpctypes.ErrGRPCNoSpace
	}
	g.unflushed += requestBytes
	return nil
}
