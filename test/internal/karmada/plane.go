package karmada

import (
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/berth/berth/test/internal/harness"
)

// Plane is the API server of a Karmada control plane.
type Plane struct {
	*harness.APIServer
	Dynamic dynamic.Interface
	// Members are its clusters, if it was started with [Start].
	Members []*Member
}

// Member is a cluster with real controllers and a real kube-scheduler. It starts with no node.
type Member struct {
	*harness.Cluster
	Name    string
	Dynamic dynamic.Interface
}

// StartAPIServer starts a plane that serves Karmada's kinds and runs nothing.
// The kinds accept any field. The flags are the API server's.
func StartAPIServer(t testing.TB, flags ...string) *Plane {
	t.Helper()
	p := startEmptyPlane(t, flags...)
	createCRD(t, p.APIServer, Bindings, "ResourceBinding", "Namespaced")
	createCRD(t, p.APIServer, ClusterBindings, "ClusterResourceBinding", "Cluster")
	createCRD(t, p.APIServer, Policies, "PropagationPolicy", "Namespaced")
	createCRD(t, p.APIServer, ClusterPolicies, "ClusterPropagationPolicy", "Cluster")
	createCRD(t, p.APIServer, Quotas, "FederatedResourceQuota", "Namespaced")
	return p
}

// startEmptyPlane serves only Clusters. A CRD stands in for Karmada's aggregated API server.
func startEmptyPlane(t testing.TB, flags ...string) *Plane {
	t.Helper()
	api := harness.StartAPIServer(t, flags...)
	createCRD(t, api, Clusters, "Cluster", "Cluster")
	return &Plane{APIServer: api, Dynamic: dynamic.NewForConfigOrDie(api.Config)}
}

// Start starts a whole control plane, with a member of each name.
func Start(t testing.TB, members ...string) *Plane {
	t.Helper()
	var p *Plane
	started := make([]*Member, len(members))
	var starting sync.WaitGroup
	for i, name := range members {
		starting.Go(func() { started[i] = startMember(t, name) })
	}
	starting.Go(func() {
		if Real() {
			p = StartRealAPIServer(t)
		} else {
			p = StartAPIServer(t)
		}
		createCRD(t, p.APIServer, Trainers, "Trainer", "Namespaced")
	})
	starting.Wait()
	if t.Failed() {
		t.FailNow()
	}

	p.Members = started
	p.CreateNamespace(t, secretsNamespace)
	for _, m := range p.Members {
		p.join(t, m)
	}
	if Real() {
		p.startRealControllers(t)
	} else {
		p.startDriver(t)
	}
	p.StartScheduler(t, featureGates)
	return p
}

// StartScheduler runs karmada-scheduler or its stand-in until stop is called or the test ends.
// The flags are for the real one.
func (p *Plane) StartScheduler(t testing.TB, flags ...string) (stop func()) {
	t.Helper()
	if Real() {
		return p.startRealScheduler(t, flags)
	}
	return p.startSchedulerDriver(t)
}

func startMember(t testing.TB, name string) *Member {
	t.Helper()
	cluster := harness.StartCluster(t)
	harness.StartScheduler(t, harness.SchedulerConfig(t, cluster.Kubeconfig, corev1.DefaultSchedulerName, ""))
	createCRD(t, cluster.APIServer, Trainers, "Trainer", "Namespaced")
	return &Member{Cluster: cluster, Name: name, Dynamic: dynamic.NewForConfigOrDie(cluster.Config)}
}

const secretsNamespace = "karmada-cluster"

// join registers a member in push mode.
func (p *Plane) join(t testing.TB, m *Member) {
	t.Helper()
	_, err := p.Client.CoreV1().Secrets(secretsNamespace).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: m.Name},
		Data:       map[string][]byte{"token": []byte(m.Config.BearerToken), "caBundle": m.Config.CAData},
	}, metav1.CreateOptions{})
	must(t, err)
	c := NewCluster(m.Name)
	c.Spec.APIEndpoint = m.Config.Host
	c.Spec.SecretRef = &corev1.SecretReference{Namespace: secretsNamespace, Name: m.Name}
	Create(t, p.APIServer, Recode[unstructured.Unstructured](c))
}
