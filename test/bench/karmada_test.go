package bench

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

const (
	karmadaClusters = 100
	// warmUpBindings are not timed. They use up the burst that the scheduler's client is allowed.
	warmUpBindings = 30
	maxBindings    = 230
)

// TestKarmadaScheduler measures how fast karmada-scheduler works off a backlog, with berth and with none.
// Karmada's own webhook runs on both sides, as it does in every installation.
func TestKarmadaScheduler(t *testing.T) {
	measurement(t)
	if !karmada.Real() {
		t.Skip("BERTH_KARMADA_DIR names no folder with Karmada's programs")
	}
	p := karmada.StartRealAPIServer(t)
	karmada.Create(t, p.APIServer, karmada.ReadObjects(t, harness.RepoPath(t, "deploy/karmada/rbac.yaml"))...)
	addIdleClusters(t, p)
	all := newBacklog(t, p)

	// By default the scheduler spends most of its time on resource models, which would hide berth's share.
	for _, scheduler := range []struct {
		name     string
		bindings int
		flags    []string
	}{
		{"with its default settings", 70, nil},
		{"without resource models or a limit on requests", maxBindings, []string{
			"--feature-gates=CustomizedClusterResourceModeling=false", "--kube-api-qps=10000", "--kube-api-burst=10000",
		}},
	} {
		t.Run(scheduler.name, func(t *testing.T) {
			some := &backlog{p, all.bindings[:scheduler.bindings]}
			alone := func() float64 { return some.schedule(t, scheduler.flags, func() {}) }
			withBerth := func() float64 {
				berth := p.StartReplica(t)
				defer berth.Stop()
				p.InstallWebhooks(t, berth, berth)
				defer p.RemoveWebhooks(t)
				return some.schedule(t, scheduler.flags, func() { wantHolds(t, berth, scheduler.bindings) })
			}
			compare("karmada-scheduler on 100 clusters, "+scheduler.name, "bindings/s", "≥ 0.9×", withBerth, alone)
		})
	}
}

// addIdleClusters stores clusters of 10 to 19 nodes of 16 CPU, with the default resource models.
func addIdleClusters(t *testing.T, p *karmada.Plane) {
	t.Helper()
	clusters := p.Dynamic.Resource(karmada.Clusters)
	for i := range karmadaClusters {
		var nodes []*corev1.Node
		for n := range 10 + i%10 {
			nodes = append(nodes, harness.Node(fmt.Sprint("n", n), "cpu=16", "memory=128Gi"))
		}
		c := karmada.NewCluster(fmt.Sprintf("c%03d", i))
		stored := must(clusters.Create(t.Context(), karmada.Recode[unstructured.Unstructured](c), metav1.CreateOptions{}))
		c.ResourceVersion = stored.GetResourceVersion()
		c.Report(nodes, nil)
		must(clusters.UpdateStatus(t.Context(), karmada.Recode[unstructured.Unstructured](c), metav1.UpdateOptions{}))
	}
}

// backlog is the bindings of Deployments that exist, as Karmada's detector would make them.
type backlog struct {
	plane    *karmada.Plane
	bindings []*unstructured.Unstructured
}

// newBacklog stores Deployments of 5 × 1 CPU, and one policy that divides them by dynamic weight.
func newBacklog(t *testing.T, p *karmada.Plane) *backlog {
	t.Helper()
	policy := &karmada.Policy{
		TypeMeta:   metav1.TypeMeta{APIVersion: karmada.Policies.GroupVersion().String(), Kind: "PropagationPolicy"},
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "all"},
	}
	policy.Spec.ResourceSelectors = []karmada.ResourceSelector{{APIVersion: "apps/v1", Kind: "Deployment"}}
	policy.Spec.Placement.ReplicaScheduling = karmada.DynamicWeight()
	policy = karmada.Recode[karmada.Policy](must(p.Dynamic.Resource(karmada.Policies).Namespace(policy.Namespace).
		Create(t.Context(), karmada.Recode[unstructured.Unstructured](policy), metav1.CreateOptions{})))

	all := &backlog{plane: p}
	for i := range maxBindings {
		name := fmt.Sprint("web", i)
		labels := map[string]string{"app": name}
		deployment := must(p.Client.AppsV1().Deployments(policy.Namespace).Create(t.Context(), &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: appsv1.DeploymentSpec{
				Replicas: new(int32(5)),
				Selector: &metav1.LabelSelector{MatchLabels: labels},
				Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: harness.Pod(name, "cpu=1").Spec},
			},
		}, metav1.CreateOptions{}))
		all.bindings = append(all.bindings, karmada.Recode[unstructured.Unstructured](karmada.BindingOf(deployment, policy)))
	}
	return all
}

// schedule stores the bindings, starts a scheduler, and returns how many it schedules in a second.
// It calls inspect before it deletes them again.
func (b *backlog) schedule(t *testing.T, schedulerFlags []string, inspect func()) float64 {
	t.Helper()
	bindings := b.plane.Dynamic.Resource(karmada.Bindings).Namespace(metav1.NamespaceDefault)
	var version string
	for _, binding := range b.bindings {
		version = must(bindings.Create(t.Context(), binding, metav1.CreateOptions{})).GetResourceVersion()
	}
	changes := must(bindings.Watch(t.Context(), metav1.ListOptions{ResourceVersion: version, TimeoutSeconds: new(int64(300))}))
	defer changes.Stop()
	// The times are taken while the scheduler is still being started, so that none is taken late.
	rate := make(chan float64)
	go func() {
		defer close(rate)
		scheduled := map[string]bool{}
		var started time.Time
		for change := range changes.ResultChan() {
			if binding := karmada.Recode[karmada.Binding](change.Object); binding.Scheduled().Status == metav1.ConditionTrue {
				scheduled[binding.Name] = true
			}
			if len(scheduled) == warmUpBindings && started.IsZero() {
				started = time.Now()
			}
			if len(scheduled) == len(b.bindings) {
				rate <- float64(len(b.bindings)-warmUpBindings) / time.Since(started).Seconds()
				return
			}
		}
	}()
	stop := b.plane.StartScheduler(t, schedulerFlags...)
	perSecond, finished := <-rate
	stop()
	if !finished {
		t.Fatal("the scheduler did not schedule every binding")
	}
	inspect()
	check(bindings.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	t.Logf("%.1f bindings/s", perSecond)
	return perSecond
}

// wantHolds shows that no placement went past berth.
func wantHolds(t *testing.T, berth *karmada.Berth, want int) {
	t.Helper()
	var list struct{ Items []struct{ Name string } }
	berth.Call(t, http.MethodGet, "/v1/reservations", nil).Want(t, http.StatusOK).Decode(t, &list)
	if len(list.Items) != want {
		t.Fatalf("berth holds %d bindings, want %d", len(list.Items), want)
	}
}
