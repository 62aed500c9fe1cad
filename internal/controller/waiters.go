package controller

import (
	"context"
	"time"

	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// waiterKey changes whenever an object asks for something else, which a change of its status does not.
type waiterKey struct {
	uid        string
	generation int64
	class      string
	priority   int32
}

// FollowWaiters implements [engine.Controller]. Every replica sees the objects, so the elected one serves them all.
func (c *Controller) FollowWaiters(list *waiting.List, view *reservation.View, leading bool, now time.Time) {
	c.dropExpiredSelectors(now)
	var keys []waiterKey
	waiters := map[waiterKey]func() *waiting.Waiter{}
	for _, o := range c.watched.liveObjects() {
		if !leading || !o.waits(view, now) {
			continue
		}
		if req, obstacle := c.requestOf(view, o); obstacle == nil {
			key := waiterKey{o.id.UID, o.version.Generation, req.Workload.PriorityClassName, req.Workload.Priority}
			keys = append(keys, key)
			waiters[key] = func() *waiting.Waiter { return c.waiterOf(o, req) }
		}
	}
	c.follower.Follow(list, keys, now, func(key waiterKey) *waiting.Waiter { return waiters[key]() })
}

func (c *Controller) waiterOf(o *object, req engine.Request) *waiting.Waiter {
	w := c.Engine.Waiter(req, o.createdAt)
	w.Try = func(ctx context.Context, attempt waiting.Attempt) (waiting.Result, error) {
		decision, err := c.Engine.Ensure(ctx, attempt.Snapshot, req)
		if err != nil {
			return waiting.Result{}, err
		}
		result, err := engine.ResultOf(decision)
		if decision.Outcome == engine.Scheduled {
			// If it is released before the next pass has seen it granted, it stays on the list, and must not be left blocked.
			result.RetryAt = attempt.Now.Add(time.Second)
		}
		return result, err
	}
	return w
}
