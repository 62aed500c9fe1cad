package events

import (
	"fmt"
	"testing"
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
