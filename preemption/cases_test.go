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
