package api_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

// reportCrowded reports a target of full nodes with 8 pods each. The search for victims there takes longer the more replicas need room.
func (s server) reportCrowded(target string, nodes int) {
	s.t.Helper()
	var listed, pods []string
	for n := range nodes {
		listed = append(listed, fmt.Sprintf(`{"name": "n%d", "allocatable": {"cpu": 15}}`, n))
		for p := range 8 {
			pods = append(pods, job(fmt.Sprintf("p%d-%d", n, p), (n+p)%5, 1+p%3, fmt.Sprintf(`"node": "n%d"`, n)))
		}
	}
	body := object(`"nodes": [`+strings.Join(listed, ", ")+`]`, []string{running(pods...)})
	s.Call(s.t, http.MethodPut, "/v1/targets/"+target, body).Want(s.t, http.StatusCreated)
}

// longSearches take turns on the cores, and so last for seconds even where one alone would not.
const longSearches = 8

// search starts dry runs that need many victims, and returns once all are under way.
func (s server) search(ctx context.Context) <-chan harness.Response {
	s.t.Helper()
	answered := make(chan harness.Response, longSearches)
	body := object(`"workload": `+urgent("huge", 10, 4, `"replicas": 1500`), []string{dryRun, `"targets": ["crowded"]`})
	for range longSearches {
		go func() {
			answer, _ := harness.Do(ctx, http.MethodPost, s.URL+"/v1/schedule", body)
			answered <- answer
		}()
	}
	s.waitSearches(longSearches)
	return answered
}

func (s server) checkSearches(want int) error {
	if metrics := string(s.Call(s.t, http.MethodGet, "/metrics", nil).Body); !strings.Contains(metrics, fmt.Sprintf("\nberth_searches %d\n", want)) {
		return fmt.Errorf("there are not %d searches", want)
	}
	return nil
}

func (s server) waitSearches(want int) {
	s.t.Helper()
	harness.Eventually(s.t, func() error { return s.checkSearches(want) })
}

func TestALongSearchHoldsUpNothingAndStopsWhenItIsNotWanted(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.reportCrowded("crowded", 1600)
	s.report("a", 2, running(job("v", 0, 1)))

	ctx, hangUp := context.WithCancel(t.Context())
	s.search(ctx)
	s.post("reserve", job("small", 10, 1), `"assignments": [{"target": "a"}]`).Want(t, http.StatusOK)
	s.expect("Preempting a=1 -v@a", urgent("p", 10, 1), `"targets": ["a"]`)
	must(t, s.checkSearches(longSearches))
	hangUp()
	s.waitSearches(0)

	answered := s.search(t.Context())
	s.Stop()
	if answer := <-answered; answer.Status != http.StatusServiceUnavailable || !strings.Contains(string(answer.Body), "shutting down") {
		t.Errorf("after SIGTERM the search was answered with %.200v", answer)
	}
}

func TestAPreemptionGetsThroughWhileAnotherReplicaKeepsGranting(t *testing.T) {
	t.Parallel()
	etcd := harness.StartEtcd(t)
	planning, granting := start(t, "--etcd-endpoints", etcd.URL), start(t, "--etcd-endpoints", etcd.URL)
	planning.reportCrowded("crowded", 100)
	granting.report("roomy", 1_000_000)

	answered := make(chan harness.Response, 1)
	go func() {
		body := object(`"workload": `+urgent("large", 10, 4, `"replicas": 24`), []string{`"targets": ["crowded"]`})
		answer, _ := harness.Do(t.Context(), http.MethodPost, planning.URL+"/v1/schedule", body)
		answered <- answer
	}()
	for i := 0; len(answered) == 0; i++ {
		granting.post("reserve", job(fmt.Sprint("w", i), 0, 1), `"assignments": [{"target": "roomy"}]`).Want(t, http.StatusOK)
	}
	var decision openapi.Decision
	(<-answered).Want(t, http.StatusOK).Decode(t, &decision)
	wantEqual(t, "outcome", decision.Outcome, openapi.Preempting)
}
