package api_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/reservation"
	"github.com/berth/berth/test/internal/harness"
)

const reportParts = reservation.DefaultPrefix + "report-parts/"

// largeReport has 1,500 nodes of 32 CPU, each with 30 pods of 1 CPU. Their UIDs do not compress.
func largeReport() openapi.Report {
	var report openapi.Report
	for n := range 1500 {
		node := openapi.Node{Name: fmt.Sprint("node-", n), Allocatable: res("cpu=32,memory=128Gi")}
		report.Nodes = append(report.Nodes, node)
		for range 30 {
			uid := string(uuid.NewUUID())
			id := openapi.ID{Kind: "Pod", Namespace: "default", Name: "web-" + string(uuid.NewUUID())[:13], UID: uid}
			report.Running = append(report.Running, openapi.Running{ID: id, Node: node.Name, Requests: res("cpu=1,memory=1Gi")})
		}
	}
	return report
}

// hasPodsOf reports whether target a runs exactly the pods of a report.
func (s server) hasPodsOf(report openapi.Report) bool {
	s.t.Helper()
	var got *openapi.Target
	harness.Eventually(s.t, func() (err error) { got, err = s.api.Target(s.t.Context(), "a"); return err })
	uids := func(running []openapi.Running) (sorted []string) {
		for _, pod := range running {
			sorted = append(sorted, pod.UID)
		}
		slices.Sort(sorted)
		return sorted
	}
	return slices.Equal(uids(got.Running), uids(report.Running))
}

func awaitNoParts(t *testing.T, etcd *harness.Etcd) {
	t.Helper()
	harness.Eventually(t, func() error {
		parts, err := etcd.Client.Get(t.Context(), reportParts, clientv3.WithPrefix(), clientv3.WithCountOnly())
		if err == nil && parts.Count > 0 {
			err = fmt.Errorf("%d parts are left", parts.Count)
		}
		return err
	})
}

func TestALargeReportReachesReplicasAndBackups(t *testing.T) {
	t.Parallel()
	etcd, report := harness.StartEtcd(t), largeReport()
	a, b := start(t, "--etcd-endpoints", etcd.URL), start(t, "--etcd-endpoints", etcd.URL)
	a.put("a", report)
	wantEqual(t, "a grant on the other replica", b.schedule(openapi.ID{Name: "w"}, "cpu=2"), true)
	wantEqual(t, "a grant that fits no node", b.schedule(openapi.ID{Name: "wide"}, "cpu=3"), false)
	wantEqual(t, "the other replica has the report", b.hasPodsOf(report), true)

	file, dir := filepath.Join(t.TempDir(), "backup"), t.TempDir()
	wantExit(t, 0, "", "backup", file, "--server", b.URL)
	wantExit(t, 0, "restored 2 records", "restore", file, "--data-dir", dir)
	wantEqual(t, "the restored store has the report", start(t, "--data-dir", dir).hasPodsOf(report), true)

	b.Call(t, http.MethodDelete, "/v1/targets/a", nil).Want(t, http.StatusOK)
	awaitNoParts(t, etcd)
}

func TestAKillDuringALargeReportLeavesAWholeOneAndNoGarbage(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	etcd, old, next := harness.StartEtcd(t), largeReport(), largeReport()
	s := start(t, "--etcd-endpoints", etcd.URL)
	s.put("a", old)

	parts := etcd.Client.Watch(t.Context(), reportParts, clientv3.WithPrefix(), clientv3.WithCreatedNotify())
	<-parts
	ended := make(chan error, 1)
	go func() { _, err := s.api.PutTarget(t.Context(), "a", next); ended <- err }()
	select {
	case <-parts:
	case err := <-ended:
		must(t, err)
	}
	s.Restart()
	// The kill nearly always comes between the first part and the commit.
	if !s.hasPodsOf(old) && !s.hasPodsOf(next) {
		t.Error("the target has neither report")
	}
	s.put("a", openapi.Report{})
	awaitNoParts(t, etcd)
}

func TestALargeReportOnTheEmbeddedStoreSurvivesAKill(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	s, report := start(t), largeReport()
	s.put("a", report)
	s.Restart()
	wantEqual(t, "it has the report", s.hasPodsOf(report), true)
}
