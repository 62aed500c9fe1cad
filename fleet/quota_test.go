package fleet_test

import (
	"testing"

	"github.com/berth/berth/fleet"
)

func TestQuotaOnLimitsBindsRequests(t *testing.T) {
	for _, c := range []struct {
		name, hard, used string
		// want is how many pods of 1 CPU fit, now and once a pod of 2 CPU has left.
		want, wantWithout int32
	}{
		{"limits are short", "requests.cpu=5,limits.cpu=8", "requests.cpu=2,limits.cpu=7500m", 0, 2},
		{"requests are short", "requests.cpu=5,limits.cpu=100", "requests.cpu=2,limits.cpu=50", 3, 5},
		{"only limits are listed", "limits.cpu=4", "limits.cpu=3", 1, 3},
		{"the status lags", "limits.cpu=4", "", 2, 4},
		{"it is exceeded", "cpu=9,limits.cpu=4", "cpu=2,limits.cpu=5", 0, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			running := &fleet.Running{ID: fleet.ID{Namespace: "ml", Name: "old"}, Replicas: 1, Requests: res("cpu=2")}
			draft := fleet.NewSnapshot().Edit()
			draft.SetReport("a", &fleet.Report{
				Allocatable: res("cpu=100"), Running: []*fleet.Running{running},
				Quotas: []fleet.Quota{{Namespace: "ml", Hard: res(c.hard), Used: res(c.used)}},
			})
			s := draft.Snapshot()
			ask := s.Ask(&fleet.Workload{ID: fleet.ID{Namespace: "ml", Name: "new"}, Components: []fleet.Component{{Replicas: 1, Requests: res("cpu=1")}}}, false)
			without := s.Target("a").Without([]fleet.Victim{{ID: running.ID, Fate: fleet.Evict, Target: "a", Replicas: 1}})
			if got, gotWithout := ask.Room(s.Target("a")).Quota, ask.Room(without).Quota; got != c.want || gotWithout != c.wantWithout {
				t.Errorf("%d fit, and %d without the old pod; want %d and %d", got, gotWithout, c.want, c.wantWithout)
			}
		})
	}
}

func TestQuotaOnLimitsOfAnExtendedResourceBindsNothing(t *testing.T) {
	draft := fleet.NewSnapshot().Edit()
	draft.SetReport("a", &fleet.Report{Allocatable: res("x.io/gpu=8"), Quotas: []fleet.Quota{{Namespace: "ml", Hard: res("limits.x.io/gpu=1")}}})
	s := draft.Snapshot()
	ask := s.Ask(&fleet.Workload{ID: fleet.ID{Namespace: "ml", Name: "new"}, Components: []fleet.Component{{Replicas: 1, Requests: res("x.io/gpu=1")}}}, false)
	if got := ask.Room(s.Target("a")).Total(); got != 8 {
		t.Errorf("%d fit, want 8", got)
	}
}
