package engine

import (
	"fmt"
	"maps"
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
