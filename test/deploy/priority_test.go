package deploy_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/berth/berth/test/internal/harness"
)

// waitForPriority waits until the API server says that it gives a service account's bind this FlowSchema and priority level.
func (r release) waitForPriority(t *testing.T, account, schemaName, levelName string) {
	t.Helper()
	token, err := r.Client.CoreV1().ServiceAccounts(r.namespace).CreateToken(t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(t, err)
	config := rest.AnonymousClientConfig(r.Config)
	config.BearerToken = token.Status.Token
	client, err := rest.HTTPClientFor(config)
	must(t, err)
	schema, err := r.Client.FlowcontrolV1().FlowSchemas().Get(t.Context(), schemaName, metav1.GetOptions{})
	must(t, err)
	level, err := r.Client.FlowcontrolV1().PriorityLevelConfigurations().Get(t.Context(), levelName, metav1.GetOptions{})
	must(t, err)

	const binding = `{"metadata": {"name": "absent"}, "target": {"name": "n1"}}`
	harness.Eventually(t, func() error {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, config.Host+"/api/v1/namespaces/default/pods/absent/binding", strings.NewReader(binding))
		must(t, err)
		response, err := client.Do(request)
		must(t, err)
		must(t, response.Body.Close())
		gotSchema := response.Header.Get(flowcontrolv1.ResponseHeaderMatchedFlowSchemaUID)
		gotLevel := response.Header.Get(flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID)
		if gotSchema != string(schema.UID) || gotLevel != string(level.UID) {
			return fmt.Errorf("%s has the FlowSchema %q and the level %q, want those of %s and %s", account, gotSchema, gotLevel, schemaName, levelName)
		}
		return nil
	})
}

func (c cluster) callsHaveTheSchedulersPriority(t *testing.T) {
	const values = "source=kubernetes,scheduler.enabled=true,scheduler.image=kube-scheduler,scheduler.bootstrapNodes={n1}"
	r := c.install(t, "priority", values+",flowSchema=false")
	// The next release with a scheduler needs the names of its ClusterRoleBindings.
	defer r.upgrade(t, "source=api")
	r.waitForPriority(t, "berth", "service-accounts", "workload-low")

	schedulers, err := c.Client.FlowcontrolV1().FlowSchemas().Get(t.Context(), "kube-scheduler", metav1.GetOptions{})
	must(t, err)
	r.upgrade(t, values)
	for _, account := range []string{"berth", "berth-scheduler", "berth-bootstrap"} {
		r.waitForPriority(t, account, "berth.priority", schedulers.Spec.PriorityLevelConfiguration.Name)
	}
}
