package engine

import (
	"testing"

	"github.com/berth/berth/policy"
)

func TestRulesOfPromisedRoom(t *testing.T) {
	f := newFixture(t, policy.AdvanceSlots())
	for name, rule := range map[string]struct {
		oneTarget bool
		nodes     []int
		play      func(*timedCluster)
	}{
		"free room is used before lent room": {nodes: []int{2, 2}, play: func(c *timedCluster) {
			c.ask(timedSlots{name: "share", count: 2, cpu: 1, lends: true, targets: []string{"a"}})
			c.submit(timedWork{name: "x", cpu: 2}, timedWork{name: "y", cpu: 2})
			c.expectWork("x:b y:a*")
		}},
		"only what can be taken back borrows": {nodes: []int{4}, play: func(c *timedCluster) {
			c.ask(timedSlots{name: "share", count: 4, cpu: 1, lends: true})
			c.submit(timedWork{name: "out", cpu: 1, optsOut: true}, timedWork{name: "pdb", cpu: 1, budget: true},
				timedWork{name: "min", cpu: 1, minRuntime: 9}, timedWork{name: "high", cpu: 1, priority: 1}, timedWork{name: "x", cpu: 1})
			c.expectWork("out:waits pdb:waits min:waits high:waits x:a*")
		}},
		"the first borrower finds a node on a target of several": {oneTarget: true, nodes: []int{2, 2}, play: func(c *timedCluster) {
			c.ask(timedSlots{name: "share", count: 4, cpu: 1, lends: true})
			c.submit(timedWork{name: "x", cpu: 2}, timedWork{name: "y", cpu: 2})
			c.expectWork("x:a* y:b*")
			c.submit(timedWork{name: "owner", cpu: 1, claim: "share"})
			c.expectWork("x:evicted y:b* owner:a")
		}},
		"a borrower is gone by the start, and a short job is left alone": {nodes: []int{4}, play: func(c *timedCluster) {
			c.ask(timedSlots{name: "run", count: 1, cpu: 4, start: 30})
			c.submit(timedWork{name: "x", cpu: 2, grace: 10}, timedWork{name: "short", cpu: 2, runtime: 29, lasts: 29, optsOut: true})
			c.runUntil(14)
			c.expectWork("x:a* short:a")
			c.runUntil(15)
			c.expectWork("x:evicted short:a")
			c.runUntil(30)
			c.expectRecord("run", "Held a:1")
			c.expectWork("x:evicted short:ended")
		}},
		"a slow bystander does not get borrowers evicted early": {nodes: []int{8}, play: func(c *timedCluster) {
			c.submit(timedWork{name: "bystander", cpu: 4, runtime: 5000, grace: 600})
			c.ask(timedSlots{name: "run", count: 1, cpu: 4, start: 30})
			c.submit(timedWork{name: "x", cpu: 4})
			c.runUntil(24)
			c.expectWork("bystander:a x:a*")
			c.runUntil(25)
			c.expectWork("bystander:a x:evicted")
		}},
		"a booking leaves a dead node although it is recalling": {nodes: []int{2, 2}, play: func(c *timedCluster) {
			c.ask(timedSlots{name: "run", count: 2, cpu: 2, start: 60})
			c.submit(timedWork{name: "x", cpu: 2, grace: 50, targets: []string{"a"}})
			c.runUntil(10)
			c.expectWork("x:evicted")
			c.addNode("c", 2)
			must(c.t, c.DeleteTarget(c.t.Context(), "b"))
			c.runUntil(12)
			c.expectRecord("run", "Booked a:1 c:1")
		}},
		"a booking avoids work that has overrun, and evicts none that came before it": {nodes: []int{4, 4}, play: func(c *timedCluster) {
			c.submit(timedWork{name: "late", cpu: 4, runtime: 2, targets: []string{"a"}})
			c.runUntil(5)
			c.ask(timedSlots{name: "one", count: 1, cpu: 4, start: 20})
			c.expectRecord("one", "Booked b:1")
			c.ask(timedSlots{name: "two", count: 1, cpu: 4, start: 20})
			c.runUntil(30)
			c.expectWork("late:a")
		}},
		"a claimant is no borrower where a later booking has other room": {nodes: []int{4}, play: func(c *timedCluster) {
			c.ask(timedSlots{name: "team", count: 1, cpu: 2, end: 10})
			c.ask(timedSlots{name: "run", count: 1, cpu: 2, start: 20})
			c.submit(timedWork{name: "x", cpu: 2, claim: "team"})
			c.submit(timedWork{name: "y", cpu: 2, optsOut: true})
			c.expectWork("x:a y:waits")
		}},
		"a share grows while it is lent": {nodes: []int{4}, play: func(c *timedCluster) {
			c.ask(timedSlots{name: "share", count: 4, cpu: 1, lends: true})
			c.submit(timedWork{name: "x", cpu: 4})
			c.addNode("b", 2)
			c.ask(timedSlots{name: "share", count: 6, cpu: 1, lends: true})
			c.expectRecord("share", "Held a:4 b:2")
			c.expectWork("x:a*")
		}},
		"a booking that is brought forward to now recalls its borrowers": {nodes: []int{4}, play: func(c *timedCluster) {
			c.ask(timedSlots{name: "run", count: 1, cpu: 4, start: 3600})
			c.submit(timedWork{name: "x", cpu: 4})
			c.runUntil(2)
			c.ask(timedSlots{name: "run", count: 1, cpu: 4, start: 1})
			c.runUntil(5)
			c.expectRecord("run", "Held a:1")
			c.expectWork("x:evicted")
		}},
		"a distant booking takes the node that replaces its own": {nodes: []int{4}, play: func(c *timedCluster) {
			c.ask(timedSlots{name: "run", count: 1, cpu: 4, start: 9000})
			must(c.t, c.DeleteTarget(c.t.Context(), "a"))
			c.runUntil(2)
			c.addNode("b", 4)
			c.runUntil(3)
			c.expectRecord("run", "Booked b:1")
		}},
		"a waiter that only a booking stops keeps no room idle": {nodes: []int{8}, play: func(c *timedCluster) {
			c.ask(timedSlots{name: "run", count: 1, cpu: 1, start: 9000})
			c.submit(timedWork{name: "large", cpu: 8, optsOut: true, gathers: true})
			c.submit(timedWork{name: "small", cpu: 1})
			c.expectWork("large:waits small:a")
		}},
		"a later booking does not refuse a claimant its slots": {nodes: []int{2}, play: func(c *timedCluster) {
			c.ask(timedSlots{name: "team", count: 1, cpu: 2, end: 10})
			c.ask(timedSlots{name: "run", count: 1, cpu: 2, start: 20})
			c.submit(timedWork{name: "x", cpu: 2, claim: "team", optsOut: true})
			c.expectWork("x:a*")
		}},
		"work that has overrun is evicted before the start": {nodes: []int{4}, play: func(c *timedCluster) {
			c.ask(timedSlots{name: "run", count: 1, cpu: 4, start: 30})
			c.submit(timedWork{name: "liar", cpu: 2, runtime: 5, grace: 10})
			c.runUntil(20)
			c.expectWork("liar:evicted")
		}},
		"a blocked booking does not take an older reservation's room": {nodes: []int{8}, play: func(c *timedCluster) {
			c.ask(timedSlots{name: "share", count: 1, cpu: 4, lends: true})
			c.submit(timedWork{name: "old", cpu: 4})
			c.ask(timedSlots{name: "run", count: 1, cpu: 4, start: 10})
			c.runUntil(10)
			c.submit(timedWork{name: "booker", cpu: 4, claim: "run"}, timedWork{name: "owner", cpu: 4, claim: "share"})
			c.expectWork("old:a booker:waits owner:a")
		}},
		"a claimant waits for the victims of its reservation": {nodes: []int{4}, play: func(c *timedCluster) {
			c.ask(timedSlots{name: "team", count: 1, cpu: 2, priority: 1, preempts: true})
			c.submit(timedWork{name: "first", cpu: 2, priority: 1, claim: "team"}, timedWork{name: "low", cpu: 2, grace: 10})
			c.ask(timedSlots{name: "team", count: 2, cpu: 2, priority: 1, preempts: true})
			c.submit(timedWork{name: "second", cpu: 2, priority: 1, claim: "team"})
			c.expectWork("first:a low:evicted second:waits")
		}},
	} {
		t.Run(name, func(t *testing.T) { rule.play(newTimedCluster(t, f, rule.oneTarget, rule.nodes...)) })
	}
}
