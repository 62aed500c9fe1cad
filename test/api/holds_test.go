package api_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

const advance = `"advance": true`

// bulk returns tolerations that take 50 KB even when compressed.
func bulk() string {
	tolerations := make([]string, 1000)
	for i := range tolerations {
		tolerations[i] = fmt.Sprintf(`{"key": %q, "value": %q}`, rand.Text(), rand.Text()+rand.Text())
	}
	return `"placement": {"clusterTolerations": [` + strings.Join(tolerations, ",") + `]}`
}

// It runs alone, since compressing is slow under the race detector.
func TestMoreLargeHoldsThanATransactionTakes(t *testing.T) {
	harness.Long(t)
	const count = 32
	s, large := start(t), bulk()
	s.report("a", count+1)
	jobs := make([]string, count)
	for i := range jobs {
		jobs[i] = job(fmt.Sprint("w", i), 0, 1)
		s.expect("Scheduled a=1", job(fmt.Sprint("w", i), 0, 1, large))
	}
	s.expect("Scheduled a=1", job("brief", 0, 1), `"ttlSeconds": 1`)
	s.Call(t, http.MethodPut, "/v1/targets/a", object(`"allocatable": {"cpu": 33}`, []string{running(jobs...)})).Want(t, http.StatusOK)
	s.lapses("brief")
	harness.Eventually(t, func() error {
		if i := slices.IndexFunc(s.reservations(), func(r openapi.Reservation) bool { return !r.Landed }); i >= 0 {
			return fmt.Errorf("hold %d has not landed", i)
		}
		return nil
	})
	wantEqual(t, "landed", len(s.reservations()), count)

	// A slow machine may not queue every victim within one request, and a repeat goes on from there.
	harness.Eventually(t, func() error {
		if got := s.post("schedule", urgent("p", 10, count+1)); got.Status == http.StatusServiceUnavailable {
			return errors.New(got.String())
		}
		return nil
	})
	wantEqual(t, "victims", len(s.decide("schedule", urgent("p", 10, count+1)).Victims), count)
	wantEqual(t, "queued", len(s.queue()), count)
}

func TestAdvanceAndOrdinaryDoNotReplaceEachOther(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.report("a", 4, running(job("v", 0, 2)))
	s.expect("Scheduled a=1", job("slots", 10, 1), advance)
	s.expect("Scheduled a=1", job("plain", 10, 1))
	s.expect("Preempting a=1 -v@a", urgent("nominated-slots", 10, 2), advance)
	s.expect("Queued", job("queued-slots", 10, 9), advance, wait)
	before := s.commits()
	for _, name := range []string{"slots", "nominated-slots", "queued-slots"} {
		s.post("schedule", job(name, 10, 0)).Want(t, http.StatusConflict)
		s.post("postfilter", urgent(name, 20, 2)).Want(t, http.StatusConflict)
		s.post("reserve", job(name, 10, 0), `"assignments": [{"target": "a"}]`).Want(t, http.StatusConflict)
	}
	s.post("schedule", job("plain", 10, 1), advance).Want(t, http.StatusConflict)
	wantEqual(t, "commits", s.commits(), before)
}

func TestClaimantUsesTheSlotsWhileItCan(t *testing.T) {
	t.Parallel()
	s, claimant := start(t), job("claimant", 0, 1, `"replicas": 4, "reservation": "team"`)
	s.report("a", 2)
	s.report("b", 2)
	s.expect("Scheduled a=2 b=2", job("team", 0, 1, `"replicas": 4`), advance)
	s.report("a", 100)
	s.report("roomy", 1000)
	s.expect("Scheduled a=2 b=2", claimant, dryRun)

	const tainted = `"taints": [{"key": "k", "effect": "NoSchedule"}]`
	s.report("a", 100, tainted)
	s.report("b", 2, tainted)
	s.expect("Scheduled roomy=4", claimant)
}

func TestLoadKeepsAReportThatWasPushedSince(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "fleet.yaml")
	must(t, os.WriteFile(file, []byte("name: a\nallocatable: {cpu: 4}\n"), 0o600))
	s := start(t, "--load", file)
	s.report("a", 4, running(job("w", 0, 3)))
	s.Restart()
	wantEqual(t, "free", s.free("a").String(), res("cpu=1").String())
}
