package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/events"
	"github.com/berth/berth/internal/waiting"
)

const (
	// schedulerGrace is how long the scheduler has to evict the victims that it was given.
	schedulerGrace = 3 * time.Second
	// spareFor is how long a pod is no victim after the API server refused its eviction.
	spareFor = time.Minute
)

// victim is a pod that runs on although a nomination needs its room.
type victim struct {
	*fleet.Victim
	pod *pod
}

// Progress implements [waiting.Evictor].
func (s *Source) Progress(snapshot *fleet.Snapshot, r *fleet.Reservation, now time.Time) waiting.Progress {
	staying, begun, unbound := s.victimsOf(snapshot, r)
	progress := waiting.Progress{Begun: begun || len(staying) == 0 && !unbound}
	if r.Workload.Kind == KindPod {
		p, read := s.cluster.pod(r.Workload.ID)
		hold := snapshot.Reservation(r.Workload.ID)
		switch {
		case read < r.Workload.Version, hold != nil && hold.Write != nil:
			return progress // The preemptor may turn out to be gone, or bound.
		case p == nil && r.Workload.Version > 0, p != nil && !p.waits():
			progress.Abandon = "the pod no longer waits for a node"
			return progress
		case snapshot.Target(nodeOf(r)) == nil:
			progress.Abandon = "the node has gone"
			return progress
		}
	}
	if isGangSlots(r.Workload.ID) && !s.gangStillAsks(snapshot, r) {
		return waiting.Progress{} // Its waiter is about to end the nomination, or to make another.
	}
	if !begun && slices.ContainsFunc(staying, func(v victim) bool { return v.pod.isSpared(now) }) {
		// Only now that the watch shows the pod as spared will the next search pass it over.
		progress.Abandon = "the API server refuses to evict a victim"
		return progress
	}
	// Where berth declined the scheduler's call and answered it later by itself, the scheduler knows of no victims.
	schedulerEvicts := r.Delegated && s.engine.Latest().PreemptCalls()[r.Workload.ID] == nil
	if until := r.CreatedAt.Add(schedulerGrace); schedulerEvicts && now.Before(until) {
		// The scheduler evicts on the nominated node. The rest of a gang follows once it has begun.
		staying = slices.DeleteFunc(staying, func(v victim) bool { return !begun || r.On(v.Target) != nil })
		progress.RetryAt = until
	}
	if len(staying) > 0 && (begun || !unbound) {
		progress.Evict = func(ctx context.Context) (bool, error) { return s.evictAll(ctx, r, staying, begun) }
	}
	return progress
}

// Announce implements [waiting.Evictor].
func (s *Source) Announce(ctx context.Context, nomination *fleet.Reservation) {
	events.Recorder{Client: s.client, Log: s.log}.Record(ctx, events.OfPodPreemption(nomination, s.engine.Now())...)
	if isGangSlots(nomination.Workload.ID) {
		s.tellOfVictims(nomination)
	}
}

// victimsOf returns the victims that run on, those under a budget first. begun says that one has left or is leaving, so
// that giving up would waste it. unbound says that one is only held, and whether it comes is known once its bind has ended.
func (s *Source) victimsOf(snapshot *fleet.Snapshot, r *fleet.Reservation) (staying []victim, begun, unbound bool) {
	for i := range r.Victims {
		v := &r.Victims[i]
		if v.Fate != fleet.Evict || v.Kind != KindPod {
			continue
		}
		p, _ := s.cluster.pod(v.ID)
		switch remains, _ := snapshot.Remains(v); {
		case !remains || p != nil && p.running.Terminating:
			begun = true
		case p == nil || p.running.Node != v.Target:
			unbound = true
		default:
			staying = append(staying, victim{v, p})
		}
	}
	slices.SortStableFunc(staying, func(a, b victim) int { return cmp.Compare(len(b.pod.running.Budgets), len(a.pod.running.Budgets)) })
	return staying, begun, unbound
}

// evictAll evicts nobody unless the API server would let all go. Once one has, the rest are tried until they do.
func (s *Source) evictAll(ctx context.Context, nomination *fleet.Reservation, victims []victim, alreadyBegun bool) (begun bool, failed error) {
	begun = alreadyBegun
	if !begun {
		for _, v := range victims {
			if err := s.evict(ctx, nomination, v, []string{metav1.DryRunAll}); err != nil {
				return false, s.spare(ctx, nomination, v, err)
			}
		}
	}
	for _, v := range victims {
		switch err := s.evict(ctx, nomination, v, nil); {
		case err == nil:
			begun = true
		case !begun:
			return false, s.spare(ctx, nomination, v, err)
		default:
			failed = errors.Join(failed, err)
		}
	}
	return begun, failed
}

// evict removes a pod through the Eviction API, unless that would refuse one that berth may take. Such a pod is deleted.
func (s *Source) evict(ctx context.Context, nomination *fleet.Reservation, v victim, dryRun []string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(v.pod.running.UID), DryRun: dryRun}
	switch {
	case v.OverBudget:
		err = s.deleteAsPreempted(ctx, nomination, v, options)
	case s.cluster.hasSeveralBudgets(v.pod):
		// The API server checks no budget for a deletion, and one may have run out since the victim was chosen.
		if err := s.cluster.checkBudgets(v.pod); err != nil {
			return err
		}
		err = s.deleteAsPreempted(ctx, nomination, v, options)
	default:
		// No retries: a budget's refusal asks the client to wait 10 s.
		err = s.client.CoreV1().RESTClient().Post().MaxRetries(0).
			Namespace(v.Namespace).Resource("pods").Name(v.Name).SubResource("eviction").
			Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: v.Namespace, Name: v.Name}, DeleteOptions: &options}).
			Do(ctx).Error()
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// deleteAsPreempted first sets DisruptionTarget, as the scheduler and the Eviction API do. Without
// that condition, a Job's podFailurePolicy takes the deletion for a failure of the pod.
func (s *Source) deleteAsPreempted(ctx context.Context, nomination *fleet.Reservation, v victim, options metav1.DeleteOptions) error {
	if options.DryRun == nil {
		message := fmt.Sprintf("berth: preempting to make room for %s", nomination.Workload.ID)
		if err := s.setDisruptionTarget(ctx, v.pod, message); err != nil {
			return err
		}
	}
	return s.client.CoreV1().Pods(v.Namespace).Delete(ctx, v.Name, options)
}

// spare marks a pod whose eviction was refused, where every replica sees it. Other failures are returned, to be tried again.
func (s *Source) spare(ctx context.Context, nomination *fleet.Reservation, v victim, cause error) error {
	refusedByBudget := apierrors.HasStatusCause(cause, policyv1.DisruptionBudgetCause)
	if !refusedByBudget && (!wasRefused(cause) || apierrors.IsConflict(cause) || apierrors.IsUnauthorized(cause) || throttled(cause)) {
		return cause
	}
	s.log.Warn("the API server refuses an eviction, so the pod is spared for a while", zap.Stringer("pod", v.pod.key()), zap.Error(cause))
	if nominee := nomination.Workload.ID; nominee.Kind == KindPod {
		s.warn(nominee, reasonEvictionRefused, fmt.Sprintf("The API server refuses to let pod %s be removed: %v", v.pod.key(), cause))
	}
	return s.annotate(ctx, v.pod.running.ID, v.pod.version, sparedAnnotation, s.engine.Now().Add(spareFor), nil)
}

// isSpared disregards a time that is too far ahead to be berth's, since a pod's owner can write the annotation too.
func (p *pod) isSpared(now time.Time) bool {
	return now.Unix() < p.sparedUntil && p.sparedUntil <= now.Add(2*spareFor).Unix()
}

// throttled tells the API server's own 429 from that of a webhook, which names no delay.
func throttled(err error) bool {
	_, delayed := apierrors.SuggestsClientDelay(err)
	return delayed && apierrors.IsTooManyRequests(err)
}
