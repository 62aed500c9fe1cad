package engine

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/reservation"
)

// wantExplained checks that the explanation of a workload that waits has some text in it.
func (f *fixture) wantExplained(name string, parts ...string) {
	f.t.Helper()
	pending, err := f.Pending(f.t.Context(), []fleet.ID{jobID(name)})
	must(f.t, err)
	x, err := f.Explain(f.t.Context(), pending, 10)
	must(f.t, err)
	got := fmt.Sprintf("%s %q %q; %s", x.Outcome, x.WaitsFor, x.Notes, x.Preemption)
	for _, v := range x.Victims {
		got += "; evicts " + v.Name
	}
	for _, c := range x.Cycle.Candidates {
		shortfall := x.ShortfallOn(c.Target.Name())
		got += fmt.Sprintf("; %s lacks %s of %s", c.Target.Name(), shortfall.Missing, listHolders(shortfall.Holders))
	}
	for _, part := range parts {
		if !strings.Contains(got, part) {
			f.t.Errorf("%s is told %s; want %q in it", name, got, part)
		}
	}
}

func TestAReservationIsToldOfItsStrandedSlots(t *testing.T) {
	c := newSlotCluster(t, 2, 2, 2)
	c.hold(5, "a", "b")
	c.run("c", bystander("peer", 5, 2))
	if _, err := c.Pending(t.Context(), []fleet.ID{jobID("r")}); !errors.Is(err, ErrNotFound) {
		t.Errorf("a reservation that is whole gives %v, want that it does not wait", err)
	}

	c.cordon("a")
	c.wantExplained("r", "Unschedulable []", "it has 1 of its 2 slots", "1 slot on a cannot be used", "c lacks cpu=2 of test/peer (cpu=2)")

	c.remove("c", "peer")
	c.run("c", bystander("low", 0, 2))
	c.wantExplained("r", "Preempting []", "these victims make room", "evicts low")
	c.rest()
	c.wantExplained("r", "Preempting []", "it has 1 of its 2 slots", "waits for its victims to leave", "evicts low")
}

func TestAReservationIsToldWhoHasTakenItsSlots(t *testing.T) {
	for name, c := range map[string]struct {
		takenCPU int
		want     []string
	}{
		"a whole slot":    {2, []string{"Unschedulable []", "it has 1 of its 2 slots", "a lacks cpu=2 of test/urgent (cpu=2)"}},
		"a part of one":   {1, []string{"Unschedulable []", "preemption has taken cpu=1", "a lacks cpu=1 of test/urgent (cpu=1)"}},
		"all that it has": {4, []string{"Unschedulable []", "it has 0 of its 2 slots", "of test/urgent (cpu=4)"}},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := newSlotCluster(t, 4)
			cluster.hold(5, "a", "a")
			cluster.expect("Scheduled a -r", job("urgent", 50, c.takenCPU))
			cluster.wantExplained("r", c.want...)
		})
	}
}

func TestAReservationThatHasLostASlotMayPreemptForIt(t *testing.T) {
	c := newSlotCluster(t, 2, 2)
	c.hold(5, "a")
	c.run("b", bystander("low", 0, 2))
	c.expect("Scheduled a -r", job("urgent", 50, 2, "a"))
	c.wantExplained("r", "Preempting []", "evicts low")
}

func TestABookingIsToldWhatIsInItsWay(t *testing.T) {
	c := newSlotCluster(t, 2)
	c.run("a", bystander("endless", 9, 2))
	booking := slotsRequest("r", 0, 1, 2)
	booking.StartsAt = c.now.Add(time.Hour)
	c.expect("Scheduled a", booking)
	c.wantExplained("r", "Queued", "it is booked, and starts at 2030-01-01T01:00:00Z", "in the way of 1 slot", "test/endless on a")
}

// pendingObjects is a controller of which only the waiting objects are asked for.
type pendingObjects struct {
	Controller
	entries []*reservation.Entry
}

func (p pendingObjects) Waiting(*reservation.View) []*reservation.Entry { return p.entries }

func TestEveryAnswerGivesTheSamePlaceInTheQueue(t *testing.T) {
	f := newFixture(t)
	f.report("a", 1)
	f.expect("Queued", queued(job("high", 8, 2)))
	f.expect("Queued", queued(job("low", 2, 2)))
	var objects pendingObjects
	for name, priority := range map[string]int32{"first": 9, "between": 5, "last": 1} {
		objects.entries = append(objects.entries, &reservation.Entry{Workload: *job(name, priority, 2).Workload})
	}
	f.AttachController(objects)

	listed := f.Queue(f.Latest())
	if len(listed) != 5 {
		t.Fatalf("%d are listed, want 5", len(listed))
	}
	for i, item := range listed {
		x, err := f.Explain(t.Context(), Pending{Request: Request{Workload: &item.Workload}}, 1)
		must(t, err)
		if x.QueuePosition != i+1 {
			t.Errorf("%s is listed as number %d, and explained as number %d", item.Workload.Name, i+1, x.QueuePosition)
		}
		if item.IsObject {
			continue
		}
		polled, err := f.Await(t.Context(), item.Workload.ID, Preempting, nil)
		must(t, err)
		if want := fmt.Sprintf("it is number %d in the queue", i+1); polled.Reason != want {
			t.Errorf("a poll of %s says %q, want %q", item.Workload.Name, polled.Reason, want)
		}
	}
}

func TestAWorkloadIsToldIfItCanNeverFit(t *testing.T) {
	c := newBusyCluster(t)
	c.queue(gatherer("large", 3, batchNodeSize), gatherer("huge", 4, batchNodeSize))
	c.wantExplained("large", "Unschedulable [] [];")
	c.wantExplained("huge", "it would not fit even if its targets were empty")
}

func TestAClaimantIsToldWhenItsBookingStarts(t *testing.T) {
	c := newBusyCluster(t)
	booking := batchJob("later", 1, batchNodeSize, 0)
	booking.Advance, booking.StartsAt, booking.TTL, booking.Targets = true, c.now.Add(time.Hour), time.Hour, []string{"a"}
	c.submit(booking)
	claimant := gatherer("claimant", 1, batchNodeSize, "a")
	claimant.Workload.Claim = "later"
	c.queue(claimant)
	c.wantExplained("claimant", "it claims reservation test/later, which starts at", "of test/on-a (cpu=2)")
}

func TestAWorkloadIsToldOfRoomThatModelsHide(t *testing.T) {
	c := newBatchCluster(t)
	report := &fleet.Report{Allocatable: cpus(4), Models: []fleet.Model{{Nodes: 1, Free: cpus(2)}}}
	c.Observe(reservation.Observation{Reports: map[string]*fleet.Report{"member": report}})
	batch := batchJob("batch", 4, 1, 0)
	batch.Wait = true
	c.queue(batch)
	c.wantExplained("batch", `["member has enough free in total, but Karmada divides by its resource models, which round each node's room down"]`)
}
