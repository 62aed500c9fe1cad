package harness

import (
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestControllersAndKubelet(t *testing.T) {
	Long(t)
	c := StartCluster(t)
	StartScheduler(t, SchedulerConfig(t, c.Kubeconfig, "default-scheduler", ""))
	c.CreateNode(t, Node("a", "cpu=4"))
	c.CreateNode(t, Node("b", "cpu=4"))
	for name, scenario := range map[string]func(*testing.T, *Cluster, string){
		"job": jobCountsItsPods, "deployment": budgetGuardsADeployment, "daemonset": daemonSetCoversTheNodes,
		"quota": quotaIsCharged, "annotations": annotationsSteerTheKubelet,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.CreateNamespace(t, name)
			scenario(t, c, name)
		})
	}
}

var appSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "app"}}

func appTemplate() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: appSelector.MatchLabels}, Spec: Pod("").Spec}
}

// waitPods waits until the namespace has just n pods in that phase, and returns them.
func waitPods(t *testing.T, c *Cluster, namespace string, phase corev1.PodPhase, n int) (pods []corev1.Pod) {
	t.Helper()
	Eventually(t, func() error {
		list, err := c.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase=" + string(phase)})
		must(t, err)
		pods = list.Items
		return wantCount(string(phase)+" pods", len(pods), n)
	})
	return pods
}

func wantCount[N int | int32](what string, got, want N) error {
	if got != want {
		return fmt.Errorf("%d %s, want %d", got, what, want)
	}
	return nil
}

func jobCountsItsPods(t *testing.T, c *Cluster, namespace string) {
	jobs := c.Client.BatchV1().Jobs(namespace)
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Spec: batchv1.JobSpec{
		Parallelism: new(int32(2)), Template: appTemplate(), PodReplacementPolicy: new(batchv1.Failed),
	}}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	_, err := jobs.Create(t.Context(), job, metav1.CreateOptions{})
	must(t, err)

	pods := waitPods(t, c, namespace, corev1.PodRunning, 2)
	c.Kubelet.Finish(t, &pods[0], corev1.PodSucceeded)
	must(t, c.Client.CoreV1().Pods(namespace).Delete(t.Context(), pods[1].Name, metav1.DeleteOptions{}))
	Eventually(t, func() error {
		job, err := jobs.Get(t.Context(), "app", metav1.GetOptions{})
		must(t, err)
		if job.Status.Succeeded != 1 || job.Status.Failed != 1 {
			return fmt.Errorf("the Job has %+v, want one pod succeeded and one failed", job.Status)
		}
		return nil
	})
	waitPods(t, c, namespace, corev1.PodFailed, 0)
}

func budgetGuardsADeployment(t *testing.T, c *Cluster, namespace string) {
	meta := metav1.ObjectMeta{Name: "app"}
	deployment := &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: new(int32(2)), Selector: appSelector, Template: appTemplate()}}
	_, err := c.Client.AppsV1().Deployments(namespace).Create(t.Context(), deployment, metav1.CreateOptions{})
	must(t, err)
	budgets := c.Client.PolicyV1().PodDisruptionBudgets(namespace)
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{Selector: appSelector, MinAvailable: new(intstr.FromInt32(2))}}
	_, err = budgets.Create(t.Context(), budget, metav1.CreateOptions{})
	must(t, err)
	Eventually(t, func() error {
		budget, err := budgets.Get(t.Context(), "app", metav1.GetOptions{})
		must(t, err)
		return wantCount("healthy pods", budget.Status.CurrentHealthy, 2)
	})

	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: waitPods(t, c, namespace, corev1.PodRunning, 2)[0].Name}}
	if err := c.Client.CoreV1().Pods(namespace).EvictV1(t.Context(), eviction); !apierrors.IsTooManyRequests(err) {
		t.Errorf("got %v, want the budget to refuse the eviction", err)
	}
	must(t, c.Client.AppsV1().Deployments(namespace).Delete(t.Context(), "app", metav1.DeleteOptions{}))
	waitPods(t, c, namespace, corev1.PodRunning, 0)
}

func daemonSetCoversTheNodes(t *testing.T, c *Cluster, namespace string) {
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Spec: appsv1.DaemonSetSpec{Selector: appSelector, Template: appTemplate()}}
	_, err := c.Client.AppsV1().DaemonSets(namespace).Create(t.Context(), set, metav1.CreateOptions{})
	must(t, err)
	if pods := waitPods(t, c, namespace, corev1.PodRunning, 2); pods[0].Spec.NodeName == pods[1].Spec.NodeName {
		t.Errorf("both pods run on %s", pods[0].Spec.NodeName)
	}
}

func quotaIsCharged(t *testing.T, c *Cluster, namespace string) {
	quotas := c.Client.CoreV1().ResourceQuotas(namespace)
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Spec: corev1.ResourceQuotaSpec{Hard: Resources("requests.cpu=1")}}
	_, err := quotas.Create(t.Context(), quota, metav1.CreateOptions{})
	must(t, err)
	create := func(name, request string, dryRun ...string) error {
		pod := Pod(name, request)
		pod.Namespace = namespace
		_, err := c.Client.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: dryRun})
		return err
	}

	// A quota has no effect until its controller has written its status.
	Eventually(t, func() error {
		if !apierrors.IsForbidden(create("large", "cpu=2", metav1.DryRunAll)) {
			return errors.New("the quota does not refuse a pod that exceeds it")
		}
		return nil
	})
	must(t, create("first", "cpu=1"))
	first := &waitPods(t, c, namespace, corev1.PodRunning, 1)[0]
	if err := create("second", "cpu=1"); !apierrors.IsForbidden(err) {
		t.Fatalf("got %v, want the quota to refuse a second pod", err)
	}
	c.Kubelet.Finish(t, first, corev1.PodSucceeded)
	Eventually(t, func() error { return create("second", "cpu=1") })
}

func annotationsSteerTheKubelet(t *testing.T, c *Cluster, namespace string) {
	pods := c.Client.CoreV1().Pods(namespace)
	start := func(name, annotation, value string, want corev1.PodPhase) *corev1.Pod {
		pod := Pod(name)
		pod.Namespace, pod.Annotations = namespace, map[string]string{annotation: value}
		c.CreatePod(t, pod)
		Eventually(t, func() error {
			pod = c.GetPod(t, pod)
			if pod.Status.StartTime == nil || pod.Status.Phase != want {
				return fmt.Errorf("%s has %+v, want it %s", name, pod.Status, want)
			}
			return nil
		})
		return pod
	}
	start("pending", StaysPending, "true", corev1.PodPending)
	start("succeeds", SucceedsAfter, "1s", corev1.PodSucceeded)
	start("fails", FailsAfter, "0s", corev1.PodFailed)
	if old := start("old", StartedAt, "2020-01-02T03:04:05Z", corev1.PodRunning); old.Status.StartTime.Year() != 2020 {
		t.Errorf("started at %v, want 2020", old.Status.StartTime)
	}
	if unready := start("unready", Unready, "true", corev1.PodRunning); unready.Status.ContainerStatuses[0].Ready {
		t.Error("the unready pod is ready")
	}

	stuck := start("stuck", NeverStops, "true", corev1.PodRunning)
	must(t, pods.Delete(t.Context(), "stuck", metav1.DeleteOptions{}))
	must(t, pods.Delete(t.Context(), "old", metav1.DeleteOptions{}))
	waitPods(t, c, namespace, corev1.PodRunning, 2)
	if phase := c.GetPod(t, stuck).Status.Phase; phase != corev1.PodRunning {
		t.Errorf("the pod that never stops is %s", phase)
	}
	_, err := pods.Patch(t.Context(), "stuck", types.MergePatchType, []byte(`{"metadata":{"annotations":null}}`), metav1.PatchOptions{})
	must(t, err)
	waitPods(t, c, namespace, corev1.PodRunning, 1)
}
