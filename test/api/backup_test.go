package api_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/reservation"
	"github.com/berth/berth/test/internal/harness"
)

// listings returns everything that the API lists.
func (s server) listings() (all []string) {
	s.t.Helper()
	for _, path := range []string{"/v1/targets", "/v1/targets/a", "/v1/reservations", "/v1/victims", "/v1/queue"} {
		all = append(all, s.Call(s.t, http.MethodGet, path, nil).Want(s.t, http.StatusOK).String())
	}
	return all
}

func TestABackupRestoresIntoEitherStore(t *testing.T) {
	t.Parallel()
	s := start(t)
	c := plainCaller(t, s.Berth)
	c.call("PUT /v1/targets/a", `{"allocatable": {"cpu": 4}, "running": [{"name": "low", "replicas": 1, "requests": {"cpu": 2}}]}`).Want(t, http.StatusCreated)
	for _, step := range []struct {
		want openapi.Outcome
		body string
	}{
		{openapi.Scheduled, `"workload": {"name": "held", "priority": 9, "requests": {"cpu": 1}}`},
		{openapi.Preempting, `"workload": {"name": "urgent", "priority": 9, "preemptionPolicy": "PreemptLowerPriority", "requests": {"cpu": 3}}`},
		{openapi.Queued, `"workload": {"name": "huge", "requests": {"cpu": 99}}, "wait": true`},
	} {
		var decision openapi.Decision
		c.call("POST /v1/schedule", `{"ttlSeconds": 3600, `+step.body+"}").Decode(t, &decision)
		wantEqual(t, "the outcome", decision.Outcome, step.want)
	}
	want, file := s.listings(), filepath.Join(t.TempDir(), "backup")
	for _, store := range []string{"--data-dir=" + t.TempDir(), "--etcd-endpoints=" + harness.StartEtcd(t).URL, "--data-dir=" + t.TempDir()} {
		wantExit(t, 0, "", "backup", file, "--server", s.URL)
		s.Kill()
		wantExit(t, 0, "restored 4 records", "restore", file, store)
		wantExit(t, 1, "it holds 4 records", "restore", harness.RepoPath(t, formatOne+"backup.gz"), store)
		s = start(t, store)
		wantEqual(t, "the listings from "+store, s.listings(), want)
	}
	wantEqual(t, "a grant of promised room", s.schedule(openapi.ID{Name: "late"}, "cpu=1"), false)
}

const formatOne = "reservation/testdata/format1/"

func loadFormatOne(t *testing.T, client *clientv3.Client) {
	t.Helper()
	text, err := os.ReadFile(harness.RepoPath(t, formatOne+"store.txt"))
	must(t, err)
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if packed, is := strings.CutPrefix(value, "base64:"); is {
			raw, err := base64.StdEncoding.DecodeString(packed)
			must(t, err)
			value = string(raw)
		}
		if key != "#" {
			_, err = client.Put(t.Context(), reservation.DefaultPrefix+key, value)
			must(t, err)
		}
	}
}

func TestFormatOneStillOpens(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*testing.T) (flag string){
		"etcd": func(t *testing.T) string {
			etcd := harness.StartEtcd(t)
			loadFormatOne(t, etcd.Client)
			return "--etcd-endpoints=" + etcd.URL
		},
		"embedded": func(t *testing.T) string {
			s := start(t)
			s.Stop()
			withStore(t, s.DataDir, func(client *clientv3.Client) { loadFormatOne(t, client) })
			return "--data-dir=" + s.DataDir
		},
		"backup": func(t *testing.T) string {
			store := "--data-dir=" + t.TempDir()
			wantExit(t, 0, "restored 12 records", "restore", harness.RepoPath(t, formatOne+"backup.gz"), store)
			return store
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, prepare(t))
			var got []string
			for _, target := range []string{"east", "north"} {
				got = append(got, fmt.Sprint(target, " has ", s.free(target)))
			}
			for _, r := range s.reservations() {
				got = append(got, fmt.Sprint(r.Name, " is ", r.State, " on ", r.Assignments[0].Target, "×", r.Assignments[0].Replicas))
			}
			// The stored victim has yet to be queued again, and is listed only once the leader has seen to that.
			harness.Eventually(t, func() error {
				victims, err := s.api.Victims(t.Context(), openapi.VictimFilter{}, openapi.Page{})
				must(t, err)
				if len(victims.Items) == 0 {
					return errors.New("no victim is listed")
				}
				for _, v := range victims.Items {
					got = append(got, v.Name+" yields to "+v.Preemptor.Name)
				}
				return nil
			})
			queue, err := s.api.Queue(t.Context(), openapi.Page{})
			must(t, err)
			for _, e := range queue.Items {
				got = append(got, e.Name+" waits")
			}
			wantEqual(t, "the state", got, []string{
				"east has cpu=7", // 16, less 4 used, 1 binding, 2 held beyond their base, and 2 slots
				"north has cpu=5",
				"binding is Held on east×1", "held one is Held on east×3", "landed is Held on east×1", "rich is Confirmed on west×1",
				"slots is Held on east×2", "urgent is Nominated on south×1",
				"low yields to urgent", "huge waits",
			})
			wantEqual(t, "grants", len(rush(14, s)), 12)
		})
	}
}

// restoredFromBackup kills a server, and returns a new one on its backup, which must list the same.
func restoredFromBackup(t *testing.T, s server, records int) server {
	t.Helper()
	want, file, store := s.listings(), filepath.Join(t.TempDir(), "backup"), "--data-dir="+t.TempDir()
	wantExit(t, 0, "", "backup", file, "--server", s.URL)
	s.Kill()
	wantExit(t, 0, fmt.Sprintf("restored %d records", records), "restore", file, store)
	s = start(t, store)
	wantEqual(t, "the listings", s.listings(), want)
	return s
}
