package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/reservation"
)

const bookedNodes = 1000

// booking asks for a whole node's GPUs, for an hour of some day from tomorrow on.
func booking(name string, day int) engine.Request {
	return engine.Request{
		Workload: workload(name, 1, resources("nvidia.com/gpu=8")), Advance: true,
		StartsAt: time.Now().Add(time.Duration(day+1) * 24 * time.Hour), TTL: time.Hour,
	}
}

// bookedEngine returns an engine on whose nodes all GPUs are booked, on one day after another.
func bookedEngine(t *testing.T, bookings int) *engine.Engine {
	t.Helper()
	reports := nodeReports(bookedNodes, podsPerNode, false)
	for _, report := range reports {
		report.Nodes[0].Allocatable = report.Nodes[0].Allocatable.Add(resources("nvidia.com/gpu=8"))
	}
	ledger := must(reservation.Open(t.Context(), reservation.Config{DataDir: t.TempDir()}))
	t.Cleanup(ledger.Close)
	e := engine.New(engine.Config{Ledger: ledger, Profiles: profiles})
	e.Observe(reservation.Observation{Reports: reports})
	// The records are written directly, since 10,000 cycles over all nodes would take most of the time.
	inParallel(bookings, func(i int) {
		request := booking(fmt.Sprint("booking-", i), i/bookedNodes)
		r := &fleet.Reservation{
			Workload: *request.Workload, State: fleet.Booked, Advance: true, CreatedAt: time.Now(), StartsAt: request.StartsAt, ExpiresAt: request.StartsAt.Add(request.TTL),
			Assignments: []fleet.Assignment{{Target: nodeName(i % bookedNodes), Replicas: 1}},
		}
		check(ledger.Update(t.Context(), func(tx *reservation.Tx) error { tx.Put(r); return nil }))
	})
	return e
}

// cpuTimed is like timed, but leaves out the time in which other processes have the cores.
func cpuTimed(call func()) side {
	return func() float64 {
		call()
		started, calls := cpuTime(), 0
		for ; calls < 3 || cpuTime()-started < 200*time.Millisecond; calls++ {
			call()
		}
		return milliseconds(cpuTime()-started) / float64(calls)
	}
}

func TestRequestsAgainstBookings(t *testing.T) {
	measurement(t)
	many, few := bookedEngine(t, 10_000), bookedEngine(t, 1000)
	both := func(work, goal string, call func(*engine.Engine)) {
		compare(work+", 10000 bookings against 1000", "CPU ms", goal, cpuTimed(func() { call(many) }), cpuTimed(func() { call(few) }))
	}
	filter := func(requests fleet.Resources) func(*engine.Engine) {
		request := engine.Request{Workload: workload("w", 1, requests)}
		if outcome := must(many.Schedule(t.Context(), engine.Request{Workload: request.Workload, DryRun: true})).Outcome; outcome == engine.Unschedulable {
			t.Fatalf("a pod of %s is %s", requests, outcome)
		}
		return func(e *engine.Engine) { must(e.Filter(t.Context(), request)) }
	}
	both("filter for free room", "≤ 1.3×", filter(small))
	both("filter for a borrower", "≤ 1.3×", filter(resources("nvidia.com/gpu=1")))

	bookAndCancel := func(e *engine.Engine) {
		request := booking("one-more", 20)
		if decision := must(e.Schedule(t.Context(), request)); decision.Outcome != engine.Scheduled {
			t.Fatalf("a booking is %s: %s", decision.Outcome, decision.Reason)
		}
		must(e.Unreserve(t.Context(), request.Workload.ID, nil))
	}
	both("one more booking, and its release", "", bookAndCancel)

	state("background work beside 10000 bookings, at rest", figure(backgroundLoad(t, many, func() {}), "% of a core"), "")
	state("the same, while 10 holds come and go each second", figure(backgroundLoad(t, many, func() { holdBriefly(t, many) }), "% of a core"), "")
	state("the same beside 1000 bookings", figure(backgroundLoad(t, few, func() { holdBriefly(t, few) }), "% of a core"), "")
}

func holdBriefly(t *testing.T, e *engine.Engine) {
	request := engine.Request{Workload: workload("w", 1, small)}
	must(e.Reserve(t.Context(), request, []fleet.Assignment{{Target: nodeName(0), Replicas: 1}}))
	must(e.Unreserve(t.Context(), request.Workload.ID, nil))
}

// backgroundLoad runs the background jobs, and returns the process's share of a core once a new leader has looked at every booking.
func backgroundLoad(t *testing.T, e *engine.Engine, tenTimesASecond func()) (percent float64) {
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() { defer close(stopped); e.Run(ctx) }()
	defer func() { stop(); <-stopped }()
	ticks := time.NewTicker(100 * time.Millisecond)
	defer ticks.Stop()
	loadOver := func(span time.Duration, work func()) float64 {
		started, used := time.Now(), cpuTime()
		for time.Since(started) < span {
			<-ticks.C
			work()
		}
		return 100 * (cpuTime() - used).Seconds() / time.Since(started).Seconds()
	}
	for range 30 {
		if loadOver(time.Second, func() {}) < 5 {
			break
		}
	}
	return loadOver(3*time.Second, tenTimesASecond)
}
