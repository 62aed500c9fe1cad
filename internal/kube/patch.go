package kube

import (
	"context"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/fleet"
)

const (
	fenceAnnotation  = "berth.dev/fenced"
	wakeAnnotation   = "berth.dev/woken"
	sparedAnnotation = "berth.dev/spared-until"
)

type podPatch struct {
	Metadata struct {
		// ResourceVersion is a precondition.
		ResourceVersion string            `json:"resourceVersion"`
		Annotations     map[string]string `json:"annotations"`
	} `json:"metadata"`
	Status struct {
		NominatedNodeName string `json:"nominatedNodeName,omitempty"`
	} `json:"status,omitzero"`
}

// Fence implements [engine.Source]. If the pod has changed meanwhile, that has done the same.
func (s *Source) Fence(ctx context.Context, pod fleet.ID, resourceVersion uint64, now time.Time) error {
	if err := s.annotate(ctx, pod, resourceVersion, fenceAnnotation, now, ""); !apierrors.IsConflict(err) {
		return err
	}
	return nil
}

// annotate changes a pod if it is still at resourceVersion. It goes through the status
// subresource, which cannot alter the pod's spec.
func (s *Source) annotate(ctx context.Context, pod fleet.ID, resourceVersion uint64, annotation string, at time.Time, nominatedNode string) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	var patch podPatch
	patch.Metadata.ResourceVersion = strconv.FormatUint(resourceVersion, 10)
	patch.Metadata.Annotations = map[string]string{annotation: at.UTC().Format(time.RFC3339Nano)}
	patch.Status.NominatedNodeName = nominatedNode
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = s.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, body, metav1.PatchOptions{}, "status")
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
