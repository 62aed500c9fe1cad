package harness

import (
	"fmt"
	"os"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/berth/berth/internal/apis/v1alpha1"
)

// Definitions is where an API server serves CustomResourceDefinitions.
var Definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// InstallReservationKind applies deploy/crds/reservations.yaml, and waits until the kind is served
// and kubectl can discover it. It may be called again.
func (s *APIServer) InstallReservationKind(t testing.TB) {
	t.Helper()
	shipped, err := os.ReadFile(RepoPath(t, "deploy/crds/reservations.yaml"))
	must(t, err)
	client := dynamic.NewForConfigOrDie(s.Config)
	_, err = client.Resource(Definitions).Patch(t.Context(), v1alpha1.Resource.GroupResource().String(), types.ApplyPatchType, shipped,
		metav1.PatchOptions{FieldManager: "harness", Force: new(true), FieldValidation: metav1.FieldValidationStrict})
	must(t, err)
	Eventually(t, func() error {
		served, err := s.Client.Discovery().ServerPreferredNamespacedResources()
		if err != nil {
			return err
		}
		hasKind := func(list *metav1.APIResourceList) bool {
			return list.GroupVersion == v1alpha1.GroupVersion.String() && len(list.APIResources) > 0
		}
		if !slices.ContainsFunc(served, hasKind) {
			return fmt.Errorf("discovery lacks %s", v1alpha1.GroupVersion)
		}
		_, err = client.Resource(v1alpha1.Resource).List(t.Context(), metav1.ListOptions{Limit: 1})
		return err
	})
}

// Reservations returns the administrator's client for the Reservations of a namespace.
func (s *APIServer) Reservations(namespace string) dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(s.Config).Resource(v1alpha1.Resource).Namespace(namespace)
}
