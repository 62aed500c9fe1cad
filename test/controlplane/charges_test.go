package controlplane_test

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

func succeededPodsOfAJobAreFree(s *scenario) {
	c := s.cluster(nodes(3, "cpu=4")...)
	job := s.job("job", 12, "cpu=1").priority("low").start()
	job.finishPods(c, 11)
	s.eventually(job.runs(1), c.summarises("cpu=1"), c.hasFree("cpu=11"))

	undisturbed := job.undisturbed()
	s.deployment("urgent", 4, "cpu=1").priority("high").start()
	must(s, undisturbed())

	job.finishPods(c, 1)
	s.eventually(c.hasFree("cpu=8"))
}

// staysHeld checks that a workload of 4 CPU without pods keeps its room on a cluster of 8, through a new summary.
func (c *cluster) staysHeld() {
	c.s.Helper()
	c.runPod("unrelated", "cpu=1")
	c.s.eventually(c.summarises("cpu=1"), c.hasFree("cpu=3"))
	c.s.throughout(aWhile/2, c.hasFree("cpu=3"))
}

func suspendedJobStaysHeld(s *scenario) {
	c := s.cluster(nodes(1, "cpu=8")...)
	job := s.job("job", 4, "cpu=1")
	job.Spec.Suspend = true
	s.eventually(job.apply().reports(c, "Healthy"))
	c.staysHeld()

	job.patch(`{"spec": {"suspend": false}}`)
	s.eventually(job.runs(4), job.landed, c.hasFree("cpu=3"))
}

func kindThatIsHealthyWithoutPodsStaysHeld(s *scenario) {
	c := s.cluster(nodes(1, "cpu=8")...)
	s.eventually(s.trainer("trainer", 4, "cpu=1").apply().reports(c, "Healthy"))
	c.staysHeld()
}

func statusThatChangesBeforeAnyPodEndsNoHold(s *scenario) {
	c := s.cluster(nodes(1, "cpu=8")...)
	web := s.deployment("web", 4, "cpu=1")
	web.Spec.Paused = true
	s.eventually(web.apply().reports(c, "Unhealthy"))
	web.patch(`{"spec": {"template": {"metadata": {"annotations": {"example.com/revision": "2"}}}}}`)
	s.eventually(web.is("at its second generation", func(b *karmada.Binding) bool { return b.StatusOn(c.Name).Status.ObservedGeneration > 1 }))
	c.staysHeld()

	web.patch(`{"spec": {"paused": false}}`)
	s.eventually(web.runs(4), web.landed, c.hasFree("cpu=3"))
}

// Karmada repeats a failed apply, so the pods can come at any moment.
func failedApplyStaysHeld(s *scenario) {
	c := s.cluster(nodes(1, "cpu=8")...)
	quotas := c.Client.CoreV1().ResourceQuotas(s.namespaces[0])
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "no-deployments"}}
	quota.Spec.Hard = harness.Resources("count/deployments.apps=0")
	_, err := quotas.Create(s.Context(), quota, metav1.CreateOptions{})
	must(s, err)
	s.eventually(func() error {
		stored, err := quotas.Get(s.Context(), quota.Name, metav1.GetOptions{})
		if err == nil && len(stored.Status.Used) == 0 {
			return fmt.Errorf("the quota %s is not in force", quota.Name)
		}
		return err
	})
	web := s.deployment("web", 4, "cpu=1").apply()
	s.eventually(web.is("refused by the member", func(b *karmada.Binding) bool { return b.StatusOn(c.Name).AppliedMessage != "" }), web.reports(c, "Unknown"))
	c.staysHeld()

	must(s, quotas.Delete(s.Context(), quota.Name, metav1.DeleteOptions{}))
	s.eventually(web.runs(4), web.landed, c.hasFree("cpu=3"))
}

// The default models count a node of 4 CPU and 14Gi as 1 CPU.
func modelsDenyNothingThatFits(s *scenario) {
	s.cluster(nodes(10, "cpu=4", "memory=14Gi")...)
	duplicated := s.deployment("duplicated", 1, "cpu=2").divided(karmada.Duplicated()).apply()
	static := s.deployment("static", 1, "cpu=2").divided(karmada.StaticWeight()).apply()
	aggregated := s.deployment("aggregated", 1, "cpu=2").apply()
	s.eventually(duplicated.runs(1), static.runs(1),
		aggregated.is("refused by the scheduler", func(b *karmada.Binding) bool { return b.Scheduled().Reason == "Unschedulable" }))
}
