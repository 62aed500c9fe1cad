package kube_test

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/test/internal/harness"
)

// listedGPU is among the devices that the shipped configurations name.
const listedGPU = "nvidia.com/gpu"

func (c *cluster) schedulerFrom(t *testing.T, file string, b *berth) {
	t.Helper()
	harness.StartScheduler(t, harness.WriteSchedulerConfig(t, harness.ReadSchedulerConfig(t, file), c.Kubeconfig, corev1.DefaultSchedulerName, b.Address))
}

func (c *cluster) gpuNodes(t *testing.T, n int) []string {
	t.Helper()
	return c.nodes(t, n, "cpu=16", listedGPU+"=8")
}

// The scheduler spreads the pods of a Deployment harder than bare ones.
func smallPodsFillWholeNodes(t *testing.T, c *liveCluster) {
	c.gpuNodes(t, 8)
	b := c.berth(t)
	c.scheduler(t, corev1.DefaultSchedulerName, b)
	harness.StartScheduler(t, harness.SchedulerConfig(t, c.Kubeconfig, "alone", ""))
	withCPU := func(p *corev1.Pod) { p.Spec.Containers[0] = harness.Container("app", "cpu=2", listedGPU+"=1") }

	c.deployment(t, "packed", 16, listedGPU+"=1", withCPU)
	if nodes := slices.Compact(nodesOf(c.waitRunning(t, "app=packed", 16))); len(nodes) != 2 {
		t.Errorf("with berth the pods are on %v, want 2 nodes", nodes)
	}
	c.deployment(t, "spread", 16, listedGPU+"=1", withCPU, func(p *corev1.Pod) { p.Spec.SchedulerName = "alone" })
	if nodes := slices.Compact(nodesOf(c.waitRunning(t, "app=spread", 16))); len(nodes) != 6 {
		t.Errorf("without berth the pods are on %v, want all 6 free nodes", nodes)
	}
}

func slotsAndGangsUseOddDevices(t *testing.T, c *liveCluster) {
	nodes := c.gpuNodes(t, 5)
	for _, node := range nodes[1:] {
		c.podOn(t, node, "on-"+node, listedGPU+"=6")
	}
	c.preemptingBerth(t)
	c.applyReservation(t, "team", fmt.Sprintf("replicas: 4, requests: {%s: 1}", listedGPU))
	c.waitReservation(t, "team", "Granted")
	c.job(t, "train", 4, 4, listedGPU+"=1")
	c.waitGang(t, "train", 4, 0)
	if node := c.WaitBound(t, c.member(t, "whole", listedGPU+"=8")); node != nodes[0] {
		t.Errorf("the pod of 8 is on %s", node)
	}
}

func roomIsKeptForPodsThatWait(t *testing.T, c *cluster) {
	c.node(t, "four", listedGPU+"=4")
	c.node(t, "three", listedGPU+"=3")
	b := c.berth(t)
	waitLeader := func(want string) {
		t.Helper()
		harness.Eventually(t, func() error {
			var scores extenderv1.HostPriorityList
			args := extenderv1.ExtenderArgs{Pod: harness.Pod("one", listedGPU+"=1"), NodeNames: &[]string{"four", "three"}}
			b.Call(t, http.MethodPost, "/extender/prioritize", args).Want(t, http.StatusOK).Decode(t, &scores)
			for _, s := range scores {
				if s.Host == want && s.Score == extenderv1.MaxExtenderPriority {
					return nil
				}
			}
			return fmt.Errorf("the scores are %v, want %s to lead", scores, want)
		})
	}
	waitLeader("three")
	var waiting []*corev1.Pod
	for i := range 5 {
		waiting = append(waiting, c.pod(t, fmt.Sprint("waits-", i), listedGPU+"=3"))
	}
	waitLeader("four")
	b.Restart()
	waitLeader("four")
	for _, pod := range waiting {
		c.RemovePod(t, pod)
	}
	waitLeader("three")
}

func eachConfigurationAsksOnlyWhatItNeeds(t *testing.T, c *cluster) {
	c.gpuNodes(t, 2)
	for i, tc := range []struct{ name, file, ordinary string }{
		{"shipped", harness.RepoPath(t, harness.ShippedConfig), "filter bind "},
		{"device pods", harness.RepoPath(t, harness.DevicePodsConfig), ""},
		{"the latest release's", filepath.Join(harness.ReleaseSource(t), harness.ShippedConfig), "filter prioritize bind "},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b := c.berth(t)
			c.schedulerFrom(t, tc.file, b)
			waitVerbs := func(want string) {
				t.Helper()
				harness.Eventually(t, func() error {
					var got string
					for _, verb := range []string{"filter", "prioritize", "bind"} {
						if b.calls(t, verb) > 0 {
							got += verb + " "
						}
					}
					if got != want {
						return fmt.Errorf("the scheduler has called %q, want %q", got, want)
					}
					return nil
				})
			}
			c.WaitBound(t, c.pod(t, fmt.Sprint("ordinary-", i), "cpu=1"))
			waitVerbs(tc.ordinary)
			c.WaitBound(t, c.pod(t, fmt.Sprint("device-", i), listedGPU+"=1"))
			waitVerbs("filter prioritize bind ")
		})
	}
}

// No managedResources can match a pod that asks by a claim, so the chart leaves them out.
func podsWithClaimsFillWholeNodes(t *testing.T, c *deviceCluster) {
	for i := range 4 {
		c.gpuNode(t, fmt.Sprint("n", i), 4)
	}
	b := c.berth(t)
	config := harness.RenderSchedulerConfig(t, "--set-json", "scheduler.devices=[]")
	harness.StartScheduler(t, harness.WriteSchedulerConfig(t, config, c.Kubeconfig, corev1.DefaultSchedulerName, b.Address), draGate)
	nodes := sets.New[string]()
	for i := range 8 {
		pod := gpuPod(fmt.Sprint("p", i), byClaim)
		pod.Spec.Containers[0] = harness.Container("app", "cpu=1")
		nodes.Insert(c.WaitBound(t, c.CreatePod(t, pod)))
	}
	if len(nodes) != 2 {
		t.Errorf("the pods are on %v, want 2 nodes", sets.List(nodes))
	}
}

// Only pods with devices reach berth here, so the launcher is bound at once, and outside any rack with GPUs.
func launcherThatBypassesBerthDoesNotHarmItsGang(t *testing.T, c *liveCluster) {
	for name, room := range map[string]string{"cpu1": "cpu=4", "gpu1": listedGPU + "=8", "gpu2": listedGPU + "=8"} {
		node := harness.Node(name, room)
		node.Labels["rack"] = name[:3]
		c.CreateNode(t, node)
	}
	busy := c.podOn(t, "gpu1", "busy", listedGPU+"=8")
	c.schedulerFrom(t, harness.RepoPath(t, harness.DevicePodsConfig), c.berth(t, "--gang-timeout", "2s"))
	inGang := []trait{gangOf("train", 3), labeled("berth.dev/topology", "rack")}
	c.job(t, "launcher", 1, 1, "cpu=1", inGang...)
	launcher, _ := c.waitGang(t, "train", 1, 0)
	c.job(t, "workers", 2, 2, listedGPU+"=8", inGang...)
	c.waitGang(t, "train", 1, 2)

	// A gang that does time out shows that the time has passed.
	c.node(t, "other", gpu+"=2")
	c.member(t, "clock-1", listedGPU+"=0", gangOf("clock", 2), hostPort, only("other"))
	waiting := c.member(t, "clock-2", listedGPU+"=0", gangOf("clock", 2), hostPort, only("other"))
	harness.Eventually(t, func() error {
		for _, name := range []string{"clock-1", waiting.Name} {
			if c.GetPod(t, harness.Pod(name)).Annotations["berth.dev/gang-timed-out"] != "" {
				return nil
			}
		}
		return errors.New("the other gang has not timed out")
	})
	if c.GetPod(t, launcher[0]).DeletionTimestamp != nil {
		t.Fatal("the launcher was evicted")
	}
	c.RemovePod(t, busy)
	c.wantNodes(t, "train", "cpu1", "gpu1", "gpu2")
}
