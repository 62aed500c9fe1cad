package harness

import (
	"errors"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Cluster is an API server with the real controllers and a stand-in for the kubelets, so
// Jobs, Deployments, DaemonSets, disruption budgets and quotas behave as they do for a user.
// It starts with no node and no scheduler.
type Cluster struct {
	*APIServer
	Kubelet *Kubelet
}

// StartCluster starts a cluster. The flags are the API server's, and the controllers get
// any of the form --feature-gates=... too.
func StartCluster(t testing.TB, apiServerFlags ...string) *Cluster {
	t.Helper()
	var gates []string
	for _, flag := range apiServerFlags {
		if strings.HasPrefix(flag, "--feature-gates=") {
			gates = append(gates, flag)
		}
	}
	api := StartAPIServer(t, apiServerFlags...)
	api.StartControllerManager(t, gates...)
	return &Cluster{APIServer: api, Kubelet: api.StartKubelet(t)}
}

// controllers leaves out the node lifecycle controller, which would taint every node for
// sending no heartbeat. The pod garbage collector removes the pods of a deleted node, but
// only after about a minute, which no flag shortens.
var controllers = []string{
	"daemonset-controller",
	"deployment-controller",
	"disruption-controller",
	"garbage-collector-controller",
	"job-controller",
	"namespace-controller",
	"pod-garbage-collector-controller",
	"replicaset-controller",
	"resourceclaim-controller",
	"resourcequota-controller",
	"statefulset-controller",
}

// StartControllerManager runs kube-controller-manager, with any further flags, until the test ends.
// A flag of the form --controllers=... replaces the usual list.
func (s *APIServer) StartControllerManager(t testing.TB, flags ...string) {
	t.Helper()
	if !slices.ContainsFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--controllers=") }) {
		flags = append([]string{"--controllers", strings.Join(controllers, ",")}, flags...)
	}
	flags = append([]string{
		"--kubeconfig", s.Kubeconfig,
		"--secure-port=0", "--leader-elect=false",
		"--controllers=clusterrole-aggregation-controller", // the sign of life, below
		"--kube-api-qps=1000", "--kube-api-burst=1000",
	}, flags...)
	p := spawn(t, kubeBinary(t, "kube-controller-manager"), flags, nil).supervise(t)

	// It opens no port. The role "view" has no rules until a controller has aggregated them.
	must(t, p.await(func() error {
		view, err := s.Client.RbacV1().ClusterRoles().Get(t.Context(), "view", metav1.GetOptions{})
		if err == nil && len(view.Rules) == 0 {
			return errors.New("kube-controller-manager has not started its controllers")
		}
		return err
	}))
}
