package engine

import (
	"context"

	"go.uber.org/zap"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/reservation"
)

type callerKey struct{}

// WithCaller names who asked, for the log lines of grants and releases.
func WithCaller(ctx context.Context, caller string) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

func (e *Engine) audit(ctx context.Context, event string, id fleet.ID, details ...zap.Field) {
	entry := e.log.Check(zap.InfoLevel, event)
	if entry == nil {
		return
	}
	caller, named := ctx.Value(callerKey{}).(string)
	if !named {
		caller = "berth"
	}
	entry.Write(append([]zap.Field{
		zap.String("kind", id.Kind), zap.String("namespace", id.Namespace), zap.String("name", id.Name), zap.String("by", caller),
	}, details...)...)
}

func (e *Engine) logGrant(ctx context.Context, tx *reservation.Tx, r *fleet.Reservation) {
	tx.OnCommit(func() {
		e.metrics.grants.Inc()
		var replicas int64
		for _, a := range r.Assignments {
			replicas += int64(a.Replicas)
		}
		e.audit(ctx, "granted", r.Workload.ID,
			zap.Int64("replicas", replicas), zap.Int("targets", len(r.Assignments)), zap.String("target", r.Assignments[0].Target))
	})
}

func (e *Engine) logRelease(ctx context.Context, tx *reservation.Tx, r *fleet.Reservation, cause string) {
	if r.Advance && !r.Repairs {
		e.tell(tx, r, releaseNotice(r, tx.Records().Reservation(r.Workload.ID), cause))
	}
	tx.OnCommit(func() {
		e.audit(ctx, "released", r.Workload.ID, zap.String("state", string(r.State)), zap.String("cause", cause))
	})
}
