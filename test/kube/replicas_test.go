package kube_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/test/internal/harness"
)

// TestReplicas has unmodified kube-schedulers call three replicas in turn, as through a Service.
func TestReplicas(t *testing.T) {
	harness.Long(t)
	runScenarios(t,
		twoSchedulersFillTheNodesThoughAReplicaDies,
		preemptionNeedsNoStickiness,
	)
}

// service hands each request to the next replica.
type service struct {
	address   string
	endpoints atomic.Pointer[[]*berth]
}

func startService(t *testing.T, replicas ...*berth) *service {
	t.Helper()
	s := &service{}
	s.endpoints.Store(&replicas)
	var turn atomic.Int32
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			endpoints := *s.endpoints.Load()
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Host = "http", endpoints[int(turn.Add(1))%len(endpoints)].Address, ""
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	t.Cleanup(server.Close)
	s.address = server.Listener.Addr().String()
	return s
}

func twoSchedulersFillTheNodesThoughAReplicaDies(t *testing.T, c *cluster) {
	nodes := c.nodes(t, 20, "cpu=4")
	flags := []string{"--etcd-endpoints", harness.StartEtcd(t).URL, "--fence-after", "3s"}
	// The first to start is also the elected one.
	doomed, proxy := c.proxiedBerth(t, flags...)
	survivors := []*berth{c.berth(t, flags...), c.berth(t, flags...)}
	s := startService(t, doomed, survivors[0], survivors[1])

	// It dies with holds for binds that never arrive, so the nodes fill only if the others end those.
	var binds atomic.Int32
	dead := make(chan struct{})
	proxy.SetHook(func(e *harness.Exchange) {
		if e.IsBind() && binds.Add(1) > 3 {
			e.Hold(dead)
			e.Fail(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable)
		}
	})
	var configs []string
	for _, name := range []string{"first", "second"} {
		for i := range 80 {
			pod := harness.Pod(fmt.Sprint(name, i), "cpu=1")
			pod.Spec.SchedulerName = name
			c.CreatePod(t, pod)
		}
		configs = append(configs, harness.SchedulerConfig(t, c.Kubeconfig, name, s.address))
	}
	harness.StartSchedulers(t, configs...)
	harness.Eventually(t, func() error {
		if n := binds.Load(); n <= 3 {
			return fmt.Errorf("the doomed replica has sent only %d binds", n)
		}
		return nil
	})
	doomed.Kill()
	close(dead)
	s.endpoints.Store(&survivors)

	var perNode map[string]int
	harness.Eventually(t, func() error {
		pods, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
		must(t, err)
		perNode = map[string]int{}
		var rejected int
		for i := range pods.Items {
			perNode[pods.Items[i].Spec.NodeName]++
			if _, is := unschedulable(&pods.Items[i]); is {
				rejected++
			}
		}
		if unbound := perNode[""]; unbound > 80 || rejected < unbound {
			return fmt.Errorf("%d pods are not bound, and %d rejected", unbound, rejected)
		}
		return nil
	})
	for _, node := range nodes {
		if perNode[node] != 4 {
			t.Errorf("%s has %d pods, want 4", node, perNode[node])
		}
	}
	for _, b := range survivors {
		b.waitHolds(t)
	}
}

func preemptionNeedsNoStickiness(t *testing.T, c *cluster) {
	c.node(t, "n1", "cpu=4")
	old, _ := c.crowd(t, "n1")
	store := harness.StartEtcd(t).URL
	var replicas []*berth
	for range 3 {
		replicas = append(replicas, c.berth(t, "--etcd-endpoints", store))
	}
	harness.StartScheduler(t, harness.SchedulerConfig(t, c.Kubeconfig, corev1.DefaultSchedulerName, startService(t, replicas...).address))

	c.wantPreemption(t, c.urgent(t, "urgent", "cpu=2"), "n1", old)
	for _, b := range replicas {
		b.waitHolds(t)
	}
}
