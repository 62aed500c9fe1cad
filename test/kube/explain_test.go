package kube_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

func pendingPodIsExplained(t *testing.T, c *cluster) {
	c.node(t, "n", "cpu=4")
	c.pod(t, "waiting", "cpu=2")
	b := c.berth(t)
	b.reserve(t, slotsFor("train", 3, "cpu=1", "n"))

	x, err := openapi.NewClient(b.URL, nil).Explain(t.Context(), openapi.ExplainRequest{Pending: &openapi.ID{Name: "waiting"}})
	if err != nil {
		t.Fatal(err)
	}
	refused := x.Refusals[0].Targets[0]
	if got, want := fmt.Sprint(x.Workload.Kind, " ", refused.Missing, " ", refused.HeldBy[0].Name), "Pod cpu=1 train"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// waitPrinted waits until a command against the server prints all the parts.
func (b *berth) waitPrinted(t *testing.T, command string, parts ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		exit := harness.RunBerth(t, append(strings.Fields(command), "--server", b.URL)...)
		printed := strings.Join(strings.Fields(exit.Output), " ")
		for _, part := range parts {
			if !strings.Contains(printed, part) {
				return fmt.Errorf("berth %s prints %q, want %q in it", command, printed, part)
			}
		}
		return nil
	})
}

func podsThatFitAreToldWhatTheyWaitFor(t *testing.T, c *cluster) {
	c.node(t, "n", "cpu=4")
	c.podOn(t, "n", "running", "cpu=1")
	create := func(name, request string, change trait) {
		pod := harness.Pod(name, request)
		change(pod)
		_, err := c.Client.CoreV1().Pods(corev1.NamespaceDefault).Create(t.Context(), pod, metav1.CreateOptions{})
		must(t, err)
	}
	create("early", "cpu=1", gangOf("slow", 2))
	create("small", "cpu=1", gangOf("mixed", 2))
	create("large", "cpu=4", gangOf("mixed", 2))
	create("gated", "cpu=1", func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/later"}} })
	b := c.berth(t)

	b.waitPrinted(t, "explain pod/early", "Pod default/early waits: its gang slow has 1 of its 2 members")
	b.waitPrinted(t, "explain gang/slow", "its gang slow has 1 of its 2 members")
	b.waitPrinted(t, "explain pods/small", "waits: its gang mixed waits until there is room for all of")
	b.waitPrinted(t, "explain large", "does not fit", "default/running (1 Running: cpu=1)")
	b.waitPrinted(t, "explain default/gated", "waits: it has a scheduling gate")
	b.waitPrinted(t, "explain running", "Pod default/running is not waiting; it runs on n")
}

func pendingObjectIsExplained(t *testing.T, c *liveCluster) {
	c.node(t, "n1", gpu+"=8")
	b := c.preemptingBerth(t)
	c.applyReservation(t, "first", gpuSlots(1, 8))
	c.waitReservation(t, "first", "Granted")
	c.applyReservation(t, "second", gpuSlots(1, 8))
	c.applyReservation(t, "unclassed", gpuSlots(1, 1)+", priorityClassName: absent")

	c.waitReservation(t, "second", "Pending WaitingForRoom", "On n1, what is missing is held by default/first ("+gpu+"=8)")
	b.waitPrinted(t, "explain reservation/second", "does not fit", "number 1 in the queue", "default/first (1 Confirmed: "+gpu+"=8)")
	b.waitPrinted(t, "explain unclassed", `waits: it cannot ask for room (PriorityClassNotFound): PriorityClass "absent"`)
	b.waitPrinted(t, "get queue -o wide", "second 1 0", "unclassed 2 0", "Reservation")
	b.waitPrinted(t, "release second", "delete it with kubectl")
}
