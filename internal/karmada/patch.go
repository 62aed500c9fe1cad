package karmada

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/internal/waiting"
)

// apiTimeout bounds one call to the API server.
const apiTimeout = 5 * time.Second

// bindingPatch is a change to a binding. A field that is nil stays, and an annotation that is nil is removed.
type bindingPatch struct {
	annotations map[string]*string
	clusters    *[]object.TargetCluster
	suspension  *suspension
}

type suspension struct {
	// Scheduling is written as null if it is nil, which removes it.
	Scheduling *bool `json:"scheduling"`
}

// patch changes a binding if it is still as b says, and otherwise returns [waiting.ErrStale].
func (s *Source) patch(ctx context.Context, b *binding, change bindingPatch) error {
	var body struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Annotations     map[string]*string `json:"annotations,omitempty"`
		} `json:"metadata"`
		Spec struct {
			Clusters   *[]object.TargetCluster `json:"clusters,omitzero"`
			Suspension *suspension             `json:"suspension,omitzero"`
		} `json:"spec"`
	}
	body.Metadata.ResourceVersion, body.Metadata.Annotations = b.Metadata.ResourceVersion, change.annotations
	body.Spec.Clusters, body.Spec.Suspension = change.clusters, change.suspension
	data, err := json.Marshal(body, json.FormatNilSliceAsNull(true))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	_, err = s.dynamic.Resource(bindingResources[b.id().Kind]).Namespace(b.Metadata.Namespace).
		Patch(ctx, b.Metadata.Name, types.MergePatchType, data, metav1.PatchOptions{FieldManager: "berth"})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return waiting.ErrStale
	}
	return err
}

// Fence implements [engine.Source]. If the binding has changed meanwhile, that has done the same.
func (s *Source) Fence(ctx context.Context, id fleet.ID, resourceVersion uint64, now time.Time) error {
	b, _ := s.watched.binding(id)
	if b == nil || b.workload.Version != resourceVersion {
		return nil
	}
	err := s.patch(ctx, b, bindingPatch{annotations: map[string]*string{fenceAnnotation: new(now.UTC().Format(time.RFC3339Nano))}})
	if errors.Is(err, waiting.ErrStale) {
		return nil
	}
	return err
}
