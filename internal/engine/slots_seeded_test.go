package engine

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/fleet"
)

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
