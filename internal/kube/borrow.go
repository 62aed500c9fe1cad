package kube

import (
	"fmt"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/events"
	"github.com/berth/berth/reservation"
)

const (
	maxRuntimeKey = "berth.dev/max-runtime"

	reasonBorrowing      = "Borrowing"
	reasonInvalidRuntime = "InvalidRuntime"
)

// DeclaredRuntime reads how long an object says that it runs at most, or 0. Of a label and an annotation
// the longer counts. A value that cannot be read declares nothing, and is returned as the fault.
func DeclaredRuntime(labels, annotations map[string]string) (seconds int32, fault error) {
	for _, declared := range []map[string]string{labels, annotations} {
		text, found := declared[maxRuntimeKey]
		if !found {
			continue
		}
		value, ok := parseSeconds(text)
		if !ok || value == 0 {
			return 0, fmt.Errorf("%s is %.63q, which is not a positive time such as 90m, or a number of seconds", maxRuntimeKey, text)
		}
		seconds = max(seconds, value)
	}
	return seconds, nil
}

func runtimeOf(p *corev1.Pod) fleet.Runtime {
	declared, _ := DeclaredRuntime(p.Labels, p.Annotations)
	return fleet.Runtime{MaxRuntimeSeconds: ShorterRuntime(declared, SecondsOf(p.Spec.ActiveDeadlineSeconds)), GraceSeconds: SecondsOf(p.Spec.TerminationGracePeriodSeconds)}
}

// SecondsOf reads an optional number of seconds. It is 0 if there is none.
func SecondsOf(seconds *int64) int32 {
	if seconds == nil {
		return 0
	}
	return int32(min(max(0, *seconds), math.MaxInt32))
}

// ShorterRuntime returns the shorter of two runtimes, where 0 stands for none.
func ShorterRuntime(a, b int32) int32 {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

func (s *Source) warnOfInvalidRuntime(p *corev1.Pod, id fleet.ID) {
	if _, fault := DeclaredRuntime(p.Labels, p.Annotations); fault != nil {
		s.warn(id, reasonInvalidRuntime, fault.Error()+". The pod is taken to run without end")
	}
}

// applyDeadlines gives the pods of some Jobs the activeDeadlineSeconds that those now have. It is called with the lock
// held. A deadline counts from the Job's start, so from each pod's own start it errs on the late side.
func (c *cluster) applyDeadlines(owners sets.Set[Owner], touched sets.Set[string]) {
	if len(owners) == 0 {
		return
	}
	for _, old := range c.pods {
		if !owners.Has(old.owner.Value()) {
			continue
		}
		p := old.clone()
		p.running.MaxRuntimeSeconds = ShorterRuntime(p.ownRuntime, c.deadlines[p.owner.Value()])
		c.replacePod(old, p, touched)
	}
}

// withTerms returns a pod's workload with what only the watches know, and what decides whether it may use promised room.
func (s *Source) withTerms(w *fleet.Workload) *fleet.Workload {
	c, hasPromises := s.cluster, s.engine.Latest().HasPromises()
	c.mu.RLock()
	defer c.mu.RUnlock()
	p := c.pods[keyOf(w.ID)]
	runtime, neverBorrows := w.MaxRuntimeSeconds, hasPromises
	if p != nil {
		runtime, neverBorrows = p.running.MaxRuntimeSeconds, hasPromises && c.hasBudget(p)
	}
	if runtime == w.MaxRuntimeSeconds && neverBorrows == w.NeverBorrows {
		return w
	}
	next := *w
	next.MaxRuntimeSeconds, next.NeverBorrows = runtime, neverBorrows
	return &next
}

// hasBudget reports whether a disruption budget selects a pod, and so will protect it once it is ready.
func (c *cluster) hasBudget(p *pod) bool {
	for _, b := range c.budgets[p.running.Namespace] {
		if b.selector.Matches(p.labels) {
			return true
		}
	}
	return false
}

// AnnounceLoan implements [engine.LoanAnnouncer].
func (s *Source) AnnounceLoan(borrower fleet.ID, message string) {
	s.events.Add(events.New("v1", borrower, s.engine.Now(), reasonBorrowing, reasonBorrowing, message))
}

// adoptClaimants takes up the claimants whose slots are lent. The scheduler sees full nodes and no
// victims there, so it never asks berth about them.
func (s *Source) adoptClaimants(view *reservation.View, now time.Time) {
	var found []*pod
	for _, p := range s.cluster.quotas.waitingClaimants() {
		if p.unschedulable && view.Reservation(p.running.ID) == nil && engine.MayRecall(view.Snapshot, p.pending) {
			found = append(found, p)
		}
	}
	found = s.withoutHeldMembers(view.Snapshot, found)
	s.pending.mu.Lock()
	defer s.pending.mu.Unlock()
	for _, p := range found {
		if s.pending.byID[p.running.ID] == nil {
			s.pending.byID[p.running.ID] = &pendingPod{workload: p.pending, offered: []string{}, sampled: true, notedAt: now}
		}
	}
}
