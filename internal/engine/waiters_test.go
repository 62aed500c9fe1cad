package engine

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// enqueueAndTry queues a request that has neither room nor victims, and lets the waiting loop find that out.
func (f *fixture) enqueueAndTry(req Request) {
	f.t.Helper()
	req.Wait = true
	f.expect("Queued", req)
	f.pass()
}

func (f *fixture) isNominated(name string) bool { return f.Latest().Nomination(jobID(name)) != nil }

// passAMinute lets the waiting loop notice a change, and then do what is due a minute later.
func (f *fixture) passAMinute() {
	f.t.Helper()
	f.pass()
	f.now = f.now.Add(time.Minute)
	f.pass()
}

func TestAPreemptorGetsAGangWhoseProtectedMemberHasLeftAnotherTarget(t *testing.T) {
	f := newFixture(t)
	f.report("small", 1, pod("launcher", 0, 1, fleet.Protection{Gang: "g", NeverEvict: true}))
	f.report("large", 8, pod("worker", 0, 8, fleet.Protection{Gang: "g"}))
	f.enqueueAndTry(job("urgent", 10, 8))

	f.report("small", 1)
	f.pass()
	if !f.isNominated("urgent") {
		t.Error("it still waits, although nothing protects the worker")
	}
}

func TestAPreemptorGetsTheBudgetOfANominationThatHasEndedOnAnotherTarget(t *testing.T) {
	for _, targetGoesFirst := range []bool{false, true} {
		f, budgeted := newFixture(t), fleet.Protection{Budgets: []string{"pdb"}}
		f.report("small", 1, pod("on-small", 0, 1, budgeted))
		f.report("large", 8, pod("on-large", 0, 8, budgeted))
		f.expect("Preempting small -on-small", job("first", 50, 1, "small"))
		f.enqueueAndTry(job("second", 10, 8))
		if targetGoesFirst {
			must(t, f.DeleteTarget(t.Context(), "small"))
			f.pass()
		}

		f.unreserve("first")
		f.pass()
		if !f.isNominated("second") {
			t.Errorf("with targetGoesFirst=%t it still waits, although the budget allows an eviction again", targetGoesFirst)
		}
	}
}

// oneLicence vetoes the job "next" while the job "holder" has a reservation anywhere.
type oneLicence struct{}

func (oneLicence) Name() string { return "one-licence" }

func (oneLicence) Reserve(c *policy.Cycle, _ []fleet.Assignment) (policy.Verdict, error) {
	if c.Workload.Name == "next" && c.Snapshot.Reservation(jobID("holder")) != nil {
		return policy.Verdict{Reason: "the licence is in use"}, nil
	}
	return policy.Verdict{}, nil
}

func (oneLicence) Unreserve(*policy.Cycle, []fleet.Assignment) {}

func TestAVetoIsNoProofThatTheUnchangedTargetsAreOfNoUse(t *testing.T) {
	f := newFixture(t, oneLicence{})
	f.report("a", 4, pod("protected", 0, 3, fleet.Protection{Budgets: []string{"unknown"}}))
	f.report("free", 4)
	f.reserve(job("holder", 50, 1), "a")
	f.enqueueAndTry(job("next", 10, 4))

	f.unreserve("holder")
	f.pass()
	if f.Latest().Reservation(jobID("next")) == nil {
		t.Error("it still waits beside a free target")
	}
}

func TestAReservationsOwnSlotsAreNoPeersToKeepAwayFrom(t *testing.T) {
	factories := policy.Factories()
	isAntiAffinity := func(f policy.Factory) bool { return f.Name() == "workload-anti-affinity" }
	antiAffinity, err := factories[slices.IndexFunc(factories, isAntiAffinity)].New(func(any) error { return nil })
	must(t, err)
	f := newFixture(t, antiAffinity, policy.AdvanceSlots())
	f.report("a", 2)
	f.report("b", 4, pod("in-the-way", 99, 2, fleet.Protection{}))
	req := slotsRequest("run", 10, 2, 2)
	req.Workload.Groups.AntiAffinity = "apart"
	_, err = f.Reserve(t.Context(), req, slices.Concat(on("a"), on("b")))
	must(t, err)
	must(t, f.DeleteTarget(t.Context(), "a"))
	upkeep := f.newSlotUpkeep()
	expectAfterUpkeep := func(want string) {
		for range 2 {
			_, err := upkeep(t.Context(), f.Latest())
			must(t, err)
			f.passAMinute()
		}
		if got := describeHold(f.Latest().Reservation(jobID("run"))); got != want {
			t.Fatalf("it has %q, want %q", got, want)
		}
	}
	expectAfterUpkeep("b:1 missing:1")

	f.report("b", 4)
	expectAfterUpkeep("b:2")
}

func TestAfterAReleaseAProtectedFleetIsSearchedOnlyWhereTheRoomIs(t *testing.T) {
	for name, protection := range map[string]fleet.Protection{
		"by a budget":          {Budgets: []string{"unknown"}},
		"by a minimum runtime": {MinRuntimeSeconds: 3600},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			for i := range 10 {
				protected := pod(fmt.Sprint("protected-", i), 0, 4, protection)
				protected.StartTime = f.now
				f.report(fmt.Sprint("node-", i), 12, protected, pod(fmt.Sprint("ordinary-", i), 0, 2, fleet.Protection{}))
			}
			for _, name := range []string{"first", "second"} {
				f.reserve(job(name, 50, 3), "node-3")
			}
			f.enqueueAndTry(job("too-large", 10, 9))
			for i := range 10 {
				if i != 3 {
					f.reserve(job(fmt.Sprint("high-", i), 50, 3), fmt.Sprint("node-", i))
				}
			}
			f.enqueueAndTry(job("fits-later", 10, 8))

			f.unreserve("first")
			before := f.searchedTargets.Load()
			f.passAMinute()
			if searched := f.searchedTargets.Load() - before; searched != 2 {
				t.Errorf("the two waiters searched %d targets, want one each", searched)
			}

			f.unreserve("second")
			f.pass()
			if !f.isNominated("fits-later") || f.isNominated("too-large") {
				t.Errorf("fits-later is nominated: %t, and too-large: %t", f.isNominated("fits-later"), f.isNominated("too-large"))
			}
		})
	}
}

func TestAPreemptorWaitsOutTheMinimumRuntimeOnANewTarget(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"a", "b", "c"} {
		f.report(name, 4, pod("on-"+name, 0, 4, fleet.Protection{Budgets: []string{"unknown"}}))
	}
	f.enqueueAndTry(job("urgent", 10, 4))

	young := pod("young", 0, 4, fleet.Protection{MinRuntimeSeconds: 30})
	young.StartTime = f.now
	f.report("new", 4, young)
	f.passAMinute()
	if !f.isNominated("urgent") {
		t.Error("it still waits after the minimum runtime")
	}
}

// The launcher's protection covers its whole gang, and each case lifts it without a change to any member.
func TestAPreemptorGetsAGangOnceOneMemberIsNoLongerProtected(t *testing.T) {
	launcher := func(budgets ...string) *fleet.Running {
		return pod("launcher", 0, 1, fleet.Protection{Gang: "g", Budgets: budgets})
	}
	for name, protect := range map[string]func(*fixture) (lift func()){
		"a nomination gives its budget back": func(f *fixture) func() {
			f.report("small", 1, launcher("pdb"))
			f.report("tiny", 1, pod("other", 0, 1, fleet.Protection{Budgets: []string{"pdb"}}))
			f.expect("Preempting tiny -other", job("first", 50, 1, "tiny"))
			return func() { f.unreserve("first") }
		},
		"a report raises its budget": func(f *fixture) func() {
			f.reportWithBudget("small", 1, 0, launcher("pdb"))
			return func() { f.reportWithBudget("small", 1, 1, launcher("pdb")) }
		},
		"the reservation that it claims ends": func(f *fixture) func() {
			f.report("small", 1)
			f.reserve(slotsRequest("r", 50, 1, 1), "small")
			claimant := launcher()
			claimant.Claim = "r"
			f.report("small", 1, claimant)
			return func() { f.unreserve("r") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			lift := protect(f)
			f.report("large", 8, pod("worker", 0, 8, fleet.Protection{Gang: "g"}))
			f.enqueueAndTry(job("urgent", 10, 8))

			lift()
			f.pass()
			if !f.isNominated("urgent") {
				t.Error("it still waits, although nothing protects the gang")
			}
		})
	}
}

func TestAPreemptorGetsAClaimantWhoseReservationHasEndedOnAnotherTarget(t *testing.T) {
	f := newFixture(t)
	f.report("small", 1)
	f.reserve(slotsRequest("r", 50, 1, 1), "small")
	claimant := pod("claimant", 0, 8, fleet.Protection{})
	claimant.Claim = "r"
	f.report("large", 8, claimant)
	f.enqueueAndTry(job("urgent", 10, 8))

	f.unreserve("r")
	f.pass()
	if !f.isNominated("urgent") {
		t.Error("it still waits, although the claimant is back at its own priority")
	}
}

// The waiter could not evict the victim itself, and the victim is not terminating yet.
func TestAPreemptorGetsTheRoomThatAnotherOnesVictimLeavesOver(t *testing.T) {
	for name, nodes := range map[string][]fleet.Node{
		"one node":      {{Name: "n1", Allocatable: cpus(8)}},
		"several nodes": {{Name: "n1", Allocatable: cpus(8)}, {Name: "n2", Allocatable: cpus(1)}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			victim := pod("victim", 10, 8, fleet.Protection{})
			victim.Node = "n1"
			_, err := f.PutTarget(t.Context(), "a", &fleet.Report{Nodes: nodes, Running: []*fleet.Running{victim}})
			must(t, err)
			f.enqueueAndTry(job("patient", 10, 5))

			f.expect("Preempting a -victim", job("urgent", 20, 3))
			f.pass()
			if !f.isNominated("patient") {
				t.Error("it has no claim to the 5 CPU that are left over")
			}
		})
	}
}

// randomPod has a low priority more often than not, and some mix of the protections.
func randomPod(random *rand.Rand, name string, now time.Time) *fleet.Running {
	p := pod(name, []int32{0, 0, 0, 100}[random.IntN(4)], 1+random.IntN(4), fleet.Protection{NeverEvict: random.IntN(8) == 0})
	p.StartTime = now
	if random.IntN(3) == 0 {
		p.Gang = fmt.Sprint("gang-", random.IntN(3))
	}
	if random.IntN(2) == 0 {
		p.Budgets = []string{[]string{"pdb", "pdb", "unknown"}[random.IntN(3)]}
	}
	if random.IntN(6) == 0 {
		p.MinRuntimeSeconds = 60 * (1 + random.Int32N(5))
	}
	if random.IntN(4) == 0 {
		p.Claim = "slots"
	}
	return p
}

// Whatever the loop skips, after each change no entry may be left for which a whole search finds room or victims.
func TestTheWaitingLoopAgreesWithSearchingForEveryEntry(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f, random := newFixture(t), rand.New(rand.NewPCG(seed, 0))
			capacities, running := []int{2, 2, 4, 8, 8, 8}, map[int][]*fleet.Running{}
			allowed := []int32{1, 1, 1, 1, 1, 1}
			var asked []string
			f.report("for-slots", 1)
			for step := range 150 {
				node, name := random.IntN(len(capacities)), fmt.Sprint("w", step)
				budgetHasChanged := false
				switch kind := random.IntN(10); {
				case step < 30 || kind < 2:
					p := randomPod(random, name, f.now)
					if target := f.Latest().Target(fmt.Sprint(node)); target == nil || target.Free().Covers(p.Requests) {
						running[node] = append(slices.Clip(running[node]), p)
					}
				case kind < 4:
					running[node] = running[node][min(1, len(running[node])):]
				case kind == 8:
					allowed[node], budgetHasChanged = random.Int32N(3), true
				case kind == 9 && f.Latest().Advance("test", "slots") == nil:
					f.reserve(slotsRequest("slots", 50, 1, 1), "for-slots")
				case kind == 9:
					f.unreserve("slots")
				case kind < 6 || len(asked) == 0:
					req := job(name, []int32{10, 10, 20, 60, 200}[random.IntN(5)], 2+random.IntN(7))
					req.Wait, req.Workload.Replicas, asked = true, 1+random.Int32N(2), append(asked, name)
					_, err := f.Schedule(t.Context(), req)
					must(t, err)
				default:
					gone := random.IntN(len(asked))
					f.unreserve(asked[gone])
					asked = slices.Delete(asked, gone, gone+1)
				}
				if was := f.Latest().Target(fmt.Sprint(node)); was == nil || len(was.Report().Running) != len(running[node]) || budgetHasChanged {
					f.reportWithBudget(fmt.Sprint(node), capacities[node], allowed[node], running[node]...)
				}
				f.expectNoEntryOverlooked(step)
				f.now = f.now.Add(time.Minute)
			}
		})
	}
}

func (f *fixture) expectNoEntryOverlooked(step int) {
	f.t.Helper()
	// A nomination that the loop makes is a change too, so it goes on until a pass has made none.
	for before := (*fleet.Snapshot)(nil); before != f.Latest().Snapshot; {
		before = f.Latest().Snapshot
		f.pass()
	}
	view := f.Latest()
	for _, entry := range view.Queue() {
		if entry.PreemptedBy != nil {
			continue // A victim waits for its preemptor and its back-off, whatever room there is.
		}
		plan, err := f.Plan(f.t.Context(), view.Snapshot, requestOf(view.Snapshot, entry))
		must(f.t, err)
		if outcome := plan.Decision().Outcome; outcome != Unschedulable && !f.isNominated(entry.Workload.Name) {
			f.t.Fatalf("after step %d, %s waits although a search says %s", step, entry.Workload.Name, outcome)
		}
	}
}
