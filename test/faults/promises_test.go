package faults_test

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

// promisesNamespace keeps these records apart from those of the model.
const promisesNamespace = "promises"

// promises keeps a loan and a gathering through all faults, while the replicas race to book one CPU, hour after hour.
type promises struct {
	replicas []*replica
	stop     func()
	mu       sync.Mutex
	// booked has the start of each booking that was acknowledged.
	booked map[string]time.Time
}

func requestOn(target, name string, replicas int32) (request openapi.ScheduleRequest) {
	request.Subject, request.Targets, request.Lifetime = oneCPU(name), []string{target}, seconds(month)
	request.Workload.Namespace, request.Workload.Replicas = promisesNamespace, &replicas
	return request
}

func startPromises(t *testing.T, replicas []*replica) *promises {
	t.Helper()
	lender, waiter := requestOn("lent", "lender", 1), requestOn("gathered", "waiter", 2)
	lender.Advance, lender.Lend, waiter.Wait, waiter.Gather = true, true, true, true
	// With an estimated start, the waiter does not give up when a clock jumps.
	long := openapi.Running{ID: openapi.ID{Name: "long"}, Requests: cpus(1), StartTime: time.Now(), Runtime: openapi.Runtime{MaxRuntimeSeconds: month}}
	for target, report := range map[string]openapi.Report{
		"lent": {Allocatable: cpus(1)}, "booked": {Allocatable: cpus(1)}, "gathered": {Allocatable: cpus(2), Running: []openapi.Running{long}},
	} {
		_, err := replicas[0].PutTarget(t.Context(), target, report)
		must(t, err)
	}
	for _, request := range []openapi.ScheduleRequest{lender, requestOn("lent", "borrower", 1), waiter} {
		_, err := replicas[0].Schedule(t.Context(), request)
		must(t, err)
	}
	running, stop := context.WithCancel(t.Context())
	var all sync.WaitGroup
	p := &promises{replicas: replicas, booked: map[string]time.Time{}, stop: func() { stop(); all.Wait() }}
	t.Cleanup(p.stop)
	// No skew of the clocks reaches that far.
	first := time.Now().AddDate(0, 2, 0).Truncate(time.Hour)
	for _, r := range replicas {
		all.Go(func() { p.book(running, r, first) })
	}
	return p
}

// book asks for the next hour on each whole second, so that the replicas ask for the same one at the same time.
func (p *promises) book(running context.Context, r *replica, first time.Time) {
	began := time.Now().Truncate(time.Second)
	for running.Err() == nil {
		hour := int(time.Since(began)/time.Second) + 1
		time.Sleep(time.Until(began.Add(time.Duration(hour) * time.Second)))
		request := requestOn("booked", fmt.Sprint(r.name, "-", hour), 1)
		request.Advance, request.StartTime, request.Lifetime = true, first.Add(time.Duration(hour)*time.Hour), seconds(3600)
		if decision, err := r.Schedule(running, request); err == nil && decision.Outcome == openapi.Scheduled {
			p.mu.Lock()
			p.booked[request.Workload.Name] = request.StartTime
			p.mu.Unlock()
		}
	}
}

// audit sees that every replica has all the promises that were made, and no hour twice.
func (p *promises) audit(t *testing.T) {
	t.Helper()
	for _, r := range p.replicas {
		harness.Eventually(t, func() error { return p.check(t.Context(), r) })
	}
}

func (p *promises) check(ctx context.Context, r *replica) error {
	p.mu.Lock()
	unseen := maps.Clone(p.booked)
	p.mu.Unlock()
	acknowledged := len(unseen)
	list, err := r.Reservations(ctx, openapi.ReservationFilter{Namespace: promisesNamespace}, openapi.Page{})
	if err != nil {
		return err
	}
	var lends, borrows, gathers bool
	owners := map[int64]string{}
	for _, item := range list.Items {
		lends, gathers = lends || item.Lend, gathers || item.State == fleet.Gathering
		borrows = borrows || item.Name == "borrower" && item.Assignments[0].OnLoan
		if item.State != fleet.Booked {
			continue
		}
		if other, taken := owners[item.StartTime.Unix()]; taken {
			return fmt.Errorf("%s and %s have booked the same hour", other, item.Name)
		}
		owners[item.StartTime.Unix()] = item.Name
		if unseen[item.Name].Equal(item.StartTime) {
			delete(unseen, item.Name)
		}
	}
	if !lends || !borrows || !gathers || acknowledged == 0 || len(unseen) > 0 {
		return fmt.Errorf("%s has the lender: %t, the borrower: %t, the gathering: %t; of %d bookings it lacks %v", r.name, lends, borrows, gathers, acknowledged, unseen)
	}
	return nil
}
