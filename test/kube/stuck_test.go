package kube_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/test/internal/harness"
)

// TestStuckVictims has victims that never finish terminating, since no kubelet runs.
func TestStuckVictims(t *testing.T) {
	harness.Long(t)
	runScenarios(t, schedulerIsAskedAgainAfterARestart, berthMovesItsOwnNomination)
}

func briefGrace(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(1)) }

func (c *cluster) wantMove(t *testing.T, pod, stuck, second *corev1.Pod) {
	t.Helper()
	c.waitLeaving(t, stuck, second)
	c.waitEvent(t, pod, "VictimStuck", "after their grace period: default/"+stuck.Name)
	c.RemovePod(t, second)
	if node := c.WaitBound(t, pod); node != second.Spec.NodeName {
		t.Errorf("pod %s is on %s, want %s", pod.Name, node, second.Spec.NodeName)
	}
}

func schedulerIsAskedAgainAfterARestart(t *testing.T, c *cluster) {
	c.node(t, "a", "cpu=1")
	c.node(t, "b", "cpu=1")
	stuck, second := c.running(t, "a", "first", "cpu=1", aged(0), briefGrace), c.running(t, "b", "second", "cpu=1")
	b := c.preemptingBerth(t, "--hold-ttl", "3s")
	pod := c.urgent(t, "urgent", "cpu=1")
	c.waitLeaving(t, stuck)
	b.Restart()
	c.wantMove(t, pod, stuck, second)
}

func berthMovesItsOwnNomination(t *testing.T, c *cluster) {
	c.node(t, "a", "cpu=2")
	c.node(t, "b", "cpu=2")
	stuck, second := c.running(t, "a", "first", "cpu=1", aged(0), briefGrace), c.running(t, "b", "second", "cpu=1")
	b := c.preemptingBerth(t, "--hold-ttl", "2s")
	b.reserveAbove(t, "on-a", "cpu=1", "a")
	b.reserveAbove(t, "on-b", "cpu=1", "b")
	c.wantMove(t, c.urgent(t, "urgent", "cpu=1"), stuck, second)
}
