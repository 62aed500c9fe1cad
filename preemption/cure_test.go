package preemption_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// noisyLimit rejects a target with more than a number of pods whose names begin with
// "noisy". It counts them in PreFilter, over the whole snapshot.
type noisyLimit struct {
	most int64
	// final makes the verdict one that evictions cannot cure.
	final bool
}

var noisyPods = policy.NewStateKey[map[string]int64]("noisy pods")

func (noisyLimit) Name() string { return "noisy-limit" }

func (noisyLimit) PreFilter(c *policy.Cycle) error {
	counts := map[string]int64{}
	for _, t := range c.Snapshot.Targets() {
		for _, tenant := range t.Tenants() {
			if strings.HasPrefix(tenant.Name, "noisy") {
				counts[t.Name()] += tenant.Pods
			}
		}
	}
	noisyPods.Set(c, counts)
	return nil
}

func (f noisyLimit) Filter(c *policy.Cycle, candidate *policy.Candidate) (policy.Verdict, error) {
	if counts, _ := noisyPods.Get(c); counts[candidate.Target.Name()] > f.most {
		return policy.Verdict{Reason: "too noisy", Resolvable: !f.final}, nil
	}
	return policy.Verdict{}, nil
}

// needsCache rejects a target on which the pod "cache" does not run, or fails there with its error.
type needsCache struct{ err error }

func (needsCache) Name() string { return "needs-cache" }

func (f needsCache) Filter(_ *policy.Cycle, candidate *policy.Candidate) (policy.Verdict, error) {
	if slices.ContainsFunc(candidate.Target.Report().Running, func(r *fleet.Running) bool { return r.Name == "cache" }) {
		return policy.Verdict{}, nil
	}
	return policy.Verdict{Reason: "no cache"}, f.err
}

// fitsWithout reports whether the filters pass on some assignments' targets, and the replicas fit there, once victims have left.
func (s *scene) fitsWithout(w *fleet.Workload, assignments []fleet.Assignment, victims []fleet.Victim) bool {
	future := s.Without(victims)
	cycle := policy.NewCycle(policy.Input{Snapshot: future, Workload: w, Targets: future.Targets(), Now: now})
	if err := s.profile().Filter(cycle); err != nil {
		s.tb.Fatal(err)
	}
	return !slices.ContainsFunc(assignments, func(a fleet.Assignment) bool {
		c := cycle.Candidate(a.Target)
		return !c.Eligible() || c.Room.Total() < a.Replicas
	})
}

func TestAResolvableFilterIsCuredByEviction(t *testing.T) {
	quiet := []policy.Plugin{noisyLimit{}}
	covered := func(r *fleet.Running) { r.Budgets = []string{"pdb"} }
	gang := func(r *fleet.Running) { r.Gang = "g" }
	allowing := func(disruptions int32, r *fleet.Report) []*fleet.Report {
		r.Budgets = []fleet.Budget{{BudgetID: fleet.BudgetID{Namespace: "ml", Name: "pdb"}, DisruptionsAllowed: disruptions}}
		return []*fleet.Report{r}
	}
	one := func(r *fleet.Report) []*fleet.Report { return []*fleet.Report{r} }
	for _, c := range []struct {
		name    string
		filters []policy.Plugin
		reports []*fleet.Report
		asks    *fleet.Workload
		want    string
	}{
		{"with plenty of room", quiet, one(totals(100, pod("p", 0, 1), pod("noisy", 1, 1), pod("q", 2, 1))), urgent(1, 1), "noisy → a"},
		{"its victim frees the room too", quiet, one(totals(4, pod("p", 0, 2), pod("noisy", 1, 2))), urgent(1, 2), "noisy → a"},
		{"and more for room", quiet, one(totals(4, pod("p", 0, 2), pod("noisy", 1, 1), pod("q", 2, 1))), urgent(1, 3), "noisy p → a"},
		{"the cheapest that will do", []policy.Plugin{noisyLimit{most: 1}}, one(totals(9, pod("noisy1", 1, 1), pod("noisy2", 0, 1))), urgent(1, 1), "noisy2 → a"},
		{"nobody if the culprit outranks it", quiet, one(totals(9, pod("p", 0, 1), pod("noisy", 10, 1))), urgent(1, 1), "refused"},
		{"nobody if room is still short", quiet, one(totals(3, pod("p", 20, 2), pod("noisy", 0, 1))), urgent(1, 2), "refused"},
		{"nobody for a final verdict", []policy.Plugin{noisyLimit{final: true}}, one(totals(9, pod("noisy", 0, 1))), urgent(1, 1), "refused"},
		{"nobody if a later filter rejects", []policy.Plugin{noisyLimit{}, needsCache{}}, one(totals(9, pod("noisy", 0, 1))), urgent(1, 1), "refused"},
		{"not whom another filter needs", []policy.Plugin{noisyLimit{}, needsCache{}}, one(totals(9, pod("noisy", 1, 1), pod("cache", 0, 1))), urgent(1, 1), "noisy → a"},
		{"not whom a filter needs, for room", []policy.Plugin{needsCache{}}, one(totals(2, pod("p", 1, 1), pod("cache", 0, 1))), urgent(1, 1), "p → a"},
		{"an elastic one shrinks", []policy.Plugin{noisyLimit{most: 3}}, allowing(2, totals(9, pod("noisy", 0, 1, elastic(5, 1), covered))), urgent(1, 1), "noisy×2 → a"},
		{"never beyond a budget", quiet, allowing(1, totals(9, pod("noisy1", 0, 1, covered), pod("noisy2", 0, 1, covered))), urgent(1, 1), "refused"},
		{"around a budget", []policy.Plugin{noisyLimit{most: 1}}, allowing(0, totals(9, pod("noisy1", 0, 1, covered), pod("noisy2", 5, 1))), urgent(1, 1), "noisy2 → a"},
		{"a terminating pod is awaited", quiet, one(totals(9, pod("p", 0, 1, terminating), pod("noisy", 20, 1, terminating))), urgent(1, 1), "noisy:Leaving → a"},
		{"a gang goes whole", quiet, []*fleet.Report{totals(9, pod("noisy", 0, 1, gang)), totals(1, pod("q", 0, 1, gang))}, urgent(1, 2), "noisy q → a"},
		{"on the cheaper target", quiet, []*fleet.Report{totals(9, pod("noisy1", 2, 1)), totals(1, pod("p", 1, 1)), totals(9, pod("noisy2", 0, 1))}, urgent(1, 1), "noisy2 → c"},
		{"not where room is cheaper", quiet, []*fleet.Report{totals(9, pod("noisy", 2, 1)), totals(1, pod("p", 1, 1))}, urgent(1, 1), "p → b"},
		{"on several targets", quiet, []*fleet.Report{totals(3, pod("noisy1", 0, 1)), totals(3, pod("noisy2", 0, 1)), totals(1)}, urgent(7, 1), "noisy1 noisy2 → a b c"},
		{"on any node of the target", quiet, one(nodes(2, 4, pod("p", 0, 1, on("n0")), pod("noisy", 0, 1, on("n1")))), urgent(1, 1), "noisy → a"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t, c.reports...)
			s.filters = c.filters
			if p := s.want(c.asks, c.want); !s.fitsWithout(c.asks, p.Assignments, p.Victims) {
				t.Error("the proposal does not pass the filters")
			}
		})
	}
}

func TestAHoldCanBeWhatAFilterObjectsTo(t *testing.T) {
	s := newScene(t, totals(9))
	s.filters = []policy.Plugin{noisyLimit{}}
	hold := s.Ask(workload("noisy", 0, 1, cpu(1)), false).Reserve([]fleet.Assignment{{Target: "a", Replicas: 1}}, now, now.Add(time.Hour))
	s.edit(func(d *fleet.Draft) { d.Put(hold) })
	s.want(urgent(1, 1), "noisy → a")
}

func TestARequiredVictimIsJoinedByTheCure(t *testing.T) {
	s := newScene(t, totals(9, pod("p", 0, 1), pod("q", 0, 1), pod("noisy", 0, 1)))
	s.filters, s.eviction.Required = []policy.Plugin{noisyLimit{}}, map[string][]fleet.ID{"a": {id("q")}}
	s.want(urgent(1, 1), "noisy q → a")
}

func TestANominationForACureStandsWhileItsVictimsLeave(t *testing.T) {
	s, w := newScene(t, totals(9, pod("noisy1", 0, 1), pod("noisy2", 0, 1))), urgent(1, 1)
	s.filters = []policy.Plugin{noisyLimit{}}
	s.nominate(w, s.want(w, "noisy1 noisy2 → a"))
	for _, left := range [][]*fleet.Running{
		{pod("noisy1", 0, 1), pod("noisy2", 0, 1)}, {pod("noisy1", 0, 1, terminating), pod("noisy2", 0, 1)}, {pod("noisy2", 0, 1, terminating)},
	} {
		s.report("a", totals(9, left...))
		if !s.want(w, "noisy1 noisy2 → a").Stands {
			t.Errorf("with %d victims left, the nomination is made anew", len(left))
		}
	}
	s.report("a", totals(9, pod("noisy2", 0, 1), pod("noisy3", 0, 1)))
	s.want(w, "noisy1 noisy2 noisy3 → a")
}

func TestAFilterThatFailsOnTheFutureFleetFailsTheSearch(t *testing.T) {
	s, broken := newScene(t, totals(1, pod("cache", 0, 1))), errors.New("broken")
	s.filters = []policy.Plugin{needsCache{broken}}
	profile := s.profile()
	cycle := policy.NewCycle(policy.Input{Snapshot: s.Snapshot, Workload: urgent(1, 1), Targets: s.Targets(), Now: now})
	must(profile.Place(cycle))
	if p, err := profile.PostFilter(cycle); !errors.Is(err, broken) {
		t.Errorf("got %+v, %v; want the filter's fault", p, err)
	}
}

func TestACureIsFoundIfOneExistsAndHasNoNeedlessVictim(t *testing.T) {
	random, cures := rand.New(rand.NewPCG(7, 7)), 0
	for range 1500 {
		s, w := newScene(t), urgent(1+random.Int32N(5), 1+random.IntN(2))
		s.filters = []policy.Plugin{noisyLimit{most: random.Int64N(2)}}
		var evictable []fleet.Victim
		for _, target := range []string{"a", "b", "c"}[:1+random.IntN(3)] {
			report := totals(4 + random.IntN(6))
			for i := range random.IntN(5) {
				r := pod(fmt.Sprint([]string{"noisy", "p"}[random.IntN(2)], target, i), 2*random.Int32N(6), 1+random.IntN(2))
				report.Running = append(report.Running, r)
				if r.Priority < w.Priority {
					evictable = append(evictable, fleet.Victim{ID: r.ID, Fate: fleet.Evict, Target: target, Replicas: 1})
				}
			}
			s.report(target, report)
		}
		placesWithout := func(victims []fleet.Victim) bool {
			future := s.Without(victims)
			return must(s.profile().Place(policy.NewCycle(policy.Input{Snapshot: future, Workload: w, Targets: future.Targets()}))).Refusal == ""
		}
		if placesWithout(nil) {
			continue
		}
		p := s.propose(w)
		if possible := placesWithout(evictable); possible != (p.Refusal == "") || !s.fitsWithout(w, p.Assignments, p.Victims) {
			t.Fatalf("got %s; evicting everyone would help: %v", describe(p), possible)
		}
		for i, v := range p.Victims {
			if placesWithout(slices.Delete(slices.Clone(p.Victims), i, i+1)) {
				t.Fatalf("got %s, but %s could stay", describe(p), v.Name)
			}
		}
		if strings.Contains(describe(p), "noisy") {
			cures++
		}
	}
	if cures < 100 {
		t.Errorf("only %d cases needed a cure", cures)
	}
}
