package kube

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/berth/berth/fleet"
)

// finishGangsTimeout leaves most of the scheduler's 5 s to the bind itself.
const finishGangsTimeout = 500 * time.Millisecond

// finishGangs comes before a bind, which ends the pod's nomination and with it the record of who must leave.
//
// The scheduler evicts only on the nominated node, and berth follows with the rest of a gang. If the first victims
// stop at once, the bind can come before berth has done so, and half the gang would run on. A member that the API
// server refuses to evict does not hold the bind up, since the room is there.
func (s *Source) finishGangs(ctx context.Context, preemptor fleet.ID) error {
	snapshot := s.engine.Latest().Snapshot
	nomination := snapshot.Nomination(preemptor)
	if nomination == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, finishGangsTimeout)
	defer cancel()
	_, err := s.evictAll(ctx, nomination, s.restOfGangs(snapshot, nomination), true)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return errors.New("the rest of a victim's gang is still being evicted")
	default:
		s.log.Warn("cannot evict the rest of a victim's gang", zap.Stringer("preemptor", preemptor), zap.Error(err))
	}
	return nil
}

// restOfGangs returns the members of gangs that run on, once all the victims on the nominated node have begun to leave.
func (s *Source) restOfGangs(snapshot *fleet.Snapshot, nomination *fleet.Reservation) []victim {
	staying, begun, _ := s.victimsOf(snapshot, nomination)
	if !begun || slices.ContainsFunc(staying, func(v victim) bool { return v.Target == nodeOf(nomination) }) {
		return nil
	}
	return slices.DeleteFunc(staying, func(v victim) bool { return v.pod.running.Gang == "" })
}
