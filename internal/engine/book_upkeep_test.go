package engine

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
)

// Nodes with GPUs are usually tainted, so a taint that a booking tolerates must not keep it from moving.
func TestABookingOnTaintedNodesMoves(t *testing.T) {
	gpu := corev1.Taint{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}
	publish := func(c *timedCluster, name string, running []*fleet.Running, taints ...corev1.Taint) {
		_, err := c.PutTarget(c.t.Context(), name, &fleet.Report{Nodes: []fleet.Node{{Name: name, Allocatable: cpus(4), Taints: taints}}, Running: running})
		must(c.t, err)
	}
	inTheWay := []*fleet.Running{bystander("old", 0, 4)}
	f := newFixture(t, policy.Taints())
	for name, change := range map[string]func(*timedCluster){
		"at once from a node that is cordoned": func(c *timedCluster) { publish(c, "a", inTheWay, gpu, cordonTaint) },
		"at once from a node that is deleted":  func(c *timedCluster) { must(c.t, c.DeleteTarget(c.t.Context(), "a")) },
		"at once from a node that has lost a device": func(c *timedCluster) {
			_, err := c.PutTarget(c.t.Context(), "a", &fleet.Report{Nodes: []fleet.Node{{Name: "a", Allocatable: cpus(3), Taints: []corev1.Taint{gpu}}}})
			must(c.t, err)
		},
		"in time to a node that has come free": func(c *timedCluster) {
			publish(c, "b", nil, gpu)
			c.runUntil(101)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newTimedCluster(t, f, false)
			publish(c, "a", inTheWay, gpu)
			req := slotsRequest("run", 0, 1, 4)
			req.StartsAt, req.TTL, req.Workload.PreemptionPolicy = c.at(1000), time.Hour, corev1.PreemptNever
			req.Workload.Components[0].Tolerations = []corev1.Toleration{{Key: gpu.Key, Operator: corev1.TolerationOpExists}}
			_, err := c.Schedule(t.Context(), req)
			must(t, err)
			publish(c, "b", []*fleet.Running{bystander("other", 0, 4)}, gpu)
			c.settle()
			c.expectRecord("run", "Booked a:1")

			c.runUntil(1)
			change(c)
			c.settle()
			c.expectRecord("run", "Booked b:1")
		})
	}
}

func TestNodesThatKeepChangingCostABookingOneLookInTenSeconds(t *testing.T) {
	c := newTimedCluster(t, newFixture(t), true, 4, 4)
	c.ask(timedSlots{name: "run", count: 1, cpu: 1, start: 5000})
	upkeep, looks := &bookingUpkeep{Engine: c.Engine}, map[time.Time]bool{}
	for second := range 30 {
		c.now = c.at(second)
		c.addNode("b", 5+second)
		_, err := upkeep.pass(t.Context(), c.Latest())
		must(t, err)
		looks[upkeep.looks[jobID("run")].lastAt] = true
	}
	if len(looks) != 3 {
		t.Errorf("it was looked at %d times in 30 s, want 3", len(looks))
	}
}

var cordonTaint = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

// putNode reports a target of one node, and lets berth act on that within the same second.
func (c *timedCluster) putNode(name string, cpu int, running []*fleet.Running, taints ...corev1.Taint) {
	c.t.Helper()
	_, err := c.PutTarget(c.t.Context(), name, &fleet.Report{Nodes: []fleet.Node{{Name: name, Allocatable: cpus(cpu), Taints: taints}}, Running: running})
	must(c.t, err)
	c.settle()
}

// bookTomorrow asks for one slot of 4 CPUs, and reports whether it has got it.
func (c *timedCluster) bookTomorrow(name string) bool {
	const day = 24 * 60 * 60
	isBooked := c.ask(timedSlots{name: name, count: 1, cpu: 4, start: day, end: day + 3600})
	c.settle()
	return isBooked
}

func TestASpareNodeGoesAtOnceToTheOldestBookingThatHasLostSlots(t *testing.T) {
	f := newFixture(t, policy.Taints())
	for name, prepareSpare := range map[string]func(*timedCluster){
		"that is uncordoned":       func(c *timedCluster) { c.putNode("spare", 4, nil, cordonTaint) },
		"that gets its CPUs again": func(c *timedCluster) { c.putNode("spare", 1, nil) },
		"that is new":              func(*timedCluster) {},
	} {
		t.Run(name, func(t *testing.T) {
			c := newTimedCluster(t, f, false)
			prepareSpare(c)
			c.putNode("a", 4, []*fleet.Running{bystander("stays", 0, 4)})
			c.bookTomorrow("blocked")
			c.runUntil(1)
			c.putNode("b", 8, []*fleet.Running{bystander("also-stays", 0, 8)})
			c.bookTomorrow("older")
			c.runUntil(2)
			c.bookTomorrow("newer")
			c.runUntil(3)
			c.putNode("b", 8, nil, cordonTaint)

			c.runUntil(4)
			c.putNode("spare", 4, nil)
			c.expectRecord("older", "Booked spare:1")
			c.expectRecord("newer", "Booked b:1")
			c.expectRecord("blocked", "Booked a:1")
			if c.bookTomorrow("newest") {
				c.fail("a new booking has got room that older ones wait for")
			}
		})
	}
}

func TestABookingWithAPodInItsWayMovesAtOnceToANewNode(t *testing.T) {
	c := newTimedCluster(t, newFixture(t), false)
	c.putNode("a", 4, []*fleet.Running{bystander("stays", 0, 4)})
	c.bookTomorrow("run")
	c.expectRecord("run", "Booked a:1")
	c.putNode("b", 4, nil)
	c.expectRecord("run", "Booked b:1")
}

func TestABookingThatIsBroughtForwardStillMovesToANodeThatEmpties(t *testing.T) {
	c := newTimedCluster(t, newFixture(t), false)
	c.putNode("a", 4, []*fleet.Running{bystander("stays", 0, 4)})
	c.putNode("b", 4, []*fleet.Running{bystander("goes", 0, 4)})
	c.bookTomorrow("run")
	c.runUntil(1)
	c.ask(timedSlots{name: "run", count: 1, cpu: 4, start: 200, end: 1000, preempts: true, priority: 10})
	c.runUntil(5)
	c.expectRecord("run", "Booked a:1")
	c.putNode("b", 4, nil)
	c.runUntil(30)
	c.expectRecord("run", "Booked b:1")
}

func TestABookingThatHasLostSlotsFindsTheRoomOfACancelledOne(t *testing.T) {
	c := newTimedCluster(t, newFixture(t), false, 4)
	c.bookTomorrow("run")
	c.putNode("b", 4, nil)
	c.bookTomorrow("cancelled")
	c.runUntil(1)
	c.putNode("a", 1, nil)
	c.unreserve("cancelled")
	c.runUntil(11)
	c.expectRecord("run", "Booked b:1")
}

// interruption is a filter that passes every target. The next cycle that reaches it calls happen first.
type interruption struct{ happen func() }

func (*interruption) Name() string { return "interruption" }

func (i *interruption) Filter(*policy.Cycle, *policy.Candidate) (policy.Verdict, error) {
	if happen := i.happen; happen != nil {
		i.happen = nil
		happen()
	}
	return policy.Verdict{}, nil
}

func TestABookingThatLosesANewNodeDuringItsSearchTriesAgain(t *testing.T) {
	during := &interruption{}
	c := newTimedCluster(t, newFixture(t, during), false)
	c.putNode("a", 4, []*fleet.Running{bystander("stays", 0, 4)})
	c.bookTomorrow("run")

	during.happen = func() {
		rival := slotsRequest("rival", 0, 1, 4)
		rival.StartsAt, rival.TTL = c.Latest().Reservation(jobID("run")).StartsAt, time.Hour
		_, err := c.Schedule(t.Context(), rival)
		must(t, err)
	}
	c.putNode("b", 4, nil)
	c.expectRecord("rival", "Booked b:1")
	c.expectRecord("run", "Booked a:1")

	c.unreserve("rival")
	c.runUntil(11)
	c.expectRecord("run", "Booked b:1")
}
