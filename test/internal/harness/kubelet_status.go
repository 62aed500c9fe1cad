package harness

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// podState is what the [Kubelet] reports of a pod.
type podState struct {
	phase   corev1.PodPhase
	ready   bool
	started metav1.Time
	// endsIn is how long a pod that ends by itself has left to run.
	endsIn time.Duration
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// startTime is in whole seconds, as the API server stores it.
func startTime(pod *corev1.Pod) metav1.Time {
	if pod.Status.StartTime != nil {
		return *pod.Status.StartTime
	}
	return metav1.Now().Rfc3339Copy()
}

// wantedState returns the state that the pod's annotations and its deletion ask for.
func wantedState(pod *corev1.Pod, now time.Time) (podState, error) {
	state := podState{phase: corev1.PodRunning, ready: pod.Annotations[Unready] != "true", started: startTime(pod)}
	if text, found := pod.Annotations[StartedAt]; found {
		started, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return state, fmt.Errorf("%s: %w", StartedAt, err)
		}
		state.started = metav1.NewTime(started)
	}

	if pod.DeletionTimestamp != nil && pod.Annotations[NeverStops] != "true" {
		return podState{phase: corev1.PodFailed, started: state.started}, nil
	}
	if pod.Annotations[StaysPending] == "true" {
		return podState{phase: corev1.PodPending, started: state.started}, nil
	}

	annotation, lastPhase := SucceedsAfter, corev1.PodSucceeded
	if _, fails := pod.Annotations[FailsAfter]; fails {
		annotation, lastPhase = FailsAfter, corev1.PodFailed
	}
	if text, ends := pod.Annotations[annotation]; ends {
		runtime, err := time.ParseDuration(text)
		if err != nil {
			return state, fmt.Errorf("%s: %w", annotation, err)
		}
		state.endsIn = state.started.Add(runtime).Sub(now)
		if state.endsIn <= 0 {
			return podState{phase: lastPhase, started: state.started}, nil
		}
	}
	return state, nil
}

// writeTo sets the pod's status, and keeps the conditions that others own, such as DisruptionTarget.
func (s podState) writeTo(pod *corev1.Pod) {
	pod.Status.Phase, pod.Status.StartTime = s.phase, &s.started
	setCondition(pod, corev1.PodScheduled, true)
	setCondition(pod, corev1.ContainersReady, s.ready)
	setCondition(pod, corev1.PodReady, s.ready)

	pod.Status.ContainerStatuses = nil
	for _, container := range pod.Spec.Containers {
		status := corev1.ContainerStatus{Name: container.Name, Image: container.Image, Ready: s.ready, State: s.containerState()}
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, status)
	}
}

func (s podState) containerState() corev1.ContainerState {
	switch s.phase {
	case corev1.PodRunning:
		return corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: s.started}}
	case corev1.PodSucceeded:
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: s.started, FinishedAt: metav1.Now()}}
	case corev1.PodFailed:
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error", StartedAt: s.started, FinishedAt: metav1.Now()}}
	default:
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}
	}
}

func setCondition(pod *corev1.Pod, kind corev1.PodConditionType, holds bool) {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	switch {
	case i < 0:
		pod.Status.Conditions = append(pod.Status.Conditions, condition)
	case pod.Status.Conditions[i].Status != condition.Status:
		pod.Status.Conditions[i] = condition
	}
}
