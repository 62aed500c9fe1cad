package engine

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/reservation"
)

// noticeRecorder is a controller that has no objects, and keeps the notices that it is given.
type noticeRecorder struct {
	Controller
	notices []Notice
}

func (*noticeRecorder) Health() error                                                   { return nil }
func (*noticeRecorder) FollowWaiters(*waiting.List, *reservation.View, bool, time.Time) {}
func (*noticeRecorder) Waiting(*reservation.View) []*reservation.Entry                  { return nil }
func (n *noticeRecorder) Tell(_ *fleet.Reservation, notice Notice) {
	n.notices = append(n.notices, notice)
}

func recordNotices(c *timedCluster) *noticeRecorder {
	recorder := &noticeRecorder{}
	c.AttachController(recorder)
	return recorder
}

// expect compares the notices that have a reason.
func (n *noticeRecorder) expect(t *testing.T, reason string, want ...Notice) {
	t.Helper()
	got := slices.DeleteFunc(slices.Clone(n.notices), func(notice Notice) bool { return notice.Reason != reason })
	if !slices.Equal(got, want) {
		t.Errorf("the notices are %+v, want %+v", got, want)
	}
}

func TestABookingTellsOfTheLossOfItsNode(t *testing.T) {
	f := newFixture(t, policy.Taints())
	for cause, loseNode := range map[string]func(*timedCluster){
		"every matching node has a taint that is not tolerated": func(c *timedCluster) { c.putNode("a", 4, nil, cordonTaint) },
		"insufficient capacity, short by cpu=1":                 func(c *timedCluster) { c.putNode("a", 3, nil) },
		"it no longer exists":                                   func(c *timedCluster) { must(c.t, c.DeleteTarget(c.t.Context(), "a")) },
	} {
		t.Run(cause, func(t *testing.T) {
			c := newTimedCluster(t, f, false, 4)
			told := recordNotices(c)
			c.bookTomorrow("run")
			loseNode(c)
			warning := Notice{
				Reason: "SlotsStranded", Message: "1 slot on a cannot be used: " + cause + ". Each moves as soon as there is room", Warning: true, Lasts: true,
			}
			c.runUntil(1)
			told.expect(t, "SlotsStranded", warning)

			// It has several more looks meanwhile, and is warned only once.
			c.runUntil(35)
			c.putNode("b", 4, nil)
			told.expect(t, "SlotsStranded", warning)
			told.expect(t, "SlotsMoved", Notice{Reason: "SlotsMoved", Message: "Moved 1 slot on a to 1 slot on b, since 1 slot on a cannot be used: " + cause})
		})
	}
}

func TestABookingNamesThePodThatItHasMovedAwayFrom(t *testing.T) {
	c := newTimedCluster(t, newFixture(t), false)
	told := recordNotices(c)
	c.putNode("a", 4, []*fleet.Running{bystander("stays", 0, 4)})
	c.bookTomorrow("run")
	c.putNode("b", 4, nil)
	told.expect(t, "SlotsStranded")
	told.expect(t, "SlotsMoved", Notice{
		Reason: "SlotsMoved", Message: "Moved 1 slot on a to 1 slot on b, since work with no declared end before the start is in the way: Job test/stays on a",
	})
}

func TestABookingSaysAtItsStartWhetherItsSlotsCanBeUsed(t *testing.T) {
	f := newFixture(t, policy.Taints())
	start := func(t *testing.T, taints ...corev1.Taint) (*timedCluster, *noticeRecorder) {
		t.Helper()
		c := newTimedCluster(t, f, false, 4)
		told := recordNotices(c)
		c.ask(timedSlots{name: "run", count: 1, cpu: 4, start: 5, end: 60})
		c.putNode("a", 4, nil, taints...)
		c.runUntil(5)
		return c, told
	}
	t.Run("on a sound node", func(t *testing.T) {
		c, told := start(t)
		told.expect(t, "Granted", Notice{Reason: "Granted", Message: "Holds 1 slot on a, until " + c.at(60).UTC().Format(time.RFC3339)})
	})
	t.Run("on a cordoned node", func(t *testing.T) {
		_, told := start(t, cordonTaint)
		told.expect(t, "Granted", Notice{Reason: "Granted", Warning: true, Message: "Has started with only 0 of 1 slot usable, and waits for room for the rest"})
	})
}
