package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/reservation"
)

// timedWork is a pod as its caller knows it. Times are seconds since the test began.
type timedWork struct {
	name, claim, gang                  string
	cpu, priority                      int
	preempts, optsOut, budget, gathers bool
	// runtime is what it declares, and lasts how long it really runs. 0 is for ever.
	runtime, lasts, grace, minRuntime int
	targets                           []string

	// node is empty until it starts. goneAt is set once it begins to stop.
	node                       string
	startedAt, goneAt          int
	borrows, stopping, evicted bool
	// step orders its start among the grants of slots.
	step int
}

// timedSlots is an advance reservation as its caller knows it. A start of 0 is at once.
type timedSlots struct {
	name                 string
	count, cpu, priority int
	lends, preempts      bool
	askedAt, start, end  int
	targets              []string
}

// timedCluster plays the caller second by second: it starts what is granted, stops victims after their grace periods, and reports.
type timedCluster struct {
	*fixture
	began        time.Time
	second, step int
	passes       []waiting.Pass
	// sizes has the CPUs of each node. With oneTarget they are all nodes of the target "all".
	sizes     map[string]int
	oneTarget bool
	work      []*timedWork
	slots     map[string]timedSlots
	log       []string
	// onEviction, if set, sees each victim before it begins to stop.
	onEviction func(victim *timedWork, by *fleet.Reservation)
}

// newTimedCluster makes the nodes a, b, c and so on, with so many CPUs. It empties the
// fixture's store, since to open another takes far longer than a test.
func newTimedCluster(t *testing.T, f *fixture, oneTarget bool, sizes ...int) *timedCluster {
	t.Helper()
	f.t, f.serve = t, f.newWaitingPass(0)
	must(t, f.ledger.Update(t.Context(), func(tx *reservation.Tx) error {
		view := tx.View()
		for r := range view.Reservations(fleet.ID{}) {
			tx.Delete(r)
		}
		for _, entry := range view.Queue() {
			tx.Dequeue(entry.Workload.ID)
		}
		return nil
	}))
	for _, target := range f.Latest().Targets() {
		must(t, f.DeleteTarget(t.Context(), target.Name()))
	}
	c := &timedCluster{fixture: f, began: f.now, sizes: map[string]int{}, oneTarget: oneTarget, slots: map[string]timedSlots{}}
	c.passes = []waiting.Pass{f.expire, (&bookingUpkeep{Engine: f.Engine}).pass, f.newSlotUpkeep(), f.serve, (&gatherUpkeep{Engine: f.Engine}).pass}
	for i, cpu := range sizes {
		c.addNode(string(rune('a'+i)), cpu)
	}
	return c
}

func (c *timedCluster) at(second int) time.Time {
	return c.began.Add(time.Duration(second) * time.Second)
}

func (c *timedCluster) note(what string) {
	c.log = append(c.log, fmt.Sprintf("%3d %s", c.second, what))
}

func (w *timedWork) String() string {
	return fmt.Sprintf("%s(cpu %d, priority %d, preempts %t, claims %q, opts out %t, runtime %d, lasts %d, grace %d, minimum %d)",
		w.name, w.cpu, w.priority, w.preempts, w.claim, w.optsOut, w.runtime, w.lasts, w.grace, w.minRuntime)
}

func (c *timedCluster) fail(what string) {
	c.t.Helper()
	lines := append([]string{fmt.Sprintf("at %d: %s", c.second, what)}, c.log...)
	for _, r := range c.records() {
		if !r.Landed() {
			lines = append(lines, fmt.Sprintf("%s %s: %s, victims %v", r.State, r.Workload.Name, describeHold(r), r.Victims))
		}
	}
	c.t.Fatal(strings.Join(lines, "\n"))
}

func (c *timedCluster) records() []*fleet.Reservation {
	return slices.Collect(c.Latest().Reservations(fleet.ID{}))
}

func (c *timedCluster) nodes() []string { return slices.Sorted(maps.Keys(c.sizes)) }

func (c *timedCluster) addNode(name string, cpu int) {
	c.note(fmt.Sprintf("node %s has %d CPU", name, cpu))
	c.sizes[name] = cpu
	c.publish(name)
}

func (c *timedCluster) runningOn(node string) (running []*timedWork) {
	for _, w := range c.work {
		if w.node == node && (!w.stopping || w.goneAt > c.second) {
			running = append(running, w)
		}
	}
	return running
}

func (c *timedCluster) usedOn(node string) (cpu int) {
	for _, w := range c.runningOn(node) {
		cpu += w.cpu
	}
	return cpu
}

func (w *timedWork) protection() fleet.Protection {
	p := fleet.Protection{NeverEvict: w.optsOut, MinRuntimeSeconds: int32(w.minRuntime), Gang: w.gang}
	if w.budget {
		p.Budgets = []string{"pdb"}
	}
	return p
}

// publish reports a node's target. The report does not repeat the runtimes that were declared to berth.
func (c *timedCluster) publish(node string) {
	target, nodes, report := node, []string{node}, &fleet.Report{}
	if c.oneTarget {
		target, nodes = "all", c.nodes()
	}
	for _, name := range nodes {
		report.Nodes = append(report.Nodes, fleet.Node{Name: name, Allocatable: cpus(c.sizes[name])})
		for _, w := range c.runningOn(name) {
			p := pod(w.name, int32(w.priority), w.cpu, w.protection())
			p.Node, p.Claim, p.StartTime, p.Terminating = name, w.claim, c.at(w.startedAt), w.stopping
			if w.stopping {
				p.GraceEndsAt = c.at(w.goneAt)
			}
			report.Running = append(report.Running, p)
		}
	}
	_, err := c.PutTarget(c.t.Context(), target, report)
	must(c.t, err)
}

func policyOf(preempts bool) corev1.PreemptionPolicy {
	if preempts {
		return corev1.PreemptLowerPriority
	}
	return corev1.PreemptNever
}

// submit queues pods, all before any of them starts.
func (c *timedCluster) submit(work ...timedWork) {
	for _, w := range work {
		req := job(w.name, int32(w.priority), w.cpu, w.targets...)
		req.Wait, req.Workload.OnPreemption, req.Workload.PreemptionPolicy = true, fleet.Drop, policyOf(w.preempts)
		req.Gather, req.Workload.Claim, req.Workload.Protection = w.gathers, w.claim, w.protection()
		req.Workload.Runtime = fleet.Runtime{MaxRuntimeSeconds: int32(w.runtime), GraceSeconds: int32(w.grace)}
		decision, err := c.Schedule(c.t.Context(), req)
		must(c.t, err)
		c.work = append(c.work, &w)
		c.note(string(decision.Outcome) + " " + w.String())
	}
	c.settle()
}

// ask requests slots, and reports whether it has got them.
func (c *timedCluster) ask(s timedSlots) bool {
	req := slotsRequest(s.name, int32(s.priority), int32(s.count), s.cpu)
	req.Lend, req.Targets, req.Workload.PreemptionPolicy = s.lends, s.targets, policyOf(s.preempts)
	req.TTL = time.Duration(cmp.Or(s.end, 10000)-cmp.Or(s.start, c.second)) * time.Second
	if s.start > 0 {
		req.StartsAt = c.at(s.start)
	}
	decision, err := c.Schedule(c.t.Context(), req)
	must(c.t, err)
	c.note(fmt.Sprintf("%s %+v: %s %s", decision.Outcome, s, describeHold(decision.Reservation), decision.Reason))
	if decision.Outcome != Unschedulable {
		c.slots[s.name] = s
	}
	return decision.Outcome != Unschedulable
}

// runUntil lets the seconds pass.
func (c *timedCluster) runUntil(second int) {
	for c.second < second {
		c.second++
		c.now = c.at(c.second)
		for _, w := range c.work {
			switch {
			case w.stopping && w.goneAt == c.second:
				c.remove(w)
			case w.node != "" && !w.stopping && w.lasts > 0 && w.startedAt+w.lasts == c.second:
				c.note("ends " + w.name)
				c.stop(w)
			}
		}
		c.settle()
	}
}

func (c *timedCluster) stop(w *timedWork) {
	w.stopping, w.goneAt = true, c.second+w.grace
	if w.grace == 0 {
		c.remove(w)
	} else {
		c.publish(w.node)
	}
}

func (c *timedCluster) remove(w *timedWork) {
	c.unreserve(w.name)
	c.publish(w.node)
}

// settle lets berth and the caller take turns until neither has anything to do in this second.
func (c *timedCluster) settle() {
	c.t.Helper()
	for rounds, quiet := 0, 0; quiet < 2; rounds++ {
		if rounds == 40 {
			c.fail("the passes keep writing")
		}
		c.evictVictims()
		before := c.records()
		for _, pass := range c.passes {
			_, err := pass(c.t.Context(), c.Latest())
			must(c.t, err)
		}
		c.startGranted()
		c.evictVictims()
		quiet++
		if !slices.Equal(before, c.records()) {
			quiet = 0
		}
	}
}

func (c *timedCluster) find(name string) *timedWork {
	return c.work[slices.IndexFunc(c.work, func(w *timedWork) bool { return w.name == name })]
}

func (c *timedCluster) startGranted() {
	for _, w := range c.work {
		r := c.Latest().Reservation(jobID(w.name))
		if w.node != "" || r == nil {
			continue
		}
		nodes := targetsOf(r.Assignments)
		if c.oneTarget {
			nodes = c.nodes()
		}
		i := slices.IndexFunc(nodes, func(node string) bool { return c.usedOn(node)+w.cpu <= c.sizes[node] })
		if i < 0 {
			c.fail(w.name + " is granted room that is in use")
		}
		c.step++
		w.node, w.startedAt, w.step, w.borrows = nodes[i], c.second, c.step, r.Assignments[0].OnLoan
		c.note(fmt.Sprintf("starts %s on %s, borrows %t", w.name, w.node, w.borrows))
		c.publish(w.node)
	}
}

func (c *timedCluster) evictVictims() {
	for _, r := range c.records() {
		for _, v := range Awaited(c.Latest().Snapshot, r) {
			w := c.find(v.Name)
			if w.stopping {
				continue
			}
			c.note(fmt.Sprintf("%s evicts %s", r.Workload.Name, w.name))
			if c.onEviction != nil {
				c.onEviction(w, r)
			}
			w.evicted = true
			c.stop(w)
		}
	}
}

// expectWork compares a text such as "x:a y:b* z:waits v:evicted u:ended", where y is a borrower.
func (c *timedCluster) expectWork(want string) {
	c.t.Helper()
	var words []string
	for _, w := range c.work {
		state := cmp.Or(w.node, "waits")
		switch {
		case w.evicted:
			state = "evicted"
		case w.stopping:
			state = "ended"
		case w.node != "" && slices.ContainsFunc(c.Latest().Reservation(jobID(w.name)).Assignments, isOnLoan):
			state += "*"
		}
		words = append(words, w.name+":"+state)
	}
	if got := strings.Join(words, " "); got != want {
		c.fail(fmt.Sprintf("the work is %q, want %q", got, want))
	}
}

// expectRecord compares a text such as "Booked a:2".
func (c *timedCluster) expectRecord(name, want string) {
	c.t.Helper()
	got := "ended"
	if r := c.Latest().Reservation(jobID(name)); r != nil {
		got = string(r.State) + " " + describeHold(r)
	}
	if got != want {
		c.fail(fmt.Sprintf("%s is %q, want %q", name, got, want))
	}
}
