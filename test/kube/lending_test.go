package kube_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/test/internal/harness"
)

func startingAt(start time.Time) string {
	return fmt.Sprintf(", startTime: %q", start.In(time.FixedZone("", 5*3600+1800)).Format(time.RFC3339))
}

func claimantsTakeLentSlotsBack(t *testing.T, c *liveCluster) {
	c.nodes(t, 2, gpu+"=8")
	_, err := c.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault).Create(t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "guarded"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selectorOf("guarded")},
	}, metav1.CreateOptions{})
	must(t, err)
	b := c.preemptingBerth(t)
	c.applyReservation(t, "share", gpuSlots(16, 1)+", lend: true")
	c.waitReservation(t, "share", "Granted")

	for _, pod := range []*corev1.Pod{
		c.member(t, "opted-out", gpu+"=1", labeled("berth.dev/preemptible", "false")),
		c.member(t, "guarded", gpu+"=1", labeled("app", "guarded")),
	} {
		c.waitEvent(t, pod, "RoomReserved", "which lends only to work")
	}
	c.deployment(t, "batch", 16, gpu+"=1")
	borrowers := c.waitRunning(t, "app=batch", 16)
	c.waitEvent(t, borrowers[0], "Borrowing", "reservation default/share")
	c.waitReservation(t, "share", "Granted claimed=0 idle=16", "lent=16;")

	// The ledger knows the borrowers, and the claimants are seen from the watch.
	b.Restart()
	c.deployment(t, "owner", 3, gpu+"=1", claiming("share"))
	c.waitRunning(t, "app=owner", 3)
	c.waitReservation(t, "share", "Granted claimed=3 idle=13", "lent=13;")
	c.waitEvents(t, "Preempted", 3)
	for _, pod := range c.waitRunning(t, "app=batch", 13) {
		if !slices.ContainsFunc(borrowers, func(old *corev1.Pod) bool { return old.UID == pod.UID }) {
			t.Errorf("%s is new, so more than three borrowers were evicted", pod.Name)
		}
	}

	c.deleteReservation(t, "share")
	b.waitHolds(t)
}

func gangTakesLentSlotsFromAGang(t *testing.T, c *liveCluster) {
	nodes := c.nodes(t, 2, gpu+"=8")
	c.preemptingBerth(t)
	c.applyReservation(t, "share", gpuSlots(1, 8)+", lend: true, duration: 8h")
	c.waitReservation(t, "share", "Granted")
	c.job(t, "batch", 2, 2, gpu+"=8")
	c.wantNodes(t, "batch", nodes...)
	c.waitReservation(t, "share", "lent=1;")

	c.job(t, "owner", 2, 2, gpu+"=4", claiming("share"))
	c.waitGang(t, "owner", 2, 0)
	c.waitRunning(t, "berth.dev/gang=batch", 0)
	c.waitEvents(t, "Preempted", 2)
}

func gangWaitsInItsBooking(t *testing.T, c *liveCluster) {
	c.node(t, "n1", gpu+"=8")
	b := c.preemptingBerth(t)
	c.applyReservation(t, "run", gpuSlots(2, 4)+startingAt(time.Now().Add(-time.Minute))+", duration: 1h")
	c.waitReservation(t, "run", "Active Granted")
	c.job(t, "first", 2, 2, gpu+"=4", claiming("run"))
	c.waitGang(t, "first", 2, 0)
	c.job(t, "second", 2, 2, gpu+"=4", claiming("run"))
	b.waitGathering(t)
}

func bookingIsBorrowedAndStartsOnTime(t *testing.T, c *liveCluster) {
	c.node(t, "n1", gpu+"=8")
	c.preemptingBerth(t)
	start := time.Now().Add(20 * time.Second).Truncate(time.Second)
	c.applyReservation(t, "run", gpuSlots(8, 1)+startingAt(start)+", duration: 1h")
	booked := c.waitReservation(t, "run", "Booked Booked", "Nothing is in the way")
	if !booked.Status.EstimatedStart.Time.Equal(start) || !booked.Status.ExpiresAt.Time.Equal(start.Add(time.Hour)) {
		t.Errorf("it is booked from %v to %v, want an hour from %v", booked.Status.EstimatedStart, booked.Status.ExpiresAt, start)
	}
	c.deployment(t, "batch", 4, gpu+"=1", stoppingIn(2))
	c.waitRunning(t, "app=batch", 4)

	// The next hour is free, and the half hour before it is not.
	c.applyReservation(t, "after", gpuSlots(8, 1)+startingAt(start.Add(time.Hour))+", duration: 1h")
	c.applyReservation(t, "across", gpuSlots(1, 1)+startingAt(start.Add(30*time.Minute))+", duration: 1m")
	c.waitReservation(t, "after", "Booked Booked")
	c.waitReservation(t, "across", "Pending WaitingForRoom", "overlap it in time")
	slow := c.member(t, "slow-to-stop", gpu+"=1", stoppingIn(600))
	c.waitEvent(t, slow, "RoomReserved", "reservation default/run (from "+start.UTC().Format(time.RFC3339))

	c.waitReservation(t, "run", "Active Granted claimed=0 idle=8")
	c.waitEvents(t, "Preempted", 4)
	c.waitEvents(t, "SlotsStranded", 0)
	events, err := c.Client.CoreV1().Events(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=Preempted"})
	must(t, err)
	for _, event := range events.Items {
		if event.FirstTimestamp.Add(2 * time.Second).After(start) {
			t.Errorf("%s was evicted at %v, which is less than its grace period before %v", event.InvolvedObject.Name, event.FirstTimestamp, start)
		}
	}
	c.waitRunning(t, "app=batch", 0)
}

func bookingSaysWhatIsInTheWay(t *testing.T, c *liveCluster) {
	c.node(t, "n1", gpu+"=8")
	c.member(t, "ends", gpu+"=4", boundTo("n1"), labeled("berth.dev/max-runtime", "30m"))
	stays := c.member(t, "stays", gpu+"=4", boundTo("n1"))
	b := c.preemptingBerth(t)
	c.applyReservation(t, "run", gpuSlots(2, 4)+startingAt(time.Now().Add(time.Hour)))
	c.waitReservation(t, "run", "Booked Booked", "In the way of 1 slot, with no declared end before then: Pod default/stays on n1")

	c.applyReservation(t, "far", gpuSlots(1, 1)+startingAt(time.Now().AddDate(2, 0, 0)))
	c.waitReservation(t, "far", "Pending Invalid", "more than 365 days ahead")
	c.applyReservation(t, "past", gpuSlots(1, 1)+startingAt(time.Now().Add(-2*time.Hour))+", duration: 1h")
	c.waitReservation(t, "past", "Expired", "had ended already")

	// A start that berth sleeps through happens at once.
	start := time.Now().Add(4 * time.Second)
	c.applyReservation(t, "run", gpuSlots(1, 4)+startingAt(start))
	c.waitReservation(t, "run", "Booked Booked")
	b.Kill()
	harness.Eventually(t, func() error {
		if left := time.Until(start); left > 0 {
			return fmt.Errorf("the start is %v ahead", left)
		}
		return nil
	})
	b.Restart()
	c.waitReservation(t, "run", "Active SlotsMissing", "still used by", "Pod default/stays on n1")
	c.RemovePod(t, stays)
	c.waitReservation(t, "run", "Active Granted")
	c.waitEvents(t, "Preempted", 0)
}

// The booking is a day ahead, so no timer looks at it again within a minute. Its node has a taint throughout, as most with GPUs do.
func bookingSaysThatItHasLostItsNode(t *testing.T, c *liveCluster) {
	node := harness.Node("n1", gpu+"=8")
	node.Spec.Taints = []corev1.Taint{{Key: gpu, Effect: corev1.TaintEffectNoSchedule}}
	c.CreateNode(t, node)
	setGPUs := func(count int) {
		patch := fmt.Appendf(nil, `{"status": {"allocatable": {%q: "%d"}}}`, gpu, count)
		_, err := c.Client.CoreV1().Nodes().Patch(t.Context(), "n1", types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		must(t, err)
	}
	waitStatus := func(text string) {
		t.Helper()
		began := time.Now()
		c.waitReservation(t, "run", "Booked Booked", text)
		lag := time.Since(began)
		t.Logf("%q after %v", text, lag)
		if lag > 15*time.Second {
			t.Errorf("the status said %q only after %v", text, lag)
		}
	}
	c.preemptingBerth(t)
	c.applyReservation(t, "run", gpuSlots(1, 8)+startingAt(time.Now().Add(24*time.Hour))+fmt.Sprintf(", tolerations: [{key: %s, operator: Exists}]", gpu))
	c.waitReservation(t, "run", "Booked Booked", "Nothing is in the way")

	c.setCordoned(t, "n1", true)
	waitStatus("1 slot on n1 cannot be used: every matching node has a taint")
	c.waitNotice(t, "run", "SlotsStranded", "has a taint")
	c.setCordoned(t, "n1", false)
	waitStatus("Nothing is in the way")

	setGPUs(7)
	waitStatus("1 slot on n1 cannot be used: insufficient capacity")
	c.waitNotice(t, "run", "SlotsStranded", "insufficient capacity")
	setGPUs(8)
	waitStatus("Nothing is in the way")

	c.deleteNode(t, "n1")
	waitStatus("1 slot on n1 cannot be used: it no longer exists")
	c.waitNotice(t, "run", "SlotsStranded", "it no longer exists")
	c.node(t, "n2", gpu+"=8")
	waitStatus("on=n2:1;")
	c.waitNotice(t, "run", "SlotsMoved", "since 1 slot on n1 cannot be used: it no longer exists")
	c.waitEvents(t, "SlotsStranded", 3)
}

func gangGathersWhileSmallJobsKeepComing(t *testing.T, c *liveCluster) {
	c.nodes(t, 3, gpu+"=2")
	b := c.preemptingBerth(t)
	c.deployment(t, "small", 6, gpu+"=1")
	small := c.waitRunning(t, "app=small", 6)
	c.job(t, "large", 2, 2, gpu+"=2")
	b.waitGathering(t)

	// Each pod that ends is replaced at once, and its successor would take the room.
	for _, pod := range small {
		c.RemovePod(t, pod)
	}
	c.waitGang(t, "large", 2, 0)
	c.waitRunning(t, "app=small", 2)
	c.waitEvents(t, "Preempted", 0)
	b.waitHolds(t)
}

func (b *berth) waitGathering(t *testing.T) {
	t.Helper()
	harness.Eventually(t, func() error {
		var list struct{ Items []hold }
		b.Call(t, http.MethodGet, "/v1/reservations", nil).Decode(t, &list)
		if !slices.ContainsFunc(list.Items, func(h hold) bool { return h.Kind == "Gathering" }) {
			return fmt.Errorf("the reservations are %v, want a gathering", list.Items)
		}
		return nil
	})
}

func reservationGathersAndIsBackfilled(t *testing.T, c *liveCluster) {
	c.node(t, "n1", gpu+"=8")
	c.preemptingBerth(t)
	template := templateOf("running", gpu+"=4", nil)
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	_, err := c.Client.BatchV1().Jobs(metav1.NamespaceDefault).Create(t.Context(), &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: "running"}, Spec: batchv1.JobSpec{ActiveDeadlineSeconds: new(int64(7200)), Template: template},
	}, metav1.CreateOptions{})
	must(t, err)
	running := c.waitRunning(t, "app=running", 1)

	c.applyReservation(t, "large", gpuSlots(1, 8))
	waiting := c.waitReservation(t, "large", "Pending WaitingForRoom", "Room is kept for it")
	if want := running[0].Status.StartTime.Add(2*time.Hour + 30*time.Second); waiting.Status.EstimatedStart == nil || !waiting.Status.EstimatedStart.Time.Equal(want) {
		t.Errorf("its estimated start is %v, want %v", waiting.Status.EstimatedStart, want)
	}
	c.waitNotice(t, "large", "StartEstimated", "expected to start by")

	long, unreadable := c.member(t, "long", gpu+"=1", labeled("berth.dev/max-runtime", "3h")), c.member(t, "unreadable", gpu+"=1", labeled("berth.dev/max-runtime", "1d"))
	c.waitEvent(t, long, "RoomReserved", "default/large, which is expected to start at")
	c.waitEvent(t, unreadable, "InvalidRuntime", `berth.dev/max-runtime is "1d"`)
	short := c.member(t, "short", gpu+"=4", labeled("berth.dev/max-runtime", "1h"))
	c.WaitBound(t, short)

	c.finish(t, append(running, short))
	c.waitReservation(t, "large", "Active Granted")
	c.wantNode(t, long, "")
	c.waitEvents(t, "Preempted", 0)
}

func queueEntryGathersWhileSmallJobsKeepComing(t *testing.T, c *liveCluster) {
	c.nodes(t, 3, gpu+"=2")
	b := c.preemptingBerth(t)
	c.deployment(t, "small", 6, gpu+"=1")
	small := c.waitRunning(t, "app=small", 6)
	request := fmt.Sprintf(`{"wait": true, "gather": true, "workload": {"name": "large", "replicas": 2, "requests": {%q: 2}}}`, gpu)
	b.Call(t, http.MethodPost, "/v1/schedule", json.RawMessage(request)).Want(t, http.StatusOK)
	b.waitGathering(t)

	for _, pod := range small {
		c.RemovePod(t, pod)
	}
	c.waitRunning(t, "app=small", 2)
	b.waitHolds(t, advanceHold("large"))
	c.waitEvents(t, "Preempted", 0)
}
