package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// batchCluster is nodes of 8 CPU on which each job starts as soon as it is granted. A node's first letter is its rack.
// An eviction fails the test.
type batchCluster struct {
	*fixture
	gather  waiting.Pass
	running map[string][]*fleet.Running
	// startedAt has every job that has started.
	startedAt map[string]time.Time
}

const batchNodeSize = 8

func newBatchCluster(t *testing.T, nodes ...string) *batchCluster {
	t.Helper()
	c := &batchCluster{fixture: newFixture(t), running: map[string][]*fleet.Running{}, startedAt: map[string]time.Time{}}
	c.gather = (&gatherUpkeep{Engine: c.Engine}).pass
	for _, node := range nodes {
		c.publish(node, nil)
	}
	return c
}

func (c *batchCluster) publish(node string, running []*fleet.Running) {
	c.running[node] = running
	report := &fleet.Report{Allocatable: cpus(batchNodeSize), Running: running, Labels: map[string]string{"rack": node[:1]}}
	c.Observe(reservation.Observation{Reports: map[string]*fleet.Report{node: report}})
}

// batchJob declares no runtime if that is 0.
func batchJob(name string, replicas int32, cpu int, runtime time.Duration) Request {
	req := job(name, 0, cpu)
	req.Workload.Replicas, req.Workload.MaxRuntimeSeconds = replicas, int32(runtime/time.Second)
	return req
}

func gatherer(name string, replicas int32, cpu int, targets ...string) Request {
	req := batchJob(name, replicas, cpu, 0)
	req.Wait, req.Gather, req.Targets = true, true, targets
	return req
}

func (c *batchCluster) run(node string, req Request) {
	w := req.Workload
	c.startedAt[w.Name] = c.now
	c.publish(node, append(slices.Clone(c.running[node]), &fleet.Running{
		ID: w.ID, Priority: w.Priority, Replicas: w.Replicas, Requests: w.Components[0].Requests, StartTime: c.now, Runtime: w.Runtime,
	}))
}

func (c *batchCluster) finish(name string) {
	isIt := func(r *fleet.Running) bool { return r.Name == name }
	for node, running := range c.running {
		if slices.ContainsFunc(running, isIt) {
			c.publish(node, slices.DeleteFunc(slices.Clone(running), isIt))
		}
	}
}

func (c *batchCluster) submit(req Request) Outcome {
	c.t.Helper()
	decision, err := c.Schedule(c.t.Context(), req)
	must(c.t, err)
	return decision.Outcome
}

// settle makes passes until they change nothing. Each round takes a second, which is longer than the rest between two plans.
func (c *batchCluster) settle() {
	c.t.Helper()
	for range 100 {
		c.now = c.now.Add(time.Second)
		before := c.Latest().Snapshot
		c.pass()
		c.passOfGathering()
		c.startGranted()
		if len(c.Latest().ChangedSince(before)) == 0 {
			return
		}
	}
	c.t.Fatal("the passes never come to rest")
}

func (c *batchCluster) passOfGathering() {
	c.t.Helper()
	_, err := c.gather(c.t.Context(), c.Latest())
	must(c.t, err)
}

func (c *batchCluster) startGranted() {
	c.t.Helper()
	view := c.Latest()
	for r := range view.Nominations() {
		c.t.Fatalf("%s evicts %v", r.Workload.Name, r.Victims)
	}
	for r := range view.Reservations(fleet.ID{}) {
		if r.State != fleet.Held {
			continue
		}
		for _, a := range r.Assignments {
			part := r.Workload
			part.Replicas = a.Replicas
			c.run(a.Target, Request{Workload: &part})
		}
		c.unreserve(r.Workload.Name)
	}
}

func (c *batchCluster) queue(requests ...Request) {
	c.t.Helper()
	for _, req := range requests {
		if outcome := c.submit(req); outcome != Queued {
			c.t.Fatalf("%s is %s, want it queued", req.Workload.Name, outcome)
		}
		c.settle()
	}
}

// expectGathered settles, and reads the gatherings as in "big a b, other c".
func (c *batchCluster) expectGathered(want string) {
	c.t.Helper()
	c.settle()
	var all []string
	for _, r := range c.Latest().Gatherings() {
		all = append(all, r.Workload.Name+" "+strings.Join(slices.Sorted(slices.Values(targetsOf(r.Assignments))), " "))
	}
	slices.Sort(all)
	if got := strings.Join(all, ", "); got != want {
		c.t.Fatalf("gathered is %q, want %q", got, want)
	}
}

func (c *batchCluster) expectEstimate(name string, want time.Time) {
	c.t.Helper()
	decision, err := standingOf(c.Latest(), jobID(name))
	must(c.t, err)
	if !decision.EstimatedStart.Equal(want) {
		c.t.Fatalf("the estimated start of %s is %v, want %v", name, decision.EstimatedStart, want)
	}
}

func (c *batchCluster) hasStarted(name string) bool { return !c.startedAt[name].IsZero() }

// newBusyCluster has jobs with no declared end, of 2 CPU on a, 4 on b and 6 on c. Each is named after its node.
func newBusyCluster(t *testing.T) *batchCluster {
	t.Helper()
	c := newBatchCluster(t, "a", "b", "c")
	for i, node := range []string{"a", "b", "c"} {
		c.run(node, batchJob("on-"+node, 1, 2*(i+1), 0))
	}
	return c
}

func TestALargeJobStartsAlthoughSmallOnesKeepComing(t *testing.T) {
	for gathers, wantPassedBy := range map[bool]int{true: 0, false: 20} {
		c := newBatchCluster(t, "a")
		for i := range batchNodeSize {
			c.run("a", batchJob(fmt.Sprint("small-", i), 1, 1, 0))
		}
		big, passedBy := gatherer("big", 1, 8), 0
		big.Gather = gathers
		c.queue(big)
		for i := 0; i < 20 && !c.hasStarted("big"); i++ {
			next := batchJob(fmt.Sprint("small-", i+batchNodeSize), 1, 1, 0)
			next.Wait = true
			c.submit(next)
			c.finish(fmt.Sprint("small-", i))
			c.settle()
			if c.hasStarted(next.Workload.Name) {
				passedBy++
			}
		}
		if c.hasStarted("big") != gathers || passedBy != wantPassedBy {
			t.Errorf("with gather %t, it has started: %t, and is passed by %d", gathers, c.hasStarted("big"), passedBy)
		}
		c.expectGathered("")
	}
}

func TestTheRulesOfGathering(t *testing.T) {
	for name, test := range map[string]func(*batchCluster){
		"it takes the fewest targets, and the emptiest": func(c *batchCluster) {
			c.queue(gatherer("big", 4, 4))
			c.expectGathered("big a b")
			c.expectEstimate("big", time.Time{})
		},
		"a distant end is no reason to pass over work that declares none": func(c *batchCluster) {
			c.finish("on-a")
			c.run("a", batchJob("month", 1, 1, 30*24*time.Hour))
			c.queue(gatherer("big", 1, 8))
			c.expectGathered("big b")
			c.expectEstimate("big", time.Time{})
		},
		"other room stays open": func(c *batchCluster) {
			c.queue(gatherer("big", 2, 8))
			c.expect("Unschedulable", job("three", 0, 3))
			c.expect("Scheduled c", job("two", 0, 2))
		},
		"without an estimate no runtime is short enough": func(c *batchCluster) {
			c.queue(gatherer("big", 3, 8))
			c.expect("Unschedulable", batchJob("brief", 1, 1, time.Second))
		},
		"the second waits its turn": func(c *batchCluster) {
			c.queue(gatherer("first", 1, 8), gatherer("second", 1, 8))
			c.expectGathered("first a")
			c.finish("on-a")
			c.expectGathered("second b")
		},
		"a waiter for other nodes gathers too": func(c *batchCluster) {
			c.queue(gatherer("first", 1, 8, "a", "b"), gatherer("second", 1, 8, "c"))
			c.expectGathered("first a, second c")
		},
		"one that can never fit gathers nothing, and blocks nobody": func(c *batchCluster) {
			c.queue(gatherer("wide", 1, 9), gatherer("many", 4, 8), gatherer("big", 1, 8))
			c.expectGathered("big a")
		},
		"without progress it lets go, and tries again later": func(c *batchCluster) {
			c.queue(gatherer("big", 2, 8))
			c.now = c.now.Add(DefaultGatherTimeout - time.Minute)
			c.finish("on-a")
			c.expectGathered("big a b")
			c.now = c.now.Add(DefaultGatherTimeout - time.Minute)
			c.expectGathered("big a b")
			c.now = c.now.Add(time.Minute)
			c.expectGathered("")
			c.expect("Scheduled a", job("small", 0, 1, "a"))
			c.now = c.now.Add(DefaultGatherTimeout)
			c.expectGathered("big a b")
		},
		"a higher priority gathers first, and may use the room": func(c *batchCluster) {
			urgent, small := gatherer("urgent", 1, 8), job("small", 0, 1, "a")
			urgent.Workload.Priority, small.Workload.Priority = 5, 6
			c.queue(gatherer("big", 1, 8), urgent)
			c.expectGathered("urgent a")
			c.expect("Scheduled a", small)
		},
		"work that the waiter may preempt uses the room": func(c *batchCluster) {
			big, low, protected := job("big", 1, 8, "a"), job("low", 0, 1, "a"), job("protected", 0, 1, "a")
			big.Wait, big.Gather, protected.Workload.NeverEvict = true, true, true
			c.run("a", job("equal", 1, 1))
			c.queue(big)
			c.expect("Unschedulable", protected)
			c.expect("Unschedulable", job("peer", 1, 6, "a"))
			c.expect("Scheduled a", low)
			c.finish("equal")
			c.finish("on-a")
			c.pass()
			if r := c.Latest().Reservation(jobID("big")); r == nil && c.Latest().Nomination(jobID("big")) == nil {
				c.t.Error("the waiter does not take the room back")
			}
		},
		"a withdrawn waiter leaves nothing": func(c *batchCluster) {
			c.queue(gatherer("big", 1, 8))
			must(c.t, c.Withdraw(c.t.Context(), jobID("big")))
			c.passOfGathering()
			c.expect("Scheduled a", job("small", 0, 6))
			c.expectGathered("")
		},
		"a new leader keeps the gathering": func(c *batchCluster) {
			c.queue(gatherer("big", 1, 8))
			stored := c.Latest().Gatherings()
			c.gatherers.Store(nil)
			c.serve, c.gather = c.newWaitingPass(0), (&gatherUpkeep{Engine: c.Engine}).pass
			c.passOfGathering()
			c.settle()
			if len(stored) != 1 || !slices.Equal(c.Latest().Gatherings(), stored) {
				c.t.Error("the gathering was ended or written again")
			}
		},
		"a new leader keeps it during a long search for victims": func(c *batchCluster) {
			big, young := job("big", 1, 8, "a"), pod("young", 0, 1, fleet.Protection{MinRuntimeSeconds: 3600})
			big.Wait, big.Gather, young.StartTime = true, true, c.now
			c.publish("a", []*fleet.Running{young})
			c.queue(big)
			searching, resume := make(chan struct{}), make(chan struct{})
			defer close(resume)
			c.afterSearch = func() { close(searching); <-resume }
			c.serve, c.gather = c.newWaitingPass(time.Millisecond), (&gatherUpkeep{Engine: c.Engine}).pass
			c.pass()
			<-searching
			if gatherers := c.gatherers.Load().waiters; len(gatherers) != 1 {
				c.t.Errorf("%d waiters gather, want 1", len(gatherers))
			}
		},
		"a granted waiter leaves nothing": func(c *batchCluster) {
			c.queue(gatherer("big", 1, 8))
			c.finish("on-a")
			c.pass()
			c.passOfGathering()
			if view := c.Latest(); view.Reservation(jobID("big")) == nil || len(view.Gatherings()) > 0 {
				c.t.Errorf("it holds %v, and %d gatherings are left", view.Reservation(jobID("big")), len(view.Gatherings()))
			}
		},
		"a target that goes is replaced": func(c *batchCluster) {
			c.queue(gatherer("big", 1, 8))
			c.Observe(reservation.Observation{Reports: map[string]*fleet.Report{"a": nil}})
			c.expectGathered("big b")
		},
	} {
		t.Run(name, func(t *testing.T) { test(newBusyCluster(t)) })
	}
}

func TestDeclaredRuntimesGiveAnEstimateAndAllowBackfill(t *testing.T) {
	c := newBatchCluster(t, "a", "b", "c")
	start := c.now.Add(2 * time.Hour)
	c.run("a", batchJob("endless", 1, 1, 0))
	c.run("b", batchJob("soon", 1, 4, 2*time.Hour))
	c.run("c", batchJob("late", 1, 2, 3*time.Hour))
	c.queue(gatherer("big", 1, 8))
	c.expectGathered("big b")
	c.expectEstimate("big", start)

	onB := func(name string, runtime time.Duration) Request {
		req := batchJob(name, 1, 2, runtime)
		req.Targets = []string{"b"}
		return req
	}
	c.expect("Unschedulable", onB("undeclared", 0))
	c.expect("Unschedulable", onB("long", 2*time.Hour))
	c.expect("Scheduled b", onB("short", time.Hour))
	c.settle()
	c.now = start.Add(-time.Minute)
	c.finish("short")
	c.expectGathered("big b") // The timeout does not run while there is an estimate.
	c.expectEstimate("big", start)

	c.now = start
	c.expectGathered("big b")
	c.expectEstimate("big", time.Time{}) // Nothing says when a job that overruns will leave.
	c.finish("soon")
	c.expectGathered("")
	if !c.hasStarted("big") {
		t.Error("the waiter has not started")
	}
}

func TestAWaiterGathersInTheRackThatIsNearestToFitting(t *testing.T) {
	c := newBatchCluster(t, "a0", "a1", "a2", "b0", "b1", "b2", "c0")
	for _, node := range []string{"a0", "a1", "a2", "b0", "b1"} {
		c.run(node, batchJob("on-"+node, 1, batchNodeSize, 0))
	}
	big := gatherer("big", 2, batchNodeSize)
	big.Workload.Topology.Required = "rack"
	c.queue(big)
	c.expectGathered("big b0 b2")
}
