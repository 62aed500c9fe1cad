package engine

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/policy"
)

// slotCluster plays a cluster around the fixture. It starts the pods that berth grants, and stops its victims.
type slotCluster struct {
	*fixture
	upkeep waiting.Pass
	nodes  map[string]*slotNode
	// steps says what has happened, for the message of a failure.
	steps []string
}

type slotNode struct {
	cpu  int
	rack string
	// cordoned taints the node, and tainted the target, as on a Karmada cluster.
	cordoned, tainted bool
	pods              []*fleet.Running
	// mayBeOverfull is set once a pod has bypassed berth here, or the node has come back with another size.
	mayBeOverfull bool
}

// newSlotCluster makes the nodes a, b, c and so on, with so many CPUs. Two neighbours share a rack.
func newSlotCluster(t *testing.T, sizes ...int) *slotCluster {
	t.Helper()
	f := newFixture(t, policy.Taints(), policy.NodeAffinity(), policy.AdvanceSlots())
	c := &slotCluster{fixture: f, upkeep: f.newSlotUpkeep(), nodes: map[string]*slotNode{}}
	for i, cpu := range sizes {
		name := string(rune('a' + i))
		c.nodes[name] = &slotNode{cpu: cpu, rack: fmt.Sprint("rack", i/2)}
		c.publish(name)
	}
	return c
}

func (c *slotCluster) publish(name string) {
	n, taints := c.nodes[name], []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}
	report := &fleet.Report{Labels: map[string]string{"rack": n.rack}, Nodes: []fleet.Node{{Name: name, Allocatable: cpus(n.cpu)}}}
	if n.cordoned {
		report.Nodes[0].Taints = taints
	}
	if n.tainted {
		report.Taints = taints
	}
	for _, p := range n.pods {
		running := *p
		running.Node = name
		report.Running = append(report.Running, &running)
	}
	_, err := c.PutTarget(c.t.Context(), name, report)
	must(c.t, err)
}

func (c *slotCluster) change(name string, change func(*slotNode)) {
	change(c.nodes[name])
	c.publish(name)
}

func (c *slotCluster) cordon(name string) { c.change(name, func(n *slotNode) { n.cordoned = true }) }

func (c *slotCluster) deleteNode(name string) {
	delete(c.nodes, name)
	must(c.t, c.DeleteTarget(c.t.Context(), name))
}

// run starts pods without asking berth.
func (c *slotCluster) run(node string, pods ...*fleet.Running) {
	c.change(node, func(n *slotNode) { n.pods = append(n.pods, pods...) })
}

func (c *slotCluster) terminate(node, name string) {
	c.change(node, func(n *slotNode) {
		for _, p := range n.pods {
			p.Terminating = p.Terminating || p.Name == name
		}
	})
}

func (c *slotCluster) remove(node, name string) {
	c.change(node, func(n *slotNode) {
		n.pods = slices.DeleteFunc(n.pods, func(p *fleet.Running) bool { return p.Name == name })
	})
}

func slotsRequest(name string, priority, replicas int32, cpu int) Request {
	req := job(name, priority, cpu)
	req.Workload.Replicas, req.Advance, req.TTL = replicas, true, 1000*time.Hour
	return req
}

// hold reserves r, with one slot of 2 CPU for each mention of a node. It may move to any node.
func (c *slotCluster) hold(priority int32, nodes ...string) {
	req := slotsRequest("r", priority, int32(len(nodes)), 2)
	var assignments []fleet.Assignment
	for _, node := range nodes {
		if last := len(assignments) - 1; last >= 0 && assignments[last].Target == node {
			assignments[last].Replicas++
		} else {
			assignments = append(assignments, fleet.Assignment{Target: node, Replicas: 1})
		}
	}
	_, err := c.Reserve(c.t.Context(), req, assignments)
	must(c.t, err)
}

func claimant(name string, cpu int) *fleet.Running {
	p := pod(name, 0, cpu, fleet.Protection{})
	p.Claim = "r"
	return p
}

func bystander(name string, priority int32, cpu int) *fleet.Running {
	return pod(name, priority, cpu, fleet.Protection{})
}

// submit asks for a pod, which waits in the queue if it has to.
func (c *slotCluster) submit(req Request) {
	req.Wait, req.Workload.OnPreemption = true, fleet.Drop
	_, err := c.Schedule(c.t.Context(), req)
	must(c.t, err)
}

func (c *slotCluster) records() []*fleet.Reservation {
	return slices.Collect(c.Latest().Reservations(fleet.ID{}))
}

// rest makes berth's passes until they write nothing, while the cluster stands still.
func (c *slotCluster) rest() {
	c.t.Helper()
	for rounds, quiet := 0, 0; quiet < 3; rounds++ {
		if rounds == 40 {
			c.fail("the passes keep writing")
		}
		before := c.records()
		c.now = c.now.Add(time.Second)
		c.pass()
		for _, pass := range []waiting.Pass{c.upkeep, c.expire} {
			_, err := pass(c.t.Context(), c.Latest())
			must(c.t, err)
		}
		quiet++
		if !slices.Equal(before, c.records()) {
			quiet = 0
		}
	}
}

// settle lets berth and the cluster take turns until neither has anything to do. It returns the pods that were evicted.
func (c *slotCluster) settle() (evicted []string) {
	c.t.Helper()
	for range 40 {
		c.rest()
		started, victims := c.startGranted(), c.evictVictims()
		evicted = append(evicted, victims...)
		c.rest()
		removed := c.removeTerminating()
		if !started && !removed {
			return evicted
		}
	}
	c.fail("the cluster does not come to rest")
	return nil
}

func (c *slotCluster) startGranted() (started bool) {
	for _, r := range c.records() {
		if w := r.Workload; !r.Advance && r.State == fleet.Held && !r.Landed() && c.nodes[r.Assignments[0].Target] != nil {
			c.run(r.Assignments[0].Target, &fleet.Running{ID: w.ID, Priority: w.Priority, Replicas: 1, Requests: w.Components[0].Requests, Claim: w.Claim})
			started = true
		}
	}
	return started
}

func (c *slotCluster) evictVictims() (evicted []string) {
	for _, r := range c.records() {
		for _, v := range Awaited(c.Latest().Snapshot, r) {
			c.terminate(v.Target, v.Name)
			evicted = append(evicted, v.Name)
		}
	}
	return evicted
}

func (c *slotCluster) removeTerminating() (removed bool) {
	for _, name := range slices.Sorted(maps.Keys(c.nodes)) {
		for _, p := range slices.Clone(c.nodes[name].pods) {
			if p.Terminating {
				c.remove(name, p.Name)
				removed = true
			}
		}
	}
	return removed
}

// describeHold gives a text such as "a:2 b:1-1 missing:1", where the slot on b has lost 1 CPU.
func describeHold(r *fleet.Reservation) string {
	if r == nil {
		return "ended"
	}
	var words []string
	for _, a := range r.Assignments {
		word := fmt.Sprint(a.Target, ":", a.Replicas)
		if lost := a.Lost.Get(fleet.CPU); lost > 0 {
			word += fmt.Sprint("-", lost/1000)
		}
		words = append(words, word)
	}
	if r.Missing > 0 {
		words = append(words, fmt.Sprint("missing:", r.Missing))
	}
	return strings.Join(words, " ")
}

func (c *slotCluster) expectSlots(want string) {
	c.t.Helper()
	if got := describeHold(c.Latest().Reservation(jobID("r"))); got != want {
		c.fail(fmt.Sprintf("the slots are %q, want %q", got, want))
	}
}

func (c *slotCluster) fail(what string) {
	c.t.Helper()
	lines := append([]string{what}, c.steps...)
	for _, name := range slices.Sorted(maps.Keys(c.nodes)) {
		n := c.nodes[name]
		lines = append(lines, fmt.Sprintf("node %s: %d CPU, cordoned %t, tainted %t", name, n.cpu, n.cordoned, n.tainted))
		for _, p := range n.pods {
			lines = append(lines, fmt.Sprintf("  %s: %s, priority %d, claims %q, terminating %t", p.Name, p.Requests, p.Priority, p.Claim, p.Terminating))
		}
	}
	for _, r := range c.records() {
		if !r.Landed() {
			lines = append(lines, fmt.Sprintf("%s %s: %s, victims %v", r.State, r.Workload.Name, describeHold(r), r.Victims))
		}
	}
	c.t.Fatal(strings.Join(lines, "\n"))
}

func TestTheRulesOfSlots(t *testing.T) {
	for name, rule := range map[string]struct {
		nodes   []int
		events  func(*slotCluster)
		want    string
		evicted int
	}{
		"a slot leaves a cordoned node":  {[]int{2, 2}, func(c *slotCluster) { c.hold(0, "a"); c.cordon("a") }, "b:1", 0},
		"a slot leaves a deleted node":   {[]int{2, 2}, func(c *slotCluster) { c.hold(0, "a"); c.deleteNode("a") }, "b:1", 0},
		"a stranded slot keeps its room": {[]int{2, 1}, func(c *slotCluster) { c.hold(0, "a"); c.cordon("a") }, "a:1", 0},
		"as many move as there is room for": {[]int{6, 4}, func(c *slotCluster) {
			c.hold(0, "a", "a", "a")
			c.deleteNode("a")
		}, "b:2 missing:1", 0},
		"a claimed slot stays on a cordoned node": {[]int{4, 4}, func(c *slotCluster) {
			c.hold(0, "a", "a")
			c.run("a", claimant("c", 2))
			c.cordon("a")
		}, "a:1 b:1", 0},
		"an idle slot leaves a tainted target on which another is claimed": {[]int{8, 2}, func(c *slotCluster) {
			c.hold(0, "a", "a")
			c.run("a", claimant("c", 2))
			c.change("a", func(n *slotNode) { n.tainted = true })
		}, "a:1 b:1", 0},
		"a drain moves the slot of a claimant that is leaving": {[]int{4, 2}, func(c *slotCluster) {
			c.hold(0, "a", "a")
			c.run("a", claimant("c1", 2), claimant("c2", 2))
			c.cordon("a")
			c.terminate("a", "c1")
			c.rest()
			c.expectSlots("a:1 b:1")
		}, "a:1 b:1", 0},
		"a drain with nowhere to go": {[]int{4}, func(c *slotCluster) {
			c.hold(0, "a", "a")
			c.run("a", claimant("c1", 2), claimant("c2", 2))
			c.cordon("a")
			c.terminate("a", "c1")
		}, "a:2", 0},
		"a preemptor takes only a part of a slot": {[]int{4}, func(c *slotCluster) {
			c.hold(0, "a", "a")
			c.submit(job("urgent", 10, 1))
		}, "a:2-1", 0},
		"that part comes back": {[]int{4}, func(c *slotCluster) {
			c.hold(0, "a", "a")
			c.submit(job("urgent", 10, 1))
			c.settle()
			c.remove("a", "urgent")
		}, "a:2", 0},
		"a preemptor evicts one claimant, and keeps its room meanwhile": {[]int{6}, func(c *slotCluster) {
			c.hold(0, "a", "a", "a")
			c.run("a", claimant("c1", 2), claimant("c2", 2), claimant("c3", 2))
			c.submit(job("urgent", 10, 2))
			c.rest()
			c.expectSlots("a:2 missing:1")
		}, "a:2 missing:1", 1},
		"a claimant has its reservation's priority": {[]int{2}, func(c *slotCluster) {
			c.hold(20, "a")
			c.run("a", claimant("c", 2))
			c.submit(job("urgent", 10, 2))
		}, "a:1", 0},
		"a slot follows a rolled claimant": {[]int{2, 2}, func(c *slotCluster) {
			c.hold(0, "a")
			c.run("a", claimant("old", 2))
			c.run("b", claimant("new", 2))
			c.rest()
			c.expectSlots("a:1")
			c.terminate("a", "old")
		}, "b:1", 0},
		"a slot moves away from a pod that bypassed berth": {[]int{2, 2}, func(c *slotCluster) {
			c.hold(10, "a")
			c.run("a", bystander("p", 0, 1))
		}, "b:1", 0},
		"or else evicts it": {[]int{2}, func(c *slotCluster) {
			c.hold(10, "a")
			c.run("a", bystander("p", 0, 1))
		}, "a:1", 1},
		"a stranded slot does not stay behind when the others change their rack": {[]int{2, 2, 2}, func(c *slotCluster) {
			req := slotsRequest("r", 0, 2, 2)
			req.Workload.Topology.Required = "rack"
			c.expect("Scheduled a b", req)
			c.cordon("a")
			c.cordon("b")
		}, "c:1 missing:1", 0},
		"nobody is evicted for a slot that no claimant could use": {[]int{6}, func(c *slotCluster) {
			c.hold(10, "a", "a")
			c.run("a", claimant("c", 2), bystander("p", 0, 4))
			c.change("a", func(n *slotNode) { n.tainted = true })
		}, "a:2", 0},
		"a slot evicts elsewhere while a claimed one stays on a cordoned node": {[]int{4, 4}, func(c *slotCluster) {
			c.hold(10, "a", "a")
			c.run("a", claimant("c", 2))
			c.run("b", bystander("p1", 0, 2), bystander("p2", 0, 2))
			c.cordon("a")
		}, "a:1 b:1", 1},
		"a missing slot comes back beside a claimed one that has lost a part": {[]int{2, 2, 2}, func(c *slotCluster) {
			c.hold(0, "a", "b")
			c.run("a", claimant("c", 1))
			c.submit(job("urgent", 10, 1, "a"))
			c.settle()
			c.deleteNode("b")
		}, "a:1-1 c:1", 0},
		"a slot does not count on a leaving claimant's room on an overfull node": {[]int{2, 4}, func(c *slotCluster) {
			c.hold(0, "a")
			c.run("b", claimant("c", 2), bystander("p", 0, 3))
			c.terminate("b", "c")
			c.deleteNode("a")
		}, "missing:1", 0},
		"a lost slot expires with the others": {[]int{2, 2}, func(c *slotCluster) {
			c.hold(0, "a", "b")
			c.deleteNode("a")
			c.rest()
			c.now = c.now.Add(1000 * time.Hour)
		}, "ended", 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newSlotCluster(t, rule.nodes...)
			rule.events(c)
			if evicted := c.settle(); len(evicted) != rule.evicted {
				t.Errorf("%v were evicted, want %d pods", evicted, rule.evicted)
			}
			c.expectSlots(rule.want)
		})
	}
}

func TestAnEarlierSpecOfAnObjectDoesNotReplaceALaterOne(t *testing.T) {
	c := newSlotCluster(t, 8)
	ensure := func(generation int64, replicas int32) error {
		req := slotsRequest("r", 0, replicas, 2)
		req.Object = &ObjectRequest{ObjectVersion: fleet.ObjectVersion{UID: "uid", Generation: generation}}
		_, err := c.Ensure(t.Context(), c.Latest().Snapshot, req)
		return err
	}
	must(t, ensure(2, 4))
	// This is a new leader whose watch has not shown the edit yet.
	if err := ensure(1, 1); !errors.Is(err, waiting.ErrStale) {
		t.Errorf("the earlier spec ended with %v", err)
	}
	c.expectSlots("a:4")
}

func TestARepairEndsWithItsReservation(t *testing.T) {
	c := newSlotCluster(t, 2, 2, 2)
	c.hold(10, "a", "b")
	c.run("a", claimant("c", 2))
	c.run("c", bystander("p", 0, 2))
	c.cordon("a")
	c.deleteNode("b")
	c.rest()
	_, err := c.Unreserve(t.Context(), jobID("r"), []string{"a"})
	must(t, err)
	if evicted := c.settle(); len(evicted) > 0 {
		t.Errorf("%v were evicted for a reservation that has ended", evicted)
	}
}

func TestSlotsSettleAfterRandomEvents(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			c := newSlotCluster(t, 4, 4, 6, 6)
			granted := c.reserveAtRandom(random)
			for step := range 25 {
				c.actAtRandom(random, fmt.Sprint("p", step))
				switch random.IntN(3) {
				case 0:
					c.steps = append(c.steps, "settle")
					c.settle()
					c.checkSettled(granted)
				case 1:
					c.steps = append(c.steps, "rest")
					c.rest()
				}
			}
		})
	}
}

func (c *slotCluster) reserveAtRandom(random *rand.Rand) (granted []*fleet.Reservation) {
	for _, name := range []string{"r", "s"} {
		req := slotsRequest(name, 10*random.Int32N(2), 1+random.Int32N(3), 2+random.IntN(2))
		if random.IntN(4) == 0 {
			req.Workload.Topology.Required = "rack"
		}
		decision, err := c.Schedule(c.t.Context(), req)
		must(c.t, err)
		if w := req.Workload; decision.Outcome == Scheduled {
			granted = append(granted, decision.Reservation)
			c.steps = append(c.steps, fmt.Sprintf("reserve %s: %s of %s, priority %d, topology %q",
				name, describeHold(decision.Reservation), w.Components[0].Requests, w.Priority, w.Topology.Required))
		}
	}
	return granted
}

func (c *slotCluster) actAtRandom(random *rand.Rand, podName string) {
	name, cpu, claim := string(rune('a'+random.IntN(4))), 1+random.IntN(3), []string{"r", "s"}[random.IntN(2)]
	note := func(words ...any) { c.steps = append(c.steps, strings.TrimSpace(fmt.Sprintln(words...))) }
	switch n, action := c.nodes[name], random.IntN(12); {
	case n == nil:
		note("add", name)
		c.nodes[name] = &slotNode{cpu: 4, mayBeOverfull: true, rack: fmt.Sprint("rack", (name[0]-'a')/2)}
		c.publish(name)
	case action == 0:
		note("delete", name)
		c.deleteNode(name)
	case action == 1:
		note("toggle the cordon of", name)
		c.change(name, func(n *slotNode) { n.cordoned = !n.cordoned })
	case action == 2:
		note("toggle the taint of", name)
		c.change(name, func(n *slotNode) { n.tainted = !n.tainted })
	case action <= 4 && len(n.pods) > 0:
		leaving := n.pods[random.IntN(len(n.pods))].Name
		note("terminate", leaving, "on", name)
		c.terminate(name, leaving)
	case action == 5 && c.mayBypass(name, cpu):
		note("bypass berth with", podName, "of", cpu, "on", name)
		n.mayBeOverfull = true
		c.run(name, bystander(podName, 0, cpu))
	case action <= 8:
		note("submit", podName, "of", cpu, "claiming", claim)
		req := job(podName, 0, cpu)
		req.Workload.Claim = claim
		c.submit(req)
	default:
		priority := 5 + 10*random.Int32N(2)
		note("submit", podName, "of", cpu, "at priority", priority)
		c.submit(job(podName, priority, cpu))
	}
}

// mayBypass reports whether another scheduler would see room for a pod, and no pod that berth has granted is about to start there.
func (c *slotCluster) mayBypass(node string, cpu int) bool {
	isStarting := func(r *fleet.Reservation) bool { return !r.Advance && !r.Landed() && r.On(node) != nil }
	return c.unusedCPU(node) >= int64(cpu)*1000 && !slices.ContainsFunc(c.records(), isStarting)
}

func (c *slotCluster) unusedCPU(node string) int64 {
	return int64(c.nodes[node].cpu)*1000 - fleet.CostOf(c.nodes[node].pods...).Get(fleet.CPU)
}

func (c *slotCluster) checkSettled(granted []*fleet.Reservation) {
	c.t.Helper()
	snapshot := c.Latest().Snapshot
	for _, t := range snapshot.Targets() {
		unused := c.unusedCPU(t.Name())
		if !c.nodes[t.Name()].mayBeOverfull && (unused < 0 || t.Outstanding().Get(fleet.CPU) > unused) {
			c.fail(t.Name() + " is over-committed")
		}
	}
	for _, first := range granted {
		r := snapshot.Reservation(first.Workload.ID)
		if r == nil || !r.ExpiresAt.Equal(first.ExpiresAt) || r.SlotCount() != first.SlotCount() {
			c.fail(first.Workload.Name + " has changed its expiry or its size")
		}
		inOtherRack := func(a fleet.Assignment) bool { return c.nodes[a.Target].rack != c.nodes[r.Assignments[0].Target].rack }
		if r.Workload.Topology.Required != "" && slices.ContainsFunc(r.Assignments, inOtherRack) {
			c.fail(r.Workload.Name + " is in several racks")
		}
		if status := c.SlotStatus(snapshot, r); status.Usable() < status.Size {
			c.checkNoRoomFor(r)
		}
	}
}

func (c *slotCluster) checkNoRoomFor(r *fleet.Reservation) {
	c.t.Helper()
	snapshot := c.Latest().Snapshot
	for _, t := range snapshot.Targets() {
		n := c.nodes[t.Name()]
		if !n.cordoned && !n.tainted && mayMoveTo(snapshot, r, t) && t.FreeOf(fleet.CPU) >= r.SlotCost().Get(fleet.CPU) {
			c.fail(fmt.Sprintf("%s lacks slots, and %s has room for one", r.Workload.Name, t.Name()))
		}
	}
}
