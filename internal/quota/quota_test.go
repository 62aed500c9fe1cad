package quota_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/quota"
)

func cpus(t *testing.T, n int) fleet.Resources {
	t.Helper()
	r, err := fleet.ParseResources(fmt.Sprint("cpu=", n))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// The quota is 16 CPU, of which pods use 6. Two of those claim a reservation of 8, so 4 are left.
func TestSlotsAndClaimantsCountOnce(t *testing.T) {
	workload := func(name, claim, class string) *fleet.Workload {
		return &fleet.Workload{
			ID: fleet.ID{Kind: "Workload", Namespace: "ml", Name: name}, Claim: claim, PriorityClassName: class,
			Components: []fleet.Component{{Replicas: 1, Requests: cpus(t, 1)}},
		}
	}
	draft := fleet.NewSnapshot().Edit()
	draft.Put(&fleet.Reservation{
		Workload: *workload("train", "", ""), State: fleet.Held, Advance: true, CreatedAt: time.Unix(1, 0),
		Assignments: []fleet.Assignment{{Target: "n1", Replicas: 7}}, Missing: 1,
	})
	snapshot := draft.Snapshot()
	namespace := quota.Namespace{
		Name:   "ml",
		Quotas: []quota.Quota{{Name: "ResourceQuota cpu", Left: cpus(t, 10), Applies: func(class string) bool { return class != "exempt" }}},
		Users:  []quota.User{{Claim: "train", Cost: cpus(t, 2)}},
	}
	for _, c := range []struct {
		name  string
		check func(*fleet.Snapshot, *fleet.Workload, int32) error
		w     *fleet.Workload
		most  int32
	}{
		{"another reservation", namespace.CheckSlots, workload("tune", "", ""), 4},
		{"the same one, resized", namespace.CheckSlots, workload("train", "", ""), 12},
		{"other pods", namespace.CheckPods, workload("p", "", ""), 4},
	} {
		if err := c.check(snapshot, c.w, c.most); err != nil {
			t.Errorf("%s: %d are refused: %v", c.name, c.most, err)
		}
		if c.check(snapshot, c.w, c.most+1) == nil {
			t.Errorf("%s: %d are allowed", c.name, c.most+1)
		}
	}
	if err := namespace.CheckPods(snapshot, workload("p", "train", ""), 6); err != nil {
		t.Errorf("claimants of the unclaimed slots are refused: %v", err)
	}
	if err := namespace.CheckSlots(snapshot, workload("tune", "", "exempt"), 100); err != nil {
		t.Errorf("a class outside the scope is refused: %v", err)
	}
	namespace.Quotas[0].Left = cpus(t, 0)
	if err := namespace.CheckSlots(snapshot, workload("train", "", ""), 7); err != nil {
		t.Errorf("shrinking under a lowered quota is refused: %v", err)
	}
}
