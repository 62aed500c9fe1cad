package cli_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth/berth/openapi"
)

func (term terminal) reservations() []openapi.Reservation {
	term.t.Helper()
	var list openapi.List[openapi.Reservation]
	term.Call(term.t, http.MethodGet, "/v1/reservations", nil).Want(term.t, http.StatusOK).Decode(term.t, &list)
	return list.Items
}

func savedFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "saved.yaml")
	noError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestReserveHoldsRoomForItsTTL(t *testing.T) {
	t.Parallel()
	term := openTerminal(t)
	const line = "reserve train -n ml --replicas 2 --requests nvidia.com/gpu=8 --requests cpu=1 --priority 7"
	wantMention(t, term.berth(0, line+" --dry-run").stdout, "would be reserved: 2 on gpu-east")
	wantSame(t, len(term.reservations()), 0)

	before := time.Now()
	term.berth(0, line+" --ttl 2h")
	held := term.reservations()[0]
	if start := held.ExpiresAt.Add(-2 * time.Hour); start.Before(before.Add(-time.Second)) || start.After(time.Now().Add(time.Second)) {
		t.Errorf("a hold from %v ends at %v", before, held.ExpiresAt)
	}
	wantSame(t, held, openapi.Reservation{
		ID: openapi.ID{Kind: "Workload", Namespace: "ml", Name: "train"}, State: "Held", Priority: 7, Advance: true,
		Assignments: []openapi.Holding{{Target: "gpu-east", Replicas: 2}}, CreatedAt: held.CreatedAt, ExpiresAt: held.ExpiresAt,
		Slots: &openapi.Slots{Size: 2, Idle: 2}, Requests: held.Requests,
	})
	wantSame(t, held.Requests.String(), "cpu=1,nvidia.com/gpu=8")
	wantMention(t, term.berth(0, line+" --ttl 2h").stdout, "not renewed")
	term.berth(0, line+" --ttl 720h")
	if renewed := term.reservations()[0]; renewed.ExpiresAt.Sub(held.ExpiresAt) < 717*time.Hour {
		t.Errorf("another --ttl moved the end from %v to %v", held.ExpiresAt, renewed.ExpiresAt)
	}

	const more = "reserve more --requests nvidia.com/gpu=8"
	wantSame(t, fromJSON[openapi.Decision](t, term.berth(3, more+" -o json").stdout).Outcome, openapi.Unschedulable)
	term.berth(0, "release train -n ml")
	term.berth(3, more+" --target cpu-west")
	term.berth(0, more)
}

func TestReserveReadsAWorkloadFromAFile(t *testing.T) {
	t.Parallel()
	term := openTerminal(t)
	file := savedFile(t, "\ufeffkind: Workload\r\nnamespace: ml\r\nname: train\r\nreplicas: 2\r\nrequests: {nvidia.com/gpu: 4}\r\n")
	wantMention(t, term.berth(0, "reserve -f "+file).stdout, "ml/train reserved: 2 on gpu-east")
	wantMention(t, term.berth(0, "reserve other --replicas 1 -f "+file).stdout, "ml/other reserved: 1 on gpu-east")
	wantMention(t, term.berth(2, "reserve -n batch -f "+file).stderr, `the file says "ml"`)
	for content, want := range map[string]string{
		"name: a\nrequests:\n  cpu: 1,5\n":                 ":3: requests.cpu",
		"name: a\nreplicas: 2\ncomponents: [{name: b}]\n":  ":2: replicas: cannot stand beside components",
		"kind: Deployment\nmetadata: {name: a}\n":          ":1: spec.template.spec.containers: is required",
		"name: a\nrequests: {cpu: 1}\n---\nname: second\n": " has 2 objects",
	} {
		file := savedFile(t, content)
		wantMention(t, term.berth(1, "reserve -f "+file).stderr, file+want)
	}
	wantSame(t, len(term.reservations()), 2)
	wantMention(t, term.berth(0, "reserve plain --requests cpu=1 --filename=").stdout, "default/plain reserved")
}

func TestReserveWarnsOfMemoryInThousandths(t *testing.T) {
	t.Parallel()
	term := openTerminal(t)
	wantMention(t, term.berth(0, "reserve a --requests memory=100m").stderr, "warning: each pod gets only 1 B of memory")
	wantSame(t, term.berth(0, "reserve b --requests cpu=100m,memory=100Mi").stderr, "")
}

func TestANominationIsNotYetAReservation(t *testing.T) {
	t.Parallel()
	term := openTerminal(t)
	term.post("/v1/schedule", `{"workload": {"name": "low", "replicas": 2, "requests": {"nvidia.com/gpu": 8}}}`)
	line := "reserve -f " + savedFile(t, "{name: high, priority: 9, preemptionPolicy: PreemptLowerPriority, requests: {nvidia.com/gpu: 8}}")
	wantMention(t, term.berth(3, line).stderr, "default/low", "nominated", "grants it by itself", "reports are pushed, repeat the command")
	term.berth(0, "release low")
	wantMention(t, term.berth(0, line).stdout, "reserved: 1 on gpu-east")
}

func TestReleaseEndsOnlyWhatIsNamed(t *testing.T) {
	t.Parallel()
	term := contested(t)
	wantMention(t, term.berth(0, "release later -n batch").stdout, "withdrawn")
	term.berth(4, "get queue later -n batch")
	term.berth(4, "release low")

	wantMention(t, term.berth(0, "release low -n batch").stdout, "released")
	wantMention(t, term.berth(0, "release low -n batch").stdout, "withdrawn")
	term.berth(0, "release high -n ml")
	wantSame(t, len(term.reservations()), 0)

	term.post("/v1/schedule", `{"workload": {"kind": "Job", "name": "twin", "uid": "1", "requests": {"cpu": 1}}}`)
	term.post("/v1/schedule", `{"workload": {"kind": "Pod", "name": "twin", "requests": {"cpu": 1}}}`)
	wantMention(t, term.berth(2, "release twin").stderr, "--kind", "Job, Pod")
	term.berth(0, "release twin --kind Pod")
	wantSame(t, term.reservations()[0].Kind, "Job")
	term.berth(0, "release twin")
	wantSame(t, len(term.reservations()), 0)
}
