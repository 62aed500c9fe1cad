package api_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

// begin returns once the handler reads a request's body, of which it has sent only the start.
func begin(c caller, request, start string) (finish func(rest string) received) {
	c.t.Helper()
	body, writer := io.Pipe()
	c.t.Cleanup(func() { _ = writer.Close() })
	c.transport = &http.Transport{ExpectContinueTimeout: harness.Patience, DisableKeepAlives: true}
	answers := make(chan received, 1)
	go func() {
		got, err := c.with("Expect", "100-continue").try(request, body)
		if err != nil {
			got.Body = []byte(err.Error())
		}
		answers <- got
	}()
	// The client reads one byte ahead, so the second write is the one that waits.
	for _, part := range []string{" ", start} {
		_, err := io.WriteString(writer, part)
		must(c.t, err)
	}
	return func(rest string) received {
		_, _ = io.WriteString(writer, rest) // the answer says how it went
		_ = writer.Close()
		return <-answers
	}
}

func wantRetry(t *testing.T, got received, status int, cause string) {
	t.Helper()
	if got.Status != status || got.Header.Get("Retry-After") == "" || !strings.Contains(string(got.Body), cause) {
		t.Errorf("got %v and %v, want %d, Retry-After and %q", got, got.Header, status, cause)
	}
}

func TestRequestsBeyondTheLimitAreToldToRetry(t *testing.T) {
	t.Parallel()
	c := plainCaller(t, start(t, "--max-requests", "1", "--read-timeout", "10m").Berth)
	var finishes []func(string) received
	// Each gets its place while the earlier groups are full.
	for _, group := range []struct {
		request string
		refusal int
	}{{"POST /v1/unreserve", 429}, {"POST /extender/prioritize", 429}, {"POST /admission/reserve", 503}} {
		finishes = append(finishes, begin(c, group.request, "{"))
		wantRetry(t, c.call(group.request, "{}"), group.refusal, "too many requests")
	}
	for _, probe := range []string{"/healthz", "/readyz", "/metrics"} {
		c.call("GET "+probe, "").Want(t, http.StatusOK)
	}
	c.call("GET /v1/queue/default/w", "").Want(t, http.StatusNotFound)
	finishes[0](`"name": "w"}`).Want(t, http.StatusOK)
	finishes[2](`"request": {"uid": "u"}}`).Want(t, http.StatusOK)
	c.await("GET /v1/targets", http.StatusOK)
}

func TestRecordLimitRefusesOnlyNewRecords(t *testing.T) {
	t.Parallel()
	c := plainCaller(t, start(t, "--record-limit", "1").Berth)
	const target = `{"allocatable": {"cpu": 9}}`
	reserve := func(name string) received {
		return c.call("POST /v1/reserve", `{"workload": {"name": "`+name+`", "requests": {"cpu": 1}}, "assignments": [{"target": "a"}]}`)
	}
	c.call("PUT /v1/targets/a", target).Want(t, http.StatusCreated)
	c.call("PUT /v1/targets/a", target).Want(t, http.StatusOK)
	wantRetry(t, c.call("PUT /v1/targets/b", target), http.StatusTooManyRequests, "the limit")
	reserve("first").Want(t, http.StatusOK)
	reserve("first").Want(t, http.StatusOK)
	wantRetry(t, reserve("second"), http.StatusTooManyRequests, "the limit")
	wantRetry(t, c.call("POST /v1/schedule", `{"workload": {"name": "second", "requests": {"cpu": 1}}}`), http.StatusTooManyRequests, "the limit")

	var review admissionv1.AdmissionReview
	c.call("POST /admission/reserve", `{"request": {"uid": "u", "kind": {"kind": "ResourceBinding"}, "object": {"metadata": {"namespace": "n", "name": "b"},
		"spec": {"replicas": 1, "replicaRequirements": {"resourceRequest": {"cpu": "1"}}, "clusters": [{"name": "a", "replicas": 1}]}}}}`).
		Want(t, http.StatusOK).Decode(t, &review)
	if r := review.Response; r.Allowed || r.Result.Code == http.StatusTooManyRequests || !strings.Contains(r.Result.Message, "the limit") {
		t.Errorf("got %v, want a denial that names the limit and is no 429", r)
	}
	c.call("POST /v1/unreserve", `{"name": "first"}`).Want(t, http.StatusOK)
	reserve("second").Want(t, http.StatusOK)
}

func TestSlowClientsAreCutButLongPollsAreNot(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, "--read-timeout", "2s")
	for protocol := 1; protocol <= 2; protocol++ {
		t.Run(fmt.Sprint("HTTP", protocol), func(t *testing.T) {
			c := g.as(t, tokenOf("admin"), nil)
			c.transport.ForceAttemptHTTP2 = protocol == 2
			name := fmt.Sprint("w", protocol)
			// On a busy machine any request can be too slow for so short a timeout.
			harness.Eventually(t, func() error {
				got, err := c.try("POST /v1/schedule", strings.NewReader(`{"workload": {"name": "`+name+`", "requests": {"cpu": 1}}, "wait": true}`))
				if err == nil && got.Status != http.StatusOK {
					err = errors.New(got.String())
				}
				return err
			})
			stalled, writer := io.Pipe()
			defer writer.Close()
			cut := make(chan received, 1)
			go func() {
				got, _ := c.try("POST /v1/schedule", struct {
					io.Reader
					io.Closer
				}{io.MultiReader(strings.NewReader("{"), stalled), stalled})
				cut <- got
			}()
			started := time.Now()
			poll := c.call("GET /v1/queue/default/"+name+"?waitSeconds=3", "")
			var decision openapi.Decision
			poll.Want(t, http.StatusOK).Decode(t, &decision)
			if waited := time.Since(started); poll.protocol != protocol || decision.Outcome != openapi.Queued || waited < 3*time.Second {
				t.Errorf("got %v over HTTP/%d after %v", poll, poll.protocol, waited)
			}
			if got := <-cut; !strings.Contains(string(got.Body), "timeout") {
				t.Errorf("a stalled body got %v", got)
			}
		})
	}
}

func TestASilentConnectionIsClosed(t *testing.T) {
	t.Parallel()
	b := harness.LaunchBerth(t, "--read-timeout", "100ms")
	connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", b.Address)
	must(t, err)
	defer connection.Close()
	must(t, connection.SetDeadline(time.Now().Add(harness.Patience)))
	_, err = io.ReadAll(connection)
	must(t, err)
}

func TestSIGTERMLeavesAReplicaUnreadyButServingForTheDelay(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), harness.Binary(t), "serve", "--listen", "127.0.0.1:0", "--data-dir", t.TempDir(), "--drain-delay", "10m")
	log, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	var entry struct{ Msg, Address string }
	for lines := json.NewDecoder(log); entry.Msg != "listening"; {
		must(t, lines.Decode(&entry))
	}
	c := plainCaller(t, &harness.Berth{URL: "http://" + entry.Address})
	c.transport.DisableKeepAlives = true
	c.await("GET /readyz", http.StatusOK)
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	c.await("GET /readyz", http.StatusServiceUnavailable)
	c.await("GET /healthz", http.StatusOK)
	c.call("PUT /v1/targets/a", "{}").Want(t, http.StatusCreated)
}

func TestSIGTERMLetsARequestUnderWayFinish(t *testing.T) {
	t.Parallel()
	s := start(t)
	finish := begin(plainCaller(t, s.Berth), "PUT /v1/targets/a", "{")
	answer := make(chan received, 1)
	go func() {
		for t.Context().Err() == nil && !strings.Contains(s.Logs(), "draining") {
			time.Sleep(5 * time.Millisecond)
		}
		answer <- finish(`"allocatable": {"cpu": 3}}`)
	}()
	s.Stop()
	(<-answer).Want(t, http.StatusCreated)
	s.Restart()
	wantEqual(t, "the stored report", s.free("a").String(), "cpu=3")
}
