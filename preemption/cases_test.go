package preemption_test

import (
	"compress/gzip"
	"encoding/json"
	"maps"
	"os"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
)

func TestCasesSolvedByAnIntegerProgram(t *testing.T) {
	file := must(os.Open("testdata/victims.jsonl.gz"))
	defer func() { _ = file.Close() }()

	var cases, victims, addBack int32
	var slowest time.Duration
	var slowestName string
	for decoder := json.NewDecoder(must(gzip.NewReader(file))); decoder.More(); cases++ {
		var c struct {
			Name     string
			Target   fleet.Report
			Workload struct {
				Priority, Replicas int32
				Requests           fleet.Resources
			}
			Optimal, Greedy map[int32]int32
		}
		if err := decoder.Decode(&c); err != nil {
			t.Fatal(err)
		}
		s, started := newScene(t, &c.Target), time.Now()
		p := s.propose(workload("urgent", c.Workload.Priority, c.Workload.Replicas, c.Workload.Requests))
		if took := time.Since(started); took > slowest {
			slowest, slowestName = took, c.Name
		}
		got := map[int32]int32{}
		for _, v := range p.Victims {
			got[v.Priority] += v.Replicas
			victims += v.Replicas
		}
		if !maps.Equal(got, c.Optimal) {
			t.Errorf("%s: victims per priority are %v, want %v", c.Name, got, c.Optimal)
		}
		if !p.Optimal {
			t.Errorf("%s: the victims were not proved best", c.Name)
		}
		for _, n := range c.Greedy {
			addBack += n
		}
	}
	// README.md and docs/preemption.md quote these figures.
	if cases != 130 || victims != 832 || addBack != 1125 {
		t.Errorf("%d cases have %d victims, and %d by add-back; want 130, 832 and 1125", cases, victims, addBack)
	}
	t.Logf("%d cases, %d victims (add-back: %d); slowest %s in %s", cases, victims, addBack, slowestName, slowest)
}

func TestCasesOverManyNodes(t *testing.T) {
	file := must(os.Open("testdata/gangs.jsonl.gz"))
	defer func() { _ = file.Close() }()
	cases := 0
	for decoder := json.NewDecoder(must(gzip.NewReader(file))); decoder.More(); cases++ {
		var c struct {
			Name     string
			Targets  map[string]*fleet.Report
			Workload struct {
				Priority, Replicas int32
				Requests           fleet.Resources
				Placement          fleet.Placement
			}
			// Optimal is nil where no set will do.
			Optimal map[int32]int32
		}
		if err := decoder.Decode(&c); err != nil {
			t.Fatal(err)
		}
		t.Run(c.Name, func(t *testing.T) {
			s, w := newScene(t), workload("urgent", c.Workload.Priority, c.Workload.Replicas, c.Workload.Requests)
			w.Placement = c.Workload.Placement
			for name, report := range c.Targets {
				for _, r := range report.Running {
					r.Replicas = 1
				}
				s.report(name, report)
			}
			p, got := s.propose(w), map[int32]int32{}
			for _, v := range p.Victims {
				got[v.Priority] += v.Replicas
			}
			if (p.Refusal != "") != (c.Optimal == nil) || !maps.Equal(got, c.Optimal) || !p.Optimal {
				t.Errorf("victims per priority are %v (%q), proved: %t; want %v, proved", got, p.Refusal, p.Optimal, c.Optimal)
			}
		})
	}
	if cases != 60 {
		t.Errorf("there are %d cases, want 60", cases)
	}
}
