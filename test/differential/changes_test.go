package differential_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth/berth/test/internal/harness"
)

// runChanges has the cluster change while pods wait, which it never does for a seed. Both schedulers must reach the same end.
func (c *cluster) runChanges(t *testing.T) {
	for _, scheduler := range []string{stockScheduler, berthScheduler} {
		t.Run(scheduler+"/nominated node is deleted", func(t *testing.T) { c.nominatedNodeIsDeleted(t, scheduler) })
		t.Run(scheduler+"/cluster is busy", func(t *testing.T) { c.clusterIsBusy(t, scheduler) })
		t.Run(scheduler+"/Deployment rolls", func(t *testing.T) { c.deploymentRolls(t, scheduler) })
	}
}

func plainNode(name, cpu string) *node {
	return &node{name: name, zone: zones[0], allocatable: []string{cpu, "memory=4Gi", "pods=110"}}
}

func plainPod(name string, class priorityClass, request string) *pod {
	return &pod{name: name, app: name, class: class, requests: []string{request}}
}

func (p *pod) on(n *node) *pod {
	p.node, p.health, p.age = n, ready, time.Hour
	return p
}

func (s *stage) patchPod(t *testing.T, name, patch string) {
	t.Helper()
	_, err := s.Client.CoreV1().Pods(s.name).Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	must(t, err)
}

// The victim on the deleted node never goes, so the pod must preempt again on the other.
func (c *cluster) nominatedNodeIsDeleted(t *testing.T, scheduler string) {
	name := "deleted-" + scheduler
	doomed, other := plainNode(name+"-a", "cpu=2"), plainNode(name+"-b", "cpu=2")
	stuck, second := plainPod("stuck", scavenger, "cpu=2").on(doomed), plainPod("second", low, "cpu=2").on(other)
	s := c.setUp(t, &scenario{name: name, nodes: []*node{doomed, other}, running: []*pod{stuck, second}})
	defer s.tearDown(t)
	s.restore(t)
	s.patchPod(t, s.names[stuck], fmt.Sprintf(`{"metadata":{"annotations":{%q:"true"}}}`, harness.NeverStops))
	s.briefBerth(t)

	object := s.submit(t, plainPod("urgent", high, "cpu=2"), scheduler)
	harness.Eventually(t, func() error {
		if o, _ := s.observe(t, object); len(o.victims) == 0 || c.GetPod(t, object).Status.NominatedNodeName != doomed.name {
			return fmt.Errorf("the pod does not wait on %s: %v", doomed.name, o)
		}
		return nil
	})
	must(t, c.Client.CoreV1().Nodes().Delete(t.Context(), doomed.name, metav1.DeleteOptions{}))

	// A node's deletion alone does not make the scheduler try the pod again, but the end of any pod does.
	harness.Eventually(t, func() error {
		c.RemovePod(t, c.CreatePod(t, plainPod("passing", low, "memory=1Mi").on(other).object(name)))
		if o, _ := s.observe(t, object); o.node != other {
			return fmt.Errorf("the pod has not moved to %s: %v", other.name, o)
		}
		return nil
	})
}

// Any change makes the scheduler try a pod that berth has rejected again. That must not keep berth from preempting for it.
func (c *cluster) clusterIsBusy(t *testing.T, scheduler string) {
	name := "busy-" + scheduler
	n := plainNode(name+"-a", "cpu=2")
	s := c.setUp(t, &scenario{
		name: name, nodes: []*node{n}, running: []*pod{plainPod("victim", low, "cpu=1").on(n)},
		reservation: &reservation{node: n, request: "cpu=1", priority: high.priority},
	})
	defer s.tearDown(t)
	s.restore(t)
	s.briefBerth(t)

	object := s.submit(t, plainPod("urgent", medium, "cpu=1"), scheduler)
	// A pause on a slow machine lets berth through by chance, so this can pass wrongly, but not fail wrongly.
	changes := time.NewTicker(10 * time.Millisecond)
	defer changes.Stop()
	for deadline := time.Now().Add(harness.Patience); c.GetPod(t, object).Spec.NodeName == ""; {
		now := <-changes.C
		if now.After(deadline) {
			t.Fatal("the pod is not bound for as long as the cluster keeps changing")
		}
		patch := fmt.Appendf(nil, `{"metadata":{"labels":{"changed":"%d"}}}`, now.UnixNano())
		_, err := c.Client.CoreV1().Nodes().Patch(t.Context(), n.name, types.MergePatchType, patch, metav1.PatchOptions{})
		must(t, err)
	}
}

// Three replicas fill all but 1 CPU, where one of four pods of a lower priority runs. Each surge pod must
// take that room, by preemption if a waiting pod has got it first.
func (c *cluster) deploymentRolls(t *testing.T, scheduler string) {
	name := "rolling-" + scheduler
	s := c.setUp(t, &scenario{name: name, nodes: []*node{plainNode(name+"-a", "cpu=2"), plainNode(name+"-b", "cpu=2")}})
	defer s.tearDown(t)
	deployments := c.Client.AppsV1().Deployments(name)
	web, filler := s.deployment(plainPod("web", high, "cpu=1"), 3, scheduler), s.deployment(plainPod("filler", low, "cpu=1"), 4, scheduler)
	for _, deployment := range []*appsv1.Deployment{web, filler} {
		_, err := deployments.Create(t.Context(), deployment, metav1.CreateOptions{})
		must(t, err)
	}
	s.waitRunning(t, "", 3, 1)

	for _, version := range []string{"2", "3"} {
		patch := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"labels":{"version":%q}}}}}`, version)
		_, err := deployments.Patch(t.Context(), web.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		must(t, err)
		s.waitRunning(t, version, 3, 1)
	}

	// Nothing collects the ReplicaSets, which would go on making pods.
	must(t, deployments.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	must(t, c.Client.AppsV1().ReplicaSets(name).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}

func (s *stage) deployment(p *pod, replicas int32, scheduler string) *appsv1.Deployment {
	object := p.object(s.name)
	object.Spec.SchedulerName = scheduler
	surge := &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0))}
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: p.name}, Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: selectApps(p.app), Strategy: appsv1.DeploymentStrategy{RollingUpdate: surge},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: object.Labels}, Spec: object.Spec},
	}}
}

// waitRunning waits until just so many pods run of one version of web, and of filler.
func (s *stage) waitRunning(t *testing.T, version string, web, filler int) {
	t.Helper()
	want := append(slices.Repeat([]string{"filler"}, filler), slices.Repeat([]string{"web" + version}, web)...)
	harness.Eventually(t, func() error {
		var running []string
		for _, object := range s.pods(t) {
			if object.Status.Phase == corev1.PodRunning {
				running = append(running, object.Labels[appLabel]+object.Labels["version"])
			}
		}
		slices.Sort(running)
		if !slices.Equal(running, want) {
			return fmt.Errorf("running %v, want %v", running, want)
		}
		return nil
	})
}
