package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/reservation"
)

func queued(req Request) Request {
	req.Wait, req.Workload.PreemptionPolicy = true, corev1.PreemptNever
	return req
}

// No waiting loop runs here, so the request is always the first to see the freed room.
func TestNoRequestTakesRoomThatAHigherPriorityInTheQueueCanUse(t *testing.T) {
	for name, take := range map[string]func(*fixture, Request) error{
		"reserve": func(f *fixture, req Request) error {
			_, err := f.Reserve(f.t.Context(), req, on("a"))
			return err
		},
		"write": func(f *fixture, req Request) error {
			return f.HoldWrite(f.t.Context(), Write{Request: req, After: on("a")})
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.report("a", 3)
			f.reserve(job("old", 0, 3), "a")
			f.expect("Queued", queued(job("huge", 200, 4)))
			f.expect("Queued", queued(job("high", 100, 2)))
			f.unreserve("old")
			if err := take(f, job("low", 0, 2)); !errors.Is(err, ErrConflict) || f.Latest().Reservation(jobID("high")) == nil {
				t.Fatalf("the lower priority got %v, and the queued one %v", err, f.Latest().Reservation(jobID("high")))
			}
			must(t, take(f, job("small", 0, 1)))

			f.expect("Queued", queued(job("equal", 0, 2)))
			f.unreserve("high")
			must(t, take(f, job("low", 0, 2)))
		})
	}
}

func TestRoomOfATransactionThatWasNotStoredStillGoesToTheQueue(t *testing.T) {
	f := newFixture(t)
	f.report("a", 2)
	f.reserve(job("old", 0, 2), "a")
	f.expect("Queued", queued(job("first", 100, 2)))
	f.expect("Queued", queued(job("second", 100, 2)))
	f.unreserve("old")
	lost := errors.New("another replica wrote first")
	err := f.ledger.Update(t.Context(), func(tx *reservation.Tx) error {
		_, _ = f.serveAhead(t.Context(), tx, job("low", 0, 2), behindHigherPriorities)
		return lost
	})
	if !errors.Is(err, lost) {
		t.Fatal(err)
	}
	must(t, f.Withdraw(t.Context(), jobID("first")))
	if _, err := f.Reserve(t.Context(), job("low", 0, 2), on("a")); !errors.Is(err, ErrConflict) {
		t.Errorf("the lower priority got %v", err)
	}
}

func TestAStuckQueueIsNotTriedForWhatCannotHelpIt(t *testing.T) {
	f := newFixture(t)
	f.report("a", 8, pod("high", 100, 4, fleet.Protection{}), pod("low", 0, 2, fleet.Protection{}))
	f.report("b", 4, pod("protected", 0, 4, fleet.Protection{Budgets: []string{"unknown"}}))
	for i := range 30 {
		tooLarge, tooMany, barred := job(fmt.Sprint("large", i), 10, 5+i), job(fmt.Sprint("many", i), 10, 1), job(fmt.Sprint("barred", i), 10, 1, "b")
		tooMany.Workload.Replicas = 100
		for _, req := range []Request{tooLarge, tooMany, barred} {
			req.Wait = true
			f.expect("Queued", req)
		}
	}
	f.pass()
	f.expect("Scheduled a", job("small", 0, 1))

	before := f.cycles.Load()
	f.unreserve("small")
	f.pass()
	f.expect("Scheduled a", job("small", 0, 1))
	f.pass()
	if cycles := f.cycles.Load() - before; cycles != 1 {
		t.Errorf("a release and a small schedule ran %d cycles, want only the schedule's own", cycles)
	}
}

// restless is a filter that rejects one workload slowly, while a report arrives that makes it worth another try.
type restless struct{ f **fixture }

func (restless) Name() string { return "restless" }

func (r restless) Filter(c *policy.Cycle, _ *policy.Candidate) (policy.Verdict, error) {
	if c.Workload.Priority == 0 {
		return policy.Verdict{}, nil
	}
	(*r.f).Observe(reservation.Observation{Reports: map[string]*fleet.Report{"a": {Allocatable: cpus(8)}}})
	for started := time.Now(); time.Since(started) <= placementLimit; {
		runtime.Gosched()
	}
	return policy.Verdict{Reason: "never"}, nil
}

func TestEntriesThatKeepLookingHopefulDoNotStarveARequest(t *testing.T) {
	var f *fixture
	f = newFixture(t, restless{&f})
	f.report("a", 8)
	f.expect("Queued", queued(job("first", 100, 1)))
	f.expect("Queued", queued(job("second", 100, 1)))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := f.Reserve(ctx, job("small", 0, 1), on("a"))
	must(t, err)
}
