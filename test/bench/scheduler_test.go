package bench

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/berth/berth/test/internal/harness"
)

var profileDir = flag.String("profiles", "", "a folder for berth's CPU profile in each round behind kube-scheduler")

const scheduledPods = 900

// schedulerBench is a cluster on which one scheduler after another works off a backlog of pods.
type schedulerBench struct {
	t     *testing.T
	api   *harness.APIServer
	round int
}

// podsPerSecond runs one round. warm is called once the scheduler has bound the first sixth of the pods, which is not timed.
func (b *schedulerBench) podsPerSecond(config configv1.KubeSchedulerConfiguration, extender string, warm func()) float64 {
	t, pods := b.t, b.api.Client.CoreV1().Pods(metav1.NamespaceDefault)
	b.round++
	name := fmt.Sprint("round-", b.round)
	inParallel(scheduledPods, func(i int) {
		pod := harness.Pod(fmt.Sprint(name, "-", i), "cpu=500m", "memory=1Gi")
		pod.Spec.SchedulerName = name
		b.api.CreatePod(t, pod)
	})
	bound := must(pods.Watch(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!=,spec.schedulerName=" + name}))
	defer bound.Stop()
	times := make(chan time.Time, scheduledPods)
	go func() {
		for range bound.ResultChan() {
			times <- time.Now()
		}
	}()
	// At its default of 50 requests a second, a scheduler that binds by itself would measure only that limit.
	config.ClientConnection.QPS, config.ClientConnection.Burst = 5000, 5000
	defer harness.StartScheduler(t, harness.WriteSchedulerConfig(t, config, b.api.Kubeconfig, name, extender)).Kill()
	const warmUp = scheduledPods / 6
	var first, last time.Time
	for i := range scheduledPods {
		select {
		case last = <-times:
		case <-time.After(harness.Patience):
			t.Fatalf("only %d pods were bound", i)
		}
		if i == warmUp {
			first = last
			warm()
		}
	}
	return float64(scheduledPods-1-warmUp) / last.Sub(first).Seconds()
}

func (b *schedulerBench) withBerth(name string, config configv1.KubeSchedulerConfiguration) side {
	return func() float64 {
		berth := harness.StartBerth(b.t, "--source", "kubernetes", "--kubeconfig", b.api.Kubeconfig, "--pprof")
		defer berth.Stop()
		return b.podsPerSecond(config, berth.Address, func() {
			if *profileDir != "" {
				profile := berth.Call(b.t, http.MethodGet, "/debug/pprof/profile?seconds=2", nil).Want(b.t, http.StatusOK)
				check(os.WriteFile(filepath.Join(*profileDir, fmt.Sprint(name, "-", b.round, ".pprof")), profile.Body, 0o600))
			}
		})
	}
}

func (b *schedulerBench) withEmptyExtender(config configv1.KubeSchedulerConfiguration, silent bool) side {
	server := httptest.NewServer(emptyExtender(b.api.Client, silent))
	b.t.Cleanup(server.Close)
	return func() float64 { return b.podsPerSecond(config, server.Listener.Addr().String(), func() {}) }
}

func TestSchedulerAgainstOtherExtenders(t *testing.T) {
	measurement(t)
	b := &schedulerBench{t: t, api: harness.StartAPIServer(t)}
	// The nodes differ, so that berth has scores to send.
	inParallel(5000, func(i int) {
		b.api.CreateNode(t, harness.Node(nodeName(i), fmt.Sprint("cpu=", 4<<(i%7)), fmt.Sprintf("memory=%dGi", 16<<(i%7))))
	})
	shipped := harness.ReadSchedulerConfig(t, harness.RepoPath(t, harness.ShippedConfig))
	devicePods := harness.ReadSchedulerConfig(t, harness.RepoPath(t, harness.DevicePodsConfig))
	allVerbs := *devicePods.DeepCopy()
	allVerbs.Extenders[0].ManagedResources, allVerbs.Extenders[0].Weight = nil, 1

	m := medians(
		b.withBerth("all-verbs", allVerbs), b.withEmptyExtender(allVerbs, true), b.withEmptyExtender(allVerbs, false),
		b.withBerth("shipped", shipped), b.withEmptyExtender(shipped, true), b.withBerth("device-pods", devicePods),
		func() float64 { return b.podsPerSecond(shipped, "", func() {}) })
	onAllVerbs, silent, scoring, asShipped, emptyAsShipped, onDevicePods, alone := m[0], m[1], m[2], m[3], m[4], m[5], m[6]
	report("kube-scheduler at 5000 nodes, all verbs, against an empty extender with no scores", "pods/s", "≥ 0.9×", onAllVerbs, silent)
	report("the same, against a score for each name", "pods/s", "≥ 0.9×", onAllVerbs, scoring)
	report("ordinary pods, shipped configuration, against no extender", "pods/s", "≥ 0.6×", asShipped, alone)
	report("an empty extender in that configuration, against none", "pods/s", "", emptyAsShipped, alone)
	report("ordinary pods, only device pods reach berth, against no extender", "pods/s", "≥ 0.95×", onDevicePods, alone)
}
