package engine

import (
	"slices"
	"testing"
	"time"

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
		})
	}
}
