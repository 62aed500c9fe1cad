package deploy_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

// The name is "*" because berth's port is not known when the API server starts.
const webhookKubeconfig = `apiVersion: v1
kind: Config
users:
  - name: "*"
    user: {client-certificate-data: %s, client-key-data: %s}
`

const admissionConfig = `apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: MutatingAdmissionWebhook
    configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: WebhookAdmissionConfiguration, kubeConfigFile: %[1]q}
  - name: ValidatingAdmissionWebhook
    configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: WebhookAdmissionConfiguration, kubeConfigFile: %[1]q}
`

const misplacedBinding = `apiVersion: work.karmada.io/v1alpha2
kind: ResourceBinding
metadata: {name: app, namespace: default}
spec:
  resource: {apiVersion: apps/v1, kind: Deployment, namespace: default, name: app}
  replicas: 1
  replicaRequirements: {resourceRequest: {cpu: "1"}}
  clusters: [{name: nowhere, replicas: 1}]
`

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// A second API server stands for Karmada's, and for a member's.
func (c cluster) karmadaCallsTheWebhooks(t *testing.T) {
	r := c.install(t, "karmada", "source=karmada,karmada.kubeconfig.secret=plane,tokenSecret=tokens,certificates.ipAddresses={127.0.0.1},"+
		"karmada.members[0].name=west,karmada.members[0].secret=west,karmada.members[0].key=config")
	identity, encode := r.secret(t, "berth-apiserver"), base64.StdEncoding.EncodeToString
	credentials := writeFile(t, fmt.Sprintf(webhookKubeconfig, encode(identity["tls.crt"]), encode(identity["tls.key"])))
	plane := cluster{karmada.StartAPIServer(t, "--admission-control-config-file", writeFile(t, fmt.Sprintf(admissionConfig, credentials))).APIServer}
	apply := func(part string, flags ...string) {
		for _, object := range render(t, r.namespace, append(flags, "--set=source=karmada,part="+part)...) {
			plane.create(t, object)
		}
	}
	apply("rbac")
	apply("member-rbac")

	kubeconfig, err := os.ReadFile(plane.KubeconfigAs(t, "berth"))
	must(t, err)
	r.createSecret(t, "plane", "kubeconfig", kubeconfig)
	r.createSecret(t, "west", "config", kubeconfig)
	r.createSecret(t, "tokens", "tokens.csv", []byte("0123456789abcdef,dashboard,read\n"))
	apply("webhooks", "--set=url=https://"+r.startBerth(t), "--set-file=karmada.caBundle="+writeFile(t, string(identity["ca.crt"])))

	bindings := dynamic.NewForConfigOrDie(plane.Config).
		Resource(schema.GroupVersionResource{Group: "work.karmada.io", Version: "v1alpha2", Resource: "resourcebindings"})
	harness.Eventually(t, func() error {
		// A caller that berth does not accept gets "failed calling webhook".
		_, err := bindings.Namespace(metav1.NamespaceDefault).
			Create(t.Context(), parse(t, misplacedBinding)[0], metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil || !strings.Contains(err.Error(), `.berth.dev" denied`) {
			return fmt.Errorf("a placement on an unknown cluster is not denied: %w", err)
		}
		return nil
	})
}
