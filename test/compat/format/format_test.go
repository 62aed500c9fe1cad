// Package format_test runs this build and the latest release, which knows only format 1, on one store.
package format_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// putTarget reports target a. If needsFormat2, the report is too large for one key.
func putTarget(t *testing.T, b *harness.Berth, cpu int, needsFormat2 bool) {
	t.Helper()
	var noise strings.Builder
	for needsFormat2 && noise.Len() < 2<<20 {
		noise.WriteString(rand.Text())
	}
	got := b.Call(t, http.MethodPut, "/v1/targets/a", fmt.Sprintf(`{"allocatable": {"cpu": %d}, "provider": %q}`, cpu, &noise))
	if got.Status != http.StatusOK && got.Status != http.StatusCreated {
		t.Fatalf("the report got %.200s", got)
	}
}

func reserve(t *testing.T, b *harness.Berth, name string, ttlSeconds int) harness.Response {
	t.Helper()
	return b.Call(t, http.MethodPost, "/v1/reserve",
		fmt.Sprintf(`{"workload": {"name": %q, "requests": {"cpu": 1}}, "assignments": [{"target": "a"}], "ttlSeconds": %d}`, name, ttlSeconds))
}

func awaitReservations(t *testing.T, b *harness.Berth, want int) {
	t.Helper()
	harness.Eventually(t, func() error {
		list, err := openapi.NewClient(b.URL, http.DefaultClient).Reservations(t.Context(), openapi.ReservationFilter{}, openapi.Page{})
		if err == nil && len(list.Items) != want {
			err = fmt.Errorf("%d reservations, want %d", len(list.Items), want)
		}
		return err
	})
}

// wantRun runs a berth to its end.
func wantRun(t *testing.T, binary string, code int, output string, args ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, args...)
	got, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code || !strings.Contains(string(got), output) {
		t.Fatalf("berth %v: %v, want exit code %d and %q\n%s", args, err, code, output, got)
	}
}

const refusal = "format version 2, which is newer"

func TestTheReleaseStopsGrantingOnceTheFormatIsRaised(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	store := "--etcd-endpoints=" + harness.StartEtcd(t).URL
	old := harness.StartRelease(t, store) // first, so that it is elected
	current := harness.StartBerth(t, store)
	putTarget(t, current, 9, false)
	reserve(t, old, "by-old", 3600).Want(t, http.StatusOK)
	reserve(t, current, "by-current", 3600).Want(t, http.StatusOK)
	awaitReservations(t, old, 2)

	// By the report that the release has, there is room for seven more.
	putTarget(t, current, 3, true)
	reserve(t, old, "too-late", 3600).Want(t, http.StatusServiceUnavailable)
	harness.Eventually(t, func() error {
		if got := old.Call(t, http.MethodGet, "/readyz", nil); got.Status != http.StatusServiceUnavailable || !strings.Contains(old.Logs(), refusal) {
			return fmt.Errorf("the release is ready, or has not logged why not: %v", got)
		}
		return nil
	})
	wantRun(t, harness.ReleaseBinary(t), 1, refusal, "serve", "--listen=127.0.0.1:0", store)

	// The release is still running, and still has its lease. Holds expire all the same.
	reserve(t, current, "brief", 1).Want(t, http.StatusOK)
	awaitReservations(t, current, 2)

	putTarget(t, current, 9, false)
	reserve(t, old, "too-late", 3600).Want(t, http.StatusServiceUnavailable)
}

func TestGoingBackWorksUntilTheFormatIsRaised(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	release, current := harness.ReleaseBinary(t), harness.Binary(t)
	before, after := filepath.Join(t.TempDir(), "before"), filepath.Join(t.TempDir(), "after")
	b := harness.StartRelease(t)
	putTarget(t, b, 9, false)
	reserve(t, b, "by-old", 3600).Want(t, http.StatusOK)

	b.RestartAs(current)
	putTarget(t, b, 8, false)
	reserve(t, b, "by-current", 3600).Want(t, http.StatusOK)
	wantRun(t, current, 0, "", "backup", before, "--server", b.URL)
	b.RestartAs(release)
	awaitReservations(t, b, 2)

	b.RestartAs(current)
	putTarget(t, b, 8, true)
	wantRun(t, current, 0, "", "backup", after, "--server", b.URL)
	b.Stop()
	wantRun(t, release, 1, refusal, "serve", "--listen=127.0.0.1:0", "--data-dir", b.DataDir)
	wantRun(t, release, 1, refusal, "restore", after, "--data-dir", t.TempDir())

	// A restore keeps the backup's format.
	raised, unraised := t.TempDir(), t.TempDir()
	wantRun(t, current, 0, "restored 3 records", "restore", after, "--data-dir", raised)
	wantRun(t, release, 1, refusal, "serve", "--listen=127.0.0.1:0", "--data-dir", raised)
	wantRun(t, current, 0, "restored 3 records", "restore", before, "--data-dir", unraised)
	awaitReservations(t, harness.StartRelease(t, "--data-dir", unraised), 2)
	wantRun(t, release, 0, "restored 3 records", "restore", before, "--data-dir", t.TempDir())
}
