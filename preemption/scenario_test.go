package preemption_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
)

func urgent(replicas int32, cpus int) *fleet.Workload {
	return workload("urgent", 10, replicas, cpu(cpus))
}

func TestWhoIsEvicted(t *testing.T) {
	web := func(r *fleet.Running) { r.Namespace = "web" }
	gang := func(r *fleet.Running) { r.Gang = "g" }
	young := func(r *fleet.Running) { r.StartTime = now }
	pinned := func(r *fleet.Running) { r.Pinned = true }
	optedOut := func(r *fleet.Running) { r.NeverEvict = true }
	limited := totals(10, pod("ours", 5, 2), pod("theirs", 0, 2, web))
	limited.Quotas = []fleet.Quota{{Namespace: "ml", Hard: cpu(3)}}
	for _, c := range []struct {
		name    string
		reports []*fleet.Report
		asks    *fleet.Workload
		want    string
	}{
		{"the one that is enough", []*fleet.Report{totals(10, pod("p", 0, 1), pod("q", 1, 2), pod("r", 2, 5), pod("s", 3, 2))}, urgent(1, 5), "r → a"},
		{"one old pod rather than four young", []*fleet.Report{
			totals(8, pod("old", 0, 4), pod("p", 0, 1, young), pod("q", 0, 1, young), pod("r", 0, 1, young), pod("s", 0, 1, young)),
		}, urgent(1, 4), "old → a"},
		{"no equal priority", []*fleet.Report{totals(1, pod("p", 10, 1))}, urgent(1, 1), "refused"},
		{"nothing cluster-scoped", []*fleet.Report{totals(1, pod("p", 0, 1, func(r *fleet.Running) { r.Namespace = fleet.ClusterScope }))}, urgent(1, 1), "refused"},
		{"one replica of an elastic job", []*fleet.Report{totals(11, pod("job", 0, 1, elastic(11, 1)))}, urgent(1, 1), "job → a"},
		{"all of it where shrinking is not enough", []*fleet.Report{totals(4, pod("job", 0, 1, elastic(4, 2)))}, urgent(1, 3), "job×4 → a"},
		{"a gang on every target", []*fleet.Report{totals(2, pod("p", 0, 2, gang)), totals(1, pod("q", 0, 1, gang))}, urgent(1, 2), "p q → a"},
		{"from the quota that is short", []*fleet.Report{limited}, urgent(1, 2), "ours → a"},
		{"room on one node", []*fleet.Report{
			nodes(2, 4, pod("p", 0, 2, on("n0")), pod("q", 0, 2, on("n1")), pod("r", 1, 2, on("n1")), pod("s", 20, 2, on("n0"))),
		}, urgent(1, 4), "q r → a"},
		{"nobody for another node's excess", []*fleet.Report{
			nodes(2, 2, pod("big", 20, 5, on("n0")), pod("p", 0, 1, on("n1")), pod("q", 1, 1, on("n1"))),
		}, urgent(1, 1), "p → a"},
		{"on the best target", []*fleet.Report{
			totals(2, pod("p", 1, 2)), totals(2, pod("q", 0, 1), pod("r", 0, 1)), totals(2, pod("s", 0, 2)), totals(2, pod("t", 0, 2, young)),
		}, urgent(1, 2), "t → d"},
		{"a higher priority on a later target, where the lowest has opted out", []*fleet.Report{
			totals(2, pod("p", 0, 2, optedOut)), totals(2, pod("q", 2, 2)), totals(2, pod("r", 1, 2)),
		}, urgent(1, 2), "r → c"},
		{"the same on an earlier target", []*fleet.Report{
			totals(2, pod("p", 1, 2)), totals(2, pod("q", 0, 2, optedOut)), totals(2, pod("r", 2, 2)),
		}, urgent(1, 2), "p → a"},
		{"one of a higher priority elsewhere, rather than two beside a pod that has opted out", []*fleet.Report{
			totals(4, pod("p", 0, 2, optedOut), pod("q", 1, 1), pod("r", 1, 1)), totals(2, pod("s", 1, 2)),
		}, urgent(1, 2), "s → b"},
		{"on the first of two targets that tie", []*fleet.Report{
			totals(2, pod("job", 5, 2)), totals(2, pod("p", 0, 2, optedOut)), totals(2, pod("job", 5, 2)),
		}, urgent(1, 2), "job → a"},
		{"the young one among like pods", []*fleet.Report{
			totals(2, pod("p", 0, 2)), totals(4, pod("q", 0, 2), pod("r", 0, 2, young)),
		}, urgent(1, 2), "r → b"},
		{"the pod that can run elsewhere, although it is older", []*fleet.Report{totals(2, pod("p", 0, 1, young, pinned), pod("q", 0, 1))}, urgent(1, 1), "q → a"},
		{"the same on another target", []*fleet.Report{totals(1, pod("p", 0, 1, young, pinned)), totals(1, pod("q", 0, 1))}, urgent(1, 1), "q → b"},
		{"a pinned pod before a higher priority", []*fleet.Report{totals(2, pod("p", 0, 1, pinned), pod("q", 1, 1))}, urgent(1, 1), "p → a"},
		{"nobody that requests nothing, for CPU", []*fleet.Report{totals(1, pod("p", 0, 0), pod("q", 1, 1))}, urgent(1, 1), "q → a"},
		{"one that requests nothing, for a pod slot", []*fleet.Report{
			{Allocatable: res("cpu=4,pods=2"), Running: []*fleet.Running{pod("p", 0, 0), pod("q", 1, 1)}},
		}, urgent(1, 1), "p → a"},
		{"on several targets", []*fleet.Report{totals(2, pod("p", 0, 2)), totals(2, pod("q", 5, 2)), totals(2, pod("r", 1, 2))}, urgent(2, 2), "p r → a c"},
		{"a replica on each of two targets, rather than both on one", []*fleet.Report{
			totals(3, pod("p", 0, 3)), totals(7, pod("q", 90, 3), pod("r", 0, 4)),
		}, urgent(2, 3), "p r → a b"},
		{"one gang for two nodes", []*fleet.Report{
			totals(2, pod("p", 0, 2, gang)), totals(2, pod("q", 0, 2, gang)), totals(2, pod("r", 0, 2, young)), totals(2, pod("s", 1, 2)),
		}, urgent(2, 2), "p q → a b"},
		{"on fewer targets, where the harm is the same", []*fleet.Report{
			totals(1, pod("p", 0, 1)), totals(2, pod("q", 0, 1), pod("r", 0, 1)),
		}, urgent(2, 1), "q r → b"},
		{"nobody unless all is placed", []*fleet.Report{totals(2, pod("p", 0, 2)), totals(2, pod("q", 0, 2))}, urgent(3, 2), "refused"},
		{"for the increase only", []*fleet.Report{totals(3, pod("urgent", 10, 1), pod("p", 0, 1), pod("q", 1, 1))}, urgent(2, 1), "p → a"},
		{"leaving room first", []*fleet.Report{totals(3, pod("p", 0, 1), pod("q", 20, 1, terminating), pod("r", 1, 1))}, urgent(1, 2), "p q:Leaving → a"},
		{"no wait for room that is not needed", []*fleet.Report{
			totals(3, pod("p", 0, 2, terminating), pod("q", 0, 1, terminating)),
		}, urgent(1, 2), "p:Leaving → a"},
	} {
		t.Run(c.name, func(t *testing.T) { newScene(t, c.reports...).want(c.asks, c.want) })
	}
}

func TestProtectionsGiveWayToACriticalWorkload(t *testing.T) {
	optedOut := func(r *fleet.Running) { r.NeverEvict = true }
	static := func(r *fleet.Running) { r.NeverEvict, r.Static = true, true }
	young := func(r *fleet.Running) { r.MinRuntimeSeconds = 7200 }
	gang := func(r *fleet.Running) { r.Gang = "g" }
	covered := func(r *fleet.Running) { r.Budgets = []string{"spent"} }
	for _, c := range []struct {
		name               string
		report             *fleet.Report
		ordinary, critical string
	}{
		{"an opt-out", totals(1, pod("p", 0, 1, optedOut)), "refused", "p → a"},
		{"a minimum runtime", totals(1, pod("p", 0, 1, young)), "refused", "p → a"},
		{"a gang that cannot go whole", totals(2, pod("p", 0, 1, gang), pod("q", 20, 1, gang)), "refused", "p → a"},
		{"a gang that has opted out goes whole", totals(2, pod("p", 0, 1, gang, optedOut), pod("q", 0, 1, gang)), "refused", "p q → a"},
		{"only if nothing else helps", totals(2, pod("p", 0, 1, optedOut), pod("q", 5, 1)), "q → a", "q → a"},
		{"not a static pod", totals(1, pod("p", 0, 1, static)), "refused", "refused"},
		{"not a budget", totals(1, pod("p", 0, 1, covered)), "refused", "refused"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t, c.report)
			s.want(urgent(1, 1), c.ordinary)
			s.eviction.Critical = true
			s.want(urgent(1, 1), c.critical)
		})
	}
}

func TestVictimsAreSoughtWithinTheTopology(t *testing.T) {
	inRack := func(rack string, r *fleet.Running) *fleet.Report {
		report := totals(1, r)
		report.Labels = map[string]string{"rack": rack}
		return report
	}
	w := urgent(2, 1)
	s := newScene(t, inRack("1", pod("p", 0, 1)), inRack("1", pod("q", 5, 1)), inRack("2", pod("r", 0, 1)), inRack("2", pod("s", 1, 1)))
	w.Topology = fleet.Topology{Required: "rack"}
	s.want(w, "r s → c d")
	// A preference is no reason for worse victims, and decides between equal ones.
	w.Topology = fleet.Topology{Preferred: "rack"}
	s.want(w, "p r → a c")
	s.report("d", inRack("2", pod("s", 0, 1)))
	s.want(w, "r s → c d")
}

func TestPolicyNeverIsObeyed(t *testing.T) {
	w := urgent(1, 1)
	w.PreemptionPolicy = corev1.PreemptNever
	newScene(t, totals(1, pod("p", 0, 1))).want(w, "refused")
}

func TestMinimumRuntimeSaysWhenToRetry(t *testing.T) {
	s := newScene(t, totals(1, pod("p", 0, 1)))
	s.options.MinRuntime = 90 * time.Minute
	if p := s.want(urgent(1, 1), "refused"); !p.RetryAt.Equal(now.Add(30*time.Minute)) || !strings.Contains(p.Refusal, "minimum runtime") {
		t.Errorf("got %+v, want a retry in 30 minutes, and the reason", p)
	}
}

func TestClaimantsAreProtectedAtTheReservationsPriority(t *testing.T) {
	s := newScene(t, totals(4, pod("p", 0, 2, func(r *fleet.Running) { r.Claim = "team" })))
	slots := s.Ask(workload("team", 20, 2, cpu(2)), true).Reserve([]fleet.Assignment{{Target: "a", Replicas: 2}}, now, now.Add(time.Hour))
	s.edit(func(d *fleet.Draft) { d.Put(slots) })
	s.want(urgent(1, 2), "refused")
	s.want(workload("top", 30, 1, cpu(4)), "p team×2:CancelAdvance → a")
}

func TestTwoPreemptorsCannotSpendOneAllowance(t *testing.T) {
	covered := func(r *fleet.Running) { r.Budgets = []string{"pdb"} }
	report := totals(2, pod("p", 0, 1, covered), pod("q", 0, 1, covered))
	report.Budgets = []fleet.Budget{{BudgetID: fleet.BudgetID{Namespace: "ml", Name: "pdb"}, DisruptionsAllowed: 1}}
	s := newScene(t, report)
	s.nominate(urgent(1, 1), s.want(urgent(1, 1), "p → a"))
	s.want(workload("second", 10, 1, cpu(1)), "refused")
}

func TestAGangObeysTheStrictestReportOfABudget(t *testing.T) {
	var reports []*fleet.Report
	for i, name := range []string{"p", "q"} {
		report := totals(1, pod(name, 0, 1, func(r *fleet.Running) { r.Gang, r.Budgets = "g", []string{"pdb"} }))
		report.Budgets = []fleet.Budget{{BudgetID: fleet.BudgetID{Namespace: "ml", Name: "pdb"}, DisruptionsAllowed: int32(2 * i)}}
		reports = append(reports, report)
	}
	newScene(t, reports...).want(urgent(1, 1), "refused")
}

func TestAskingAgainReturnsTheSameVictims(t *testing.T) {
	s := newScene(t, totals(2, pod("p", 1, 2)))
	s.nominate(urgent(1, 2), s.want(urgent(1, 2), "p → a"))
	s.report("b", totals(2, pod("cheaper", 0, 2)))
	if !s.want(urgent(1, 2), "p → a").Stands {
		t.Error("the nomination does not stand")
	}
}

func TestANominationYieldsOnlyIfNeeded(t *testing.T) {
	first := workload("first", 5, 1, cpu(2))
	s := newScene(t, totals(4, pod("p", 0, 2), pod("q", 1, 2)))
	s.nominate(first, s.want(first, "p → a"))
	s.want(urgent(1, 2), "q → a")
	s.want(urgent(1, 4), "first:CancelNomination p q → a")
	s.want(workload("equal", 5, 1, cpu(4)), "refused")

	// Its marks are not inherited where there is room without them.
	s = newScene(t, totals(4, pod("p", 0, 1)))
	first = workload("first", 5, 1, cpu(4))
	s.nominate(first, s.want(first, "p → a"))
	s.want(urgent(1, 3), "first:CancelNomination → a")
}

func TestANominationKeepsItsNode(t *testing.T) {
	stays := pod("stays", 20, 3, on("n0"))
	s, w := newScene(t, nodes(2, 4, stays, pod("p", 0, 2, on("n1")), pod("q", 0, 1, on("n1")))), urgent(1, 4)
	p := s.want(w, "p q → a")
	s.nominate(w, p)
	s.report("a", nodes(2, 4, stays, pod("q", 0, 1, on("n1"))))
	if s.check(workload("other", 0, 1, cpu(2)), p.Assignments) == nil || s.check(w, p.Assignments) == nil {
		t.Error("the node is given away while a victim is still there")
	}
	s.report("a", nodes(2, 4, stays))
	if s.check(workload("other", 0, 1, cpu(2)), p.Assignments) == nil {
		t.Error("the freed node is given to another")
	}
	if err := s.check(w, p.Assignments); err != nil {
		t.Error(err)
	}
}

func TestAShrinkingVictimAndItsTerminatingPodsBothMakeRoom(t *testing.T) {
	s := newScene(t, nodes(2, 4, pod("job", 0, 1, elastic(3, 1), on("n0")), pod("job", 0, 1, terminating, on("n0")), pod("stays", 20, 4, on("n1"))))
	w := urgent(1, 2)
	s.nominate(w, s.want(w, "job job:Leaving → a"))
	if seats := s.Nomination(w.ID).Assignments[0].Seats; len(seats) != 1 || seats[0].Node != "n0" {
		t.Errorf("seats = %v, want n0", seats)
	}
	s.want(w, "job job:Leaving → a")

	// Once the marked replica is terminating too, it is not counted twice.
	s.report("a", nodes(2, 4, pod("job", 0, 1, elastic(2, 1), on("n0")), pod("job", 0, 1, elastic(2, 1), terminating, on("n0")), pod("stays", 20, 4, on("n1"))))
	s.want(workload("second", 10, 1, cpu(1)), "job → a")
}

func TestRequiredVictimsAreTaken(t *testing.T) {
	for name, report := range map[string]*fleet.Report{
		"one node":      nodes(1, 4, pod("p", 0, 2), pod("q", 1, 1), pod("r", 2, 1)),
		"several nodes": nodes(2, 2, pod("p", 0, 2, on("n0")), pod("q", 1, 1, on("n1")), pod("r", 20, 1, on("n1"))),
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, report)
			s.eviction.Required = map[string][]fleet.ID{"a": {id("q")}}
			s.want(urgent(1, 1), "q → a")
			s.want(urgent(1, 2), "p q → a")
			s.eviction.Exempt = func(tenant *fleet.Tenant) bool { return tenant.Name == "q" }
			s.want(urgent(1, 2), "refused")
		})
	}
}

func TestARequiredVictimLeavesItsElasticGangRunning(t *testing.T) {
	gang := func(r *fleet.Running) { r.Gang, r.MinReplicas = "g", new(int32(1)) }
	s := newScene(t, totals(4, pod("p", 0, 2, gang), pod("q", 0, 2, gang)))
	s.eviction.Required = map[string][]fleet.ID{"a": {id("q")}}
	if proposal := s.want(urgent(1, 2), "q → a"); !proposal.Optimal {
		t.Error("it is not proved")
	}
}

// The job had 3 pods of 2 CPU when its hold began, and the target has 3 CPU of other usage without a name.
func TestAVictimFreesItsBaseOnlyWhileTheReportDoesNotNameIt(t *testing.T) {
	for name, c := range map[string]struct {
		running []*fleet.Running
		used    int
	}{
		"none is named":       {used: 9},
		"two have gone":       {used: 5, running: []*fleet.Running{pod("job", 2, 2)}},
		"all are terminating": {used: 9, running: []*fleet.Running{pod("job", 2, 2, terminating), pod("job", 2, 2, terminating), pod("job", 2, 2, terminating)}},
		"two are terminating": {used: 9, running: []*fleet.Running{pod("job", 2, 2), pod("job", 2, 2, terminating), pod("job", 2, 2, terminating)}},
	} {
		t.Run(name, func(t *testing.T) {
			report := totals(9, c.running...)
			report.Used = cpu(c.used)
			s, job := newScene(t, report), workload("job", 2, 3, cpu(2))
			s.edit(func(d *fleet.Draft) {
				d.Put(&fleet.Reservation{Workload: *job, State: fleet.Held, Assignments: []fleet.Assignment{{Target: "a", Replicas: 3, Base: job.Shares(3)}}})
			})
			if fits := s.propose(urgent(1, 6)); len(fits.Assignments) == 0 {
				t.Errorf("6 CPU are refused: %s", fits.Refusal)
			}
			s.want(urgent(1, 7), "refused")
		})
	}
}

func TestExemptTenantsStay(t *testing.T) {
	s := newScene(t, totals(2, pod("p", 0, 1), pod("q", 1, 1)))
	s.eviction.Exempt = func(tenant *fleet.Tenant) bool { return tenant.Name == "p" }
	s.want(urgent(1, 1), "q → a")
}

func TestAGangKeepsItsFloorAcrossTargets(t *testing.T) {
	gang := func(r *fleet.Running) { r.Gang = "g" }
	s := newScene(t, totals(1, pod("p", 0, 1, gang, elastic(1, 3))), totals(3, pod("q", 1, 1, gang, elastic(3, 1))))
	s.report("c", totals(1, pod("r", 2, 1, gang)))
	if got := describe(s.propose(urgent(4, 1))); !strings.HasPrefix(got, "p q×3 r →") {
		t.Errorf("got %q, want the whole gang", got)
	}
}

func TestAHastySearchShrinksRatherThanEvicts(t *testing.T) {
	s := newScene(t, totals(100, pod("job", 0, 1, elastic(100, 10))))
	s.options.Steps = 1
	for _, cpus := range []int{1, 4, 5, 37, 90} {
		if p := s.propose(urgent(1, cpus)); len(p.Victims) != 1 || int(p.Victims[0].Replicas) != cpus || p.Optimal {
			t.Errorf("for %d CPU: got %s, optimal %t", cpus, describe(p), p.Optimal)
		}
	}
}
