package waiting

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth/berth/fleet"
)

// step changes the world, and then makes one pass. A file in testdata maps the name of each scenario to its steps.
type step struct {
	// After is how much time passes first.
	After metav1.Duration `json:"after"`
	// Targets replace reports, and null removes one.
	Targets map[string]*fleet.Report `json:"targets"`
	// Hold reserves room for workloads, on the first of their targets. Release ends holds and nominations.
	Hold    []actor  `json:"hold"`
	Release []string `json:"release"`
	// Wait adds waiters. One that waits already comes back from its scheduler.
	Wait  []actor  `json:"wait"`
	Leave []string `json:"leave"`

	// Tried lists the tries of the pass, in order, as in "a b(refused 1) c(on n1)". The last is a search of only some targets.
	Tried string `json:"tried"`
	// States lists the waiters afterwards, in order, as in "a=Woken b=Blocked".
	States string `json:"states"`
	// Next is when the pass asks for another, from now, or empty for never.
	Next string `json:"next"`
}

// actor is a workload. When it is tried it takes the first target with room for all of it.
type actor struct {
	Name     string   `json:"name"`
	Priority int32    `json:"priority"`
	CPU      int      `json:"cpu"`
	Replicas int32    `json:"replicas"`
	Targets  []string `json:"targets"`
	Preempts bool     `json:"preempts"`
	Claim    string   `json:"claim"`
	Advance  bool     `json:"advance"`
	Gang     string   `json:"gang"`
	// Searches says that it can search some targets alone. It finds no victims there either.
	Searches bool `json:"searches"`
	// GivesUp says that a try which finds nothing has not proved that there is nothing.
	GivesUp bool `json:"givesUp"`
	// Near is its affinity group. Spread gives it a rule that divides it over targets.
	Near   string `json:"near"`
	Spread bool   `json:"spread"`
	// Needs is a label that a target must have.
	Needs string `json:"needs"`
	// Selects is a node selector.
	Selects map[string]string `json:"selects"`
	// Helper is the CPU of a second pod in each replica.
	Helper int `json:"helper"`
	// Tolerates is the key of a node taint.
	Tolerates string `json:"tolerates"`
	// PausedBy names a hold that keeps it from being tried.
	PausedBy string          `json:"pausedBy"`
	Delay    metav1.Duration `json:"delay"`
	// Scheduled says that it is woken when it fits. Otherwise it is granted.
	Scheduled bool `json:"scheduled"`
	// Nominates names the target that it is nominated to when it does not fit.
	Nominates  string          `json:"nominates"`
	RetryAfter metav1.Duration `json:"retryAfter"`
	// Fails is "try" or "wake".
	Fails string `json:"fails"`
}

func idOf(name string) fleet.ID { return fleet.ID{Kind: "Job", Namespace: "test", Name: name} }

func (a actor) workload() *fleet.Workload {
	requests, err := fleet.ParseResources(fmt.Sprint("cpu=", cmp.Or(a.CPU, 1)))
	if err != nil {
		panic(err)
	}
	w := &fleet.Workload{
		ID: idOf(a.Name), Groups: fleet.Groups{Affinity: a.Near}, Priority: a.Priority, Replicas: cmp.Or(a.Replicas, 1), Claim: a.Claim,
		Components: []fleet.Component{{Replicas: 1, Requests: requests, NodeRules: fleet.NodeRules{NodeSelector: a.Selects}}},
	}
	w.Gang = a.Gang
	if a.Helper > 0 {
		w.Components = append(w.Components, actor{CPU: a.Helper}.workload().Components[0])
	}
	if a.Tolerates != "" {
		w.Components[0].Tolerations = []corev1.Toleration{{Key: a.Tolerates, Operator: corev1.TolerationOpExists}}
	}
	if a.Spread {
		w.Placement.SpreadConstraints = []fleet.SpreadConstraint{{SpreadByField: fleet.FieldZone}}
	}
	return w
}

type world struct {
	now      time.Time
	snapshot *fleet.Snapshot
	loop     Loop
	follower Follower[*Waiter]
	waiters  map[string]*Waiter
	since    map[string]time.Time
	tried    []string
}

func newWorld() *world {
	w := &world{
		now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), snapshot: fleet.NewSnapshot(),
		waiters: map[string]*Waiter{}, since: map[string]time.Time{},
	}
	w.loop = Loop{Now: func() time.Time { return w.now }, Latest: func() *fleet.Snapshot { return w.snapshot }, Log: zap.NewNop()}
	return w
}

func (w *world) edit(change func(*fleet.Draft)) {
	draft := w.snapshot.Edit()
	change(draft)
	w.snapshot = draft.Snapshot()
}

func (w *world) hold(a actor, on []fleet.Assignment) {
	workload := a.workload()
	w.edit(func(d *fleet.Draft) {
		d.DeleteNomination(workload.ID)
		d.Put(w.snapshot.Ask(workload, a.Advance).Reserve(on, w.now, time.Time{}))
	})
}

func (a actor) accepts(t *fleet.Target) bool {
	return (a.Needs == "" || t.Report().Labels[a.Needs] != "") && (a.Targets == nil || slices.Contains(a.Targets, t.Name()))
}

func (w *world) waiterOf(a actor) *Waiter {
	if w.since[a.Name].IsZero() {
		w.since[a.Name] = w.now.Add(time.Duration(len(w.since)))
	}
	waiter := &Waiter{
		Workload: a.workload(), Preempts: a.Preempts, Targets: a.Targets, Since: w.since[a.Name], NotBefore: w.now.Add(a.Delay.Duration), WakeTimeout: 2 * time.Second,
		Allows: func(_ *fleet.Snapshot, targets []*fleet.Target) bool { return slices.ContainsFunc(targets, a.accepts) },
		Paused: func(s *fleet.Snapshot) bool { return s.Reservation(idOf(a.PausedBy)) != nil },
		Try:    func(_ context.Context, attempt Attempt) (Result, error) { return w.try(a, attempt) },
	}
	if a.Searches {
		waiter.CannotFitOn = func(_ context.Context, snapshot *fleet.Snapshot, targets []*fleet.Target) (bool, time.Time) {
			return !w.hasRoomOn(a, snapshot, targets), time.Time{}
		}
	}
	return waiter
}

func (w *world) hasRoomOn(a actor, snapshot *fleet.Snapshot, targets []*fleet.Target) (hasRoom bool) {
	var names []string
	for _, t := range targets {
		names = append(names, t.Name())
		hasRoom = hasRoom || snapshot.Ask(a.workload(), false).Room(snapshot.Target(t.Name())).Total() > 0
	}
	w.tried = append(w.tried, fmt.Sprintf("%s(on %s)", a.Name, strings.Join(names, ",")))
	return hasRoom
}

func (a actor) failure(of string) error {
	if a.Fails == of {
		return errors.New("the API server is down")
	}
	return nil
}

func (w *world) try(a actor, attempt Attempt) (Result, error) {
	switch {
	case attempt.Unanswered:
		w.tried = append(w.tried, a.Name+"(unanswered)")
	case attempt.Refusals > 0:
		w.tried = append(w.tried, fmt.Sprintf("%s(refused %d)", a.Name, attempt.Refusals))
	default:
		w.tried = append(w.tried, a.Name)
	}
	workload := a.workload()
	ask := attempt.Snapshot.Ask(workload, false)
	for _, t := range attempt.Snapshot.Targets() {
		if a.Fails == "try" || !a.accepts(t) || ask.Room(t).Total() < workload.Replicas {
			continue
		}
		room := []fleet.Assignment{{Target: t.Name(), Replicas: workload.Replicas}}
		if a.Scheduled {
			return Result{State: Woken, Room: room, Wake: func(context.Context) error { return a.failure("wake") }}, nil
		}
		w.hold(a, room)
		delete(w.waiters, a.Name)
		return Result{State: Blocked}, nil
	}
	result := Result{State: Blocked, Proved: !a.GivesUp}
	if a.RetryAfter.Duration > 0 {
		result.RetryAt = w.now.Add(a.RetryAfter.Duration)
	}
	if attempt.Snapshot.Target(a.Nominates) != nil {
		result.State = Nominated
	}
	if result.State == Nominated && ask.Nomination() == nil {
		w.edit(func(d *fleet.Draft) {
			d.Put(ask.Nominate([]fleet.Assignment{{Target: a.Nominates, Replicas: workload.Replicas}}, nil, w.now, time.Time{}))
		})
	}
	return result, a.failure("try")
}

func (w *world) follow() {
	w.follower.Follow(&w.loop.List, slices.Collect(maps.Values(w.waiters)), w.now, func(waiter *Waiter) *Waiter { return waiter })
}

// run returns the step with what happened in the place of what should.
func (w *world) run(ctx context.Context, s step) step {
	w.now, w.tried = w.now.Add(s.After.Duration), nil
	w.edit(func(d *fleet.Draft) {
		for name, report := range s.Targets {
			d.SetReport(name, report)
		}
		for _, name := range s.Release {
			d.Delete(idOf(name))
			d.DeleteNomination(idOf(name))
		}
	})
	for _, a := range s.Hold {
		w.hold(a, []fleet.Assignment{{Target: a.Targets[0], Replicas: cmp.Or(a.Replicas, 1)}})
	}
	for _, a := range s.Wait {
		w.waiters[a.Name] = w.waiterOf(a)
	}
	for _, name := range s.Leave {
		delete(w.waiters, name)
	}
	w.follow()
	next := w.loop.Pass(ctx, w.snapshot)

	var states []string
	for _, status := range w.loop.inOrder {
		if w.waiters[status.Workload.Name] != nil {
			states = append(states, fmt.Sprintf("%s=%s", status.Workload.Name, status.state))
		}
	}
	s.Tried, s.States, s.Next = strings.Join(w.tried, " "), strings.Join(states, " "), ""
	if !next.IsZero() {
		s.Next = next.Sub(w.now).String()
	}
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestScenarios(t *testing.T) {
	files, err := os.ReadDir("testdata")
	must(t, err)
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join("testdata", file.Name()))
		must(t, err)
		text, err = yaml.YAMLToJSONStrict(text)
		must(t, err)
		var scenarios map[string][]step
		must(t, json.Unmarshal(text, &scenarios, json.RejectUnknownMembers(true)))
		for name, steps := range scenarios {
			t.Run(file.Name()+"/"+name, func(t *testing.T) {
				w := newWorld()
				for i, want := range steps {
					if got := w.run(t.Context(), want); got.Tried != want.Tried || got.States != want.States || got.Next != want.Next {
						t.Fatalf("step %d:\n got tried: %q, states: %q, next: %q\nwant tried: %q, states: %q, next: %q",
							i+1, got.Tried, got.States, got.Next, want.Tried, want.States, want.Next)
					}
				}
			})
		}
	}
}

func TestASlowTryHoldsUpNobodyAndEndsWithItsWaiter(t *testing.T) {
	w := newWorld()
	var stopped sync.WaitGroup
	stopped.Add(1)
	w.loop.MaxWaitForTry, w.loop.Notify = time.Second, stopped.Done
	slow := w.waiterOf(actor{Name: "slow", Priority: 9})
	slow.Try = func(ctx context.Context, _ Attempt) (Result, error) {
		<-ctx.Done()
		return Result{}, ctx.Err()
	}
	w.waiters["slow"] = slow
	room := map[string]*fleet.Report{"a": {Allocatable: actor{CPU: 4}.workload().Components[0].Requests}}

	if got := w.run(t.Context(), step{Targets: room, Wait: []actor{{Name: "quick"}}}); got.Tried != "quick" || got.States != "slow=Trying" {
		t.Fatalf("tried %q, and left %q", got.Tried, got.States)
	}
	w.run(t.Context(), step{Leave: []string{"slow"}})
	stopped.Wait()
	if w.run(t.Context(), step{}); len(w.loop.slow) > 0 {
		t.Error("the try is still listed")
	}
}
