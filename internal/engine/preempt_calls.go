package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/reservation"
)

const (
	// preemptCallTTL outlasts the five minutes after which kube-scheduler tries a pod again by itself.
	preemptCallTTL = 10 * time.Minute
	// preemptCallRefresh is how long the same call is not stored again.
	preemptCallRefresh = time.Minute
)

// RememberPreemptCall stores a declined call, so that it outlasts this replica. Nil forgets it.
func (e *Engine) RememberPreemptCall(ctx context.Context, pod fleet.ID, call *reservation.PreemptCall) error {
	stored := e.Latest().PreemptCalls()[pod]
	if stored == nil && call == nil {
		return nil
	}
	if stored != nil && call != nil && call.AskedAt.Sub(stored.AskedAt) < preemptCallRefresh && sayTheSame(stored, call) {
		return nil
	}
	// The scheduler waits for this, and the call matters all the more if it has hung up.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	return e.ledger.Update(ctx, func(tx *reservation.Tx) error {
		tx.PutPreemptCall(pod, call)
		return nil
	})
}

func sayTheSame(a, b *reservation.PreemptCall) bool {
	return maps.EqualFunc(a.Victims, b.Victims, slices.Equal) && slices.Equal(a.Suitable, b.Suitable) && slices.Equal(a.Refused, b.Refused)
}
