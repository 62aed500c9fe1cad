package kube_test

import (
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth/berth/test/internal/harness"
)

// A Job that allows no failure would end if it took the deletion of its pod for one.
func TestJobOutlivesAPreemptionBeyondItsBudget(t *testing.T) {
	harness.Long(t)
	api := harness.StartCluster(t).APIServer
	api.ApplyShippedRBAC(t)
	c := &cluster{api}
	c.node(t, "n1", "cpu=2")
	b := c.preemptingBerth(t, "--violate-budgets")

	labels := map[string]string{"app": "train"}
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: harness.Pod("", "cpu=1").Spec}
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	jobs, budgets := c.Client.BatchV1().Jobs(metav1.NamespaceDefault), c.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault)
	_, err := jobs.Create(t.Context(), &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: "train"},
		Spec: batchv1.JobSpec{Template: template, BackoffLimit: new(int32(0)), PodFailurePolicy: &batchv1.PodFailurePolicy{
			Rules: []batchv1.PodFailurePolicyRule{{
				Action:          batchv1.PodFailurePolicyActionIgnore,
				OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
			}},
		}},
	}, metav1.CreateOptions{})
	must(t, err)
	_, err = budgets.Create(t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "train"},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: labels}},
	}, metav1.CreateOptions{})
	must(t, err)
	harness.Eventually(t, func() error {
		budget, err := budgets.Get(t.Context(), "train", metav1.GetOptions{})
		if err == nil && budget.Status.CurrentHealthy != 1 {
			return fmt.Errorf("the Job's pod is not ready: %+v", budget.Status)
		}
		return err
	})

	// The reservation makes it berth that removes the pod, and not the scheduler.
	b.reserveAbove(t, "team", "cpu=1", "n1")
	urgent := c.urgent(t, "urgent", "cpu=1")
	c.WaitBound(t, urgent)
	c.RemovePod(t, urgent)
	harness.Eventually(t, func() error {
		job, err := jobs.Get(t.Context(), "train", metav1.GetOptions{})
		must(t, err)
		if job.Status.Failed > 0 {
			t.Fatalf("the Job counts a failure: %+v", job.Status)
		}
		pods, err := c.Client.CoreV1().Pods(job.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app=train", FieldSelector: "status.phase=Running"})
		if err == nil && len(pods.Items) != 1 {
			return fmt.Errorf("the Job's pod has not been replaced: %+v", job.Status)
		}
		return err
	})
}
