package engine

import (
	"errors"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
)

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
