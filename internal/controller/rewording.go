package controller

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/apis/v1alpha1"
)

// The message of an object that waits for room names who holds that room, so in a busy cluster it changes with every pod.
// Each write comes back through the watch as a new object, whose status is worked out at once. Without a limit, the
// status would then be written as fast as the API server answers, for as long as pods come and go.

// rewordEvery is the least time between two writes that change nothing but that message.
const rewordEvery = 10 * time.Second

// rewordings has when each object's message alone was last changed.
type rewordings map[fleet.ID]time.Time

// isTooSoon reports whether an update changes only the message, and has to wait for its turn.
func (r rewordings) isTooSoon(u statusUpdate, now time.Time) bool {
	return now.Before(r[u.id].Add(rewordEvery)) && u.onlyRewords()
}

// note remembers the updates that have been written, and forgets those that no longer hold any back.
func (r rewordings) note(written []statusUpdate, now time.Time) {
	maps.DeleteFunc(r, func(_ fleet.ID, at time.Time) bool { return now.Sub(at) >= rewordEvery })
	for _, u := range written {
		if u.onlyRewords() {
			r[u.id] = now
		}
	}
}

// onlyRewords reports whether the object waits for room as before, and the update changes at most the message about that.
func (u statusUpdate) onlyRewords() bool {
	if readyOf(u.next).Reason != reasonWaitingForRoom {
		return false
	}
	withOldMessage := u.next
	withOldMessage.Conditions = slices.Clone(u.next.Conditions)
	meta.FindStatusCondition(withOldMessage.Conditions, v1alpha1.ConditionReady).Message = readyOf(u.status).Message
	return equality.Semantic.DeepEqual(withOldMessage, u.status)
}
