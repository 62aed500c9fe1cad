package fleet_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
)

func TestOccupiedIsTheLargerOfUsedAndRunning(t *testing.T) {
	newScene(t, totals("cpu=10,memory=10", "cpu=5,memory=1", running("old", 2, "cpu=1,memory=2", ""))).wantFree("cpu=5,memory=6")
	newScene(t, totals("cpu=10", "cpu=12")).wantFree("cpu=0")
}

func TestUnlistedResourceHasNoRoomPodsAside(t *testing.T) {
	s := newScene(t, totals("cpu=10", ""))
	s.refuse(workload("w", "nvidia.com/gpu=1"), 1, fleet.LimitCapacity)
	s.wantAvailable(workload("w", ""), fleet.Unlimited)
	s.report(totals("cpu=10,pods=3", "", running("old", 1, "", "")))
	s.wantAvailable(workload("w", "cpu=1"), 2)
}

func TestWorkloadIsChargedOnceAsItStarts(t *testing.T) {
	s := newScene(t, totals("cpu=10", ""))
	s.grant(workload("w", "cpu=1"), 4)
	for seen, free := range []string{"cpu=6", "cpu=6", "cpu=6", "cpu=6", "cpu=6", "cpu=5"} {
		s.report(totals("cpu=10", "", running("w", int32(seen), "cpu=1", "")))
		s.wantFree(free)
	}
}

func TestUnnamedUsageCountsTwiceUntilTheHoldEnds(t *testing.T) {
	s := newScene(t, totals("cpu=10", ""))
	s.grant(workload("w", "cpu=1"), 4)
	s.report(totals("cpu=10", "cpu=4"))
	s.wantFree("cpu=2")
	s.release(id("w"))
	s.wantFree("cpu=6")
}

func TestScaleUpAndResizeAreChargedTheirIncrease(t *testing.T) {
	for name, report := range map[string]*fleet.Report{
		"seen running": totals("cpu=10", "", running("w", 4, "cpu=1", "")),
		"assigned":     totals("cpu=10", "cpu=4"),
	} {
		t.Run(name, func(t *testing.T) {
			s, w := newScene(t, report), workload("w", "cpu=1")
			w.Assigned = []fleet.Assignment{{Target: "a", Replicas: 4}}
			s.wantAvailable(w, 6)
			s.grant(w, 6)
			s.wantFree("cpu=4")
			s.grant(workload("w", "cpu=1500m"), 6)
			s.wantFree("cpu=1")
			s.refuse(workload("w", "cpu=2"), 6, fleet.LimitCapacity)
		})
	}
}

func TestRepeatNeverRaisesTheBase(t *testing.T) {
	s, w := newScene(t, totals("cpu=10", "cpu=2")), workload("w", "cpu=1")
	for _, assigned := range []int32{2, 6} {
		w.Assigned = []fleet.Assignment{{Target: "a", Replicas: assigned}}
		s.grant(w, 6)
		s.wantFree("cpu=4")
	}
}

func TestShrinkingIsAllowedOnAnOverfullTarget(t *testing.T) {
	s := newScene(t, totals("cpu=10,memory=10", ""))
	s.grant(workload("w", "cpu=2,memory=1"), 5)
	s.report(totals("cpu=1,memory=10", "cpu=1"))
	s.grant(workload("w", "cpu=2,memory=1"), 4)
	s.grant(workload("w", "cpu=1,memory=2"), 4)
	s.refuse(workload("w", "cpu=1,memory=1"), 5, fleet.LimitCapacity)
}

func TestHoldsCountAgainWhenTheirTargetReturns(t *testing.T) {
	s := newScene(t, totals("cpu=4", ""))
	s.grant(workload("w", "cpu=3"), 1)
	s.report(nil)
	s.refuse(workload("other", "cpu=1"), 1, fleet.LimitNoTarget)
	s.report(totals("cpu=4", ""))
	s.wantFree("cpu=1")
}

func TestOutstandingReplicasAreLaidOnNodesFirstFit(t *testing.T) {
	s := newScene(t, nodes("cpu=10", "cpu=2"))
	s.grant(workload("small", "cpu=1"), 1)
	s.wantAvailable(workload("w", "cpu=3"), 3)
	s.grant(workload("second", "cpu=1"), 1)
	s.wantAvailable(workload("w", "cpu=3"), 2)
	s.refuse(workload("w", "cpu=3"), 3, fleet.LimitNodes)
}

func TestReplicasObeyTheirOwnNodeRules(t *testing.T) {
	report := nodes("cpu=4", "cpu=3", "cpu=100")
	report.Nodes[2].Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
	s, picky, tolerant := newScene(t, report), workload("picky", "cpu=2"), workload("tolerant", "cpu=4")
	picky.Components[0].NodeSelector = map[string]string{"name": "n2"}
	tolerant.Components[0].Tolerations = []corev1.Toleration{{Key: "gpu", Operator: corev1.TolerationOpExists}}
	s.refuse(picky, 2, fleet.LimitNodes)
	s.grant(picky, 1)
	s.wantAvailable(workload("w", "cpu=4"), 1)
	s.wantAvailable(tolerant, 26)
}

func TestReplicasOnNodesThatAreNoLongerSelectedPayForNothing(t *testing.T) {
	report := nodes("cpu=10", "cpu=3")
	report.Running = []*fleet.Running{running("w", 10, "cpu=1", "n1")}
	s, w := newScene(t, report), workload("w", "cpu=1")
	w.Components[0].NodeSelector = map[string]string{"name": "n2"}
	if room := s.room(w); room.Has != 0 || room.Total() != 3 {
		t.Errorf("room = %+v, want none that may stay, and 3 in total", room)
	}
}

func TestComponentsCountInWholeSets(t *testing.T) {
	w := workload("job", "cpu=4")
	w.Components = append(w.Components, fleet.Component{Name: "worker", Replicas: 3, Requests: res("cpu=1")})
	newScene(t, totals("cpu=20", "")).wantAvailable(w, 2)
	newScene(t, totals("cpu=20,pods=7", "")).wantAvailable(w, 1)
	s := newScene(t, nodes("cpu=5", "cpu=3", "cpu=3", "cpu=3"))
	s.wantAvailable(w, 1)
	s.grant(w, 1)
	s.wantFree("cpu=7")
}

func TestOutstandingReplicasCountAgainstTheirQuotas(t *testing.T) {
	report := totals("cpu=100,memory=100", "")
	report.Quotas = []fleet.Quota{
		{Namespace: "ml", Hard: res("requests.cpu=10"), Used: res("cpu=2")},
		{Namespace: "ml", PriorityClassNames: []string{"high"}, Hard: res("count/pods=2")},
	}
	s, high, outsider := newScene(t, report), workload("high", "cpu=1"), workload("outsider", "cpu=1")
	high.PriorityClassName, outsider.Namespace = "high", "web"
	s.grant(workload("w", "cpu=1,memory=1"), 5)
	s.refuse(high, 3, fleet.LimitQuota)
	s.grant(high, 2)
	s.wantAvailable(workload("next", "cpu=1"), 1)
	s.wantAvailable(workload("unlimited", "memory=1"), 95)
	s.wantAvailable(outsider, 93)
}

func claimant(name, requests string) *fleet.Workload {
	w := workload(name, requests)
	w.Claim = "slots"
	return w
}

func TestAdvanceSlotsAreOnlyForTheirClaimants(t *testing.T) {
	for name, report := range map[string]*fleet.Report{"totals": totals("cpu=4", ""), "node": nodes("cpu=4"), "nodes": nodes("cpu=2", "cpu=2")} {
		t.Run(name, func(t *testing.T) {
			s, foreign := newScene(t, report), claimant("foreign", "cpu=2")
			foreign.Namespace = "web"
			s.store(onTarget(s.Ask(workload("slots", "cpu=2"), true), "a", 2))
			s.refuse(workload("other", "cpu=1"), 1, fleet.LimitCapacity)
			s.refuse(foreign, 1, fleet.LimitCapacity)
			s.grant(claimant("first", "cpu=2"), 1)
			s.grant(claimant("second", "cpu=2"), 1)
			s.refuse(claimant("third", "cpu=2"), 1, fleet.LimitCapacity)

			s.release(id("first"))
			s.refuse(workload("other", "cpu=1"), 1, fleet.LimitCapacity)
			s.grant(claimant("third", "cpu=2"), 1)
		})
	}
}

func TestAdvanceCostsTheLargerOfItsSlotsAndItsClaimants(t *testing.T) {
	s := newScene(t, nodes("cpu=10"))
	s.store(onTarget(s.Ask(workload("slots", "cpu=2"), true), "a", 2))
	s.grant(claimant("first", "cpu=3"), 1)
	s.wantFree("cpu=6")

	report := nodes("cpu=10")
	report.Running = []*fleet.Running{running("first", 1, "cpu=3", "n1")}
	report.Running[0].Claim = "slots"
	s.report(report)
	s.wantFree("cpu=6")
	s.release(id("first"))
	s.wantFree("cpu=6")
	s.grant(claimant("second", "cpu=3"), 1)
	s.wantFree("cpu=4")
}

func TestNamesakesNeverPayForEachOther(t *testing.T) {
	for name, seenUID := range map[string]string{"report with UIDs": "old", "report without": ""} {
		t.Run(name, func(t *testing.T) {
			s, old, reborn := newScene(t, totals("cpu=5", "")), workload("w", "cpu=2"), workload("w", "cpu=2")
			old.UID, reborn.UID = "old", "new"
			s.grant(old, 1)
			s.grant(reborn, 1)
			s.wantFree("cpu=1")

			seen := running("w", 1, "cpu=2", "")
			seen.UID = seenUID
			s.report(totals("cpu=5", "", seen))
			s.wantFree("cpu=1")
			s.release(old.ID)
			s.wantFree("cpu=1")
			if some, _ := s.Target("a").Sees(s.Reservation(reborn.ID)); some {
				t.Error("the old workload's pod passes for the new one's")
			}
		})
	}
}

func TestKindsNeverCollide(t *testing.T) {
	s, pod := newScene(t, totals("cpu=5", "", running("w", 1, "cpu=2", ""))), workload("w", "cpu=2")
	pod.Kind = "Pod"
	s.grant(workload("w", "cpu=2"), 1)
	s.grant(pod, 1)
	s.wantFree("cpu=1")
}

func TestLaterHoldsCannotTakeASlotsNode(t *testing.T) {
	s := newScene(t, nodes("cpu=4", "cpu=3"))
	s.store(onTarget(s.Ask(workload("slots", "cpu=4"), true), "a", 1))
	s.grant(workload("other", "cpu=3"), 1)
	s.grant(claimant("first", "cpu=4"), 1)
}

func TestAReleaseNeverStrandsAGrantedHold(t *testing.T) {
	s := newScene(t, nodes("cpu=4", "cpu=4", "cpu=2", "cpu=2"))
	picky := workload("picky", "cpu=3")
	picky.Components[0].NodeSelector = map[string]string{"name": "n1"}
	s.grant(workload("small", "cpu=1"), 1)
	s.grant(workload("large", "cpu=4"), 1)
	s.grant(picky, 1)
	// Plain first-fit would now move large to n1, and show n2 as free.
	s.release(id("small"))
	s.refuse(workload("late", "cpu=4"), 1, fleet.LimitNodes)
	s.wantAvailable(workload("late", "cpu=2"), 2)
}

func TestNodesThatHoldsContendForTakeNothingNew(t *testing.T) {
	s := newScene(t, nodes("cpu=4", "cpu=4", "cpu=2", "cpu=2"))
	s.grant(workload("first", "cpu=3"), 1)
	s.grant(workload("second", "cpu=3"), 1)
	s.report(nodes("cpu=5", "cpu=2", "cpu=2", "cpu=2"))
	for node, want := range map[string]int32{"n1": 0, "n2": 2} {
		late := workload("late", "cpu=1")
		late.Components[0].NodeSelector = map[string]string{"name": node}
		s.wantAvailable(late, want)
	}
}

func TestALandedClaimantPaysForItsSlotWithoutTheReportSayingSo(t *testing.T) {
	s := newScene(t, totals("cpu=8", ""))
	s.store(onTarget(s.Ask(workload("team", "cpu=1"), true), "a", 4))
	claimant := workload("job", "cpu=1")
	claimant.Claim = "team"
	s.grant(claimant, 4)
	s.report(totals("cpu=8", "", running("job", 4, "cpu=1", "")))
	s.wantFree("cpu=4")
}

func TestAReleaseFromASumThatOverflowedLeavesTheOthersCharged(t *testing.T) {
	const most = "memory=4Ei"
	s := newScene(t, totals(most, ""))
	for _, name := range []string{"w", "x", "y"} { // only a fleet that has shrunk is held three times over
		s.edit(func(d *fleet.Draft) { d.Put(onTarget(s.Ask(workload(name, most), false), "a", 1)) })
	}
	s.release(id("w"))
	s.release(id("x"))
	s.wantFree("memory=0")
	s.release(id("y"))
	s.wantFree(most)
}

func TestAReleaseLoosensItsTargetAndOnlyItsOwnQuota(t *testing.T) {
	report := totals("cpu=10", "")
	report.Quotas = []fleet.Quota{{Namespace: "ml", Hard: res("cpu=3")}}
	s, outsider := newScene(t, report), workload("outsider", "cpu=1")
	outsider.Namespace = "web"
	s.grant(workload("w", "cpu=1"), 2)
	s.grant(outsider, 2)

	before := s.Snapshot
	s.release(outsider.ID)
	s.wantAvailable(workload("x", "cpu=1"), 1)
	if loosened := s.LoosenedSince(before); len(loosened) != 1 {
		t.Errorf("%d targets are loosened, want 1", len(loosened))
	}
	s.release(id("w"))
	s.wantAvailable(workload("x", "cpu=1"), 3)
}

func TestResourceNamesLeaveTheSumsWithTheirLastAmount(t *testing.T) {
	report := totals("cpu=1000", "")
	report.Quotas = []fleet.Quota{{Namespace: "ml", Hard: res("cpu=1000")}}
	for i := range 100 {
		report.Running = append(report.Running, running(fmt.Sprint("runs", i), 1, fmt.Sprintf("cpu=1,example.com/r%d=0", i), ""))
	}
	s := newScene(t, report)
	for i := range 100 {
		s.grant(workload(fmt.Sprint("stays", i), fmt.Sprintf("cpu=1,example.com/s%d=0", i)), 1)
		s.edit(func(d *fleet.Draft) {
			d.Put(onTarget(s.Ask(workload("goes", fmt.Sprintf("cpu=1,example.com/g%d=1", i)), false), "a", 1))
		})
		s.release(id("goes"))
	}
	s.wantFree("cpu=800")
	if names := s.Target("a").NamesInSums(); names > 8 {
		t.Errorf("four sums of CPU and pods list %d names", names)
	}
}

// The slots count against a quota that their claimant's class is not under. A smaller
// claimant hands slots back, and the quota has been lowered since they were granted.
func TestAResizedClaimantMayHandBackSlotsThatAreOverQuota(t *testing.T) {
	report := totals("cpu=20,memory=20", "")
	s := newScene(t, report)
	slots := workload("slots", "cpu=2")
	slots.PriorityClassName = "high"
	s.store(onTarget(s.Ask(slots, true), "a", 3))
	claimant := workload("x", "cpu=3")
	claimant.Claim = "slots"
	s.grant(claimant, 2)
	limited := *report
	limited.Quotas = []fleet.Quota{{Namespace: "ml", PriorityClassNames: []string{"high"}, Hard: res("cpu=2")}}
	s.report(&limited)

	resized := workload("x", "cpu=1,memory=1")
	resized.Claim = "slots"
	if room := s.room(resized); room.Total() != 20 {
		t.Errorf("room is %+v, want 20 in all", room)
	}
	if shortage := s.Ask(resized, false).Shortage(s.Target("a"), 1); !shortage.Quotas[0].IsZero() {
		t.Errorf("the quota is short by %s, want nothing", shortage.Quotas[0])
	}
	s.grant(resized, 1)
	s.refuse(&fleet.Workload{ID: id("other"), PriorityClassName: "high", Components: slots.Components}, 1, fleet.LimitQuota)
}

func TestAClaimantCannotGrowBeyondItsSlotsAndItsOwnQuota(t *testing.T) {
	report := totals("cpu=20", "", running("x", 2, "cpu=1", ""))
	s := newScene(t, report)
	s.store(onTarget(s.Ask(workload("slots", "cpu=1"), true), "a", 6))
	claimant := workload("x", "cpu=1")
	claimant.Claim = "slots"
	s.grant(claimant, 2)
	limited := *report
	limited.Quotas = []fleet.Quota{{Namespace: "ml", Hard: res("cpu=6")}}
	s.report(&limited)
	s.wantAvailable(claimant, 4)
	s.refuse(claimant, 7, fleet.LimitQuota)
}

// The count decides which running pod is resized into which component. Here first-fit
// finds a place for 3 replicas, and none for 2.
func TestRoomAgreesWithCheckOnTheCountThatIsAskedFor(t *testing.T) {
	report := nodes("cpu=4,memory=4", "cpu=4,memory=6", "cpu=6,memory=6")
	report.Running = []*fleet.Running{running("w", 3, "cpu=1,memory=0", "n2")}
	s, w := newScene(t, report), workload("w", "cpu=3,memory=3")
	w.Components = append(w.Components, fleet.Component{
		Replicas: 1, Requests: res("cpu=0,memory=2"), NodeRules: fleet.NodeRules{NodeSelector: map[string]string{"name": "n2"}},
	})
	for replicas, granted := range map[int32]bool{2: false, 3: true} {
		w.Replicas = replicas
		err := s.Check(onTarget(s.Ask(w, false), "a", replicas))
		if room := s.room(w); (err == nil) != granted || (room.Total() >= replicas) != granted {
			t.Errorf("%d replicas: room is %+v, and Check says %v; want granted: %v", replicas, room, err, granted)
		}
	}
}

// The job has 6 CPU, which it gives back before tomorrow. Its terminating pods are part of its base, and must not count twice.
func TestABookingCountsOnTheTerminatingPodsOfABaseOnce(t *testing.T) {
	for live := range int32(2) {
		stays, leaves := running("job", live, "cpu=2", ""), running("job", 3-live, "cpu=2", "")
		stays.StartTime, leaves.Terminating, leaves.GraceEndsAt = epoch, true, epoch.Add(time.Minute)
		s, job := newScene(t, totals("cpu=12", "cpu=6", stays, leaves)), workload("job", "cpu=2")
		job.MaxRuntimeSeconds = 3600
		s.edit(func(d *fleet.Draft) {
			d.Put(&fleet.Reservation{Workload: *job, State: fleet.Held, CreatedAt: epoch, Assignments: []fleet.Assignment{{Target: "a", Replicas: 3, Base: job.Shares(3)}}})
			d.Put(&fleet.Reservation{
				Workload: *workload("booking", "cpu=10"), Advance: true, State: fleet.Booked,
				StartsAt: epoch.Add(24 * time.Hour), ExpiresAt: epoch.Add(48 * time.Hour), Assignments: []fleet.Assignment{{Target: "a", Replicas: 1}},
			})
		})
		s.wantFree("cpu=2")
	}
}

func TestANominationFreesNothingAndDoesNotHideARelease(t *testing.T) {
	s := newScene(t, totals("cpu=4", ""))
	nominate := func(name string) {
		s.edit(func(d *fleet.Draft) {
			d.Put(s.Ask(workload(name, "cpu=1"), false).Nominate([]fleet.Assignment{{Target: "a", Replicas: 1}}, nil, epoch, epoch))
		})
	}
	earlier := s.Snapshot
	nominate("first")
	if loosened, freed := len(s.LoosenedSince(earlier)), len(s.FreedSince(earlier)); loosened != 1 || freed != 0 {
		t.Errorf("%d targets have loosened and %d are freed, want 1 and 0", loosened, freed)
	}

	earlier = s.Snapshot
	s.grant(workload("brief", "cpu=1"), 1)
	s.release(id("brief"))
	nominate("second")
	if len(s.FreedSince(earlier)) != 1 {
		t.Error("the target is not freed, although a waiter may have been refused for the hold that came and went")
	}
}
