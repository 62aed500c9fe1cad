package kube_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/internal/apis/v1alpha1"
	"github.com/berth/berth/test/internal/harness"
)

var (
	reservationSeed   = flag.Uint64("reservation-seed", 1, "the seed of the run of events that befall reservations")
	reservationEvents = flag.Int("reservation-events", 20, "how many events that run has")
)

const gpusPerUpsetNode = 4

// upsets is a cluster on which things go wrong in a seeded order.
type upsets struct {
	*liveCluster
	random *rand.Rand
	berth  *berth
	// nodeNames exist now, and serial makes names that have not been used.
	nodeNames []string
	serial    int
}

// upsetReservations each have a Deployment of claimants. Together they ask for 14 of the 24 GPUs.
var upsetReservations = []struct {
	name                   string
	slots, gpus, claimants int
}{{"full", 4, 1, 4}, {"half", 3, 2, 1}, {"idle", 1, 4, 0}}

func seededEventsLeaveReservationsWhole(t *testing.T, c *liveCluster) {
	u := &upsets{liveCluster: c, random: rand.New(rand.NewPCG(*reservationSeed, 0))}
	for range 6 {
		u.addNode(t)
	}
	u.berth = c.preemptingBerth(t)
	for _, r := range upsetReservations {
		c.applyReservation(t, r.name, gpuSlots(r.slots, r.gpus))
		c.waitReservation(t, r.name, "Granted")
		c.deployment(t, r.name, int32(r.claimants), fmt.Sprint(gpu, "=", r.gpus), claiming(r.name))
	}
	events := []func(*testing.T) string{u.cordon, u.drain, u.uncordonAll, u.replaceNode, u.rollOut, u.preempt, u.endPreemptors, u.restart}
	for i := range *reservationEvents {
		t.Logf("seed %d, event %d: %s", *reservationSeed, i, events[u.random.IntN(len(events))](t))
		// Half of the events come while berth is still busy with the one before.
		if u.random.IntN(2) == 0 {
			harness.Eventually(t, func() error { return u.checkWholeOrSaysWhy(t) })
		}
	}
	harness.Eventually(t, func() error { return u.checkWholeOrSaysWhy(t) })

	u.uncordonAll(t)
	u.endPreemptors(t)
	for _, r := range upsetReservations {
		c.waitRunning(t, "app="+r.name, r.claimants)
	}
	// Small slots can end up spread over all nodes, and berth evicts no claimant to make a whole node free.
	u.addNode(t)
	for _, r := range upsetReservations {
		c.waitReservation(t, r.name, fmt.Sprintf("Granted claimed=%d idle=%d", r.claimants, r.slots-r.claimants))
	}
}

// checkWholeOrSaysWhy compares each status with the nodes and pods, which it reads for itself.
func (u *upsets) checkWholeOrSaysWhy(t *testing.T) error {
	nodes, err := u.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	must(t, err)
	// free is what neither a pod nor an idle slot has. claimants counts them by reservation and node.
	free, open, claimants := map[string]int{}, map[string]bool{}, map[[2]string]int{}
	for _, node := range nodes.Items {
		free[node.Name], open[node.Name] = gpusPerUpsetNode, !node.Spec.Unschedulable
	}
	for _, pod := range u.podsOf(t, "") {
		if request := pod.Spec.Containers[0].Resources.Requests[gpu]; pod.Spec.NodeName != "" && pod.Status.Phase != corev1.PodFailed {
			free[pod.Spec.NodeName] -= int(request.Value())
			claimants[[2]string{pod.Labels["berth.dev/reservation"], pod.Spec.NodeName}]++
		}
	}
	objects := make([]v1alpha1.Reservation, len(upsetReservations))
	usable := make([]int, len(objects))
	for i, r := range upsetReservations {
		objects[i] = u.getReservation(t, r.name)
		for _, a := range objects[i].Status.Assignments {
			claimed := min(int(a.Replicas), claimants[[2]string{r.name, a.Target}])
			idle := int(a.Replicas) - claimed
			// A slot that a preemptor has taken a part of keeps the rest.
			fitting := min(idle, max(0, free[a.Target])/r.gpus)
			free[a.Target] -= idle * r.gpus
			usable[i] += claimed
			if open[a.Target] {
				usable[i] += fitting
			}
		}
	}
	for i, r := range upsetReservations {
		summary := summaryOf(&objects[i])
		hasRoom := slices.ContainsFunc(u.nodeNames, func(node string) bool { return open[node] && free[node] >= r.gpus })
		switch {
		case strings.Contains(summary, "Granted") && usable[i] == r.slots:
		case strings.Contains(summary, "SlotsMissing") && !hasRoom:
		default:
			return fmt.Errorf("%s is %q, with %d usable slots; the free GPUs are %v, and the open nodes %v", r.name, summary, usable[i], free, open)
		}
	}
	return nil
}

func (u *upsets) anyNode() string { return u.nodeNames[u.random.IntN(len(u.nodeNames))] }

func (u *upsets) addNode(t *testing.T) {
	u.serial++
	name := fmt.Sprint("n", u.serial)
	u.node(t, name, fmt.Sprint(gpu, "=", gpusPerUpsetNode))
	u.nodeNames = append(u.nodeNames, name)
}

func (u *upsets) removePods(t *testing.T, options metav1.ListOptions, how metav1.DeleteOptions) {
	if err := u.Client.CoreV1().Pods(metav1.NamespaceDefault).DeleteCollection(t.Context(), how, options); !apierrors.IsNotFound(err) {
		must(t, err)
	}
}

func (u *upsets) cordon(t *testing.T) string {
	node := u.anyNode()
	u.setCordoned(t, node, true)
	return "cordon " + node
}

func (u *upsets) drain(t *testing.T) string {
	node := u.anyNode()
	u.setCordoned(t, node, true)
	u.removePods(t, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node}, metav1.DeleteOptions{})
	return "drain " + node
}

func (u *upsets) uncordonAll(t *testing.T) string {
	for _, node := range u.nodeNames {
		u.setCordoned(t, node, false)
	}
	return "uncordon all"
}

// replaceNode removes the pods of the deleted nodes itself, which the garbage collector would do only after a minute.
func (u *upsets) replaceNode(t *testing.T) string {
	node := u.anyNode()
	u.nodeNames = slices.DeleteFunc(u.nodeNames, func(name string) bool { return name == node })
	u.deleteNode(t, node)
	harness.Eventually(t, func() error {
		if answer := u.berth.Call(t, http.MethodGet, "/v1/targets/"+node, nil); answer.Status != http.StatusNotFound {
			return fmt.Errorf("berth still has %s", node)
		}
		return nil
	})
	u.removePods(t, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node}, *metav1.NewDeleteOptions(0))
	u.addNode(t)
	return "replace " + node
}

func (u *upsets) rollOut(t *testing.T) string {
	u.serial++
	name := upsetReservations[u.random.IntN(2)].name
	u.roll(t, name, u.serial)
	return "roll " + name
}

func (u *upsets) preempt(t *testing.T) string {
	u.serial++
	node, request := u.anyNode(), fmt.Sprint(gpu, "=", 1+u.random.IntN(gpusPerUpsetNode))
	u.urgent(t, fmt.Sprint("urgent-", u.serial), request, labeled("app", "urgent"), only(node))
	return "preempt " + request + " on " + node
}

func (u *upsets) endPreemptors(t *testing.T) string {
	u.removePods(t, metav1.ListOptions{LabelSelector: "app=urgent"}, metav1.DeleteOptions{})
	return "end the preemptors"
}

func (u *upsets) restart(*testing.T) string {
	u.berth.Restart()
	return "kill and restart berth"
}
