package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/openapi"
)

const oneDisruption = `"budgets": [{"name": "pdb", "disruptionsAllowed": 1}]`

func startedAgo(age time.Duration) string {
	return fmt.Sprintf(`"startTime": %q`, time.Now().Add(-age).Format(time.RFC3339Nano))
}

func TestWhoIsAVictim(t *testing.T) {
	t.Parallel()
	type target struct {
		cpu     int
		members string
	}
	const covered, hour = `"budgets": ["pdb"]`, `"minRuntimeSeconds": 3600`
	tests := []struct {
		name           string
		targets        []target // a, b and so on
		workload, want string
	}{
		{
			"two of a lower priority before one of a higher",
			[]target{{4, running(job("s1", 0, 1), job("s2", 0, 1), job("large", 1, 2))}},
			urgent("p", 10, 2), "Preempting a=1 -s1@a -s2@a",
		},
		{
			"only the one that is needed",
			[]target{{10, running(job("w1", 0, 1), job("w2", 1, 2), job("w5", 2, 5), job("x2", 3, 2))}},
			urgent("p", 10, 5), "Preempting a=1 -w5@a",
		},
		{"nobody where there is room", []target{{4, running(job("low", 0, 2))}}, urgent("p", 10, 2), "Fits a=1"},
		{"not an equal priority", []target{{2, running(job("peer", 10, 2))}}, urgent("p", 10, 2), "Unschedulable"},
		{"not for the default policy", []target{{2, running(job("low", 0, 2))}}, job("p", 10, 2), "Unschedulable"},
		{"not for the policy Never", []target{{2, running(job("low", 0, 2))}}, job("p", 10, 2, `"preemptionPolicy": "Never"`), "Unschedulable"},
		{
			"one that requests nothing, for its pod slot",
			[]target{{2, `"nodes": [{"name": "n", "allocatable": {"cpu": 2, "pods": 1}}], ` + running(job("idle", 0, 0, `"node": "n"`))}},
			urgent("p", 10, 1), "Preempting a=1 -idle@a",
		},
		{"not a cluster-scoped one", []target{{2, running(job("low", 0, 2, `"namespace": "_"`))}}, urgent("p", 10, 2), "Unschedulable"},
		{
			"not where a rule rejects the target",
			[]target{{2, `"taints": [{"key": "k", "effect": "NoSchedule"}], ` + running(job("low", 0, 2))}, {2, running(job("mid", 5, 2))}},
			urgent("p", 10, 2), "Preempting b=1 -mid@b",
		},
		{"none if it is not enough", []target{{4, running(job("low", 0, 2), job("high", 20, 2))}}, urgent("p", 10, 3), "Unschedulable"},
		{
			"none where those that are leaving free enough",
			[]target{{4, running(job("low", 0, 2), job("going", 20, 2, `"terminating": true`))}},
			urgent("p", 10, 2), "Preempting a=1",
		},
		{
			"those that are leaving count first",
			[]target{{4, running(job("low", 0, 1), job("mid", 1, 1), job("going", 5, 2, `"terminating": true`))}},
			urgent("p", 10, 3), "Preempting a=1 -low@a",
		},
		{"not one that opts out", []target{{4, running(job("low", 0, 2, `"preemptible": false`), job("mid", 5, 2))}}, urgent("p", 10, 2), "Preempting a=1 -mid@a"},
		{
			"not within its minimum runtime",
			[]target{{4, running(job("new", 0, 2, hour, startedAgo(time.Minute)), job("old", 5, 2, hour, startedAgo(2*time.Hour)))}},
			urgent("p", 10, 2), "Preempting a=1 -old@a",
		},
		{
			"one replica of an elastic job",
			[]target{{11, running(job("job", 0, 1, `"replicas": 11, "minReplicas": 1`))}},
			urgent("p", 10, 1), "Preempting a=1 -job@a(1,leaving 10)",
		},
		{
			"a gang whole, on every target",
			[]target{{2, running(job("g1", 0, 2, `"gang": "g"`))}, {1, running(job("g2", 0, 1, `"gang": "g"`))}},
			urgent("p", 10, 2), "Preempting a=1 -g1@a -g2@b",
		},
		{
			"a lone workload before a gang",
			[]target{{4, running(job("g1", 0, 2, `"gang": "g"`), job("lone", 0, 2))}, {1, running(job("g2", 0, 1, `"gang": "g"`))}},
			urgent("p", 10, 2), "Preempting a=1 -lone@a",
		},
		{
			"no gang with a protected member",
			[]target{{2, running(job("g1", 0, 2, `"gang": "g"`))}, {1, running(job("g2", 20, 1, `"gang": "g"`))}},
			urgent("p", 10, 2), "Unschedulable",
		},
		{
			"not beyond a budget",
			[]target{{2, oneDisruption + ", " + running(job("v1", 0, 1, covered), job("v2", 0, 1, covered))}},
			urgent("p", 10, 2), "Unschedulable",
		},
		{
			"from the quota that is short",
			[]target{{10, `"quotas": [{"namespace": "default", "hard": {"cpu": 2}, "used": {"cpu": 2}}], ` +
				running(job("outside", 0, 2, `"namespace": "other"`), job("inside", 5, 2))}},
			urgent("p", 10, 2), "Preempting a=1 -inside@a",
		},
		{
			"on several targets if no one takes all",
			[]target{{2, running(job("v1", 0, 2))}, {2, running(job("v2", 0, 2))}},
			urgent("p", 10, 2, `"replicas": 2`), "Preempting a=1 b=1 -v1@a -v2@b",
		},
		{
			"on none unless all is then placed",
			[]target{{2, running(job("v1", 0, 2))}, {2, running(job("v2", 0, 2))}},
			urgent("p", 10, 2, `"replicas": 3`), "Unschedulable",
		},
		{
			"for the increase of a scale-up only",
			[]target{{4, running(job("p", 10, 1, `"replicas": 2`), job("v1", 0, 1), job("v2", 1, 1))}},
			urgent("p", 10, 1, `"replicas": 3`), "Preempting a=3 -v1@a",
		},
		{
			"for the increase of a resize only",
			[]target{{4, `"used": {"cpu": 4}, ` + running(job("v1", 0, 1), job("v2", 1, 1))}},
			urgent("p", 10, 3, `"assigned": [{"target": "a", "replicas": 1, "requests": {"cpu": 2}}]`), "Preempting a=1 -v1@a",
		},
	}
	s := start(t)
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			s := s
			s.t = t
			s.report("b", 0)
			for i, target := range test.targets {
				s.report(string(rune('a'+i)), target.cpu, target.members)
			}
			before := s.commits()
			s.expectOf("postfilter", test.want, test.workload, dryRun)
			s.expect(strings.Replace(test.want, "Fits", "Scheduled", 1), test.workload, dryRun, `"targets": ["a", "b"]`)
			wantEqual(t, "commits after dry runs", s.commits(), before)
			defer s.unreserve(named("p"), nil)
			s.expectOf("postfilter", test.want, test.workload)
			wantEqual(t, "a nomination is stored", len(s.reservations()) == 1, strings.HasPrefix(test.want, "Preempting"))
		})
	}
}

func TestServiceWideSwitches(t *testing.T) {
	t.Parallel()
	covered := oneDisruption + ", " + running(job("v", 0, 1, `"replicas": 2, "budgets": ["pdb"]`))
	for _, test := range []struct{ flag, report, want string }{
		{"--preemption=false", running(job("v", 0, 2)), "Unschedulable"},
		{"--min-runtime=1h", running(job("v", 0, 2, startedAgo(time.Minute))), "Unschedulable"},
		{"--violate-budgets", covered, "Preempting a=1 -v@a(overBudget)"},
	} {
		t.Run(test.flag, func(t *testing.T) {
			t.Parallel()
			s := start(t, test.flag)
			s.report("a", 2, test.report)
			s.expect(test.want, urgent("p", 10, 2))
		})
	}
}

func TestVictimThatIsMadeAgainWaits(t *testing.T) {
	t.Parallel()
	s, v1, v2, p := start(t), job("v1", 0, 2), job("v2", 0, 2), urgent("p", 10, 4)
	s.report("a", 4, running(v1, v2))
	s.expect("Preempting a=1 -v1@a -v2@a", p)
	s.report("a", 4, running(v2))
	s.expect("Unschedulable", v1)
	s.expect("Unschedulable", job("v1-again", 0, 2))
	s.expect("Preempting a=1 -v2@a", p)
	wantEqual(t, "victims", s.victims(), "v2@a<p")
	s.report("a", 4)
	s.expect("Scheduled a=1", p)
	wantEqual(t, "victims", s.victims(), "")
}

func TestClaimantsAreProtectedAtThePriorityOfTheirSlots(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.report("a", 4)
	s.expect("Scheduled a=2", job("team", 100, 2, `"replicas": 2`), `"advance": true`)
	s.report("a", 4, running(job("low", 0, 2, `"replicas": 2, "reservation": "team"`)))
	s.expect("Unschedulable", urgent("outsider", 50, 2))
}

func TestTwoPreemptorsCannotSpendOneAllowance(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.report("a", 2, oneDisruption, running(job("v1", 0, 2, `"budgets": ["pdb"]`)))
	s.report("b", 2, oneDisruption, running(job("v2", 0, 2, `"budgets": ["pdb"]`)))
	s.expect("Preempting a=1 -v1@a", urgent("p1", 10, 2))
	if d := s.expect("Unschedulable", urgent("p2", 10, 2)); !strings.Contains(d.Reason, "disruption budget") {
		t.Errorf("the reason is %q", d.Reason)
	}
	s.unreserve(named("p1"), nil)
	s.expect("Preempting a=1 -v1@a", urgent("p2", 10, 2))
}

func TestVictimsAreThoseOfAnIntegerProgram(t *testing.T) {
	t.Parallel()
	s, cases := start(t), 0
	for text := range readCases(t, "preemption/testdata/victims.jsonl.gz") {
		var c struct {
			Name             string
			Target, Workload json.RawMessage
			Optimal          map[string]int32
		}
		must(t, json.Unmarshal(text, &c))
		s.Call(t, http.MethodPut, "/v1/targets/"+c.Name, c.Target).Want(t, http.StatusCreated)
		d, got := s.decide("postfilter", string(c.Workload), dryRun, fmt.Sprintf(`"targets": [%q]`, c.Name)), map[string]int32{}
		for _, v := range d.Victims {
			got[strconv.Itoa(int(v.Priority))] += v.Replicas
		}
		wantEqual(t, c.Name+": outcome", d.Outcome, openapi.Preempting)
		wantEqual(t, c.Name+": victims by priority", got, c.Optimal)
		cases++
	}
	if cases == 0 {
		t.Fatal("the file has no cases")
	}
	t.Logf("%d cases", cases)
}
