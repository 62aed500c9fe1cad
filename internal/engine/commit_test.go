package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/preemption"
	"github.com/berth/berth/reservation"
)

// fixture is an engine on the embedded store, whose background passes run only when a test says so.
type fixture struct {
	*Engine
	t     *testing.T
	now   time.Time
	serve waiting.Pass
	// cycles counts those that have been filtered, and searches those that have looked for victims.
	cycles, searches atomic.Int64
	// searchedTargets adds up the candidates of those searches.
	searchedTargets atomic.Int64
	// afterSearch, if set, runs between a search and its commit.
	afterSearch func()
}

// observer is the preemption plugin, and counts for the fixture.
type observer struct {
	policy.PostFilterPlugin
	f *fixture
}

func (o observer) PreFilter(*policy.Cycle) error {
	o.f.cycles.Add(1)
	return nil
}

func (o observer) PostFilter(c *policy.Cycle) (*policy.Proposal, error) {
	o.f.searches.Add(1)
	o.f.searchedTargets.Add(int64(len(c.Candidates)))
	proposal, err := o.PostFilterPlugin.PostFilter(c)
	if meanwhile := o.f.afterSearch; meanwhile != nil {
		o.f.afterSearch = nil
		meanwhile()
	}
	return proposal, err
}

func newFixture(t *testing.T, plugins ...policy.Plugin) *fixture {
	t.Helper()
	ledger, err := reservation.Open(t.Context(), reservation.Config{DataDir: t.TempDir()})
	must(t, err)
	t.Cleanup(ledger.Close)
	f := &fixture{t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	members := []policy.Member{{Plugin: policy.Capacity()}, {Plugin: observer{preemption.New(preemption.Options{}), f}}}
	for _, plugin := range plugins {
		members = append(members, policy.Member{Plugin: plugin})
	}
	profile, err := policy.NewProfile(members...)
	must(t, err)
	f.Engine = New(Config{Ledger: ledger, Profiles: map[string]*policy.Profile{DefaultProfile: profile}, Now: func() time.Time { return f.now }})
	f.leading.Store(true)
	f.serve = f.newWaitingPass(0)
	return f
}

func cpus(n int) fleet.Resources {
	r, err := fleet.ParseResources(fmt.Sprint("cpu=", n))
	if err != nil {
		panic(err)
	}
	return r
}

func jobID(name string) fleet.ID { return fleet.ID{Kind: "Job", Namespace: "test", Name: name} }

// job may preempt if its priority is above 0.
func job(name string, priority int32, cpu int, targets ...string) Request {
	w := &fleet.Workload{ID: jobID(name), Priority: priority, Replicas: 1, Components: []fleet.Component{{Replicas: 1, Requests: cpus(cpu)}}}
	if priority > 0 {
		w.PreemptionPolicy = corev1.PreemptLowerPriority
	}
	return Request{Workload: w, Targets: targets}
}

func pod(name string, priority int32, cpu int, protection fleet.Protection) *fleet.Running {
	return &fleet.Running{ID: jobID(name), Priority: priority, Replicas: 1, Requests: cpus(cpu), Protection: protection}
}

func (f *fixture) report(target string, cpu int, running ...*fleet.Running) {
	f.t.Helper()
	f.reportWithBudget(target, cpu, 1, running...)
}

// reportWithBudget is report with the number of disruptions that the budget pdb allows.
func (f *fixture) reportWithBudget(target string, cpu int, allowed int32, running ...*fleet.Running) {
	f.t.Helper()
	budget := fleet.Budget{BudgetID: fleet.BudgetID{Namespace: "test", Name: "pdb"}, DisruptionsAllowed: allowed}
	_, err := f.PutTarget(f.t.Context(), target, &fleet.Report{Allocatable: cpus(cpu), Running: running, Budgets: []fleet.Budget{budget}})
	must(f.t, err)
}

func on(target string) []fleet.Assignment { return []fleet.Assignment{{Target: target, Replicas: 1}} }

func (f *fixture) reserve(req Request, target string) {
	f.t.Helper()
	_, err := f.Reserve(f.t.Context(), req, on(target))
	must(f.t, err)
}

func (f *fixture) unreserve(name string) {
	f.t.Helper()
	_, err := f.Unreserve(f.t.Context(), jobID(name), nil)
	must(f.t, err)
}

func (f *fixture) pass() {
	f.t.Helper()
	_, err := f.serve(f.t.Context(), f.Latest())
	must(f.t, err)
}

// expect schedules a request, and reads the answer as in "Preempting a -victim".
func (f *fixture) expect(want string, req Request) Decision {
	f.t.Helper()
	decision, err := f.Schedule(f.t.Context(), req)
	must(f.t, err)
	words := append([]string{string(decision.Outcome)}, targetsOf(decision.Assignments)...)
	for _, v := range decision.Victims {
		words = append(words, "-"+v.Name)
	}
	if got := strings.Join(words, " "); got != want {
		f.t.Fatalf("%s is %q (%s), want %q", req.Workload.Name, got, decision.Reason, want)
	}
	return decision
}

func TestAPlanIsMadeAgainOnlyIfWhatItReliesOnHasChanged(t *testing.T) {
	var free fleet.Protection
	ganged, budgeted := fleet.Protection{Gang: "g"}, fleet.Protection{Budgets: []string{"pdb"}}
	for name, c := range map[string]struct {
		victim    fleet.Protection
		meanwhile func(*fixture)
		want      string
		searches  int64
	}{
		"a grant elsewhere":          {free, func(f *fixture) { f.reserve(job("other", 50, 1), "b") }, "Preempting a -v", 1},
		"a grant of room to spare":   {free, func(f *fixture) { f.reserve(job("other", 50, 1), "a") }, "Preempting a -v", 1},
		"a report of the same":       {free, func(f *fixture) { f.report("a", 5, pod("v", 0, 3, free)) }, "Preempting a -v", 1},
		"room that has come free":    {free, func(f *fixture) { f.report("c", 4) }, "Scheduled c", 1},
		"a grant of the room":        {free, func(f *fixture) { f.reserve(job("other", 50, 2), "a") }, "Unschedulable", 2},
		"a victim that opts out":     {free, func(f *fixture) { f.report("a", 5, pod("v", 0, 3, fleet.Protection{NeverEvict: true})) }, "Unschedulable", 2},
		"a victim that is replaced":  {free, func(f *fixture) { f.report("a", 5, pod("v2", 0, 3, free)) }, "Preempting a -v2", 2},
		"a node that dies":           {free, func(f *fixture) { must(f.t, f.DeleteTarget(f.t.Context(), "a")) }, "Unschedulable", 2},
		"a rival for the victim":     {free, func(f *fixture) { f.expect("Preempting a -v", job("rival", 50, 4)) }, "Unschedulable", 3},
		"a gang that gains a member": {ganged, func(f *fixture) { f.report("b", 2, pod("w", 0, 1, ganged)) }, "Preempting a -v -w", 2},
		"a budget that is spent": {budgeted, func(f *fixture) {
			f.report("b", 2, pod("w", 0, 2, budgeted))
			f.expect("Preempting b -w", job("rival", 50, 2, "b"))
		}, "Unschedulable", 3},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.report("a", 5, pod("v", 0, 3, c.victim))
			f.report("b", 2)
			// That these writes get through also shows that the search does not hold the committer.
			f.afterSearch = func() { c.meanwhile(f) }
			f.expect(c.want, job("urgent", 10, 4))
			if got := f.searches.Load(); got != c.searches {
				t.Errorf("there were %d searches, want %d", got, c.searches)
			}
		})
	}
}

func TestVictimsThatBecomeNeedlessDuringTheSearchAreSpared(t *testing.T) {
	free, ganged := fleet.Protection{}, fleet.Protection{Gang: "g"}
	job1, job2 := pod("job1", 50, 1, free), pod("job2", 50, 1, free)
	stopping := pod("job1", 50, 1, free)
	stopping.Terminating = true
	elastic := pod("v1", 0, 1, fleet.Protection{MinReplicas: new(int32(1))})
	elastic.Replicas = 3
	for name, c := range map[string]struct {
		victims, others []*fleet.Running
		want            string
		replicas        int32
	}{
		"a Job ends":           {[]*fleet.Running{pod("v1", 0, 1, free), pod("v2", 1, 1, free)}, []*fleet.Running{job2}, "Preempting a -v1", 1},
		"a pod begins to stop": {[]*fleet.Running{pod("v1", 0, 1, free), pod("v2", 1, 1, free)}, []*fleet.Running{stopping, job2}, "Preempting a -v1", 1},
		"a gang stays whole":   {[]*fleet.Running{pod("v1", 0, 1, ganged), pod("v2", 0, 1, ganged)}, []*fleet.Running{job2}, "Preempting a -v1 -v2", 1},
		"fewer replicas go":    {[]*fleet.Running{elastic}, []*fleet.Running{job2}, "Preempting a -v1", 1},
	} {
		t.Run(name, func(t *testing.T) {
			f, full := newFixture(t), append([]*fleet.Running{job1, job2}, c.victims...)
			size := int(fleet.CostOf(full...).Get(fleet.CPU) / 1000)
			f.report("a", size, full...)
			f.afterSearch = func() { f.report("a", size, append(c.others, c.victims...)...) }
			if decision := f.expect(c.want, job("urgent", 10, 2)); decision.Victims[0].Replicas != c.replicas {
				t.Errorf("the victim loses %d replicas, want %d", decision.Victims[0].Replicas, c.replicas)
			}
		})
	}
}

// dawdling makes a search slow if it starts from nothing.
type dawdling struct{}

func (dawdling) Name() string { return "dawdling" }

func (dawdling) PreFilter(c *policy.Cycle) error {
	for started := time.Now(); c.Ask.Nomination() == nil && len(c.Candidates) > 6 && time.Since(started) < time.Second; {
		if err := c.Checkpoint(); err != nil {
			return err
		}
	}
	return nil
}

func TestASlowPlanIsRepairedAndKeepsNoNeedlessVictim(t *testing.T) {
	f, free := newFixture(t, dawdling{}), fleet.Protection{}
	for i := range 8 {
		f.report(fmt.Sprint("n", i), 2, pod(fmt.Sprint("a", i), int32(i), 1, free), pod(fmt.Sprint("b", i), int32(i), 1, free))
	}
	f.afterSearch = func() {
		f.report("n0", 2, pod("a0", 0, 1, free), pod("replacement", 0, 1, free))
		f.report("n1", 2, pod("a1", 1, 1, free), pod("critical", 99, 1, free))
		// A search from nothing would now choose this node before n2.
		f.report("n7", 2, pod("a7", 0, 2, free))
		f.report("n6", 2, pod("a6", 0, 2, free))
	}
	urgent := job("urgent", 50, 2)
	urgent.Workload.Replicas = 3
	decision, err := f.Schedule(t.Context(), urgent)
	must(t, err)
	nominated := targetsOf(decision.Assignments)
	idle := slices.ContainsFunc(decision.Victims, func(v fleet.Victim) bool { return !slices.Contains(nominated, v.Target) })
	if decision.Outcome != Preempting || !slices.Contains(nominated, "n2") || slices.Contains(nominated, "n1") || idle || decision.Optimal {
		t.Errorf("got %s on %v with %+v", decision.Outcome, nominated, decision.Victims)
	}
	future := f.Latest().Without(decision.Victims)
	for _, name := range nominated {
		if running := future.Target(name).Report().Running; len(running) > 0 {
			t.Errorf("%s stays on %s", running[0].Name, name)
		}
	}
}

func TestABurstOfPreemptorsEachGetsItsOwnVictim(t *testing.T) {
	const size = 40
	f := newFixture(t)
	for i := range size {
		f.report(fmt.Sprint("n", i), 1, pod(fmt.Sprint("v", i), 0, 1, fleet.Protection{}))
	}
	victims := make([]string, size)
	var callers sync.WaitGroup
	for i := range size {
		callers.Go(func() {
			decision, err := f.Schedule(t.Context(), job(fmt.Sprint("p", i), 10, 1))
			if err != nil || len(decision.Victims) != 1 {
				t.Errorf("p%d got %+v: %v", i, decision, err)
				return
			}
			victims[i] = decision.Victims[0].Name
		})
	}
	callers.Wait()
	slices.Sort(victims)
	if distinct := len(slices.Compact(victims)); distinct != size || f.searches.Load() > 5*size {
		t.Errorf("%d preemptors chose %d victims in %d searches", size, distinct, f.searches.Load())
	}
}

// slowFilter outlasts the committer's budget for a placement: it ends only when it is stopped, or when it has run twice as long.
type slowFilter struct{}

func (slowFilter) Name() string { return "slow" }

func (slowFilter) PreFilter(c *policy.Cycle) error {
	for started := time.Now(); len(c.Candidates) > 1 && time.Since(started) < 2*placementLimit; {
		if err := c.Checkpoint(); err != nil {
			return err
		}
	}
	return nil
}

func TestASlowPlacementIsPlannedOutsideTheCommit(t *testing.T) {
	f := newFixture(t, slowFilter{})
	f.report("a", 1)
	f.report("b", 1)
	f.expect("Scheduled a", job("first", 0, 1))
	f.expect("Unchanged a", job("first", 0, 1))
	f.expect("Scheduled b", job("second", 0, 1))
	f.expect("Unschedulable", job("third", 0, 1))
}

// licence is a Reserve hook that lets only so many pods run or be granted.
type licence struct {
	pods int
	open *int
}

func (licence) Name() string { return "licence" }

func (l licence) Reserve(c *policy.Cycle, _ []fleet.Assignment) (policy.Verdict, error) {
	*l.open++
	if len(c.Snapshot.Target("a").Report().Running) >= l.pods {
		return policy.Verdict{Reason: "no licence is left"}, nil
	}
	return policy.Verdict{}, nil
}

func (l licence) Unreserve(*policy.Cycle, []fleet.Assignment) { *l.open-- }

func TestReserveHooksJudgeANominationBeforeAnyoneIsEvicted(t *testing.T) {
	for pods, want := range map[int]string{1: "Unschedulable", 2: "Preempting a -v"} {
		hook := licence{pods, new(0)}
		f := newFixture(t, hook)
		f.report("a", 2, pod("v", 0, 1, fleet.Protection{}), pod("stays", 50, 1, fleet.Protection{}))
		decision := f.expect(want, job("urgent", 10, 1))
		filtered, err := f.PostFilter(t.Context(), job("urgent", 10, 1))
		must(t, err)
		marked := len(f.Latest().MarksOn(jobID("v"))) > 0
		if filtered.Outcome != decision.Outcome || marked != (pods == 2) || *hook.open != 0 {
			t.Errorf("with %d licences postfilter is %s, the victim is marked: %t, and %d are not given back", pods, filtered.Outcome, marked, *hook.open)
		}
		if !marked && decision.Reason != "licence: no licence is left" {
			t.Errorf("the reason is %q", decision.Reason)
		}
	}
}

// exclusive rejects a target on which anything runs, until that is evicted.
type exclusive struct{}

func (exclusive) Name() string { return "exclusive" }

func (exclusive) Filter(_ *policy.Cycle, c *policy.Candidate) (policy.Verdict, error) {
	if len(c.Target.Report().Running) > 0 {
		return policy.Verdict{Reason: "it is shared", Resolvable: true}, nil
	}
	return policy.Verdict{}, nil
}

func TestAResolvableRejectionIsCuredByPreemption(t *testing.T) {
	f, urgent := newFixture(t, exclusive{}), job("urgent", 10, 1)
	urgent.Wait = true
	f.report("a", 8, pod("v", 0, 1, fleet.Protection{}))
	f.expect("Preempting a -v", urgent)
	f.pass()
	f.report("a", 8)
	f.pass()
	if f.Latest().Reservation(urgent.Workload.ID) == nil {
		t.Error("the preemptor was not granted once its victim had left")
	}
}

func TestAHoldOfAnotherSourcesWriteExpires(t *testing.T) {
	f := newFixture(t)
	f.report("a", 1)
	must(t, f.ledger.Update(t.Context(), func(tx *reservation.Tx) error {
		f.holdUnchecked(tx, job("bound", 0, 1).Workload, on("a"), &fleet.Write{ResourceVersion: 7, Attempts: 1}, f.now.Add(time.Minute))
		return nil
	}))
	for _, want := range []string{"Unschedulable", "Scheduled a"} {
		_, err := f.expire(t.Context(), f.Latest())
		must(t, err)
		f.expect(want, job("next", 0, 1))
		f.now = f.now.Add(time.Minute)
	}
}

func TestASearchEndsWithItsCallerAndStoresNothing(t *testing.T) {
	f := newFixture(t)
	f.report("a", 1, pod("v", 0, 1, fleet.Protection{}))
	ctx, hangUp := context.WithCancel(t.Context())
	f.afterSearch = hangUp
	if _, err := f.Schedule(ctx, job("urgent", 10, 1)); !errors.Is(err, context.Canceled) || f.Latest().ReservationCount() > 0 {
		t.Errorf("it ended with %v and %d reservations", err, f.Latest().ReservationCount())
	}
}
