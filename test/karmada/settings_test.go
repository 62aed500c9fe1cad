package karmada_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

func TestSettings(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	// The last one leaves the role changed.
	runScenarios(t, workloadOptsOutOfItsFirstPlacement, editedSettingsTakeEffect, earlierRightsAreEnough)
}

// addDeployment stores the workload of a binding, with labels in YAML, and returns the binding as Karmada would make it.
func (p *plane) addDeployment(t *testing.T, b *binding, labels string) *binding {
	t.Helper()
	karmada.Create(t, p.APIServer, karmada.ParseObject(t, fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: default, name: %s, labels: {%s}},
  spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}]}}}}`, b.Name, labels)))
	stored, err := p.Client.AppsV1().Deployments(b.Namespace).Get(t.Context(), b.Name, metav1.GetOptions{})
	must(t, err)
	b.Spec.Resource.UID, b.Spec.Resource.ResourceVersion = stored.UID, stored.ResourceVersion
	return b
}

func workloadOptsOutOfItsFirstPlacement(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=1")
	p.startBerth(t)
	ignored := p.submit(t, p.addDeployment(t, newBinding("ignored", 5, "cpu=1"), `berth.dev/ignore: "true"`))
	must(t, p.propose(t, ignored, "c1=5"))

	judged := p.addDeployment(t, newBinding("judged", 5, "cpu=1"), `berth.dev/ignore: "true"`)
	judged.Labels["berth.dev/ignore"] = "false"
	wantError(t, p.propose(t, p.submit(t, judged), "c1=5"), "place.berth.dev")
}

func editedSettingsTakeEffect(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=10")
	p.allowPreemption(t)
	karmada.Create(t, p.APIServer, karmada.ParseObject(t, `{apiVersion: policy.karmada.io/v1alpha1, kind: PropagationPolicy,
  metadata: {namespace: default, name: shared, annotations: {berth.dev/on-preemption: Park, berth.dev/min-replicas: "9"}}}`))
	low := p.addDeployment(t, newBinding("low", 10, "cpu=1"), `berth.dev/preemptible: "false"`)
	low.Annotations["propagationpolicy.karmada.io/name"] = "shared"
	low = p.addRunning(t, low, "c1=10")
	p.summarise(t, "c1", "cpu=10")
	p.addUnschedulable(t, newBinding("urgent", 3, "cpu=1").withPriority(100))
	p.catchUp(t, p.startBerth(t))
	p.wantUntouched(t, low)

	_, err := p.Client.AppsV1().Deployments(low.Namespace).Patch(t.Context(), low.Name, types.MergePatchType,
		[]byte(`{"metadata": {"labels": {"berth.dev/preemptible": null, "berth.dev/min-replicas": "4"}}}`), metav1.PatchOptions{})
	must(t, err)
	if low = p.waitPlaced(t, low, "c1=7"); low.Annotations["berth.dev/parked-by"] == "" {
		t.Errorf("low is not parked: %s", karmada.Marshal(low))
	}
}

func earlierRightsAreEnough(t *testing.T, p *plane) {
	roles := p.Client.RbacV1().ClusterRoles()
	role, err := roles.Get(t.Context(), "berth", metav1.GetOptions{})
	must(t, err)
	watch := []string{"list", "watch"}
	role.Rules = []rbacv1.PolicyRule{
		{APIGroups: []string{clusters.Group}, Resources: []string{clusters.Resource}, Verbs: watch},
		{APIGroups: []string{bindings.Group}, Resources: []string{bindings.Resource, clusterBindings.Resource}, Verbs: append(slices.Clone(watch), "patch")},
		{APIGroups: []string{policies.Group}, Resources: []string{policies.Resource, clusterPolicies.Resource}, Verbs: []string{"get"}},
		{APIGroups: []string{"scheduling.k8s.io"}, Resources: []string{"priorityclasses"}, Verbs: watch},
		{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create"}},
	}
	_, err = roles.Update(t.Context(), role, metav1.UpdateOptions{})
	must(t, err)
	p.addCluster(t, "c1", "cpu=10")
	p.allowPreemption(t)
	low := p.addRunning(t, p.addDeployment(t, newBinding("old", 10, "cpu=1"), ""), "c1=10")
	p.summarise(t, "c1", "cpu=10")
	b := p.startBerth(t)
	p.StartScheduler(t)

	urgent := p.submit(t, p.addDeployment(t, newBinding("new", 10, "cpu=1").withPriority(100), ""))
	p.waitPlaced(t, low)
	p.summarise(t, "c1", "cpu=0")
	p.waitPlaced(t, urgent, "c1=10")
	for _, resource := range []string{"deployments.apps", "federatedresourcequotas." + policies.Group, policies.GroupResource().String(), clusterPolicies.GroupResource().String()} {
		harness.Eventually(t, func() error {
			quoted := `"` + resource + `"`
			if lines, gauge := strings.Count(b.Logs(), quoted), b.metric(t, "berth_missing_rights", quoted); lines != 1 || gauge != 1 {
				return fmt.Errorf("%s is in the log %d times, and its gauge is %v; want 1 and 1", resource, lines, gauge)
			}
			return nil
		})
	}
}
