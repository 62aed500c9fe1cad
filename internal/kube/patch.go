package kube

import (
	"context"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"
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
		NominatedNodeName *string `json:"nominatedNodeName,omitzero"`
	} `json:"status,omitzero"`
}

// Fence implements [engine.Source]. If the pod has changed meanwhile, that has done the same.
func (s *Source) Fence(ctx context.Context, pod fleet.ID, resourceVersion uint64, now time.Time) error {
	if err := s.annotate(ctx, pod, resourceVersion, fenceAnnotation, now, nil); !apierrors.IsConflict(err) {
		return err
	}
	return nil
}

// annotate changes a pod if it is still at resourceVersion. It goes through the status
// subresource, which cannot alter the pod's spec. A nil nominatedNode leaves that field as it is.
func (s *Source) annotate(ctx context.Context, pod fleet.ID, resourceVersion uint64, annotation string, at time.Time, nominatedNode *string) error {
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

// setDisruptionTarget says that a pod is about to be preempted. If it is not deleted after all, Kubernetes takes the condition back.
func (s *Source) setDisruptionTarget(ctx context.Context, p *pod, message string) error {
	var patch struct {
		Metadata struct {
			// The API server refuses to change a UID, so this keeps the patch from a successor of the same name.
			UID string `json:"uid"`
		} `json:"metadata"`
		Status struct {
			Conditions []corev1.PodCondition `json:"conditions"`
		} `json:"status"`
	}
	patch.Metadata.UID = p.running.UID
	patch.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonPreemptionByScheduler,
		Message: message, LastTransitionTime: metav1.NewTime(s.engine.Now()),
	}}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = s.client.CoreV1().Pods(p.running.Namespace).Patch(ctx, p.running.Name, types.StrategicMergePatchType, body, metav1.PatchOptions{}, "status")
	return err
}
