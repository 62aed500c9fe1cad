package differential_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

const (
	stockScheduler = "stock"
	berthScheduler = "with-berth"
	// marker names a node, and the pod on it, that no scenario uses.
	marker = "marker"
)

// cluster serves all scenarios, with a stock scheduler and one that has berth as its extender.
type cluster struct {
	*harness.APIServer
	berth *openapi.Client
}

func startCluster(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{APIServer: harness.StartAPIServer(t)}
	// The garbage collector would remove the pods whose owner is a DaemonSet that does not exist.
	c.StartControllerManager(t, "--controllers=disruption-controller,deployment-controller,replicaset-controller")
	c.StartKubelet(t)
	c.createClasses(t)
	c.CreateNode(t, harness.Node(marker))
	markerPod := harness.Pod(marker)
	markerPod.Spec.NodeName, markerPod.Labels = marker, map[string]string{appLabel: marker}
	c.CreatePod(t, markerPod)

	c.ApplyShippedRBAC(t)
	harness.StartScheduler(t, harness.SchedulerConfig(t, c.Kubeconfig, stockScheduler, ""))
	return c
}

// startBerth runs a berth, and a scheduler that calls it, until the test ends. Only one may
// run at a time, since each would adopt the pods that the other has rejected.
func (c *cluster) startBerth(t *testing.T, start func(testing.TB, ...string) *harness.Berth) {
	t.Helper()
	berth := start(t, "--source", "kubernetes", "--kubeconfig", c.KubeconfigAs(t, harness.BerthUser))
	c.berth = openapi.NewClient(berth.URL, nil)
	harness.StartScheduler(t, harness.SchedulerConfig(t, c.Kubeconfig, berthScheduler, berth.Address))
}

func (c *cluster) createClasses(t *testing.T) {
	t.Helper()
	for _, class := range []priorityClass{scavenger, low, medium, high, polite} {
		object := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: class.name}, Value: class.priority}
		if class.never {
			object.PreemptionPolicy = new(corev1.PreemptNever)
		}
		_, err := c.Client.SchedulingV1().PriorityClasses().Create(t.Context(), object, metav1.CreateOptions{})
		must(t, err)
	}
	sandbox := &nodev1.RuntimeClass{
		ObjectMeta: metav1.ObjectMeta{Name: runtimeClass}, Handler: runtimeClass, Overhead: &nodev1.Overhead{PodFixed: harness.Resources(overhead)},
	}
	_, err := c.Client.NodeV1().RuntimeClasses().Create(t.Context(), sandbox, metav1.CreateOptions{})
	must(t, err)
}

// waitUntilBerthHasBudgets returns once berth has seen every change to a budget so far. Its API does
// not show their status, but it does show which of them cover a pod. So this adds a budget for the
// marker pod, which reaches berth after all earlier changes, as they share one watch.
func (c *cluster) waitUntilBerthHasBudgets(t *testing.T) {
	t.Helper()
	budgets := c.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault)
	object := budget{apps: []string{marker}}.object()
	object.GenerateName = marker + "-"
	object, err := budgets.Create(t.Context(), object, metav1.CreateOptions{})
	must(t, err)
	harness.Eventually(t, func() error {
		target, err := c.berth.Target(t.Context(), marker)
		if err == nil && (len(target.Running) == 0 || !slices.Contains(target.Running[0].Budgets, object.Name)) {
			return fmt.Errorf("berth has not seen budget %s", object.Name)
		}
		return err
	})
	must(t, budgets.Delete(t.Context(), object.Name, metav1.DeleteOptions{}))
}

// berthEventsOn returns berth's Events on a pod, each as "Reason: message".
func (c *cluster) berthEventsOn(t *testing.T, pod *corev1.Pod) (events []string) {
	t.Helper()
	selector := "source=berth,involvedObject.uid=" + string(pod.UID)
	list, err := c.Client.CoreV1().Events(pod.Namespace).List(t.Context(), metav1.ListOptions{FieldSelector: selector})
	must(t, err)
	for _, event := range list.Items {
		events = append(events, event.Reason+": "+event.Message)
	}
	return events
}
