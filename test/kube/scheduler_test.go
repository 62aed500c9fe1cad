package kube_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/test/internal/harness"
)

// TestScheduler has unmodified kube-schedulers call berth. Left alone, one tries a
// rejected pod again after 5 minutes, so a pod that is bound within a test was woken.
func TestScheduler(t *testing.T) {
	runScenarios(t,
		twoSchedulersNeverOverCommit,
		advanceReservationAdmitsOnlyItsOwn,
		rejectedPodRestsUntilTheHoldEnds,
		roomOutsideTheSampleIsReached,
		roomIsKeptForPodsThatWait,
		eachConfigurationAsksOnlyWhatItNeeds,
	)
}

func unschedulable(pod *corev1.Pod) (message string, is bool) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			return c.Message, true
		}
	}
	return "", false
}

// waitRejected waits until the scheduler has given a pod up because of berth.
func (c *cluster) waitRejected(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	harness.Eventually(t, func() error {
		pod = c.GetPod(t, pod)
		if message, _ := unschedulable(pod); !strings.Contains(message, "berth: insufficient cpu") {
			return fmt.Errorf("pod %s is not rejected: node %q, %+v", pod.Name, pod.Spec.NodeName, pod.Status.Conditions)
		}
		return nil
	})
}

func twoSchedulersNeverOverCommit(t *testing.T, c *cluster) {
	nodes, b := c.nodes(t, 20, "cpu=4"), c.berth(t)
	schedulers := []string{"first", "second"}
	for i := range 160 {
		pod := harness.Pod(fmt.Sprint("p", i), "cpu=1")
		pod.Spec.SchedulerName = schedulers[i%2]
		c.CreatePod(t, pod)
	}
	var configs []string
	for _, name := range schedulers {
		configs = append(configs, harness.SchedulerConfig(t, c.Kubeconfig, name, b.Address))
	}
	harness.StartSchedulers(t, configs...)

	var perNode map[string]int
	harness.Eventually(t, func() error {
		pods, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
		must(t, err)
		perNode = map[string]int{}
		var bound, undecided int
		for i := range pods.Items {
			if node := pods.Items[i].Spec.NodeName; node != "" {
				bound++
				perNode[node]++
			} else if _, is := unschedulable(&pods.Items[i]); !is {
				undecided++
			}
		}
		if bound < 80 || undecided > 0 {
			return fmt.Errorf("%d pods are bound and %d undecided", bound, undecided)
		}
		return nil
	})
	for _, node := range nodes {
		if perNode[node] != 4 {
			t.Errorf("%s has %d pods, want 4", node, perNode[node])
		}
	}
	b.waitHolds(t)
}

func advanceReservationAdmitsOnlyItsOwn(t *testing.T, c *cluster) {
	nodes, b := c.nodes(t, 2, "cpu=4"), c.berth(t)
	b.reserve(t, slotsFor("team", 2, "cpu=3"))
	c.scheduler(t, corev1.DefaultSchedulerName, b)

	outsider := c.pod(t, "outsider", "cpu=2")
	c.waitRejected(t, outsider)
	first, second := c.claimant(t, "team", "first", "cpu=3"), c.claimant(t, "team", "second", "cpu=3")
	node := c.WaitBound(t, first)
	if c.WaitBound(t, second) == node {
		t.Fatalf("both claimants are on %s", node)
	}
	b.waitHolds(t, advanceHold("team"))
	for _, node := range nodes {
		must(t, b.checkFree(t, node, "cpu=1"))
	}

	// A slot that falls empty is still the team's.
	c.RemovePod(t, first)
	if got := c.WaitBound(t, c.claimant(t, "team", "third", "cpu=3")); got != node {
		t.Errorf("the third claimant is on %s, want %s", got, node)
	}
	c.WaitBound(t, c.pod(t, "small", "cpu=1"))
	c.wantNode(t, outsider, "")
}

func rejectedPodRestsUntilTheHoldEnds(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=4")
	b := c.berth(t)
	c.scheduler(t, corev1.DefaultSchedulerName, b)
	shorten := func(t *testing.T) {
		brief := slotsFor("team", 1, "cpu=4")
		brief.TTLSeconds = 1
		b.reserve(t, brief)
	}
	for _, tc := range []struct {
		name    string
		endHold func(*testing.T)
	}{
		{"released", func(t *testing.T) { b.unreserve(t, "team") }},
		{"expired", func(t *testing.T) {
			before := b.calls(t, "filter")
			shorten(t)
			b.waitHolds(t)
			// A hot loop makes about 100 calls in that second.
			if after := b.calls(t, "filter"); before == 0 || after-before > 5 {
				t.Errorf("filter calls went from %d to %d while the pod waited", before, after)
			}
		}},
		{"released-after-restart", func(t *testing.T) { b.Restart(); b.unreserve(t, "team") }},
		{"expired-over-restart", func(t *testing.T) { shorten(t); b.Restart(); b.waitHolds(t) }},
	} {
		// No subtests: berth restarts on this test's goroutine.
		b.reserve(t, slotsFor("team", 1, "cpu=4"))
		pod := c.pod(t, tc.name, "cpu=4")
		c.waitRejected(t, pod)
		tc.endHold(t)
		c.WaitBound(t, pod)
		c.RemovePod(t, pod)
		b.waitHolds(t)
		b.waitFree(t, "n1", "cpu=4")
	}
}

// withSmallSample has a scheduler offer 100 nodes at a time, the fewest that it will.
func withSmallSample(t *testing.T, configFile string) string {
	t.Helper()
	config, err := os.ReadFile(configFile)
	must(t, err)
	must(t, os.WriteFile(configFile, append(config, "percentageOfNodesToScore: 1\n"...), 0o600))
	return configFile
}

// The scheduler goes through the nodes roughly in order, and its two tries end far from the last.
func roomOutsideTheSampleIsReached(t *testing.T, c *cluster) {
	const count = 350
	nodes, b := c.nodes(t, count, "cpu=1"), c.berth(t)
	slot, free := nodes[count-1], nodes[count-2]
	b.reserve(t, slotsFor("team", 1, "cpu=1", slot))
	b.reserve(t, slotsFor("others", count-2, "cpu=1", nodes[:count-2]...))
	for _, tc := range []struct {
		pod  *corev1.Pod
		node string
	}{{harness.Pod("claimant", "cpu=1"), slot}, {harness.Pod("ordinary", "cpu=1"), free}} {
		// A new scheduler starts at the first node, far from the room.
		scheduler := harness.StartScheduler(t, withSmallSample(t, harness.SchedulerConfig(t, c.Kubeconfig, tc.pod.Name, b.Address)))
		tc.pod.Spec.SchedulerName = tc.pod.Name
		if tc.node == slot {
			tc.pod.Labels = map[string]string{"berth.dev/reservation": "team"}
		}
		pod := c.CreatePod(t, tc.pod)
		if node := c.WaitBound(t, pod); node != tc.node {
			t.Errorf("pod %s is on %s, want %s", pod.Name, node, tc.node)
		}
		if c.GetPod(t, pod).Annotations["berth.dev/woken"] == "" {
			t.Errorf("the scheduler found room for %s by itself, so it was within the sample", pod.Name)
		}
		scheduler.Kill()
	}
}
