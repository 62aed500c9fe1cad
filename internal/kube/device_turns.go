package kube

import (
	"context"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// Pods that ask for devices take turns from filter to bind, wherever devices are reserved.
//
// The scheduler filters the next pod while it binds the last. Say that a node has four devices, of
// which three are reserved, and that four pods come at once. All would pass the filter, and bind
// would refuse three. That is harmless for CPU. But the scheduler allocates a pod's claim just before
// the bind, and does not always free it after a refusal, so those pods would sit on the reserved
// devices without running. So the filter of each waits until the pod before it has its hold.

// turnTimeout bounds that wait, since a pod that passed the filter may never come to bind.
const turnTimeout = time.Second

// deviceTurn is the last pod that passed the filter for a node with reserved devices.
type deviceTurn struct {
	pod     fleet.ID
	version uint64
	ends    time.Time
}

// awaitTurn returns once the pod before this one is accounted for, or has had its time.
func (s *Source) awaitTurn(ctx context.Context, w *fleet.Workload) {
	turn := s.deviceTurn.Load()
	if turn == nil || turn.pod == w.ID || !s.cluster.devices.names.Load().HasClass(requestsOf(w)) {
		return
	}
	s.await(ctx, turn.ends.Sub(s.engine.Now()), func() bool {
		p, read := s.cluster.pod(turn.pod)
		boundOrGone := p != nil && !p.waits() || p == nil && read >= turn.version
		return boundOrGone || s.engine.Latest().Reservation(turn.pod) != nil
	})
}

// takeTurn makes later pods wait for this one, if it may take a device beside reserved ones.
func (s *Source) takeTurn(cycle *policy.Cycle) {
	w, names := cycle.Workload, s.cluster.devices.names.Load()
	if !names.HasClass(requestsOf(w)) {
		return
	}
	for _, candidate := range cycle.Feasible() {
		for r := range candidate.Target.Reservations() {
			if keepsDevices(r, names) {
				s.deviceTurn.Store(&deviceTurn{w.ID, w.Version, s.engine.Now().Add(turnTimeout)})
				return
			}
		}
	}
}
