package karmada

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/reservation"
)

// A preemptor can fail to run for reasons that berth cannot see. Its victims then return, and it
// would evict them again for ever. So once it has victims, its binding gets an annotation with a
// digest of its request and a time, after which that request evicts nobody. The time is a little
// ahead, since a nomination that a higher priority takes, or whose cluster goes, has not failed.

const (
	evictsUntilAnnotation = "berth.dev/evicts-until"
	// nominationPatience is how long a nomination stands although its room does not seem to come.
	// Summaries lag, and planning again on them would evict twice.
	nominationPatience = 2 * time.Minute
	// recountDelay is how long a preemption is put off while a cluster's pods may be miscounted, or a victim's settings are unknown.
	recountDelay = 2 * time.Second
)

// requestDigest changes when the binding asks for something else, or has been placed since.
func (b *binding) requestDigest() string {
	asked := *b.workload
	asked.Protection, asked.Runtime = fleet.Protection{}, fleet.Runtime{} // They say how the binding ends, not what it needs.
	digest := sha256.New()
	fmt.Fprint(digest, asked.Fingerprint(), b.Status.LastScheduledTime.Unix())
	for _, a := range b.placed() {
		fmt.Fprintf(digest, " %q %d", a.Target, a.Replicas)
	}
	return fmt.Sprintf("%x", digest.Sum(nil)[:8])
}

// evictsUntil returns from when the binding's present request evicts nobody. It is zero if it has had no victims.
func (b *binding) evictsUntil() time.Time {
	text, digest, _ := strings.Cut(b.Metadata.Annotations[evictsUntilAnnotation], " for ")
	until, err := time.Parse(time.RFC3339, text)
	if err != nil || digest != b.requestDigest() {
		return time.Time{}
	}
	return until
}

func (s *Source) setEvictsUntil(ctx context.Context, b *binding, until time.Time) error {
	text := until.UTC().Format(time.RFC3339) + " for " + b.requestDigest()
	return s.patch(ctx, b, bindingPatch{annotations: map[string]*string{evictsUntilAnnotation: &text}})
}

func evictsAnyone(victims []fleet.Victim) bool {
	return slices.ContainsFunc(victims, func(v fleet.Victim) bool { return v.Fate == fleet.Evict })
}

const noSecondSet = "It has evicted once without being placed, and evicts nobody else until what it asks for changes, or the annotation " +
	evictsUntilAnnotation + " is removed"

// preempt finds victims for a binding that does not fit, unless evicting them would be in vain.
// rejected holds the objections to placing it without victims.
func (s *Source) preempt(ctx context.Context, b *binding, rejected []policy.Rejection, attempt waiting.Attempt) (waiting.Result, error) {
	blocked, now := waiting.Result{State: waiting.Blocked}, attempt.Now
	nominated := waiting.Result{State: waiting.Nominated, RetryAt: now.Add(nomineeCheckEvery)}
	req, err := s.preemptingRequest(ctx, b)
	if err != nil || req.Workload.PreemptionPolicy == corev1.PreemptNever && !engine.MayRecall(attempt.Snapshot, req.Workload) {
		return blocked, err
	}
	view := s.engine.Latest()
	standing, until := view.Nomination(b.id()), b.evictsUntil()
	stands := standing != nil && b.asksAsNominated(standing)
	if stands && now.Before(standing.CreatedAt.Add(nominationPatience)) && !roomWillNotCome(view, standing) && !b.lostNominatedCluster(standing, rejected) {
		return nominated, nil
	}
	barred := !until.IsZero() && !now.Before(until)
	if barred && standing == nil {
		s.warn(b, "PreemptionFailed", noSecondSet)
		return blocked, nil
	}

	sparedBefore := s.timesSpared.Load()
	plan, usable, err := s.planUsableRoom(ctx, attempt.Snapshot, b, req)
	if s.timesSpared.Load() != sparedBefore {
		blocked.RetryAt = now.Add(recountDelay)
	}
	if err != nil || !usable {
		return blocked, err
	}
	decision := plan.Decision()
	// A cluster that is counting pods twice, or whose watch lags, would lose more victims than it has to.
	mayBeMiscounted := func(v fleet.Victim) bool {
		t := view.Target(v.Target)
		return s.watched.mayCountTwice(v.Target) || t != nil && view.Behind(t.Report().Watch)
	}
	switch {
	case !plan.ChangesNomination():
	case slices.ContainsFunc(decision.Victims, mayBeMiscounted):
		return waiting.Result{State: waiting.Blocked, RetryAt: now.Add(recountDelay)}, nil
	case barred && (decision.Outcome != engine.Preempting || evictsAnyone(decision.Victims)):
		return blocked, s.giveUp(ctx, b, standing, "its victims did not free the room that it needs", now)
	}
	result, err := s.nominateIfAdmitted(ctx, b, plan, now)
	switch {
	case result.State == waiting.Nominated && plan.ChangesNomination():
		result.RetryAt = now // The next try puts the evictions on record.
	case result.State == waiting.Nominated:
		result = nominated
	default:
		result.RetryAt = waiting.Earliest(result.RetryAt, blocked.RetryAt)
	}
	return result, err
}

// nominateIfAdmitted stores a plan, unless admission would refuse its placement or one of its evictions.
func (s *Source) nominateIfAdmitted(ctx context.Context, b *binding, plan *engine.Plan, now time.Time) (waiting.Result, error) {
	decision := plan.Decision()
	if decision.Outcome != engine.Preempting || !plan.ChangesNomination() {
		return s.engine.Nominate(ctx, plan)
	}
	if s.quotas.existIn(b.id().Namespace) {
		// Slow tries overlap, and two of them must not count on the same quota.
		s.nominating.Lock()
		defer s.nominating.Unlock()
	}
	refusal, err := s.refusalAfterEvictions(ctx, b, decision.Assignments, decision.Victims)
	if err != nil {
		return waiting.Result{}, err
	}
	if refusal != nil {
		return s.refused(b, refusal, now), nil
	}
	admitted, err := s.evictionsAdmitted(ctx, decision.Victims)
	if err != nil || !admitted {
		return waiting.Result{State: waiting.Blocked, RetryAt: now}, err // The next plan has other victims.
	}
	return s.engine.Nominate(ctx, plan)
}

// preemptingRequest asks for a binding with its preemption policy, which the binding itself does not carry.
func (s *Source) preemptingRequest(ctx context.Context, b *binding) (req engine.Request, err error) {
	req = s.requestFor(b)
	req.Workload.PreemptionPolicy, _, err = s.classes.policyOf(ctx, b)
	return req, err
}

// lostNominatedCluster reports whether a cluster where the binding was to get replicas is now ruled out, whoever
// is evicted. That is how a member's death shows: its Cluster stays, with the last summary, and Karmada taints it.
func (b *binding) lostNominatedCluster(standing *fleet.Reservation, rejected []policy.Rejection) bool {
	return slices.ContainsFunc(rejected, func(r policy.Rejection) bool {
		return !r.Resolvable && replicasOn(standing.Assignments, r.Target) > replicasOn(b.placed(), r.Target)
	})
}

// roomWillNotCome reports whether a nomination is known to have failed: a cluster has gone, or a
// member shows that the victims have shrunk, and so their controllers chose pods on other nodes.
func roomWillNotCome(view *reservation.View, r *fleet.Reservation) bool {
	if slices.ContainsFunc(r.Assignments, func(a fleet.Assignment) bool { return view.Target(a.Target) == nil }) {
		return true
	}
	return len(r.Victims) > 0 && !slices.ContainsFunc(r.Victims, func(v fleet.Victim) bool {
		// Only the pods of a binding that stays on the cluster are sure to be named in its report.
		remains, _ := view.Remains(&v)
		t := view.Target(v.Target)
		return remains || v.Keep == 0 || t == nil || t.Report().Watch == ""
	})
}
