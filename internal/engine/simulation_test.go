package engine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/preemption"
	"github.com/berth/berth/reservation"
)

const targetCPU = 8

// world is a fleet whose workloads arrive, run, are evicted and depart, a second a
// tick. It runs the background passes itself, so that a seed gives one history.
type world struct {
	t       *testing.T
	rand    *rand.Rand
	now     time.Time
	engine  *Engine
	serve   waiting.Pass
	targets []string
	jobs    []*simJob
	// changed holds the targets whose report is out of date.
	changed map[string]bool

	evictions, displacements int
}

type simJob struct {
	fleet.Workload
	cpu, work int
	// on is where it runs, and stopping how many more ticks it takes to leave.
	on       []fleet.Assignment
	stopping int
	// owed is set from when someone was evicted for it until it runs.
	owed bool
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newWorld(t *testing.T, seed uint64) *world {
	t.Helper()
	ledger, err := reservation.Open(t.Context(), reservation.Config{DataDir: t.TempDir()})
	must(t, err)
	t.Cleanup(ledger.Close)
	profile, err := policy.NewProfile(policy.Member{Plugin: policy.Capacity()}, policy.Member{Plugin: preemption.New(preemption.Options{})})
	must(t, err)
	w := &world{
		t: t, rand: rand.New(rand.NewPCG(seed, 0)), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		targets: []string{"a", "b", "c"}, changed: map[string]bool{"a": true, "b": true, "c": true},
	}
	w.engine = New(Config{Ledger: ledger, Profiles: map[string]*policy.Profile{DefaultProfile: profile}, Now: func() time.Time { return w.now }})
	w.engine.leading.Store(true)
	w.serve = w.engine.newWaitingPass(0)
	w.report()
	return w
}

func (w *world) view() *reservation.View { return w.engine.ledger.Latest() }

func (w *world) cpu(n int) fleet.Resources {
	r, err := fleet.ParseResources(fmt.Sprint("cpu=", n))
	must(w.t, err)
	return r
}

func (w *world) arrive(name string) {
	j := &simJob{cpu: 1 + w.rand.IntN(4), work: 3 + w.rand.IntN(16)}
	j.Workload = fleet.Workload{
		ID: fleet.ID{Kind: "Job", Namespace: "sim", Name: name}, Priority: w.rand.Int32N(5), PreemptionPolicy: corev1.PreemptLowerPriority,
		Replicas: 1 + w.rand.Int32N(3), Components: []fleet.Component{{Replicas: 1, Requests: w.cpu(j.cpu)}},
	}
	j.Gang = name // its replicas stop together, on every target
	if w.rand.IntN(4) == 0 {
		j.PreemptionPolicy = corev1.PreemptNever
	}
	w.jobs = append(w.jobs, j)
	w.step(func() error {
		// A nomination outlasts slow victims only by being renewed.
		_, err := w.engine.Schedule(w.t.Context(), Request{Workload: &j.Workload, Wait: true, TTL: 4 * time.Second})
		return err
	})
}

// step lets berth decide, checks that no preemptor lost its room except to a higher priority, and acts on the result.
func (w *world) step(decide func() error) {
	before := w.view()
	must(w.t, decide())
	after := w.view()
	for _, j := range w.jobs {
		if j.on == nil && after.Reservation(j.ID) != nil {
			j.on, j.owed = after.Reservation(j.ID).Assignments, false
			w.touch(j)
		}
		if j.owed && after.Nomination(j.ID) == nil {
			if !w.displaced(j, before, after) {
				w.t.Fatalf("at %v, %s lost the room that was cleared for it\nbefore:%s\nafter:%s", w.now, j.Name, describe(before), describe(after))
			}
			j.owed = false
			w.displacements++
		}
	}
	for m := range after.Marks(fleet.ID{}) {
		if victim, by := w.job(m.ID), w.job(m.By.Workload.ID); m.Fate == fleet.Evict && Awaits(after.Snapshot, m.Victim) && victim.stopping == 0 {
			if victim.Priority >= by.Priority {
				w.t.Fatalf("%s at priority %d is evicted for %s at %d", victim.Name, victim.Priority, by.Name, by.Priority)
			}
			victim.stopping, by.owed = 1+w.rand.IntN(6), true
			w.evictions++
			w.touch(victim)
		}
	}
	w.report()
}

// displaced reports whether a higher priority has just been given room where a job was nominated.
func (w *world) displaced(j *simJob, before, after *reservation.View) bool {
	for r := range after.Reservations(fleet.ID{}) {
		isNew := r != before.Nomination(r.Workload.ID) && r != before.Reservation(r.Workload.ID)
		shares := slices.ContainsFunc(r.Assignments, func(a fleet.Assignment) bool { return before.Nomination(j.ID).On(a.Target) != nil })
		if isNew && shares && r.Workload.Priority > j.Priority {
			return true
		}
	}
	return false
}

func describe(view *reservation.View) string {
	var text strings.Builder
	for r := range view.Reservations(fleet.ID{}) {
		fmt.Fprintf(&text, "\n%s %s at priority %d, %v each, until %s:",
			r.State, r.Workload.Name, r.Workload.Priority, r.Workload.Components[0].Requests, r.ExpiresAt.Format(time.TimeOnly))
		for _, a := range r.Assignments {
			fmt.Fprintf(&text, " %s=%d", a.Target, a.Replicas)
		}
		for _, v := range r.Victims {
			remains, _ := view.Remains(&v)
			fmt.Fprintf(&text, " [%s %s@%s remains=%t]", v.Fate, v.Name, v.Target, remains)
		}
	}
	return text.String()
}

func (w *world) job(id fleet.ID) *simJob {
	return w.jobs[slices.IndexFunc(w.jobs, func(j *simJob) bool { return j.ID == id })]
}

func (w *world) touch(j *simJob) {
	for _, a := range j.on {
		w.changed[a.Target] = true
	}
}

func (w *world) report() {
	for _, target := range w.targets {
		if !w.changed[target] {
			continue
		}
		report, used := &fleet.Report{Allocatable: w.cpu(targetCPU)}, 0
		for _, j := range w.jobs {
			if a := (&fleet.Reservation{Assignments: j.on}).On(target); a != nil {
				used += j.cpu * int(a.Replicas)
				report.Running = append(report.Running, &fleet.Running{
					ID: j.ID, Priority: j.Priority, Replicas: a.Replicas, Requests: w.cpu(j.cpu), Terminating: j.stopping > 0, Protection: j.Protection,
				})
			}
		}
		if used > targetCPU {
			w.t.Fatalf("at %v, %s runs %d CPUs", w.now, target, used)
		}
		_, err := w.engine.PutTarget(w.t.Context(), target, report)
		must(w.t, err)
	}
	clear(w.changed)
}

// tick moves time on. An evicted job keeps the work that it has done.
func (w *world) tick() {
	w.now = w.now.Add(time.Second)
	for _, j := range w.jobs {
		switch {
		case j.stopping > 0:
			if j.stopping--; j.stopping == 0 {
				w.touch(j)
				j.on = nil
			}
		case j.on != nil:
			if j.work--; j.work == 0 {
				w.touch(j)
			}
		}
	}
	w.jobs = slices.DeleteFunc(w.jobs, func(j *simJob) bool { return j.work == 0 })
	w.report()
	w.step(func() error {
		_, queueErr := w.serve(w.t.Context(), w.view())
		_, sweepErr := w.engine.expire(w.t.Context(), w.view())
		return errors.Join(queueErr, sweepErr)
	})
}

func TestNoEvictionIsInVainAndEveryWorkloadFinishes(t *testing.T) {
	const arrivals = 250
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, seed)
			for arrived := 0; arrived < arrivals; w.tick() {
				if w.rand.IntN(5) < 2 {
					arrived++
					w.arrive(fmt.Sprint("j", arrived))
				}
			}
			for ticks := 0; len(w.jobs) > 0; ticks++ {
				if w.tick(); ticks > 2000 {
					t.Fatalf("%d jobs never finish, such as %+v", len(w.jobs), *w.jobs[0])
				}
			}
			t.Logf("%d evictions, %d preemptors displaced", w.evictions, w.displacements)
			// Too few would prove nothing, and a loop would make many for each arrival.
			if w.evictions < arrivals/10 || w.evictions > arrivals {
				t.Errorf("%d evictions for %d arrivals", w.evictions, arrivals)
			}
			if view := w.view(); len(view.Queue()) > 0 || view.ReservationCount() > 0 {
				t.Errorf("%d entries and %d reservations are left", len(view.Queue()), view.ReservationCount())
			}
		})
	}
}
