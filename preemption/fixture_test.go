package preemption_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/preemption"
)

var now = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func res(text string) fleet.Resources { return must(fleet.ParseResources(text)) }
func cpu(n int) fleet.Resources       { return res(fmt.Sprint("cpu=", n)) }
func id(name string) fleet.ID         { return fleet.ID{Kind: "Workload", Namespace: "ml", Name: name} }

func workload(name string, priority, replicas int32, requests fleet.Resources) *fleet.Workload {
	return &fleet.Workload{
		ID: id(name), Priority: priority, PreemptionPolicy: corev1.PreemptLowerPriority, Replicas: replicas,
		Components: []fleet.Component{{Replicas: 1, Requests: requests}},
	}
}

func pod(name string, priority int32, cpus int, changes ...func(*fleet.Running)) *fleet.Running {
	r := &fleet.Running{ID: id(name), Priority: priority, Replicas: 1, Requests: cpu(cpus), StartTime: now.Add(-time.Hour)}
	for _, change := range changes {
		change(r)
	}
	return r
}

func on(node string) func(*fleet.Running) { return func(r *fleet.Running) { r.Node = node } }
func terminating(r *fleet.Running)        { r.Terminating = true }

func elastic(replicas, least int32) func(*fleet.Running) {
	return func(r *fleet.Running) { r.Replicas, r.MinReplicas = replicas, &least }
}

func totals(cpus int, running ...*fleet.Running) *fleet.Report {
	return &fleet.Report{Allocatable: cpu(cpus), Running: running}
}

// nodes names them n0, n1 and so on.
func nodes(count, cpus int, running ...*fleet.Running) *fleet.Report {
	report := &fleet.Report{Running: running}
	for i := range count {
		report.Nodes = append(report.Nodes, fleet.Node{Name: fmt.Sprint("n", i), Allocatable: cpu(cpus)})
	}
	return report
}

type scene struct {
	*fleet.Snapshot
	tb       testing.TB
	options  preemption.Options
	eviction policy.Eviction
	// filters run besides capacity and quota.
	filters []policy.Plugin
}

// newScene names its targets a, b and so on.
func newScene(tb testing.TB, reports ...*fleet.Report) *scene {
	s := &scene{Snapshot: fleet.NewSnapshot(), tb: tb}
	for i, report := range reports {
		s.report(string(rune('a'+i)), report)
	}
	return s
}

func (s *scene) edit(change func(*fleet.Draft)) {
	draft := s.Edit()
	change(draft)
	s.Snapshot = draft.Snapshot()
}

func (s *scene) report(target string, r *fleet.Report) {
	s.edit(func(d *fleet.Draft) { d.SetReport(target, r) })
}

func (s *scene) profile() *policy.Profile {
	members := []policy.Member{{Plugin: policy.Capacity()}, {Plugin: policy.Quota()}, {Plugin: preemption.New(s.options)}}
	for _, filter := range s.filters {
		members = append(members, policy.Member{Plugin: filter})
	}
	return must(policy.NewProfile(members...))
}

func (s *scene) propose(w *fleet.Workload) policy.Proposal {
	profile := s.profile()
	cycle := policy.NewCycle(policy.Input{Snapshot: s.Snapshot, Workload: w, Targets: s.Targets(), Now: now, Eviction: s.eviction})
	must(profile.Place(cycle))
	return must(profile.PostFilter(cycle))
}

// nominate stores a proposal as the engine does.
func (s *scene) nominate(w *fleet.Workload, p policy.Proposal) {
	var marks []fleet.Victim
	for _, v := range p.Victims {
		if v.Fate == fleet.CancelNomination {
			s.edit(func(d *fleet.Draft) { d.DeleteNomination(v.ID) })
		} else {
			marks = append(marks, v)
		}
	}
	s.edit(func(d *fleet.Draft) { d.Put(s.Ask(w, false).Nominate(p.Assignments, marks, now, now.Add(time.Minute))) })
}

func (s *scene) check(w *fleet.Workload, assignments []fleet.Assignment) error {
	return s.Check(s.Ask(w, false).Reserve(assignments, now, now.Add(time.Minute)))
}

// want checks a proposal against a text such as "x y×2 z:Leaving → a", or "refused".
func (s *scene) want(w *fleet.Workload, want string) policy.Proposal {
	s.tb.Helper()
	p := s.propose(w)
	if got := describe(p); got != want {
		s.tb.Fatalf("%s: got %q (%s), want %q", w.Name, got, p.Refusal, want)
	}
	return p
}

func describe(p policy.Proposal) string {
	if p.Refusal != "" {
		return "refused"
	}
	var words []string
	for _, v := range p.Victims {
		word := v.Name
		if v.Replicas != 1 {
			word += fmt.Sprint("×", v.Replicas)
		}
		if v.Fate != fleet.Evict {
			word += ":" + string(v.Fate)
		}
		words = append(words, word)
	}
	slices.Sort(words)
	words = append(words, "→")
	for _, a := range p.Assignments {
		words = append(words, a.Target)
	}
	return strings.Join(words, " ")
}
