package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// DefaultGangTimeout is how long a gang that has its slots may take to be bound.
const DefaultGangTimeout = 2 * time.Minute

const (
	// slotsOutlast is how long slots last beyond the timeout, so that it is the gang's waiter that ends them and says why.
	slotsOutlast = 30 * time.Second
	// wakeAgainAfter is how long a member that has a slot has to be bound, before it is woken again.
	wakeAgainAfter = schedulerLag + 500*time.Millisecond
	// timeoutsWithoutVictims is for how many timeouts a gang that has timed out evicts nobody, and keeps no room for replacements.
	timeoutsWithoutVictims = 10
	// gangRecheck is how often a gang with victims looks at all its nominations, of which the waiting loop follows one.
	gangRecheck = 5 * time.Second
)

// gangStep is what is to be done for a gang.
type gangStep int

const (
	doNothing gangStep = iota
	// findRoom reserves its slots, or chooses victims.
	findRoom
	// wakeMembers sends the members to their slots.
	wakeMembers
	// giveBack ends what it has and no longer needs.
	giveBack
	// timeOut does that too, for a gang that was not bound in time, and has it rest.
	timeOut
)

// gangState is a gang with what the ledger has for it, and the step that follows from both.
type gangState struct {
	*gang
	step     gangStep
	parts    []*gangPart
	requests []engine.Request
	standing []*fleet.Reservation
	// due is when time alone changes the step, or zero.
	due time.Time
}

// gangWaiterKey changes whenever a gang has to be tried afresh.
type gangWaiterKey struct {
	gang gangID
	step gangStep
	asks string
}

// gangWaiters belongs to the waiting loop.
type gangWaiters struct {
	follower waiting.Follower[gangWaiterKey]
	// told has the last thing that each gang's members were told, and when.
	told map[gangID]gangNotice
}

// followGangs makes a waiter of each gang that needs something done. One replica serves them all, since they are seen from the watch.
func (s *Source) followGangs(list *waiting.List, view *reservation.View, leading bool, now time.Time) {
	var keys []gangWaiterKey
	states, told := map[gangWaiterKey]*gangState{}, map[gangID]gangNotice{}
	if leading {
		standing := standingOfGangs(view.Snapshot, "")
		for id := range sets.KeySet(standing).Insert(s.cluster.gangIDs()...) {
			state := s.stateOf(view, id, standing[id], now)
			told[id] = s.tellWhyItWaits(state, s.gangs.told[id], now)
			if state.step != doNothing {
				key := state.key()
				keys, states[key] = append(keys, key), state
			}
		}
	}
	s.gangs.told = told
	slices.SortFunc(keys, func(a, b gangWaiterKey) int { return strings.Compare(a.gang.String(), b.gang.String()) })
	s.gangs.follower.Follow(list, keys, now, func(key gangWaiterKey) *waiting.Waiter { return s.gangWaiter(states[key]) })
}

// standingOfGangs returns the reservations and nominations of the gangs of a namespace, or of all.
func standingOfGangs(snapshot *fleet.Snapshot, namespace string) map[gangID][]*fleet.Reservation {
	standing := map[gangID][]*fleet.Reservation{}
	for r := range snapshot.Reservations(fleet.ID{Namespace: namespace}) {
		if namespace != "" && r.Workload.Namespace != namespace {
			break
		}
		if isGangSlots(r.Workload.ID) {
			standing[gangOfSlots(r.Workload.ID)] = append(standing[gangOfSlots(r.Workload.ID)], r)
		}
	}
	return standing
}

func (s *Source) stateOf(view *reservation.View, id gangID, standing []*fleet.Reservation, now time.Time) *gangState {
	g := &gangState{gang: s.cluster.gang(view.Snapshot, id), standing: standing}
	g.parts = g.gang.parts(!s.timedOutLately(g.gang, now))
	restsUntil := lastTimeout(g.pending).Add(s.gangTimeout)
	resting := now.Before(restsUntil) && restsUntil.Before(now.Add(2*s.gangTimeout)) // Its owner can write the annotation too.
	if len(g.parts) == 0 || resting {
		g.parts = nil
		// A bind that is under way may yet return its slot.
		binding := slices.ContainsFunc(g.placed, func(p *pod) bool { return holdsASlot(view.Reservation(p.running.ID)) })
		if len(standing) > 0 && !binding {
			g.step = giveBack
		}
		return g
	}
	for _, part := range g.parts {
		g.requests = append(g.requests, s.requestOf(view, g.gang, part))
	}
	g.due = waiting.Earliest(g.slotsTimeOutAt(), g.partlyBoundUntil(s.gangTimeout))
	switch {
	case !g.due.IsZero() && !now.Before(g.due):
		g.step = timeOut
	case g.hasItsSlots(view, now):
		g.step = wakeMembers
	default:
		g.step = findRoom
	}
	return g
}

func lastTimeout(members []*pod) (last time.Time) {
	for _, p := range members {
		if p.member.timedOutAt.After(last) {
			last = p.member.timedOutAt
		}
	}
	return last
}

func (s *Source) timedOutLately(g *gang, now time.Time) bool {
	since := now.Add(-timeoutsWithoutVictims * s.gangTimeout)
	return lastTimeout(g.pending).After(since) || lastTimeout(g.placed).After(since)
}

// requestOf returns the request for a part's slots.
func (s *Source) requestOf(view *reservation.View, g *gang, part *gangPart) engine.Request {
	// Victims are chosen only for pods that exist, and whose scheduler has asked berth about them. It always does if evictions would help.
	said, nomination := view.PreemptCalls()[part.id], view.Nomination(part.id)
	mayPreempt := (said != nil || nomination != nil) && int32(len(part.pending)) >= part.slots && !s.timedOutLately(g, s.engine.Now())
	// Slots that claim those of an advance reservation are an ordinary hold.
	w := s.workloadOf(g, part, mayPreempt)
	req := engine.Request{Workload: w, Advance: w.Claim == "", TTL: s.nominationTTL}

	said = cmp.Or(said, &reservation.PreemptCall{})
	value, inDomain := g.domain(view.Snapshot)
	onSchedulersWord := needsSchedulersWord(view.Snapshot, part.like)
	if inDomain || onSchedulersWord || len(said.Refused) > 0 {
		req.Targets = []string{}
		for _, t := range view.Targets() {
			suits := !onSchedulersWord || slices.Contains(said.Suitable, t.Name()) || nomination.On(t.Name()) != nil
			if suits && !slices.Contains(said.Refused, t.Name()) && (!inDomain || t.Report().Labels[g.topology.Required] == value) {
				req.Targets = append(req.Targets, t.Name())
			}
		}
	}
	needed := sets.New[fleet.ID]()
	if t := part.like.constraints; t != nil && len(t.affinity) > 0 {
		for _, other := range s.cluster.selected(t.affinity) {
			needed.Insert(other.running.ID)
		}
	}
	for _, p := range g.placed {
		needed.Insert(p.running.ID)
	}
	req.Eviction.Exempt = func(t *fleet.Tenant) bool { return needed.Has(t.ID) }
	return req
}

// hasItsSlots reports whether the gang has just the slots that it needs, on nodes that can still take its members.
func (g *gangState) hasItsSlots(view *reservation.View, now time.Time) bool {
	for i, req := range g.requests {
		slots, refused := view.Reservation(req.Workload.ID), refusedNodes(view, g.parts[i], now)
		if slots == nil {
			return false
		}
		ask, count := view.Ask(req.Workload, req.Advance), int32(0)
		for _, a := range slots.Assignments {
			if node := view.Target(a.Target); node == nil || !ask.Admitted(node) || slices.Contains(refused, a.Target) {
				return false
			}
			count += a.Replicas
		}
		if count != req.Workload.Replicas {
			return false
		}
	}
	holdingRoom := slices.DeleteFunc(slices.Clone(g.standing), func(r *fleet.Reservation) bool { return len(r.Assignments) == 0 })
	return len(holdingRoom) == len(g.requests)
}

// refusedNodes returns the nodes whose slots the scheduler will not use. A refusal counts once the scheduler
// has had time to catch up, and a member's status shows that it was not just waiting for its gang.
func refusedNodes(view *reservation.View, part *gangPart, now time.Time) []string {
	said := view.PreemptCalls()[part.id]
	if said == nil || now.Sub(said.AskedAt) < schedulerLag || !slices.ContainsFunc(part.pending, func(p *pod) bool { return p.member.refusedByScheduler }) {
		return nil
	}
	return said.Refused
}

// slotsTimeOutAt returns when the gang's slots time out, or zero if it has none.
func (g *gangState) slotsTimeOutAt() (at time.Time) {
	for _, r := range g.standing {
		if r.State != fleet.Nominated && !r.ExpiresAt.IsZero() {
			at = waiting.Earliest(at, r.ExpiresAt.Add(-slotsOutlast))
		}
	}
	return at
}

// startedAlone returns the members that were bound while one that still waits was there. They should have started with it.
// Those that were running before, as when it replaces one that failed, are not among them.
func (g *gang) startedAlone() []*pod {
	if len(g.pending) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(g.placed), func(p *pod) bool { return p.member.boundAt.Before(g.pending[0].member.createdAt) })
}

// partlyBoundUntil returns when the gang times out for having started in part, or zero.
func (g *gang) partlyBoundUntil(timeout time.Duration) (at time.Time) {
	timedOutAt := lastTimeout(g.pending)
	for _, p := range g.startedAlone() {
		if until := p.member.boundAt.Add(timeout); p.member.boundAt.After(timedOutAt) && until.After(at) {
			at = until
		}
	}
	return at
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
	if len(g.requests) > 1 {
		w.Allows = func(*fleet.Snapshot, []*fleet.Target) bool { return true }
	}
	w.Try = func(ctx context.Context, attempt waiting.Attempt) (waiting.Result, error) {
		return s.tryGang(ctx, g.id, attempt)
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
func (s *Source) tryGang(ctx context.Context, id gangID, attempt waiting.Attempt) (waiting.Result, error) {
	// The view waits for a watch that lags, which would miss a member whose hold another replica has ended.
	view, err := s.engine.View(ctx)
	if err != nil {
		return waiting.Result{}, err
	}
	g := s.stateOf(view, id, standingOfGangs(view.Snapshot, id.Namespace)[id], attempt.Now)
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
	requests := slices.Clone(g.requests)
	slices.SortStableFunc(requests, func(a, b engine.Request) int { return compareSizes(b.Workload, a.Workload) })
	// Moving its slots gives a gang no more time.
	timesOutAt := waiting.Earliest(g.slotsTimeOutAt(), attempt.Now.Add(s.gangTimeout))
	decision, err := s.engine.PlaceGang(ctx, attempt.Snapshot, engine.Gang{Parts: requests, Standing: g.standing, SlotsUntil: timesOutAt.Add(slotsOutlast)})
	if _, nodeGone := errors.AsType[*engine.InvalidError](err); nodeGone {
		err = waiting.ErrStale
	}
	result := waiting.Result{State: waiting.Blocked, RetryAt: waiting.Earliest(decision.RetryAt, g.due)}
	if decision.Outcome == engine.Preempting {
		result.RetryAt = waiting.Earliest(result.RetryAt, attempt.Now.Add(gangRecheck))
		if g.slotsTimeOutAt().IsZero() { // Otherwise the waiter is about to be replaced by one for the nomination.
			result.State = waiting.Nominated
		}
	}
	return result, err
}

// compareSizes orders pods by their devices, then their CPU, then their memory.
func compareSizes(a, b *fleet.Workload) int {
	devices := func(w *fleet.Workload) (count int64) {
		for name, amount := range requestsOf(w).All() {
			if strings.Contains(name, "/") {
				count += amount
			}
		}
		return count
	}
	by := func(resource string) int {
		return cmp.Compare(requestsOf(a).Get(resource), requestsOf(b).Get(resource))
	}
	return cmp.Or(cmp.Compare(devices(a), devices(b)), by(fleet.CPU), by(string(corev1.ResourceMemory)))
}

// wakeMembers sends a member to each slot. In a large cluster it names the node, since the scheduler offers only a sample.
func (s *Source) wakeMembers(ctx context.Context, snapshot *fleet.Snapshot, g *gangState, now time.Time) error {
	type wake struct {
		pod  *pod
		node *string
	}
	var wakes []wake
	for _, part := range g.parts {
		slots := snapshot.Reservation(part.id)
		members := part.pending[:min(len(part.pending), int(part.slots))]
		for p, node := range nodesFor(members, slots) {
			if woken := p.member.wokenAt; woken.After(slots.CreatedAt) && now.Sub(woken).Abs() < wakeAgainAfter {
				continue
			}
			wakes = append(wakes, wake{pod: p})
			if len(snapshot.Targets()) >= sampleSize {
				wakes[len(wakes)-1].node = &node
			}
		}
	}
	return waiting.InParallel(wakes, func(w wake) error {
		// A pod that has changed meanwhile has been bound, or tried again by the scheduler.
		if err := s.annotate(ctx, w.pod.running.ID, w.pod.version, wakeAnnotation, s.engine.Now(), w.node); !apierrors.IsConflict(err) {
			return err
		}
		return nil
	})
}

// nodesFor gives each member the node of one slot. One that has been sent to such a node keeps it.
func nodesFor(members []*pod, slots *fleet.Reservation) map[*pod]string {
	var free []string
	for _, a := range slots.Assignments {
		free = append(free, slices.Repeat([]string{a.Target}, int(a.Replicas))...)
	}
	nodes := map[*pod]string{}
	for _, p := range members {
		if i := slices.Index(free, p.member.nominatedNode); i >= 0 {
			nodes[p], free = free[i], slices.Delete(free, i, i+1)
		}
	}
	for _, p := range members {
		if nodes[p] == "" {
			nodes[p], free = free[0], free[1:]
		}
	}
	return nodes
}

// gangStillAsks reports whether a nomination's gang has the members that it was made for.
func (s *Source) gangStillAsks(snapshot *fleet.Snapshot, nomination *fleet.Reservation) bool {
	id := nomination.Workload.ID
	return slices.ContainsFunc(s.cluster.gang(snapshot, gangOfSlots(id)).parts(false), func(part *gangPart) bool {
		return part.id == id && part.slots == nomination.Workload.Replicas
	})
}
