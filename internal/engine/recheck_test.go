package engine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// churningFleet is six nodes of 6 CPU, on which pods end, start and gain protections at random.
type churningFleet struct {
	*rand.Rand
	pods    map[string][]*fleet.Running
	started int
}

const churningNodes, churningCPU = 6, 6

func (c *churningFleet) fill(node string) {
	for free := churningCPU - int(fleet.CostOf(c.pods[node]...).Get(fleet.CPU)/1000); free > c.IntN(2); {
		size, protection := min(free, 1+c.IntN(2)), fleet.Protection{NeverEvict: c.IntN(12) == 0}
		if c.IntN(5) == 0 {
			protection.Gang = fmt.Sprint("gang", c.IntN(3))
		}
		c.started++
		c.pods[node], free = append(c.pods[node], pod(fmt.Sprint("p", c.started), c.Int32N(4), size, protection)), free-size
	}
}

func (c *churningFleet) churn() {
	node := fmt.Sprint("n", c.IntN(churningNodes))
	if len(c.pods[node]) > 0 {
		ended := c.IntN(len(c.pods[node]))
		c.pods[node] = slices.Delete(slices.Clone(c.pods[node]), ended, ended+1)
	}
	if c.IntN(2) == 0 {
		c.fill(node)
	}
}

func (c *churningFleet) reportTo(e *Engine) {
	reports := map[string]*fleet.Report{}
	for node, pods := range c.pods {
		reports[node] = &fleet.Report{Allocatable: cpus(churningCPU), Running: pods}
	}
	e.Observe(reservation.Observation{Reports: reports})
}

func TestWhateverChangesDuringASearchTheStoredVictimsAreRight(t *testing.T) {
	f, nominated := newFixture(t), 0
	for seed := range uint64(400) {
		c := &churningFleet{Rand: rand.New(rand.NewPCG(seed, 0)), pods: map[string][]*fleet.Running{}}
		for n := range churningNodes {
			c.fill(fmt.Sprint("n", n))
		}
		c.reportTo(f.Engine)
		req := job("urgent", 10, 3)
		req.Workload.Replicas = 1 + c.Int32N(5)
		plan, err := f.Plan(t.Context(), f.Latest().Snapshot, req)
		must(t, err)
		plan.slow = seed%2 == 0
		for range 1 + c.IntN(4) {
			c.churn()
		}
		c.reportTo(f.Engine)

		before := f.Latest().Snapshot
		decision, err := f.commitPlan(t.Context(), &operation{Request: req, plan: plan, check: checkNameFree, store: f.storePostFiltered})
		if errors.Is(err, waiting.ErrStale) {
			continue
		}
		must(t, err)
		if decision.Outcome == Preempting {
			nominated++
			if err := checkVictims(before, req.Workload, decision); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		f.unreserve("urgent")
	}
	if nominated < 200 {
		t.Errorf("only %d plans were stored, which proves little", nominated)
	}
}

// largeCluster is too large for the committer to try every victim. Its nodes have 10 CPU, and pods of 1 CPU with these priorities.
func largeCluster(nodes int, priorities func() []int32) *fleet.Report {
	report := &fleet.Report{}
	for n := range nodes {
		node := fmt.Sprint("n", n)
		report.Nodes = append(report.Nodes, fleet.Node{Name: node, Allocatable: cpus(10)})
		for i, priority := range priorities() {
			report.Running = append(report.Running, podOn(node, fmt.Sprint(node, "-", i), priority, 1))
		}
	}
	return report
}

func podOn(node, name string, priority int32, cpu int) *fleet.Running {
	p := pod(name, priority, cpu, fleet.Protection{})
	p.Node = node
	return p
}

// nominateAfterChange plans for replicas of 3 CPU on a cluster, replaces its pods with those that change returns, and checks the victims that are stored.
func (f *fixture) nominateAfterChange(t *testing.T, report *fleet.Report, replicas int32, change func(*Plan) []*fleet.Running) *operation {
	t.Helper()
	f.Observe(reservation.Observation{Reports: map[string]*fleet.Report{"cluster": report}})
	req := job("urgent", 10, 3)
	req.Workload.Replicas = replicas
	plan, err := f.Plan(t.Context(), f.Latest().Snapshot, req)
	must(t, err)
	f.Observe(reservation.Observation{Reports: map[string]*fleet.Report{"cluster": {Nodes: report.Nodes, Running: change(plan)}}})

	before, op := f.Latest().Snapshot, &operation{Request: req, plan: plan, check: checkNameFree, store: f.storePostFiltered}
	decision, err := f.commitPlan(t.Context(), op)
	must(t, err)
	if err := checkVictims(before, req.Workload, decision); err != nil || decision.Outcome != Preempting {
		t.Errorf("it is %s: %v", decision.Outcome, err)
	}
	f.unreserve("urgent")
	return op
}

func isVictimOf(plan *Plan) func(*fleet.Running) bool {
	return func(r *fleet.Running) bool {
		return slices.ContainsFunc(plan.proposal.Victims, func(v fleet.Victim) bool { return v.ID == r.ID })
	}
}

func TestNoVictimIsNeedlessAfterPodsHaveEndedOnALargeCluster(t *testing.T) {
	f := newFixture(t)
	for _, ended := range []int{1, 20, 100} {
		t.Run(fmt.Sprint(ended), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(ended), 0))
			report := largeCluster(120, func() (priorities []int32) {
				for range 10 {
					priorities = append(priorities, random.Int32N(4))
				}
				return priorities
			})
			f.nominateAfterChange(t, report, 100, func(plan *Plan) []*fleet.Running {
				plan.slow = false // A waiter's plan is nominated in the same try, however quick it was.
				staying := slices.Clone(report.Running)
				for len(staying) > len(report.Running)-ended {
					if i := random.IntN(len(staying)); !isVictimOf(plan)(staying[i]) {
						staying = slices.Delete(staying, i, i+1)
					}
				}
				return staying
			})
		})
	}
}

// Each node has 1 CPU free and two pods that can be evicted. Once the new pod is there, they no longer make room for a replica.
func TestVictimsAreGivenBackWhereANewPodHasTakenTheRoom(t *testing.T) {
	f := newFixture(t)
	report := largeCluster(200, func() []int32 { return []int32{0, 0, 100, 100, 100, 100, 100, 100, 100} })
	f.nominateAfterChange(t, report, 160, func(plan *Plan) []*fleet.Running {
		plan.slow = true
		last := plan.proposal.Victims[len(plan.proposal.Victims)-1]
		node := report.Running[slices.IndexFunc(report.Running, func(r *fleet.Running) bool { return r.ID == last.ID })].Node
		return append(slices.Clone(report.Running), podOn(node, "newcomer", 100, 1))
	})
}

// Each victim makes room for two replicas, so a plan for an odd number has room for one more from the start.
func TestAPodThatEndsElsewhereCostsAPlanNoRepair(t *testing.T) {
	f := newFixture(t)
	report := largeCluster(1000, func() []int32 { return []int32{100, 100, 100, 100} })
	for i, n := range report.Nodes {
		report.Running = append(report.Running, podOn(n.Name, n.Name+"-large", int32(min(i/50, 1)*100), 6))
	}
	op := f.nominateAfterChange(t, report, 61, func(*Plan) []*fleet.Running {
		return slices.DeleteFunc(slices.Clone(report.Running), func(r *fleet.Running) bool { return r.Name == "n999-0" })
	})
	if op.unfinishedSparings > 0 {
		t.Errorf("it was repaired %d times", op.unfinishedSparings)
	}
}

func TestARepairIsStaleIfTheTargetOfAnEarlierVictimHasGone(t *testing.T) {
	f, gang := newFixture(t), fleet.Protection{Gang: "g"}
	f.Observe(reservation.Observation{Reports: map[string]*fleet.Report{
		"a": {Allocatable: cpus(8), Running: []*fleet.Running{pod("g1", 0, 4, gang), pod("x", 1, 2, fleet.Protection{}), pod("y", 2, 2, fleet.Protection{})}},
		"b": {Allocatable: cpus(1), Running: []*fleet.Running{pod("g2", 0, 1, gang)}},
	}})
	small, err := f.Plan(t.Context(), f.Latest().Snapshot, job("urgent", 10, 5))
	must(t, err)
	_, err = f.Nominate(t.Context(), small)
	must(t, err)
	larger, err := f.Plan(t.Context(), f.Latest().Snapshot, job("urgent", 10, 7))
	must(t, err)
	larger.slow = true
	f.Observe(reservation.Observation{Reports: map[string]*fleet.Report{"b": nil}})

	if _, err := f.Nominate(t.Context(), larger); !errors.Is(err, waiting.ErrStale) {
		t.Errorf("got %v, want it to be stale", err)
	}
}

// checkVictims returns nil if the victims are enough, may be evicted, leave no gang in part, and could not be fewer.
func checkVictims(snapshot *fleet.Snapshot, w *fleet.Workload, decision Decision) error {
	enough := func(victims []fleet.Victim) bool {
		future := snapshot.Without(victims)
		return !slices.ContainsFunc(decision.Assignments, func(a fleet.Assignment) bool {
			return future.Ask(w, false).Room(future.Target(a.Target)).Total() < a.Replicas
		})
	}
	if !enough(decision.Victims) {
		return errors.New("the victims are not enough")
	}
	units := map[string][]*fleet.Running{}
	for _, t := range snapshot.Targets() {
		for _, r := range t.Report().Running {
			unit := r.Gang
			if unit == "" {
				unit = r.Name
			}
			units[unit] = append(units[unit], r)
		}
	}
	for unit, members := range units {
		others := slices.DeleteFunc(slices.Clone(decision.Victims), func(v fleet.Victim) bool {
			return slices.ContainsFunc(members, func(r *fleet.Running) bool { return r.ID == v.ID })
		})
		switch evicted := len(decision.Victims) - len(others); {
		case evicted == 0:
		case evicted < len(members):
			return fmt.Errorf("%s goes only in part", unit)
		case slices.ContainsFunc(members, func(r *fleet.Running) bool { return r.NeverEvict }):
			return fmt.Errorf("%s has opted out", unit)
		case enough(others):
			return fmt.Errorf("%s is needless", unit)
		}
	}
	return nil
}
