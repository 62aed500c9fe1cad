package kube

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

const (
	// sampleSize is the fewest nodes that kube-scheduler offers when it has stopped
	// looking early. With fewer, it has looked at them all.
	sampleSize = 100
	// firstTryDelay lets the scheduler record its failure first, since that clears nominatedNodeName.
	firstTryDelay = 100 * time.Millisecond
	// maxFirstTryDelay bounds that delay for a pod whose cycles follow each other more quickly still. Any change in
	// a busy cluster makes the scheduler try a pod that berth has rejected, so the delay would start anew for ever.
	maxFirstTryDelay = 500 * time.Millisecond
	// podWakeTimeout is how long the scheduler has to act on a wake.
	podWakeTimeout = time.Second
	// adoptEvery is how often a replica looks for pods that another rejected, and that may have died since.
	adoptEvery = 10 * time.Second
)

// pendingPod is a pod for which berth rejected every node, or declined to name victims, with
// what the scheduler said in that cycle. It is immutable, and the next cycle replaces it.
type pendingPod struct {
	workload *fleet.Workload
	// offered are the nodes that passed the scheduler's own rules, sorted. It is nil where they are not known.
	offered []string
	// sampled says that nodes which were not offered may suit the scheduler too.
	sampled bool
	// call is the preempt call that berth declined, or nil.
	call *preemptCall
	// callIsStored says that the ledger has had the call, and so can tell when another replica has found it outdated.
	callIsStored bool
	// notedAt is when the scheduler said this. It is zero if that is not known.
	notedAt time.Time
	// delayedSince is the notedAt of the first in a run of cycles that were less than firstTryDelay apart.
	delayedSince time.Time
}

// firstTryAt returns when berth first looks for room for the pod.
func (p *pendingPod) firstTryAt() time.Time {
	at := p.notedAt.Add(firstTryDelay)
	if p.delayedSince.IsZero() {
		return at
	}
	return waiting.Earliest(at, p.delayedSince.Add(maxFirstTryDelay))
}

// podHistory is what a pod's earlier cycles mean for its next preemption.
type podHistory struct {
	// disagreements counts the wakes for a shortage that only the scheduler saw.
	disagreements int
	// refusedNodes are those that the scheduler would not use although they had room.
	refusedNodes []string
	// nominationWakes counts the wakes for the room of the nomination that was made at nominatedAt.
	nominationWakes int
	nominatedAt     time.Time
}

// pendingPods is the pods that this replica answers for. kube-scheduler cannot know that a
// hold has ended, so without a wake they would wait five minutes for room that is there.
type pendingPods struct {
	mu        sync.Mutex
	byID      map[fleet.ID]*pendingPod
	histories map[fleet.ID]podHistory

	// These belong to the waiting loop.
	follower  waiting.Follower[*pendingPod]
	adoptedAt time.Time
}

// noteRejected records that every offered node was rejected.
func (s *Source) noteRejected(w *fleet.Workload, offered []string) {
	sorted := append([]string{}, offered...)
	slices.Sort(sorted)
	s.pending.mu.Lock()
	defer s.pending.mu.Unlock()
	s.putPending(&pendingPod{workload: w, offered: sorted, sampled: len(offered) >= sampleSize || w.Claim != ""})
}

// notePreemptCall records a call that berth has declined, or with nil one that it has answered with victims.
func (s *Source) notePreemptCall(w *fleet.Workload, declined *preemptCall, stored bool) {
	s.pending.mu.Lock()
	defer s.pending.mu.Unlock()
	earlier, next := s.pending.byID[w.ID], &pendingPod{workload: w, offered: []string{}, call: declined, callIsStored: stored}
	if earlier == nil && declined == nil {
		return // The scheduler tries the pod again by itself when its victims leave.
	}
	next.keepOffer(earlier)
	s.putPending(next)
}

// keepOffer takes over the offered nodes from the filter call of the same cycle, if earlier has them.
func (p *pendingPod) keepOffer(earlier *pendingPod) {
	if earlier != nil && earlier.workload.Version == p.workload.Version && earlier.offered != nil {
		p.offered, p.sampled = earlier.offered, earlier.sampled
	}
}

// putPending is called with the lock held.
func (s *Source) putPending(p *pendingPod) {
	p.notedAt = s.engine.Now()
	p.delayedSince = p.notedAt
	if earlier := s.pending.byID[p.workload.ID]; earlier != nil && p.notedAt.Sub(earlier.notedAt) < firstTryDelay {
		p.delayedSince = earlier.delayedSince
	}
	s.pending.byID[p.workload.ID] = p
	s.engine.Notify()
}

// notePassed records that a node passed, so that the scheduler goes on with the pod by itself.
func (s *Source) notePassed(ctx context.Context, id fleet.ID) {
	s.pending.mu.Lock()
	delete(s.pending.byID, id)
	delete(s.pending.histories, id)
	s.pending.mu.Unlock()
	s.storePreemptCall(ctx, id, nil)
}

// forget drops a pod, unless the scheduler has asked about it again. If it is still rejected, it will be adopted.
func (p *pendingPods) forget(pending *pendingPod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if id := pending.workload.ID; p.byID[id] == pending {
		delete(p.byID, id)
		delete(p.histories, id)
	}
}

func (p *pendingPods) historyOf(id fleet.ID) podHistory {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.histories[id]
}

func (p *pendingPods) amendHistory(id fleet.ID, change func(*podHistory)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byID[id] != nil {
		history := p.histories[id]
		change(&history)
		p.histories[id] = history
	}
}

// FollowWaiters implements [engine.Source]. Each replica serves the pods that it was asked about.
func (s *Source) FollowWaiters(list *waiting.List, view *reservation.View, leading bool, now time.Time) {
	s.followGangs(list, view, leading, now)
	if now.Sub(s.pending.adoptedAt) >= adoptEvery {
		s.pending.adoptedAt = now
		s.adopt(view)
		s.warnOfUnknownClaims(view.Snapshot)
	}
	if leading && view.HasPromises() {
		s.adoptClaimants(view, now)
	}
	s.pending.follower.Follow(list, s.stillPending(), now, s.waiterOf)
}

// adopt takes over the pods that another replica, or this one before a restart, has answered for.
// A pod's status shows that berth rejected it, and the ledger has the preempt calls.
func (s *Source) adopt(view *reservation.View) {
	found := map[fleet.ID]*pendingPod{}
	for _, p := range s.withoutHeldMembers(view.Snapshot, s.cluster.rejectedPods()) {
		found[p.running.ID] = &pendingPod{workload: p.pending}
	}
	for id, stored := range view.PreemptCalls() {
		p, _ := s.cluster.pod(id)
		if p == nil || !p.waits() {
			continue
		}
		if found[id] == nil {
			found[id] = &pendingPod{workload: p.pending, offered: []string{}}
		}
		found[id].call, found[id].callIsStored, found[id].notedAt = restorePreemptCall(stored), true, stored.AskedAt
	}
	// A nominee is left to the scheduler while its victims leave, unless they never do.
	for nomination := range view.Nominations() {
		p, _ := s.cluster.pod(nomination.Workload.ID)
		if p != nil && p.waits() && found[p.running.ID] == nil && len(s.engine.StuckPodsOn(view.Snapshot, nomination)) > 0 {
			found[p.running.ID] = &pendingPod{workload: p.pending, offered: []string{}}
		}
	}
	s.pending.mu.Lock()
	defer s.pending.mu.Unlock()
	for id, adopted := range found {
		if known := s.pending.byID[id]; known == nil || adopted.notedAt.After(known.notedAt) {
			adopted.keepOffer(known)
			s.pending.byID[id] = adopted
		}
	}
}

// stillPending drops the pods that are bound or going, and returns the others.
func (s *Source) stillPending() (pending []*pendingPod) {
	s.pending.mu.Lock()
	defer s.pending.mu.Unlock()
	for id, known := range s.pending.byID {
		if p, read := s.cluster.pod(id); p == nil && read >= known.workload.Version || p != nil && !p.waits() {
			delete(s.pending.byID, id)
			delete(s.pending.histories, id)
		} else if p != nil { // Otherwise the watch has yet to show it.
			s.pending.byID[id] = s.recounted(known, p)
			pending = append(pending, s.pending.byID[id])
		}
	}
	return pending
}

func (s *Source) waiterOf(pending *pendingPod) *waiting.Waiter {
	req, created := engine.Request{Workload: pending.workload}, s.engine.Now()
	if pending.offered != nil && !pending.sampled {
		req.Targets = slices.AppendSeq(slices.Clone(pending.offered), pending.call.nodes())
	}
	if p, _ := s.cluster.pod(pending.workload.ID); p != nil {
		created = p.running.StartTime
	}
	w := s.engine.Waiter(req, created)
	w.NotBefore, w.WakeTimeout = pending.firstTryAt(), podWakeTimeout
	w.Try = func(ctx context.Context, attempt waiting.Attempt) (waiting.Result, error) {
		id := pending.workload.ID
		p, _ := s.cluster.pod(id)
		switch {
		case p == nil || !p.waits():
			return waiting.Result{}, waiting.ErrStale
		case s.admissionOf(attempt.Snapshot, p).held:
			s.pending.forget(pending) // Its gang waits for it.
			return blocked, nil
		case pending.callIsStored && s.engine.Latest().PreemptCalls()[id] == nil:
			// The scheduler has since found the pod a node or victims, and has told another replica.
			s.pending.forget(pending)
			return blocked, nil
		}
		return (&retry{s, pending, attempt, p, s.pending.historyOf(id)}).run(ctx)
	}
	return w
}
