package deploy_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/berth/berth/test/internal/harness"
)

type cluster struct{ *harness.APIServer }

// TestChart shares one API server, which is slow to start. Each release has a namespace of its own.
func TestChart(t *testing.T) {
	harness.Long(t)
	harness.Helm(t)
	c := cluster{harness.StartAPIServer(t)}
	t.Run("variants", c.variantsAreValid)
	t.Run("plain manifests", c.plainManifestsAreValid)
	t.Run("releases share the kind", c.releasesShareTheKind)
	t.Run("reservations", c.reservationsAreValidated)
	t.Run("reservation subresources", c.reservationHasStatusScaleAndColumns)
	t.Run("reservation roles", c.reservationRolesGiveNoMoreThanTheyShould)
	t.Run("upgrade", c.upgradeKeepsCertificates)
	t.Run("API priority", c.callsHaveTheSchedulersPriority)
	t.Run("volumes that exist", c.volumesThatExistKeepWorking)
	t.Run("roles", c.certificatesHaveTheirRoles)
	t.Run("notes", c.notesLeadToTheCLIAndThePage)
	t.Run("schedulers", c.schedulersBindPods)
	t.Run("karmada", c.karmadaCallsTheWebhooks)
}

// namespace creates one that enforces the restricted Pod Security level.
func (c cluster) namespace(t *testing.T, name string) string {
	t.Helper()
	_, err := c.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{})
	must(t, err)
	return name
}

func (c cluster) create(t *testing.T, object *unstructured.Unstructured, dryRun ...string) {
	t.Helper()
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	_, err := dynamic.NewForConfigOrDie(c.Config).Resource(resource).Namespace(object.GetNamespace()).
		Create(t.Context(), object, metav1.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
	if err != nil {
		t.Fatalf("%s %s: %v", object.GetKind(), object.GetName(), err)
	}
}

func podOf(d *appsv1.Deployment) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: d.Spec.Template.ObjectMeta, Spec: d.Spec.Template.Spec}
	pod.Namespace, pod.Name = d.Namespace, d.Name
	return pod
}

// validate makes a dry run of each object, and of each Deployment's pod, since Pod Security
// refuses only pods. The Secrets that pods mount must be among the objects, or the user's own.
func (c cluster) validate(t *testing.T, objects []*unstructured.Unstructured) {
	t.Helper()
	secrets := []string{"etcd-ca", "etcd-client", "tokens", "berth-kubeconfig"}
	var volumes []corev1.Volume
	for _, object := range objects {
		switch object.GetKind() {
		case "Issuer": // The API server does not know cert-manager's kinds.
			continue
		case "Certificate":
			secret, _, err := unstructured.NestedString(object.Object, "spec", "secretName")
			must(t, err)
			secrets = append(secrets, secret)
			continue
		case "Secret":
			secrets = append(secrets, object.GetName())
		case "Deployment":
			pod := podOf(typed[appsv1.Deployment](t, object))
			_, err := c.Client.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			must(t, err)
			volumes = append(volumes, pod.Spec.Volumes...)
		}
		c.create(t, object, metav1.DryRunAll)
	}
	for _, v := range volumes {
		if v.Secret != nil && !slices.Contains(secrets, v.Secret.SecretName) {
			t.Errorf("nothing makes the Secret %s", v.Secret.SecretName)
		}
	}
}

func (c cluster) variantsAreValid(t *testing.T) {
	const etcd, karmada = "etcd.endpoints={https://etcd:2379}", "source=karmada,karmada.kubeconfig.secret=berth-kubeconfig"
	namespace := c.namespace(t, "variants")
	for _, tc := range []struct{ flag, has, lacks string }{
		{"--set=source=api", "PersistentVolumeClaim NetworkPolicy Service Secret", "ClusterRole CustomResourceDefinition FlowSchema HorizontalPodAutoscaler PodDisruptionBudget"},
		{"--set=source=api," + etcd, "HorizontalPodAutoscaler PodDisruptionBudget", "PersistentVolumeClaim"},
		{"--set=source=kubernetes,preemption=false,persistence.storageClass=fast", "ClusterRole CustomResourceDefinition FlowSchema PersistentVolumeClaim", "Role"},
		{"--set=source=kubernetes,reservationKind=false,replicas=3," + etcd, "PodDisruptionBudget", "CustomResourceDefinition HorizontalPodAutoscaler"},
		{"--set=persistence.existingClaim=old,networkPolicy.enabled=false", "Deployment", "PersistentVolumeClaim NetworkPolicy"},
		{"--set=" + karmada, "PersistentVolumeClaim", "ClusterRole CustomResourceDefinition MutatingWebhookConfiguration"},
		{"--set=" + karmada + ",certificates.mode=cert-manager," + etcd, "Certificate HorizontalPodAutoscaler", "Secret"},
		{"--set=source=karmada,part=webhooks", "MutatingWebhookConfiguration ValidatingWebhookConfiguration", "Deployment Secret"},
		{"--set=source=karmada,part=crds", "CustomResourceDefinition", "ClusterRole Deployment Secret"},
		{"--set=source=karmada,part=rbac", "ClusterRole ClusterRoleBinding", "Deployment Secret"},
		{"--set=source=karmada,part=member-rbac", "ClusterRole ClusterRoleBinding", "Deployment Secret"},
		{"--values=testdata/everything.yaml", "ConfigMap Role HorizontalPodAutoscaler", "PersistentVolumeClaim"},
	} {
		t.Run(tc.flag, func(t *testing.T) {
			_, err := helm(t, "lint", "--strict", tc.flag)
			must(t, err)
			objects, kinds := render(t, namespace, tc.flag), map[string]bool{}
			c.validate(t, objects)
			for _, object := range objects {
				kinds[object.GetKind()] = true
			}
			for kind := range strings.FieldsSeq(tc.has + " " + tc.lacks) {
				if want := slices.Contains(strings.Fields(tc.has), kind); kinds[kind] != want {
					t.Errorf("has a %s: %t, want %t", kind, kinds[kind], want)
				}
			}
		})
	}
}

func (c cluster) plainManifestsAreValid(t *testing.T) {
	c.namespace(t, "berth-system")
	c.namespace(t, "karmada-system")
	for _, source := range []string{"api", "kubernetes", "karmada"} {
		content, err := os.ReadFile(harness.RepoPath(t, fmt.Sprintf("deploy/manifests/%s.yaml", source)))
		must(t, err)
		c.validate(t, parse(t, string(content)))
	}
}
