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

// The cluster is too large for the committer to try every victim.
func TestNoVictimIsNeedlessAfterPodsHaveEndedOnALargeCluster(t *testing.T) {
	const nodes, podsPerNode = 120, 10
	f := newFixture(t)
	for _, ended := range []int{1, 20, 100} {
		random, report := rand.New(rand.NewPCG(uint64(ended), 0)), &fleet.Report{}
		for n := range nodes {
			node := fmt.Sprint("n", n)
			report.Nodes = append(report.Nodes, fleet.Node{Name: node, Allocatable: cpus(podsPerNode)})
			for i := range podsPerNode {
				p := pod(fmt.Sprint(node, "-", i), random.Int32N(4), 1, fleet.Protection{})
				p.Node, report.Running = node, append(report.Running, p)
			}
		}
		f.Observe(reservation.Observation{Reports: map[string]*fleet.Report{"cluster": report}})
		req := job("urgent", 10, 3)
		req.Workload.Replicas = 100
		plan, err := f.Plan(t.Context(), f.Latest().Snapshot, req)
		must(t, err)
		plan.slow = true

		staying := slices.Clone(report.Running)
		for len(staying) > len(report.Running)-ended {
			i := random.IntN(len(staying))
			if !slices.ContainsFunc(plan.proposal.Victims, func(v fleet.Victim) bool { return v.ID == staying[i].ID }) {
				staying = slices.Delete(staying, i, i+1)
			}
		}
		f.Observe(reservation.Observation{Reports: map[string]*fleet.Report{"cluster": {Nodes: report.Nodes, Running: staying}}})
		before := f.Latest().Snapshot
		decision, err := f.commitPlan(t.Context(), &operation{Request: req, plan: plan, check: checkNameFree, store: f.storePostFiltered})
		must(t, err)
		if err := checkVictims(before, req.Workload, decision); err != nil || decision.Outcome != Preempting {
			t.Errorf("after %d pods have ended, it is %s: %v", ended, decision.Outcome, err)
		}
		f.unreserve("urgent")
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
