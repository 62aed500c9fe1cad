package bench

import (
	"context"
	"fmt"
	"runtime"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/reservation"
)

func preemptor(name string, replicas int32, requests fleet.Resources) *fleet.Workload {
	w := workload(name, replicas, requests)
	w.Priority, w.PreemptionPolicy = 1000, corev1.PreemptLowerPriority
	return w
}

// longSearch is a request that is hard to find victims for, on full nodes.
type longSearch struct {
	name        string
	nodes, pods int
	replicas    int32
	prepare     func(node int, report *fleet.Report, w *fleet.Workload)
}

var longSearches = []longSearch{
	{"384 replicas on 400 nodes", 400, 8, 384, func(int, *fleet.Report, *fleet.Workload) {}},
	{"64 replicas under one budget", 5000, podsPerNode, 64, func(_ int, report *fleet.Report, _ *fleet.Workload) {
		for _, r := range report.Running {
			r.Budgets = []string{"all"}
		}
	}},
	{"64 replicas, with half of the pods under one budget", 5000, podsPerNode, 64, func(_ int, report *fleet.Report, _ *fleet.Workload) {
		for _, r := range report.Running[:podsPerNode/2] {
			r.Budgets = []string{"all"}
		}
	}},
	{"512 replicas", 5000, podsPerNode, 512, func(int, *fleet.Report, *fleet.Workload) {}},
	{"one pod among gangs", 5000, podsPerNode, 1, func(node int, report *fleet.Report, _ *fleet.Workload) {
		for i, r := range report.Running {
			r.Gang = fmt.Sprint(node/8, "-", i)
		}
	}},
	{"1000 clusters with a region and zone spread", 1000, 8, 100, func(node int, report *fleet.Report, w *fleet.Workload) {
		report.Region, report.Zones = fmt.Sprint(node%50), []string{fmt.Sprint(node % 150)}
		w.Placement.SpreadConstraints = []fleet.SpreadConstraint{
			{SpreadByField: fleet.FieldRegion, MinGroups: 6, MaxGroups: 10}, {SpreadByField: fleet.FieldZone, MinGroups: 3, MaxGroups: 12},
		}
	}},
}

func (search longSearch) fleet(t *testing.T) (*engine.Engine, *fleet.Workload) {
	reports, w := nodeReports(search.nodes, search.pods, true), preemptor("large", search.replicas, resources("cpu=4,memory=8Gi"))
	for node := range search.nodes {
		search.prepare(node, reports[nodeName(node)], w)
	}
	reports["spare"] = &fleet.Report{Allocatable: resources("cpu=1,memory=1Gi")}
	e, budget := newEngine(t, reports, 0), fleet.BudgetID{Namespace: "default", Name: "all"}
	e.Observe(reservation.Observation{Budgets: map[fleet.BudgetID]fleet.Budget{budget: {BudgetID: budget, DisruptionsAllowed: 100}}})
	return e, w
}

// TestReserveBesideALongSearch reserves again and again while dry runs follow each other, and then hangs up on one.
func TestReserveBesideALongSearch(t *testing.T) {
	measurement(t)
	for _, search := range longSearches {
		e, w := search.fleet(t)
		ctx, hangUp := context.WithCancel(t.Context())
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			for ctx.Err() == nil {
				if _, err := e.Schedule(ctx, engine.Request{Workload: w, DryRun: true}); err != nil && ctx.Err() == nil {
					t.Error(err)
				}
			}
		}()
		slowest := slowestReserve(t, e, "spare")
		hungUp := time.Now()
		hangUp()
		<-stopped
		state("the slowest reserve beside "+search.name, figure(milliseconds(slowest), "ms"), "≤ 500 ms")
		state("that search's end after its caller's", figure(milliseconds(time.Since(hungUp)), "ms"), "≤ 1000 ms")
	}
}

// slowestReserve reserves on a target again and again for 5 s.
func slowestReserve(t *testing.T, e *engine.Engine, target string) (slowest time.Duration) {
	t.Helper()
	for started := time.Now(); time.Since(started) < 5*time.Second; {
		asked := time.Now()
		must(e.Reserve(t.Context(), engine.Request{Workload: workload("w", 1, small)}, []fleet.Assignment{{Target: target, Replicas: 1}}))
		slowest = max(slowest, time.Since(asked))
	}
	return slowest
}

// TestLongSearches measures each of the searches alone.
func TestLongSearches(t *testing.T) {
	measurement(t)
	for _, search := range longSearches {
		e, w := search.fleet(t)
		runtime.GC()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		started := cpuTime()
		decision := must(e.Schedule(t.Context(), engine.Request{Workload: w, DryRun: true}))
		took := cpuTime() - started
		runtime.ReadMemStats(&after)
		answer := fmt.Sprintf("%s: %s, %d victims, proved: %t", search.name, decision.Outcome, len(decision.Victims), decision.Optimal)
		state(answer, figure(took.Seconds(), "CPU s"), "≤ 2 CPU s")
		state("all that it allocates", figure(float64(after.TotalAlloc-before.TotalAlloc)/(1<<20), "MiB"), "≤ 500 MiB")
	}
}

// cpuTime includes that of the garbage collector.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
