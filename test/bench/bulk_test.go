package bench

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/reservation"
)

// cluster is an engine with one pushed target of many nodes, and a clock that can be put forward.
type cluster struct {
	*engine.Engine
	t      *testing.T
	nodes  []fleet.Node
	offset atomic.Int64
	close  func()
}

func newCluster(t *testing.T, nodes int) *cluster {
	t.Helper()
	ledger := must(reservation.Open(t.Context(), reservation.Config{DataDir: t.TempDir()}))
	c := &cluster{t: t, close: ledger.Close}
	c.Engine = engine.New(engine.Config{
		Ledger: ledger, Profiles: profiles, Now: func() time.Time { return time.Now().Add(time.Duration(c.offset.Load())) },
	})
	for _, name := range nodeNames(nodes) {
		c.nodes = append(c.nodes, fleet.Node{Name: name, Allocatable: resources("cpu=16")})
	}
	c.report(nil)
	return c
}

func (c *cluster) report(running []*fleet.Running) {
	must(c.PutTarget(c.t.Context(), "cluster", &fleet.Report{Nodes: c.nodes, Running: running}))
}

var oneCPU = resources("cpu=1")

func held(i int) *fleet.Workload { return workload(fmt.Sprint("hold-", i), 1, oneCPU) }

func (c *cluster) grant(holds int) {
	inParallel(holds, func(i int) {
		must(c.Reserve(c.t.Context(), engine.Request{Workload: held(i)}, []fleet.Assignment{{Target: "cluster", Replicas: 1}}))
	})
}

func took(work func()) float64 {
	started := time.Now()
	work()
	return milliseconds(time.Since(started))
}

// inBackground runs an engine's background work until stop is called.
func inBackground(t *testing.T, e *engine.Engine) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { e.Run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func TestAReportThatLandsHoldsAgainstOneThatLandsNone(t *testing.T) {
	measurement(t)
	reportOf := func(firstRunning int) side {
		return func() float64 {
			c := newCluster(t, 5000)
			defer c.close()
			c.grant(5000)
			var running []*fleet.Running
			for i := range 500 {
				running = append(running, &fleet.Running{ID: held(firstRunning + i).ID, Replicas: 1, Requests: oneCPU, Node: nodeName(i)})
			}
			return took(func() { c.report(running) })
		}
	}
	compare("a report of 5000 nodes that lands 500 of 5000 holds, against none", "ms", "≤ 2×", reportOf(0), reportOf(5000))
}

func TestReserveBesideLargeReports(t *testing.T) {
	measurement(t)
	large := &fleet.Report{}
	for _, report := range nodeReports(1500, podsPerNode, false) {
		large.Nodes, large.Running = append(large.Nodes, report.Nodes...), append(large.Running, report.Running...)
	}
	for _, r := range large.Running {
		r.UID = string(uuid.NewUUID())
	}
	c := newCluster(t, 1)
	defer c.close()
	must(c.PutTarget(t.Context(), "spare", &fleet.Report{Allocatable: small}))
	var done atomic.Bool
	var pushing sync.WaitGroup
	pushing.Go(func() {
		for !done.Load() {
			must(c.PutTarget(t.Context(), "large", new(*large)))
		}
	})
	slowest := slowestReserve(t, c.Engine, "spare")
	done.Store(true)
	pushing.Wait()
	state("the slowest reserve beside reports of 1500 nodes and 45000 pods", figure(milliseconds(slowest), "ms"), "≤ 500 ms")
}

func TestEndingHoldsInBulkAgainstGrantingThem(t *testing.T) {
	measurement(t)
	const holds = 10_000
	after := func(work func(*cluster)) side {
		return func() float64 {
			c := newCluster(t, 1000)
			defer c.close()
			c.grant(holds)
			return took(func() { work(c) })
		}
	}
	expire := func(c *cluster) {
		c.offset.Store(int64(time.Hour))
		defer inBackground(t, c.Engine)()
		for view := c.Latest(); view.ReservationCount() > 0; view = c.Latest() {
			<-view.Superseded()
		}
	}
	release := func(c *cluster) { inParallel(holds, func(i int) { must(c.Unreserve(t.Context(), held(i).ID, nil)) }) }
	m := medians(after(expire), after(release), func() float64 {
		c := newCluster(t, 1000)
		defer c.close()
		return took(func() { c.grant(holds) })
	})
	report("expiry of 10000 holds on 1000 nodes, against their grants", "ms", "≤ 1×", m[0], m[2])
	report("their release by 64 callers", "ms", "", m[1], m[2])
}

// scheduleAndRelease times both for one replica, with the waiting loop running beside them.
func scheduleAndRelease(t *testing.T, e *engine.Engine, requests fleet.Resources) side {
	t.Helper()
	request := engine.Request{Workload: workload("w", 1, requests)}
	measure := timed(func() {
		must(e.Schedule(t.Context(), request))
		must(e.Unreserve(t.Context(), request.Workload.ID, nil))
	})
	return func() float64 {
		defer inBackground(t, e)()
		return measure()
	}
}

// TestAStuckQueueAgainstNone times a release and a small schedule, with the waiting loop running beside them.
func TestAStuckQueueAgainstNone(t *testing.T) {
	measurement(t)
	churn := func(entries int, requests func(i int) fleet.Resources) side {
		e := newEngine(t, nodeReports(1000, 3, false), 0)
		inParallel(entries, func(i int) {
			w := preemptor(fmt.Sprint("stuck-", i), 1+int32(i%2)*100_000, requests(i))
			w.Priority = 50
			if decision := must(e.Schedule(t.Context(), engine.Request{Workload: w, Wait: true})); decision.Outcome != engine.Queued {
				t.Errorf("%s is %s", w.Name, decision.Outcome)
			}
		})
		return scheduleAndRelease(t, e, small)
	}
	// Every other entry is too large for any node, and the rest have too many replicas.
	size := func(i, extra int) fleet.Resources { return resources("cpu=%dm", []int{100_000, 1000}[i%2]+extra) }
	m := medians(
		churn(10_000, func(i int) fleet.Resources { return size(i, i%20) }),
		churn(10_000, func(i int) fleet.Resources { return size(i, i) }),
		churn(0, nil))
	report("schedule + release with 10000 stuck preemptors of 20 sizes, against none", "ms", "≤ 1.5×", m[0], m[2])
	report("the same, all of different sizes", "ms", "≤ 1.5×", m[1], m[2])
}

// The cluster has 80 CPU free, and 4 on each node. The entries ask for 5 and more.
func TestAQueueThatFitsOnlyByTotals(t *testing.T) {
	measurement(t)
	churn := func(entries int) side {
		c := newCluster(t, 20)
		t.Cleanup(c.close)
		var running []*fleet.Running
		for i := range c.nodes {
			running = append(running, &fleet.Running{ID: held(i).ID, Priority: 2000, Replicas: 1, Requests: resources("cpu=12"), Node: nodeName(i)})
		}
		c.report(running)
		inParallel(entries, func(i int) {
			must(c.Schedule(t.Context(), engine.Request{Workload: preemptor(fmt.Sprint("stuck-", i), 1, resources("cpu=%dm", 5000+3*i)), Wait: true}))
		})
		return scheduleAndRelease(t, c.Engine, oneCPU)
	}
	compare("schedule + release with 3000 preemptors that no one node has room for, against none", "ms", "≤ 1.5×", churn(3000), churn(0))
}

// Every node is full, but for 1 CPU. The entries would fit if the pods' budget allowed any disruption.
func TestAQueueBehindABudget(t *testing.T) {
	measurement(t)
	churn := func(entries int) side {
		reports := map[string]*fleet.Report{}
		for i, name := range nodeNames(200) {
			reports[name] = &fleet.Report{
				Allocatable: resources("cpu=16"),
				Running:     []*fleet.Running{{ID: held(i).ID, Replicas: 15, Requests: oneCPU, Protection: fleet.Protection{Budgets: []string{"spent"}}}},
				Budgets:     []fleet.Budget{{BudgetID: fleet.BudgetID{Namespace: "default", Name: "spent"}}},
			}
		}
		e := newEngine(t, reports, 0)
		inParallel(entries, func(i int) {
			w := preemptor(fmt.Sprint("stuck-", i), 1, resources("cpu=%dm", 5000+3*i))
			if decision := must(e.Schedule(t.Context(), engine.Request{Workload: w, Wait: true})); decision.Outcome != engine.Queued {
				t.Errorf("%s is %s", w.Name, decision.Outcome)
			}
		})
		return scheduleAndRelease(t, e, oneCPU)
	}
	compare("schedule + release with 3000 preemptors that a disruption budget blocks, against none", "ms", "≤ 1.5×", churn(3000), churn(0))
}

// TestAGrantBehindProtectedPreemptors times a release until the last entry of the queue has its room.
func TestAGrantBehindProtectedPreemptors(t *testing.T) {
	measurement(t)
	grantBehind := func(preemptors int) side {
		reports := nodeReports(5000, podsPerNode, true)
		for _, report := range reports {
			for _, r := range report.Running {
				r.Budgets = []string{"unknown"}
			}
		}
		// Only this node has any free room.
		spare := reports[nodeName(0)]
		spare.Running = spare.Running[1:]
		e := newEngine(t, reports, 0)
		free := e.Latest().Target(nodeName(0)).Free().With(fleet.Pods, 0)
		inParallel(preemptors, func(i int) {
			must(e.Schedule(t.Context(), engine.Request{Workload: preemptor(fmt.Sprint("stuck-", i), 1, resources("cpu=%dm", 8000+i)), Wait: true}))
		})
		holder, next := workload("a", 1, free), workload("b", 1, free)
		must(e.Schedule(t.Context(), engine.Request{Workload: holder}))
		handOver := func() float64 {
			if decision := must(e.Schedule(t.Context(), engine.Request{Workload: next, Wait: true})); decision.Outcome != engine.Queued {
				t.Fatalf("%s is %s", next.Name, decision.Outcome)
			}
			defer func() { holder, next = next, holder }()
			return took(func() {
				must(e.Unreserve(t.Context(), holder.ID, nil))
				must(e.Await(t.Context(), next.ID, engine.Queued, nil))
			})
		}
		t.Cleanup(inBackground(t, e))
		handOver() // The loop's first pass tries every entry in full.
		return handOver
	}
	compare("a grant behind 100 preemptors that a disruption budget blocks on 5000 nodes, against behind none", "ms", "", grantBehind(100), grantBehind(0))
}

func TestAQueueBehindAQuota(t *testing.T) {
	measurement(t)
	churn := func(entries int) side {
		reports := roomyTargets(200)
		for _, report := range reports {
			report.Quotas = []fleet.Quota{{Namespace: "limited", Hard: oneCPU, Used: oneCPU}}
		}
		e := newEngine(t, reports, 0)
		inParallel(entries, func(i int) {
			w := held(i)
			w.Namespace, w.Priority = "limited", 100
			must(e.Schedule(t.Context(), engine.Request{Workload: w, Wait: true}))
		})
		request := engine.Request{Workload: workload("w", 1, small)}
		return timed(func() {
			must(e.Schedule(t.Context(), request))
			must(e.Unreserve(t.Context(), request.Workload.ID, nil))
		})
	}
	compare("schedule + release with 2000 entries that a quota blocks, against none", "ms", "≤ 1.5×", churn(2000), churn(0))
}

func TestReserveAfterManyResourceNames(t *testing.T) {
	measurement(t)
	on := []fleet.Assignment{{Target: nodeName(0), Replicas: 1}}
	reserveAfter := func(names int) side {
		e := newEngine(t, roomyTargets(1), 1)
		for i := range names {
			// A hold of none of a resource fits where the resource is not listed.
			w := workload("passing", 1, resources("cpu=1m,example.com/r%d=0", i))
			must(e.Reserve(t.Context(), engine.Request{Workload: w}, on))
			must(e.Unreserve(t.Context(), w.ID, nil))
		}
		return timed(func() { must(e.Reserve(t.Context(), engine.Request{Workload: workload("w", 1, small)}, on)) })
	}
	compare("reserve after 20000 resource names have come and gone, against none", "ms", "≤ 1.3×", reserveAfter(20_000), reserveAfter(0))
}
