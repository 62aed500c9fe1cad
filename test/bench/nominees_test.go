package bench

import (
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
)

const preemptors = 200

// eachPreemptor calls for all of them, so many at a time.
func eachPreemptor(atOnce int, call func(name string) error) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range preemptors {
		group.Go(func() error { return call(fmt.Sprint("urgent-", i)) })
	}
	check(group.Wait())
}

// TestPreemptorsAtOnce has all of them choose the same victim at first, so that all plans but one are stale.
func TestPreemptorsAtOnce(t *testing.T) {
	measurement(t)
	burst := func(atOnce int) side {
		return func() float64 {
			e := newEngine(t, nodeReports(1000, podsPerNode, true), 0)
			return took(func() {
				eachPreemptor(atOnce, func(name string) error {
					_, err := e.Schedule(t.Context(), engine.Request{Workload: preemptor(name, 1, resources("cpu=2,memory=4Gi"))})
					return err
				})
			})
		}
	}
	compare("200 preemptors at once on 1000 nodes, against one after another", "ms", "", burst(preemptors), burst(1))
}

// TestNomineesOnOneCluster queues preemptors on one full target of 100 nodes. Then their victims leave, and all ask for their room.
func TestNomineesOnOneCluster(t *testing.T) {
	measurement(t)
	c := newCluster(t, 100)
	defer c.close()
	defer inBackground(t, c.Engine)()
	var running []*fleet.Running
	for i := range 1600 {
		running = append(running, &fleet.Running{ID: held(i).ID, Replicas: 1, Requests: oneCPU, Node: nodeName(i % 100)})
	}
	c.report(running)
	askAll := func() {
		eachPreemptor(preemptors, func(name string) error {
			_, err := c.Schedule(t.Context(), engine.Request{Workload: preemptor(name, 1, oneCPU), Wait: true})
			return err
		})
	}
	state("200 preemptors at once that wait on one cluster of 100 nodes", figure(took(askAll), "ms"), "")

	nominated := c.Latest()
	c.report(slices.DeleteFunc(slices.Clone(running), func(r *fleet.Running) bool { return len(nominated.MarksOn(r.ID)) > 0 }))
	state("their grants once the victims have left", figure(took(askAll), "ms"), "")
	if left := len(c.Latest().Queue()); left > 0 {
		t.Errorf("%d still wait", left)
	}
}
