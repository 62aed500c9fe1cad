package controller

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/internal/apis/v1alpha1"
)

func statusWith(reason, message string) v1alpha1.ReservationStatus {
	return v1alpha1.ReservationStatus{Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: reason, Message: message}}}
}

func TestHoldersThatKeepChangingAreWrittenRarely(t *testing.T) {
	reworded, o, began := rewordings{}, &object{}, time.Now()
	var writtenAt []int
	for second := range 25 {
		now := began.Add(time.Duration(second) * time.Second)
		update := statusUpdate{o, statusWith(reasonWaitingForRoom, fmt.Sprint("held by pod ", second))}
		if !reworded.isTooSoon(update, now) {
			reworded.note([]statusUpdate{update}, now)
			o, writtenAt = &object{status: update.next}, append(writtenAt, second)
		}
	}
	if want := []int{0, 1, 11, 21}; !slices.Equal(writtenAt, want) {
		t.Errorf("the status is written at the seconds %v, want %v", writtenAt, want)
	}

	edited := statusWith(reasonWaitingForRoom, "held by another pod")
	edited.ObservedGeneration++
	for name, next := range map[string]v1alpha1.ReservationStatus{"a grant": statusWith(reasonGranted, ""), "a new spec": edited} {
		if reworded.isTooSoon(statusUpdate{o, next}, began.Add(22*time.Second)) {
			t.Errorf("the status after %s is held back", name)
		}
	}
}
