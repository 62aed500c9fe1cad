package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// gangRecheck is how often a gang with victims looks at all its nominations, of which the waiting loop follows one.
const gangRecheck = 5 * time.Second

// gangWaiterKey changes whenever a gang has to be tried afresh.
type gangWaiterKey struct {
	gang gangID
	step gangStep
	asks string
}

// gangWaiters belongs to the waiting loop.
type gangWaiters struct {
	follower  waiting.Follower[gangWaiterKey]
	histories map[gangID]gangHistory
}

// gangHistory is what the leader remembers of a gang. Losing it repeats an Event, or gives the gang more time.
type gangHistory struct {
	// told is the last thing that its members were told.
	told gangNotice
	// shortSince is that of its last [gangState].
	shortSince time.Time
}

// followGangs makes a waiter of each gang that needs something done. One replica serves them all, since they are seen from the watch.
func (s *Source) followGangs(list *waiting.List, view *reservation.View, leading bool, now time.Time) {
	var keys []gangWaiterKey
	states := map[gangWaiterKey]*gangState{}
	if leading {
		for _, state := range s.gangsToServe(view, now) {
			key := state.key()
			keys, states[key] = append(keys, key), state
		}
	} else {
		s.gangs.histories = nil
	}
	s.gangs.follower.Follow(list, keys, now, func(key gangWaiterKey) *waiting.Waiter { return s.gangWaiter(states[key]) })
}

// gangsToServe returns the gangs that need something done, in order of name. It also tells members why they wait.
func (s *Source) gangsToServe(view *reservation.View, now time.Time) (states []*gangState) {
	standing, histories := standingOfGangs(view.Snapshot, ""), map[gangID]gangHistory{}
	for id := range sets.KeySet(standing).Insert(s.cluster.gangIDs()...) {
		known := s.gangs.histories[id]
		state := s.stateOf(view, id, standing[id], cmp.Or(known.shortSince, now), now)
		histories[id] = gangHistory{told: s.tellWhyItWaits(state, known.told, now), shortSince: state.shortSince}
		if state.step != doNothing {
			states = append(states, state)
		}
	}
	s.gangs.histories = histories
	slices.SortFunc(states, func(a, b *gangState) int {
		return cmp.Or(cmp.Compare(a.id.Namespace, b.id.Namespace), cmp.Compare(a.id.Name, b.id.Name))
	})
	return states
}

func (g *gangState) key() gangWaiterKey {
	key := gangWaiterKey{gang: g.id, step: g.step}
	if g.step == findRoom {
		for _, req := range g.requests {
			key.asks += fmt.Sprint(req.Workload.Name, req.Workload.Fingerprint(), req.Targets == nil, req.Targets)
		}
		key.asks += fmt.Sprint(g.slotsTimeOutAt().Unix())
	}
	return key
}

func (s *Source) gangWaiter(g *gangState) *waiting.Waiter {
	// A gang that runs in part goes before all others of its priority, since its room is of no use until it is whole.
	var since time.Time
	if len(g.placed) == 0 && len(g.pending) > 0 {
		since = g.pending[0].member.createdAt
	}
	// With no replicas, the waiting loop's bound never rules a try out.
	req := engine.Request{Workload: &fleet.Workload{ID: fleet.ID{Kind: fleet.KindGang, Namespace: g.id.Namespace, Name: g.id.Name}}}
	if len(g.requests) > 0 {
		req.Workload.Priority = g.requests[0].Workload.Priority
	}
	if g.step == findRoom && g.slotsTimeOutAt().IsZero() {
		req = leastOf(g.requests)
	}
	w := s.engine.Waiter(req, since)
	if g.step == findRoom && g.slotsTimeOutAt().IsZero() {
		s.engine.Gathering(w, engine.LargestFirst(g.requests)...)
	}
	// With several sizes, req is a made-up smallest pod, so filters and searches on it prove nothing.
	if len(g.requests) > 1 {
		w.Allows, w.CannotFitOn = func(*fleet.Snapshot, []*fleet.Target) bool { return true }, nil
	}
	w.Try = func(ctx context.Context, attempt waiting.Attempt) (waiting.Result, error) {
		return s.tryGang(ctx, g.id, g.shortSince, attempt)
	}
	return w
}

// leastOf returns a request that fits wherever all of a gang's do, for the waiting loop's bound: all its pods, each as small as the smallest.
func leastOf(requests []engine.Request) engine.Request {
	least := requests[0]
	for _, req := range requests[1:] {
		w := withRequests(least.Workload, requestsOf(least.Workload).Min(requestsOf(req.Workload)))
		w.Replicas, w.Priority = w.Replicas+req.Workload.Replicas, max(w.Priority, req.Workload.Priority)
		if req.Workload.PreemptionPolicy != corev1.PreemptNever {
			w.PreemptionPolicy = req.Workload.PreemptionPolicy
		}
		w.Claim = cmp.Or(w.Claim, req.Workload.Claim)
		least.Workload, least.Targets = w, nil
	}
	return least
}

// tryGang takes the gang's step, as it is by now.
func (s *Source) tryGang(ctx context.Context, id gangID, shortSince time.Time, attempt waiting.Attempt) (waiting.Result, error) {
	// The view waits for a watch that lags, which would miss a member whose hold another replica has ended.
	view, err := s.engine.View(ctx)
	if err != nil {
		return waiting.Result{}, err
	}
	g := s.stateOf(view, id, standingOfGangs(view.Snapshot, id.Namespace)[id], cmp.Or(shortSince, attempt.Now), attempt.Now)
	result := waiting.Result{State: waiting.Blocked, RetryAt: g.due}
	switch g.step {
	case doNothing:
	case giveBack:
		err = s.engine.EndAll(ctx, g.standing, "the gang no longer waits")
	case timeOut:
		err = s.timeOutGang(context.WithoutCancel(ctx), g, attempt.Now) // Its first change takes the waiter off the list.
	case wakeMembers:
		result.RetryAt = waiting.Earliest(g.due, attempt.Now.Add(wakeAgainAfter))
		err = s.wakeMembers(ctx, view.Snapshot, g, attempt.Now)
	case findRoom:
		return s.findRoom(ctx, g, attempt)
	}
	return result, err
}

func (s *Source) findRoom(ctx context.Context, g *gangState, attempt waiting.Attempt) (waiting.Result, error) {
	// Moving its slots gives a gang no more time.
	timesOutAt := waiting.Earliest(g.slotsTimeOutAt(), attempt.Now.Add(s.gangTimeout))
	gang := engine.Gang{Parts: engine.LargestFirst(g.requests), Standing: g.standing, SlotsUntil: timesOutAt.Add(slotsOutlast)}
	decision, err := s.engine.PlaceGang(ctx, attempt.Snapshot, gang)
	if _, nodeGone := errors.AsType[*engine.InvalidError](err); nodeGone {
		err = waiting.ErrStale
	}
	isRefusedForSure := decision.Outcome == engine.Unschedulable && decision.Optimal
	result := waiting.Result{State: waiting.Blocked, Proved: isRefusedForSure, RetryAt: waiting.Earliest(decision.RetryAt, g.due)}
	if decision.Outcome == engine.Preempting {
		result.RetryAt = waiting.Earliest(result.RetryAt, attempt.Now.Add(gangRecheck))
		if g.slotsTimeOutAt().IsZero() { // Otherwise the waiter is about to be replaced by one for the nomination.
			result.State = waiting.Nominated
		}
	}
	return result, err
}

// gangStillAsks reports whether a nomination's gang has the members that it was made for.
func (s *Source) gangStillAsks(snapshot *fleet.Snapshot, nomination *fleet.Reservation) bool {
	id := nomination.Workload.ID
	return slices.ContainsFunc(s.cluster.gang(snapshot, gangOfSlots(id)).parts(false), func(part *gangPart) bool {
		return part.id == id && part.slots == nomination.Workload.Replicas
	})
}
