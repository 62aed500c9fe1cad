package engine

import (
	"testing"
	"time"

	"github.com/berth/berth/fleet"
)

func TestANominationMovesAwayFromAStuckVictim(t *testing.T) {
	f := newFixture(t)
	leaving := func(name string) *fleet.Running {
		r := pod(name, 0, 1, fleet.Protection{})
		r.Terminating = true
		return r
	}
	wait := func(d time.Duration) {
		f.now = f.now.Add(d)
		_, err := f.expire(t.Context(), f.Latest())
		must(t, err)
		f.pass()
	}
	urgent := job("urgent", 10, 1)
	urgent.TTL, urgent.Wait = time.Minute, true
	wantOn := func(target string) {
		t.Helper()
		if nomination := f.Latest().Nomination(urgent.Workload.ID); nomination.On(target) == nil {
			t.Fatalf("the nomination is %+v, want it on %s", nomination, target)
		}
	}
	for i, target := range []string{"a", "b", "c"} {
		f.report(target, 1, pod("on-"+target, int32(i), 1, fleet.Protection{}))
	}
	f.expect("Preempting a -on-a", urgent)

	// The time counts from the first report that shows the pod as terminating.
	wait(20 * time.Second)
	f.report("a", 1, leaving("on-a"))
	wait(59 * time.Second)
	f.report("a", 1, leaving("on-a"))
	f.pass()
	wantOn("a")
	wait(time.Second)
	wantOn("b")

	// It does not go back to a pod that it has given up on.
	f.report("b", 1, leaving("on-b"))
	wait(time.Minute)
	wantOn("c")

	// With nowhere else to go it stays, and gets the first room that comes free.
	f.report("c", 1, leaving("on-c"))
	for range 10 {
		wait(30 * time.Second)
		wantOn("c")
	}
	f.report("b", 1)
	f.pass()
	if f.Latest().Reservation(urgent.Workload.ID).On("b") == nil {
		t.Errorf("the workload was not granted on b")
	}
}

func TestAStuckPodThatMustGoRulesItsTargetOut(t *testing.T) {
	f := newFixture(t)
	portHolder := pod("port", 0, 1, fleet.Protection{})
	portHolder.Terminating, portHolder.GraceEndsAt = true, f.now.Add(-time.Hour)
	f.report("a", 2, portHolder)
	f.report("b", 1, pod("other", 5, 1, fleet.Protection{}))
	req := job("urgent", 10, 1, "a", "b")
	req.Eviction.Required = map[string][]fleet.ID{"a": {portHolder.ID}}
	f.expect("Preempting b -other", req)
}

func TestNewVictimsAreNotStuckBecauseAnOlderPodOfTheirWorkloadIs(t *testing.T) {
	f := newFixture(t)
	leaving := func(replicas int32) *fleet.Running {
		r := pod("web", 0, 1, fleet.Protection{})
		r.Replicas, r.Terminating = replicas, true
		return r
	}
	f.report("a", 2, leaving(1), pod("web", 0, 1, fleet.Protection{}))
	f.report("b", 2, pod("other", 5, 2, fleet.Protection{}))
	f.now = f.now.Add(time.Hour)
	f.report("a", 2, leaving(2))
	if decision, err := f.Schedule(t.Context(), job("urgent", 10, 1)); err != nil || decision.Assignments[0].Target != "a" {
		t.Fatalf("the decision is %+v (%v), want it to wait for the pod that has just begun to leave a", decision, err)
	}
}
