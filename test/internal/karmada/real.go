package karmada

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/cert"

	"github.com/berth/berth/test/internal/harness"
)

// dirVariable names a folder with these parts of one release of Karmada:
//
//	scheduler, controller-manager, webhook   its programs
//	crds/*.yaml                              its CustomResourceDefinitions
//	webhook-configuration.yaml               its webhook configurations, with {{caBundle}} not filled in
const dirVariable = "BERTH_KARMADA_DIR"

const featureGates = "--feature-gates=Failover=true,PriorityBasedScheduling=true,FederatedQuotaEnforcement=true,MultiplePodTemplatesScheduling=true"

// Real reports whether Karmada's own programs run in place of the driver.
func Real() bool { return os.Getenv(dirVariable) != "" }

// part returns the path of a file in the folder.
func part(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(os.Getenv(dirVariable), name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%s must be the absolute path of a folder with %s: %v", dirVariable, name, err)
	}
	return path
}

// run starts one of Karmada's programs. They listen on all interfaces unless told otherwise.
func (p *Plane) run(t testing.TB, name string, ready func(log string) error, flags ...string) *harness.Program {
	t.Helper()
	common := []string{"--kubeconfig", p.Kubeconfig, "--metrics-bind-address=127.0.0.1:0", "--health-probe-bind-address=127.0.0.1:0"}
	return harness.StartProgram(t, ready, part(t, name), slices.Concat(common, flags)...)
}

func logged(text string) func(log string) error {
	return func(log string) error {
		if !strings.Contains(log, text) {
			return fmt.Errorf("the log lacks %q", text)
		}
		return nil
	}
}

// StartRealAPIServer starts a plane with Karmada's own CRDs and its webhook, and no controller. It needs [Real].
func StartRealAPIServer(t testing.TB) *Plane {
	t.Helper()
	p := startEmptyPlane(t)
	p.CreateNamespace(t, "karmada-system")
	certDir, address := t.TempDir(), "127.0.0.1:"+strconv.Itoa(harness.FreePort(t))
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(certDir, "tls.crt"), chain, 0o600))
	must(t, os.WriteFile(filepath.Join(certDir, "tls.key"), key, 0o600))
	caBundle := base64.StdEncoding.EncodeToString(chain)

	p.createRealCRDs(t, address, caBundle)
	host, port, _ := strings.Cut(address, ":")
	p.run(t, "webhook", logged("Serving webhook server"),
		"--bind-address", host, "--secure-port", port, "--cert-dir", certDir, featureGates, "--allow-no-execute-taint-policy=true")

	template, err := os.ReadFile(part(t, "webhook-configuration.yaml"))
	must(t, err)
	filled := strings.ReplaceAll(string(template), "{{caBundle}}", caBundle)
	filled = regexp.MustCompile(`url: https://[^/]+`).ReplaceAllString(filled, "url: https://"+address)
	// Karmada allows 3 s, which a busy machine can exceed.
	filled = regexp.MustCompile(`timeoutSeconds: \d+`).ReplaceAllString(filled, "timeoutSeconds: 10")
	Create(t, p.APIServer, parseObjects(t, filled)...)
	return p
}

func (p *Plane) createRealCRDs(t testing.TB, webhookAddress, caBundle string) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(part(t, "crds"), "*.yaml"))
	must(t, err)
	conversion := ParseObject(t, fmt.Sprintf(`{kind: Conversion, conversion: {strategy: Webhook, webhook: {
  conversionReviewVersions: [v1], clientConfig: {url: "https://%s/convert", caBundle: %q}}}}`, webhookAddress, caBundle)).Object["conversion"]
	for _, file := range files {
		for _, crd := range ReadObjects(t, file) {
			// The bindings have two versions.
			if strings.HasSuffix(crd.GetName(), "bindings."+Bindings.Group) {
				must(t, unstructured.SetNestedField(crd.Object, conversion, "spec", "conversion"))
			}
			Create(t, p.APIServer, crd)
		}
	}
	for _, resource := range []schema.GroupVersionResource{Bindings, ClusterBindings, Policies, ClusterPolicies, Quotas} {
		waitServed(t, p.APIServer, resource)
	}
}

// trainerInterpreter tells Karmada how many replicas a Trainer has, and what each requests.
const trainerInterpreter = `
apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata: {name: trainers}
spec:
  target: {apiVersion: example.com/v1, kind: Trainer}
  customizations:
    replicaResource:
      luaScript: |
        function GetReplicas(trainer)
          return trainer.spec.replicas, {resourceRequest = trainer.spec.template.spec.containers[1].resources.requests}
        end
    replicaRevision:
      luaScript: |
        function ReviseReplica(trainer, replicas)
          trainer.spec.replicas = replicas
          return trainer
        end`

func (p *Plane) startRealControllers(t testing.TB) {
	t.Helper()
	// The garbage collector deletes a workload's binding. No controller here may make pods.
	p.StartControllerManager(t, "--controllers=namespace-controller,garbage-collector-controller")
	Create(t, p.APIServer, ParseObject(t, trainerInterpreter))
	ready := func(string) error {
		list, err := p.Dynamic.Resource(Clusters).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, c := range *Recode[[]Cluster](list.Items) {
			if len(c.Status.APIEnablements) == 0 {
				return fmt.Errorf("cluster %s has no status", c.Name)
			}
		}
		return nil
	}
	p.run(t, "controller-manager", ready, "--leader-elect=false", featureGates,
		"--enable-no-execute-taint-eviction=true", "--cluster-status-update-frequency="+SummaryPeriod.String(),
		// These need the aggregated API server, a metrics API, or kinds that the members lack.
		"--controllers=*,-unifiedAuth,-serviceExport,-serviceImport,-endpointSlice,-multiclusterservice,-endpointsliceCollect,"+
			"-endpointsliceDispatch,-federatedHorizontalPodAutoscaler,-cronFederatedHorizontalPodAutoscaler,-agentcsrapproving")
}

func (p *Plane) startRealScheduler(t testing.TB, flags []string) (stop func()) {
	t.Helper()
	listed := func(log string) error {
		if strings.Count(log, "Caches populated") < 3 {
			return errors.New("karmada-scheduler has not listed clusters and bindings")
		}
		return nil
	}
	return p.run(t, "scheduler", listed, append([]string{"--leader-elect=false", "-v=2"}, flags...)...).Kill
}
