package api_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/berth/berth/internal/smalldisk"
	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

func TestAFullDiskRefusesWritesLosesNothingAndRecovers(t *testing.T) {
	t.Parallel()
	disk := smalldisk.New(t, 256)
	s := start(t, "--data-dir", disk.Dir)
	s.put("a", openapi.Report{Allocatable: res("cpu=1000")})
	reserve := func(name string) harness.Response {
		got, err := harness.Do(t.Context(), http.MethodPost, s.URL+"/v1/reserve",
			fmt.Sprintf(`{"workload": {"name": %q, "requests": {"cpu": 1}}, "assignments": [{"target": "a"}], "ttlSeconds": 3600}`, name))
		if err != nil {
			t.Errorf("reserve %s: %v", name, err)
		}
		return got
	}
	wantRefusal := func(got harness.Response) {
		t.Helper()
		if got.Status != http.StatusServiceUnavailable || !strings.Contains(got.String(), "the disk is full") {
			t.Errorf("got %v, want a 503 that names the disk", got)
		}
	}
	granted := []string{"first"}
	reserve("first").Want(t, http.StatusOK)
	wantGranted := func() {
		t.Helper()
		var held []string
		for _, r := range s.reservations() {
			held = append(held, r.Name)
		}
		wantEqual(t, "the reservations", held, slices.Sorted(slices.Values(granted)))
	}

	// The disk fills during these grants. They are too few for etcd to take a snapshot.
	var caller sync.WaitGroup
	caller.Go(func() {
		for i := range 400 {
			name := fmt.Sprintf("w%03d", i)
			if got := reserve(name); got.Status != http.StatusOK {
				wantRefusal(got)
				return
			}
			granted = append(granted, name)
		}
	})
	disk.Fill(t)
	caller.Wait()

	for _, interrupt := range []func(){
		func() {},
		s.Restart,
		func() { s.Stop(); disk.Fill(t); s.Restart() },
	} {
		interrupt()
		disk.Fill(t)
		wantRefusal(reserve("refused"))
		wantRefusal(s.Call(t, http.MethodPost, "/v1/unreserve", `{"name": "first"}`))
		s.Call(t, http.MethodGet, "/readyz", nil).Want(t, http.StatusOK)
		s.Call(t, http.MethodGet, "/v1/backup", nil).Want(t, http.StatusOK)
		wantGranted()
	}

	disk.Free(t)
	reserve("last").Want(t, http.StatusOK)
	granted = append(granted, "last")
	s.Restart()
	wantGranted()
	for _, message := range []string{"refusing writes", "the disk has room again"} {
		if !strings.Contains(s.Logs(), message) {
			t.Errorf("the log lacks %q", message)
		}
	}
}
