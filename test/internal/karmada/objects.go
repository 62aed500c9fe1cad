package karmada

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/berth/berth/test/internal/harness"
)

// ReadObjects returns the objects of a YAML file.
func ReadObjects(t testing.TB, path string) []*unstructured.Unstructured {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return parseObjects(t, string(content))
}

func parseObjects(t testing.TB, documents string) (objects []*unstructured.Unstructured) {
	t.Helper()
	for document := range strings.SplitSeq(documents, "\n---\n") {
		objects = append(objects, ParseObject(t, document))
	}
	return objects
}

// ParseObject reads one object from YAML or JSON.
func ParseObject(t testing.TB, document string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal([]byte(document), object))
	return object
}

// Create stores objects, and fails on a field that the API server does not know.
func Create(t testing.TB, api *harness.APIServer, objects ...*unstructured.Unstructured) {
	t.Helper()
	for _, object := range objects {
		_, err := resourceOf(api, object).Create(t.Context(), object, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
		must(t, err)
	}
}

// Delete deletes those of the objects that are there.
func Delete(t testing.TB, api *harness.APIServer, objects ...*unstructured.Unstructured) {
	t.Helper()
	for _, object := range objects {
		// Clean-ups call this too, after the test's context has ended.
		err := resourceOf(api, object).Delete(context.WithoutCancel(t.Context()), object.GetName(), inBackground())
		if !apierrors.IsNotFound(err) {
			must(t, err)
		}
	}
}

// inBackground makes the deletion of a Job take its pods along, as that of any other kind does.
func inBackground() metav1.DeleteOptions {
	return metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
}

func resourceOf(api *harness.APIServer, object *unstructured.Unstructured) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return dynamic.NewForConfigOrDie(api.Config).Resource(resource).Namespace(object.GetNamespace())
}

// createCRD serves a kind that accepts any field, and waits until it can be used.
func createCRD(t testing.TB, api *harness.APIServer, resource schema.GroupVersionResource, kind, scope string) {
	t.Helper()
	Create(t, api, ParseObject(t, strings.NewReplacer(
		"PLURAL", resource.Resource, "GROUP", resource.Group, "VERSION", resource.Version, "KIND", kind, "SCOPE", scope,
	).Replace(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: PLURAL.GROUP}
spec:
  group: GROUP
  scope: SCOPE
  names: {kind: KIND, plural: PLURAL}
  versions:
    - name: VERSION
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}`)))
	waitServed(t, api, resource)
}

func waitServed(t testing.TB, api *harness.APIServer, resource schema.GroupVersionResource) {
	t.Helper()
	client := dynamic.NewForConfigOrDie(api.Config)
	harness.Eventually(t, func() error {
		_, err := client.Resource(resource).List(t.Context(), metav1.ListOptions{})
		return err
	})
}

// change applies edit to a copy of an object, and patches the difference, if there is any.
// The patch fails if the stored object is newer than the one given.
func change[T any, P interface {
	*T
	metav1.Object
}](ctx context.Context, resource dynamic.NamespaceableResourceInterface, object P, edit func(P), subresource ...string) error {
	before, after := P(Recode[T](object)), P(Recode[T](object))
	edit(after)
	if string(Marshal(before)) == string(Marshal(after)) {
		return nil
	}
	before.SetResourceVersion("") // so that the patch has it, as a precondition
	patch, err := jsonpatch.CreateMergePatch(Marshal(before), Marshal(after))
	if err != nil {
		return err
	}
	_, err = resource.Namespace(object.GetNamespace()).Patch(ctx, object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, subresource...)
	return err
}

// Recode returns a value as another type with the same JSON. Only a mistake in a test makes it panic.
func Recode[To, From any](from From) *To {
	to := new(To)
	if err := json.Unmarshal(Marshal(from), to); err != nil {
		panic(err)
	}
	return to
}

// Marshal returns a value as JSON. Only a mistake in a test makes it panic.
func Marshal[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
