package kube_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/test/internal/harness"
)

func onBind(proxy *harness.Proxy, fault func(*harness.Exchange)) {
	proxy.SetHook(func(e *harness.Exchange) {
		if e.IsBind() {
			fault(e)
		}
	})
}

func failWith(code int32, reason metav1.StatusReason) func(*harness.Exchange) {
	return func(e *harness.Exchange) { e.Fail(code, reason) }
}

func throttle(retryAfterSeconds int) func(*harness.Exchange) {
	return func(e *harness.Exchange) { e.Throttle(retryAfterSeconds) }
}

// inTurn gives each request the next fault, and lets those after the last one through.
func inTurn(faults ...func(*harness.Exchange)) func(*harness.Exchange) {
	var requests atomic.Int32
	return func(e *harness.Exchange) {
		if i := int(requests.Add(1)) - 1; i < len(faults) {
			faults[i](e)
		}
	}
}

func failedBindLeavesNoHold(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=4")
	b, proxy := c.proxiedBerth(t)
	for _, tc := range []struct {
		name  string
		fault func(*harness.Exchange)
		// unknown is set where the bind might still land, and so must be fenced.
		unknown bool
	}{
		{"forbidden", failWith(http.StatusForbidden, metav1.StatusReasonForbidden), false},
		{"not-found", failWith(http.StatusNotFound, metav1.StatusReasonNotFound), false},
		{"conflict", failWith(http.StatusConflict, metav1.StatusReasonConflict), false},
		{"internal-error", failWith(http.StatusInternalServerError, metav1.StatusReasonInternalError), true},
		{"server-timeout", failWith(http.StatusGatewayTimeout, metav1.StatusReasonTimeout), true},
		{"cut", (*harness.Exchange).Drop, true},
		{"throttled-then-forbidden", inTurn(throttle(0), failWith(http.StatusForbidden, metav1.StatusReasonForbidden)), false},
		// A third send would be let through, and bind the pod.
		{"throttled-then-cut", inTurn(throttle(0), (*harness.Exchange).Drop), true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			onBind(proxy, tc.fault)
			pod := c.pod(t, tc.name, "cpu=4")
			if b.bind(t, pod, "n1") == "" {
				t.Fatal("bind succeeded")
			}
			if tc.unknown {
				b.waitHolds(t)
			}
			must(t, b.checkHolds(t))
			must(t, b.checkFree(t, "n1", "cpu=4"))
			if fenced := c.GetPod(t, pod).ResourceVersion != pod.ResourceVersion; fenced != tc.unknown {
				t.Errorf("fenced: %t, want %t", fenced, tc.unknown)
			}

			proxy.SetHook(nil)
			b.wantBound(t, pod, "n1")
			c.RemovePod(t, pod)
			b.waitHolds(t)
			b.waitFree(t, "n1", "cpu=4")
		})
	}
}

func throttledBindKeepsItsHoldAndLands(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=4")
	b, proxy := c.proxiedBerth(t)
	pod, other := c.pod(t, "p", "cpu=3"), c.pod(t, "other", "cpu=3")
	network := newLimbo(proxy)
	intoLimbo := func(e *harness.Exchange) {
		late := &lateBind{make(chan struct{}), make(chan int, 1)}
		network.arrived <- late
		e.Hold(late.release)
	}
	onBind(proxy, inTurn(throttle(1), failWith(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests), intoLimbo))
	began := time.Now()
	third := network.bind(t, b, pod, "n1")
	if waited := time.Since(began); waited < time.Second {
		t.Errorf("the third send came after %s, in spite of a Retry-After of 1 s", waited)
	}
	must(t, b.checkHolds(t, holdOf(pod)))
	b.wantNoRoom(t, other, "n1", "cpu")

	close(third.release)
	c.WaitBound(t, pod)
	b.waitHolds(t)
	must(t, b.checkFree(t, "n1", "cpu=1"))

	// The scheduler hears only of the success.
	onBind(proxy, inTurn(throttle(0), throttle(0)))
	b.wantBound(t, c.pod(t, "small", "cpu=1"), "n1")
}

func bindThrottledUntilTheDeadlineEndsItsHold(t *testing.T, c *cluster) {
	const schedulerTimeout = 5 * time.Second
	c.node(t, "n1", "cpu=4")
	b, proxy := c.proxiedBerth(t)
	pod := c.pod(t, "p", "cpu=4")
	// The second wait is cut short for a last send. A fourth would bind the pod.
	var lastSent atomic.Bool
	onBind(proxy, inTurn(throttle(1), throttle(30), func(e *harness.Exchange) {
		lastSent.Store(true)
		e.Throttle(1)
	}))
	began := time.Now()
	if text := b.bind(t, pod, "n1"); !strings.Contains(text, "too many requests") {
		t.Errorf("bind = %q, want the API server's refusal", text)
	}
	if took := time.Since(began); took >= schedulerTimeout || !lastSent.Load() {
		t.Errorf("bind took %s, and made a last send: %t; want one, within %s", took, lastSent.Load(), schedulerTimeout)
	}
	must(t, b.checkHolds(t))
	must(t, b.checkFree(t, "n1", "cpu=4"))
	if c.GetPod(t, pod).ResourceVersion != pod.ResourceVersion {
		t.Error("the pod was fenced or bound, though every send was refused")
	}
}

func throttledBindEndsWhenTheSchedulerHangsUp(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=4")
	b, proxy := c.proxiedBerth(t)
	pod := c.pod(t, "p", "cpu=4")
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	// A second send would bind the pod.
	onBind(proxy, inTurn(func(e *harness.Exchange) {
		hangUp()
		e.Throttle(3)
	}))
	if _, err := harness.Do(ctx, http.MethodPost, b.URL+"/extender/bind", bindArgs(pod, "n1")); !errors.Is(err, context.Canceled) {
		t.Fatalf("the call ended with %v, want it cancelled", err)
	}
	b.waitHolds(t)
	c.wantNode(t, pod, "")
}

func bindWithLostAnswerStaysCharged(t *testing.T, c *cluster) {
	nodes := c.nodes(t, 2, "cpu=4")
	b, proxy := c.proxiedBerth(t)
	pod, other := c.pod(t, "p", "cpu=3"), c.pod(t, "other", "cpu=3")
	resume := stallPods(t, proxy)
	onBind(proxy, func(e *harness.Exchange) { e.Deliver() })
	if b.bind(t, pod, nodes[0]) == "" {
		t.Fatal("bind succeeded without an answer")
	}
	c.wantNode(t, pod, nodes[0])
	proxy.SetHook(nil)

	// The scheduler tries again elsewhere.
	if b.bind(t, pod, nodes[1]) == "" {
		t.Fatal("a bound pod was bound to another node")
	}
	b.wantNoRoom(t, other, nodes[0], "cpu")

	resume()
	b.waitHolds(t)
	must(t, b.checkFree(t, nodes[0], "cpu=1"))
	must(t, b.checkFree(t, nodes[1], "cpu=4"))
	b.wantBound(t, pod, nodes[0])
}

func timedOutBindIsFenced(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=4")
	b, proxy := c.proxiedBerth(t)
	pod := c.pod(t, "p", "cpu=3")
	network := newLimbo(proxy)
	network.mayFence.Store(true)
	late := network.bind(t, b, pod, "n1")

	b.waitHolds(t)
	proxy.SetHook(nil)
	b.wantBound(t, c.pod(t, "other", "cpu=3"), "n1")
	late.arrive(t, http.StatusConflict)
	c.wantNode(t, pod, "")
}

func overdueHoldStaysWhileItsBindCanLand(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=4")
	b, proxy := c.proxiedBerth(t, "--fence-after", "1s")
	pod, other := c.pod(t, "p", "cpu=3"), c.pod(t, "other", "cpu=3")
	network := newLimbo(proxy)
	late := network.bind(t, b, pod, "n1")
	harness.Eventually(t, func() error {
		if network.fences.Load() < 2 {
			return errors.New("berth has not tried, and tried again, to fence the bind")
		}
		return nil
	})
	b.wantNoRoom(t, other, "n1", "cpu")

	late.arrive(t, http.StatusCreated)
	b.waitHolds(t)
	b.wantNoRoom(t, other, "n1", "cpu")
}

func bindsToOneNodeDoNotWaitForEachOther(t *testing.T, c *cluster) {
	c.node(t, "n1", gpus(2))
	b, proxy := c.proxiedBerth(t)
	// Neither bind gets through until berth has sent both.
	var sent atomic.Int32
	both := make(chan struct{})
	onBind(proxy, func(e *harness.Exchange) {
		if sent.Add(1) == 2 {
			close(both)
		}
		e.Hold(both)
	})
	var calls sync.WaitGroup
	for _, pod := range []*corev1.Pod{c.pod(t, "first", gpus(1)), c.pod(t, "second", gpus(1))} {
		calls.Go(func() {
			resp, err := harness.Do(t.Context(), http.MethodPost, b.URL+"/extender/bind", bindArgs(pod, "n1"))
			var result extenderv1.ExtenderBindingResult
			if err != nil || resp.Status != http.StatusOK || json.Unmarshal(resp.Body, &result) != nil || result.Error != "" {
				t.Errorf("bind of %s: %v, %v", pod.Name, resp, err)
			}
		})
	}
	calls.Wait()
	b.waitHolds(t)
	must(t, b.checkFree(t, "n1", gpus(0)))
}

func bindWorksAheadOfTheWatch(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=4")
	changed := c.pod(t, "changed", "cpu=1")
	b, proxy := c.proxiedBerth(t)
	resume := stallPods(t, proxy)

	unseen := c.pod(t, "unseen", "cpu=2")
	b.wantBound(t, unseen, "n1")
	c.wantNode(t, unseen, "n1")
	changed.Labels = map[string]string{"edited": "yes"}
	_, err := c.Client.CoreV1().Pods(changed.Namespace).Update(t.Context(), changed, metav1.UpdateOptions{})
	must(t, err)
	b.wantBound(t, changed, "n1")
	b.wantNoRoom(t, c.pod(t, "other", "cpu=2"), "n1", "cpu")
	must(t, b.checkHolds(t, holdOf(unseen), holdOf(changed)))

	resume()
	b.waitHolds(t)
	must(t, b.checkFree(t, "n1", "cpu=1"))
}

func recreatedPodOwesNothingToItsNamesake(t *testing.T, c *cluster) {
	nodes := c.nodes(t, 2, "cpu=4")
	old := c.pod(t, "p", "cpu=3")
	b, proxy := c.proxiedBerth(t)
	resume := stallPods(t, proxy)
	network := newLimbo(proxy)
	oldBind := network.bind(t, b, old, nodes[0])
	c.RemovePod(t, old)
	pod := c.pod(t, "p", "cpu=3")

	b.wantNoRoom(t, pod, nodes[0], "cpu")
	newBind := network.bind(t, b, pod, nodes[1])
	must(t, b.checkHolds(t, holdOf(old), holdOf(pod)))

	oldBind.arrive(t, http.StatusConflict)
	resume()
	b.waitHolds(t, holdOf(pod))
	must(t, b.checkFree(t, nodes[0], "cpu=4"))
	must(t, b.checkFree(t, nodes[1], "cpu=1"))
	if b.bind(t, old, nodes[0]) == "" {
		t.Error("a bind for the old UID succeeded")
	}
	newBind.arrive(t, http.StatusCreated)
	b.waitHolds(t)
}

func slotOfAFailedClaimantGoesToTheNext(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=4")
	b, proxy := c.proxiedBerth(t)
	b.reserve(t, slotsFor("team", 1, "cpu=3"))
	first := c.claimant(t, "team", "first", "cpu=3")
	newLimbo(proxy).bind(t, b, first, "n1")
	second := c.claimant(t, "team", "second", "cpu=3")
	b.wantNoRoom(t, second, "n1", "cpu")

	c.RemovePod(t, first)
	b.waitHolds(t, advanceHold("team"))
	proxy.SetHook(nil)
	b.wantNoRoom(t, c.pod(t, "outsider", "cpu=3"), "n1", "cpu")
	b.wantBound(t, second, "n1")
	must(t, b.checkFree(t, "n1", "cpu=1"))
}

func podAndReservationMayShareAName(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=4")
	b, proxy := c.proxiedBerth(t)
	b.reserve(t, slotsFor("twin", 1, "cpu=2"))
	pod := c.pod(t, "twin", "cpu=2")
	late := newLimbo(proxy).bind(t, b, pod, "n1")
	must(t, b.checkHolds(t, advanceHold("twin"), holdOf(pod)))
	must(t, b.checkFree(t, "n1", "cpu=0"))

	b.unreserve(t, "twin")
	must(t, b.checkHolds(t, holdOf(pod)))
	b.reserve(t, slotsFor("twin", 1, "cpu=2"))
	late.arrive(t, http.StatusCreated)
	b.waitHolds(t, advanceHold("twin"))
	must(t, b.checkFree(t, "n1", "cpu=0"))
}

func holdOutlivesItsReplica(t *testing.T, c *cluster) {
	c.node(t, "n1", gpus(4))
	store := harness.StartEtcd(t).URL
	first, proxy := c.proxiedBerth(t, "--etcd-endpoints", store)
	second := c.berth(t, "--etcd-endpoints", store)
	late := newLimbo(proxy).bind(t, first, c.pod(t, "three", gpus(3)), "n1")
	first.Kill()

	if text := second.bind(t, c.pod(t, "two", gpus(2)), "n1"); !strings.Contains(text, gpu) {
		t.Fatalf("bind of 2 answered %q, want a lack of %s", text, gpu)
	}
	second.wantBound(t, c.pod(t, "one", gpus(1)), "n1")
	late.arrive(t, http.StatusCreated)
	second.waitHolds(t)
	must(t, second.checkFree(t, "n1", gpus(0)))
}

func laggingReplicaGivesNoRoomAway(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=4")
	pod, other := c.pod(t, "p", "cpu=3"), c.pod(t, "other", "cpu=3")
	store := harness.StartEtcd(t).URL
	current := c.berth(t, "--etcd-endpoints", store)
	lagging, proxy := c.proxiedBerth(t, "--etcd-endpoints", store)
	resume := stallPods(t, proxy)
	current.wantBound(t, pod, "n1")
	current.waitHolds(t)

	// It has neither the hold nor the bound pod.
	if text, want := lagging.bind(t, other, "n1"), "berth: the source is unavailable"; text != want {
		t.Fatalf("bind = %q, want %q", text, want)
	}
	resume()
	lagging.waitFree(t, "n1", "cpu=1")
	lagging.wantNoRoom(t, other, "n1", "cpu")
}

// The waiting loop rests between passes, so in most rounds the bind is the first to see the room.
func bindDoesNotOvertakeTheQueue(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=2")
	b, pod := c.berth(t), c.pod(t, "low", "cpu=2")
	b.reserve(t, slotsFor("team0", 1, "cpu=2"))
	for i := range 10 {
		next := fmt.Sprintf(`{"workload": {"name": "team%d", "priority": 100, "requests": {"cpu": 2}}, "advance": true, "wait": true}`, i+1)
		b.Call(t, http.MethodPost, "/v1/schedule", next).Want(t, http.StatusOK)
		b.unreserve(t, fmt.Sprint("team", i))
		if text := b.bind(t, pod, "n1"); !strings.Contains(text, "cpu") {
			t.Fatalf("round %d: the bind answered %q, want a lack of cpu", i, text)
		}
		must(t, b.checkHolds(t, advanceHold(fmt.Sprint("team", i+1))))
	}
}
