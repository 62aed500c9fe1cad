package karmada

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/feed"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/openapi"
)

const (
	onC1         = `"clusters": [{"name": "c1", "replicas": 12}]`
	failedApply  = `{"clusterName": "c1", "health": "Unknown", "appliedMessage": "Failed to apply all manifests"}`
	suspendedJob = `{"conditions": [{"type": "Suspended", "status": "True"}]}`
	completeJob  = `{"succeeded": 12, "conditions": [{"type": "Complete", "status": "True"}]}`
)

func reported(health, status string) string {
	return fmt.Sprintf(`{"clusterName": "c1", "applied": true, "health": %q, "status": %s}`, health, status)
}

// bindingWith returns a Divided binding of 12 replicas, with more fields of the spec, and the entries of its aggregated status.
func bindingWith(t *testing.T, kind string, version uint64, cpu int, spec, entries string) *binding {
	t.Helper()
	b, err := openapi.DecodeKubernetes[object.Binding](fmt.Appendf(nil, `{"kind": "ResourceBinding",
		"metadata": {"name": "web", "resourceVersion": "%d", "labels": {"propagationpolicy.karmada.io/permanent-id": "1", "berth.dev/min-replicas": "2"}},
		"spec": {"resource": {"kind": %q}, "replicas": 12, "replicaRequirements": {"resourceRequest": {"cpu": %d}},
			"placement": {"replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"}}, %s},
		"status": {"aggregatedStatus": [%s]}}`, version, kind, cpu, spec, entries))
	if err != nil {
		t.Fatal(err)
	}
	return bindingOf(b)
}

// kindStory is a story about one kind, in which every event has the next version.
type kindStory struct {
	*story
	kind    string
	version uint64
	cpu     int
}

func newKindStory(t *testing.T, kind string) *kindStory {
	t.Helper()
	s := &kindStory{story: newStory(t), kind: kind, version: 1, cpu: 1}
	s.put(onC1, "")
	return s
}

func (s *kindStory) put(spec, entries string) {
	s.t.Helper()
	s.version++
	b := bindingWith(s.t, s.kind, s.version, s.cpu, spec, entries)
	s.id = b.id()
	s.applyBindings(object.KindBinding, feed.Change[*binding]{Put: []*binding{b}})
}

// report puts an entry in the status, and then changes the summary, which has much that is someone else's.
func (s *kindStory) report(entry string) {
	s.t.Helper()
	s.put(onC1, entry)
	s.version++
	s.summary(s.version, 100+int(s.version))
}

func (s *kindStory) pass(d time.Duration) {
	s.usage["c1"][s.id].takeInTime(time.Now().Add(d), s.holdTTL)
}

// charged counts a binding's pods by how they are charged. Those that are staying run, and cannot be evicted.
type charged struct{ held, running, staying, leaving int64 }

func (s *kindStory) want(want charged) {
	s.t.Helper()
	var got charged
	if u := s.usage["c1"][s.id]; u != nil && u.pending() {
		got.held = u.wanted.cost().Sub(u.included.cost()).Get(fleet.CPU) / u.wanted[0].Cost.Get(fleet.CPU)
	}
	for _, r := range s.bySummary("c1").Running {
		switch {
		case r.Terminating:
			got.leaving += int64(r.Replicas)
		case r.NeverEvict:
			got.staying += int64(r.Replicas)
		default:
			got.running += int64(r.Replicas)
		}
	}
	if got != want {
		s.t.Fatalf("the pods are charged as %+v, want %+v", got, want)
	}
}

func TestWhatEachKindsStatusProves(t *testing.T) {
	for _, row := range []struct {
		kind, health, status string
		want                 charged
	}{
		{"Deployment", "Unhealthy", `{"generation": 1}`, charged{held: 12}},
		{"Deployment", "Unhealthy", `{"generation": 1, "observedGeneration": 1, "replicas": 12}`, charged{held: 12}},
		{"Deployment", "Unhealthy", `{"generation": 2, "observedGeneration": 1, "updatedReplicas": 12}`, charged{held: 12}},
		{"Deployment", "Unhealthy", `{"generation": 1, "observedGeneration": 1, "updatedReplicas": 5}`, charged{held: 7, running: 5}},
		{"Deployment", "Healthy", `{"generation": 1, "observedGeneration": 1}`, charged{held: 12}},
		{"StatefulSet", "Unhealthy", `{"generation": 1, "replicas": 12, "updatedReplicas": 12}`, charged{running: 12}},
		{"ReplicaSet", "Unhealthy", `{"replicas": 12}`, charged{running: 12}},
		{"Pod", "Unhealthy", `{"phase": "Pending"}`, charged{running: 12}},
		{"Pod", "Healthy", `{"phase": "Succeeded"}`, charged{}},
		{"Job", "Healthy", `{}`, charged{held: 12}},
		{"Job", "Healthy", suspendedJob, charged{held: 12}},
		{"Job", "Healthy", `{"active": 12}`, charged{running: 12}},
		{"Job", "Healthy", `{"active": 1, "succeeded": 11}`, charged{running: 1}},
		{"Job", "Healthy", `{"active": 12, "succeeded": 30}`, charged{running: 12}},
		{"Job", "Healthy", `{"active": 10, "succeeded": 30, "failed": 2}`, charged{held: 2, running: 10}},
		{"Job", "Healthy", completeJob, charged{}},
		{"PyTorchJob", "Healthy", `{"conditions": [{"type": "Created", "status": "True"}]}`, charged{held: 12}},
		{"PyTorchJob", "Healthy", `{"replicaStatuses": {"Master": {"active": 1}, "Worker": {"active": 11}}}`, charged{running: 12}},
		{"FlinkDeployment", "Healthy", `{"jobStatus": {"state": "SUSPENDED"}}`, charged{held: 12}},
		{"FlinkDeployment", "Healthy", `{"jobStatus": {"state": "RUNNING"}}`, charged{running: 12}},
		{"SparkApplication", "Healthy", `{"applicationState": {"state": "SUBMITTED"}}`, charged{held: 12}},
		{"RayJob", "Healthy", `{"jobStatus": "RUNNING", "jobDeploymentStatus": "Running"}`, charged{running: 12}},
		{"RayCluster", "Healthy", `{"state": "ready"}`, charged{running: 12}},
		{"Widget", "Healthy", `null`, charged{held: 12}},
		{"Widget", "Healthy", `{"replicas": 3}`, charged{held: 9, running: 3}},
	} {
		t.Run(row.kind+" "+row.status, func(t *testing.T) {
			s := newKindStory(t, row.kind)
			s.report(reported(row.health, row.status))
			s.want(row.want)
		})
	}
}

func TestAJobIsChargedWhatItStillNeeds(t *testing.T) {
	s := newKindStory(t, "Job")
	s.report(reported("Healthy", `{"active": 12}`))
	s.report(reported("Healthy", `{"active": 1, "succeeded": 11}`))
	s.want(charged{running: 1, leaving: 11})
	s.pass(summaryLag)
	s.want(charged{running: 1})
	s.report(failedApply)
	s.want(charged{running: 1})
	s.report(reported("Healthy", completeJob))
	s.report(failedApply)
	s.pass(summaryLag)
	s.want(charged{})
}

func TestASuspendedJobIsHeldUntilItRunsAgain(t *testing.T) {
	s := newKindStory(t, "Job")
	s.report(reported("Healthy", `{"active": 12}`))
	s.report(reported("Healthy", suspendedJob))
	s.want(charged{held: 12, leaving: 12})
	s.pass(2 * s.holdTTL)
	s.want(charged{held: 12})
	s.report(reported("Healthy", `{"active": 12, "conditions": [{"type": "Suspended", "status": "False"}]}`))
	s.want(charged{running: 12})
}

func TestTheHoldOfPodsThatCannotStartIsRenewed(t *testing.T) {
	for _, entry := range []string{failedApply, reported("Healthy", suspendedJob)} {
		s := newKindStory(t, "Job")
		s.report(entry)
		source, start := &Source{origins: &origins{}, watched: s.watchedState}, time.Now()
		first, _ := source.settledWriteOf(s.id, nil, start)
		hold := &fleet.Reservation{Workload: *first.Workload, Assignments: first.Assignments, ExpiresAt: first.ExpiresAt, Write: &fleet.Write{}}
		if _, differs := source.settledWriteOf(s.id, hold, start); differs {
			t.Errorf("a new hold is rewritten, with %s", entry)
		}
		s.pass(s.holdTTL / 2)
		if renewed, differs := source.settledWriteOf(s.id, hold, start.Add(s.holdTTL/2)); !differs || !renewed.ExpiresAt.After(hold.ExpiresAt) {
			t.Errorf("the hold is left to expire, with %s", entry)
		}
	}
}

func TestAResizeIsHeldUntilTheStatusCountsNewPods(t *testing.T) {
	for kind, tooEarly := range map[string][]string{
		"Deployment": {
			`{"generation": 1, "observedGeneration": 1, "updatedReplicas": 12, "readyReplicas": 11}`,
			`{"generation": 2, "observedGeneration": 1, "updatedReplicas": 12}`,
			`{"generation": 2, "observedGeneration": 2, "replicas": 12}`,
		},
		"StatefulSet": {`{"generation": 2, "replicas": 12, "updatedReplicas": 12}`, `{"generation": 2, "replicas": 12}`},
	} {
		t.Run(kind, func(t *testing.T) {
			s := newKindStory(t, kind)
			before := reported("Healthy", `{"generation": 1, "updatedReplicas": 12}`)
			s.report(before)
			s.cpu = 2
			s.report(before)
			s.report(failedApply)
			s.report(before)
			s.wantHeld(true)
			for _, status := range tooEarly {
				s.report(reported("Unhealthy", status))
				s.wantHeld(true)
			}
			s.report(reported("Unhealthy", `{"generation": 2, "updatedReplicas": 12}`))
			s.wantHeld(false)
		})
	}
}

func TestRemovedPodsAreLeavingOnlyOnceKarmadaDeletesThem(t *testing.T) {
	const task = `"gracefulEvictionTasks": [{"fromCluster": "c1", "replicas": 12, "purgeMode": %q}]`
	running := reported("Healthy", `{"updatedReplicas": 12}`)
	for spec, want := range map[string]charged{
		`"clusters": []`:                      {leaving: 12},
		`"preserveResourcesOnDeletion": true`: {},
		fmt.Sprintf(task, "Directly"):         {leaving: 12},
		fmt.Sprintf(task, "Gracefully"):       {staying: 12},
	} {
		s := newKindStory(t, "Deployment")
		s.report(running)
		s.put(spec, running)
		s.want(want)
	}

	// These pods are still held when the failover comes, so the summary may not have them.
	s := newKindStory(t, "Deployment")
	s.summary(3, 50)
	s.put(fmt.Sprintf(task, "Gracefully"), running)
	if used := s.bySummary("c1").Used.Get(fleet.CPU); used != 62_000 {
		t.Errorf("%dm CPU are used, want 50 CPU and the 12 that were held", used)
	}
	s.pass(leavingTimeout)
	s.want(charged{staying: 12})
	s.put(`"clusters": []`, "")
	s.want(charged{leaving: 12})
}

func TestOnlyBindingsThatFreeRoomAndComeBackAreVictims(t *testing.T) {
	type limits struct{ never, whole, shrinks bool }
	for _, row := range []struct {
		kind, spec, entries string
		want                limits
	}{
		{"Deployment", onC1, "", limits{shrinks: true}},
		{"Deployment", onC1, failedApply, limits{}},
		{"Deployment", `"preserveResourcesOnDeletion": true`, "", limits{never: true, shrinks: true}},
		{"Deployment", `"suspension": {"dispatching": true}`, "", limits{never: true, shrinks: true}},
		{"Deployment", `"requiredBy": [{"name": "other"}]`, "", limits{never: true, shrinks: true}},
		{"Job", onC1, "", limits{whole: true}},
		{"Job", onC1, reported("Healthy", completeJob), limits{never: true, whole: true}},
	} {
		w := bindingWith(t, row.kind, 1, 1, row.spec, row.entries).workload
		if got := (limits{w.NeverEvict, w.Gang != "", w.MinReplicas != nil}); got != row.want {
			t.Errorf("a %s with %s and status [%s] has %+v, want %+v", row.kind, row.spec, row.entries, got, row.want)
		}
	}
}

func TestADividedJobLosesAllItsClustersOrNone(t *testing.T) {
	job := bindingWith(t, "Job", 1, 1, `"clusters": [{"name": "c1", "replicas": 6}, {"name": "c2", "replicas": 6}]`, "")
	if got := job.limitEviction(fleet.Protection{Gang: "team"}).Gang; got != "team" {
		t.Errorf("its gang is %q, want the one that it declares", got)
	}
	patch, needed := job.shrunkFor(&fleet.Reservation{Victims: []fleet.Victim{{ID: job.id(), Fate: fleet.Evict, Target: "c1", Keep: 2}}})
	if !needed || len(*patch.clusters) > 0 {
		t.Errorf("it is left on %v", *patch.clusters)
	}
}

// A member's watch can show a resumed Job's pods before Karmada has its status. They end the hold only
// when the report is made again, and nothing else may change on that member for a long time.
func TestResumingAJobOutdatesTheReport(t *testing.T) {
	s := newKindStory(t, "Job")
	s.put(onC1, reported("Healthy", suspendedJob))
	clear(s.dirty)
	s.put(onC1, reported("Healthy", `{"active": 12}`))
	if !s.dirty.Has("c1") {
		t.Error("the report of c1 is not made again")
	}
}
