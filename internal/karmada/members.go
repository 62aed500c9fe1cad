package karmada

import (
	"cmp"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/feed"
	"github.com/berth/berth/internal/kube"
)

const (
	// unreachableNotice is the notice of a target whose member cannot be watched.
	unreachableNotice = "the member cluster cannot be watched, so its summary is used"
	// listingTime is how long start-up waits for a member that neither answers nor fails, and for inherited settings.
	listingTime = 10 * time.Second
)

// member is a cluster whose nodes berth watches itself.
type member struct {
	*kube.Member
	// watch names the watch whose watermark guards the handover from a hold to its bound pods.
	watch   string
	changed atomic.Bool
	// up says that the published report is by nodes.
	up atomic.Bool
	// read is how far the published report has read the pods, and newest the highest version among them.
	read, newest uint64
	// lastUsed is what the nodes last showed. Their pods are no longer held, and the summary may not have
	// them yet, so it stays a floor after the member is lost, at lostAt, until the summary moves from lostWith.
	lastUsed, lostWith fleet.Resources
	lostAt             time.Time
	// awaited is when berth began to wait for the first listing. listedOrGivenUp is set once that wait is over.
	awaited         time.Time
	listedOrGivenUp bool
}

// checkMembers marks the reports that a member's change, loss or return has outdated. It reports
// whether every member has had its chance to be listed. The caller holds the lock of the watched state.
func (s *Source) checkMembers(now time.Time) (listedOrGivenUp bool) {
	listedOrGivenUp = true
	for name, m := range s.members {
		changed, err := m.changed.Swap(false), m.Health()
		up, summarised := err == nil, cmp.Or(s.watched.summaries[name], &fleet.Report{}).Used
		if m.awaited.IsZero() {
			m.awaited = now
		}
		m.listedOrGivenUp = m.listedOrGivenUp || !errors.Is(err, feed.ErrNotListed) || now.Sub(m.awaited) >= listingTime
		listedOrGivenUp = listedOrGivenUp && m.listedOrGivenUp

		wasUp := m.up.Swap(up)
		switch {
		case wasUp && !up:
			m.lostAt, m.lostWith = now, summarised
			s.log.Warn(unreachableNotice, zap.String("cluster", name), zap.Error(err))
		case !wasUp && up:
			s.log.Info("watching the member cluster's nodes", zap.String("cluster", name))
		case !up && !m.lastUsed.IsZero() && (!summarised.Equal(m.lostWith) || now.Sub(m.lostAt) >= s.watched.holdTTL):
			m.lastUsed = fleet.Resources{}
		case !up || !changed:
			continue
		}
		s.watched.dirty.Insert(name)
	}
	return listedOrGivenUp
}
