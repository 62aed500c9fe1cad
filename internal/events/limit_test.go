package events

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth/berth/fleet"
)

func TestAMessageThatKeepsChangingLeavesRoomForOtherEvents(t *testing.T) {
	queue := NewQueue(Recorder{})
	warn := func(pod, reason, message string) {
		queue.AddLimited(Warning("v1", fleet.ID{Kind: "Pod", Namespace: "test", Name: pod}, time.Time{}, reason, message))
	}
	for i := range 2 * queueLength {
		warn("noisy", "VictimsProtected", fmt.Sprint("job-", i/2, " is protected"))
	}
	if len(queue.waiting) != wordingBurst {
		t.Errorf("one pod has %d Events for one reason, want %d", len(queue.waiting), wordingBurst)
	}

	warn("noisy", "RoomReserved", "another reason")
	warn("quiet", "VictimsProtected", "another pod")
	if added := len(queue.waiting) - wordingBurst; added != 2 {
		t.Errorf("%d of the 2 other Events were queued", added)
	}
}

// The clock inside synctest.Test is simulated, so the sleeps take no time.
func TestTheLastMessageIsRecordedWithoutBeingRaisedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := NewQueue(Recorder{})
		for members := range 9 {
			queue.AddLimited(Warning("v1", fleet.ID{Kind: "Pod", Namespace: "test", Name: "first"}, time.Now(), "GangWaiting", fmt.Sprint(members)))
			time.Sleep(4 * time.Second)
		}
		time.Sleep(2 * wordingInterval)

		var got []string
		for len(queue.waiting) > 0 {
			got = append(got, (<-queue.waiting).Message)
		}
		if want := []string{"0", "1", "2", "3", "4", "8"}; !slices.Equal(got, want) {
			t.Errorf("the messages are %q, want %q", got, want)
		}
	})
}

func TestAMessageThatNeverStopsChangingGetsOneEventAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := NewQueue(Recorder{})
		for second := range 3630 {
			queue.AddLimited(Warning("v1", fleet.ID{Kind: "Pod", Namespace: "test", Name: "noisy"}, time.Now(), "VictimsProtected", fmt.Sprint(second)))
			time.Sleep(time.Second)
		}
		if want := wordingBurst + 60; len(queue.waiting) != want {
			t.Errorf("an hour gave %d Events, want %d", len(queue.waiting), want)
		}
	})
}
