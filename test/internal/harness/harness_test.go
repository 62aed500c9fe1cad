package harness

import (
	"context"
	"net/http"
	"os"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
)

func TestMain(m *testing.M) { os.Exit(Main(m)) }

func podsThrough(t *testing.T, kubeconfig string) typedcorev1.PodInterface {
	t.Helper()
	cfg, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	must(t, err)
	return kubernetes.NewForConfigOrDie(cfg).CoreV1().Pods(metav1.NamespaceDefault)
}

func TestCluster(t *testing.T) {
	Long(t)
	api := StartAPIServer(t)
	api.CreateNode(t, Node("small", "cpu=1"))
	api.CreateNode(t, Node("large", "cpu=4", "example.com/gpu=1"))
	proxy := api.StartProxy(t, "")
	pods := podsThrough(t, proxy.Kubeconfig)
	bind := func(ctx context.Context, pod *corev1.Pod) error {
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: "small"}}
		return pods.Bind(ctx, binding, metav1.CreateOptions{})
	}
	onBind := func(hook func(*Exchange)) {
		proxy.SetHook(func(e *Exchange) {
			if e.IsBind() {
				hook(e)
			}
		})
	}

	t.Run("a scheduler binds a pod", func(t *testing.T) {
		StartScheduler(t, SchedulerConfig(t, api.Kubeconfig, "default-scheduler", ""))
		if node := api.WaitBound(t, api.CreatePod(t, Pod("scheduled", "cpu=2", "example.com/gpu=1"))); node != "large" {
			t.Errorf("bound to %s, want large", node)
		}
	})
	t.Run("RBAC is on", func(t *testing.T) {
		if _, err := podsThrough(t, api.KubeconfigAs(t, "nobody")).List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
			t.Errorf("got %v, want Forbidden", err)
		}
	})
	t.Run("a failed or dropped bind does not land", func(t *testing.T) {
		pod := api.CreatePod(t, Pod("failed"))
		onBind(func(e *Exchange) { e.Fail(http.StatusConflict, metav1.StatusReasonConflict) })
		if err := bind(t.Context(), pod); !apierrors.IsConflict(err) {
			t.Errorf("got %v, want Conflict", err)
		}
		onBind((*Exchange).Drop)
		if err := bind(t.Context(), pod); err == nil || api.GetPod(t, pod).Spec.NodeName != "" {
			t.Errorf("got %v, want an error and an unbound pod", err)
		}
	})
	t.Run("a bind lands though its answer is lost", func(t *testing.T) {
		pod := api.CreatePod(t, Pod("lost"))
		onBind(func(e *Exchange) { e.Deliver() })
		if err := bind(t.Context(), pod); err == nil || api.GetPod(t, pod).Spec.NodeName != "small" {
			t.Errorf("got %v, want an error and a bound pod", err)
		}
	})
	t.Run("a held bind lands after its client gave up", func(t *testing.T) {
		pod, release := api.CreatePod(t, Pod("held")), make(chan struct{})
		ctx, giveUp := context.WithCancel(t.Context())
		defer giveUp()
		onBind(func(e *Exchange) { giveUp(); e.Hold(release) })
		if err := bind(ctx, pod); err == nil || api.GetPod(t, pod).Spec.NodeName != "" {
			t.Errorf("got %v, want an error and an unbound pod", err)
		}
		close(release)
		api.WaitBound(t, pod)
	})
	t.Run("a watch stalls, resumes and is cut", func(t *testing.T) {
		w, err := pods.Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=watched", TimeoutSeconds: new(int64(Patience / time.Second))})
		must(t, err)
		defer w.Stop()
		stalled, resume := proxy.Stall((*Exchange).IsWatch)
		api.RemovePod(t, api.CreatePod(t, Pod("watched")))
		if stalled != 1 {
			t.Fatalf("stalled %d watches, want 1", stalled)
		}
		select {
		case event := <-w.ResultChan():
			t.Fatalf("a stalled watch gave %v", event.Type)
		default:
		}
		resume()
		if event := <-w.ResultChan(); event.Type != watch.Added {
			t.Fatalf("got %q, want the pod added", event.Type)
		}
		began := time.Now()
		proxy.Cut(func(e *Exchange) bool { return e.Reads("pods") })
		for event := range w.ResultChan() {
			t.Log("already under way:", event.Type)
		}
		if time.Since(began) > Patience/2 {
			t.Error("the watch ended by its time-out, not by the cut")
		}
	})
}

func TestEtcdKeepsItsDataAcrossARestart(t *testing.T) {
	etcd := StartEtcd(t)
	_, err := etcd.Client.Put(t.Context(), "k", "v")
	must(t, err)
	<-etcd.Client.Watch(t.Context(), "k", clientv3.WithCreatedNotify())
	etcd.Restart()
	resp, err := etcd.Client.Get(t.Context(), "k")
	must(t, err)
	if resp.Count != 1 {
		t.Errorf("got %d keys, want 1", resp.Count)
	}
}

func TestCrashesAreRecognised(t *testing.T) {
	for log, want := range map[string]bool{
		"==================\nWARNING: DATA RACE\n":            true,
		"{}\npanic: runtime error: index out of range\n":      true,
		"fatal error: concurrent map writes\n":                true,
		`{"level":"error","msg":"handler panicked"}`:          true,
		`{"level":"info","msg":"granted","workload":"panic"}`: false,
	} {
		if got := crashed.MatchString(log); got != want {
			t.Errorf("crashed(%q) = %v, want %v", log, got, want)
		}
	}
}
