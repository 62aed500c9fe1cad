package api_test

import (
	"fmt"
	"net/http"
	"net/http/httptrace"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/openapi"
)

func TestQueueServesByPriorityThenAgeAcrossARestart(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.report("a", 0)
	for _, w := range []string{job("older", 0, 2), job("newer", 0, 2), job("high", 5, 2), job("huge", 9, 100), job("older", 0, 2)} {
		s.expect("Queued", w, wait)
	}
	s.expect("Queued", job("dry", 0, 2), wait, dryRun)
	s.Restart()
	s.wantQueue("huge high older newer")
	paged := everyPage(t, func(page openapi.Page) (*openapi.List[openapi.QueueEntry], error) {
		return s.api.Queue(t.Context(), page)
	})
	wantEqual(t, "pages", paged, s.queue())
	wantEqual(t, "the last position", paged[3].Position, 4)

	for i, step := range []struct{ served, left string }{{"high", "huge older newer"}, {"older", "huge newer"}, {"newer", "huge"}} {
		s.report("a", 2*(i+1))
		s.reaches(step.served, "Scheduled a=1")
		s.wantQueue(step.left)
	}
}

func TestNewcomerDoesNotOvertakeTheQueue(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.report("a", 4, running(job("v", 0, 2)))
	s.expect("Scheduled a=1", job("w0", 5, 2))
	// The queue rests between passes, so in most rounds the newcomer is the first to see the room.
	for i := range 20 {
		next := fmt.Sprint("w", i+1)
		s.expect("Queued", job(next, 5, 2), wait)
		s.unreserve(named(fmt.Sprint("w", i)), nil)
		s.expect("Unschedulable", []string{job("newcomer", 5, 2), urgent("newcomer", 5, 4)}[i%2])
		s.reaches(next, "Scheduled a=1")
	}
	s.unreserve(named("w20"), nil)
	s.expect("Queued", job("huge", 9, 100), wait)
	s.expect("Scheduled a=1", job("newcomer", 5, 2))
}

func TestQueueLimitAndWithdrawal(t *testing.T) {
	t.Parallel()
	s := start(t, "--queue-limit=2")
	s.report("a", 4, running(job("v1", 0, 2), job("v2", 1, 2)))
	s.expect("Queued", job("w", 0, 2), wait)
	s.expect("Preempting a=1 -v1@a", urgent("p", 10, 2), wait)
	s.expect("Queued", job("w", 0, 2), wait)
	refused := s.post("schedule", urgent("third", 10, 2), wait).Want(t, http.StatusTooManyRequests)
	wantEqual(t, "Retry-After", refused.Header.Get("Retry-After"), "1")
	wantEqual(t, "victims", s.victims(), "v1@a<p")

	must(t, s.api.Withdraw(t.Context(), named("p")))
	wantEqual(t, "a second withdrawal", s.status(s.api.Withdraw(t.Context(), named("p"))), http.StatusNotFound)
	wantEqual(t, "victims", s.victims(), "")
	s.expect("Queued", job("third", 0, 2), wait)
	s.unreserve(named("w"), nil)
	s.wantQueue("third")
}

// poll starts a long poll, and returns once the server has accepted its connection.
func (s server) poll(name string, while openapi.Outcome) <-chan string {
	s.t.Helper()
	sent, answer := make(chan struct{}), make(chan string, 1)
	ctx := httptrace.WithClientTrace(s.t.Context(), &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { close(sent) }})
	client := openapi.NewClient(s.URL, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}})
	go func() {
		if d, err := client.Await(ctx, named(name), openapi.Poll{WaitSeconds: 60, While: while}); err != nil {
			answer <- err.Error()
		} else {
			answer <- line(d)
		}
	}()
	<-sent
	// A shorter poll that ends later shows that the first has had its time to begin.
	d, err := client.Await(s.t.Context(), named(name), openapi.Poll{WaitSeconds: 1, While: while})
	must(s.t, err)
	wantEqual(s.t, "the outcome when time runs out", d.Outcome, while)
	return answer
}

func TestLongPollFollowsAWorkloadToItsGrant(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.report("a", 2, running(job("v", 0, 2, `"preemptible": false`)))
	s.expect("Queued", urgent("p", 10, 2), wait)
	before := s.commits()
	answer := s.poll("p", openapi.Queued)
	wantEqual(t, "commits while it is queued", s.commits(), before)
	s.report("a", 2, running(job("v", 0, 2)))
	wantEqual(t, "the first poll", <-answer, "Preempting a=1 -v@a")

	// A poll can see the nomination a moment before its commit is counted. A later write returns only after that.
	s.report("too-small", 1)
	before = s.commits()
	answer = s.poll("p", openapi.Preempting)
	wantEqual(t, "commits while it is nominated", s.commits(), before)
	s.report("a", 2)
	wantEqual(t, "the second poll", <-answer, "Scheduled a=1")
	_, err := s.api.Await(t.Context(), named("unknown"), openapi.Poll{WaitSeconds: 60})
	wantEqual(t, "a poll for a stranger", s.status(err), http.StatusNotFound)
}

func TestLongPollIsAnsweredWhenTheServerDrains(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.expect("Queued", job("w", 0, 2), wait)
	answer := s.poll("w", openapi.Queued)
	s.Stop()
	wantEqual(t, "the poll", <-answer, "Queued")
}

func TestQueueIsRetriedWithoutANewReport(t *testing.T) {
	t.Parallel()
	t.Run("a minimum runtime ends", func(t *testing.T) {
		t.Parallel()
		s := start(t)
		s.report("a", 2, running(job("v", 0, 2, `"minRuntimeSeconds": 2`, startedAgo(0))))
		s.decide("schedule", urgent("p", 10, 2), wait)
		s.reaches("p", "Preempting a=1 -v@a")
	})
	t.Run("the nominated target is deleted", func(t *testing.T) {
		t.Parallel()
		s := start(t)
		s.report("a", 2, running(job("v1", 0, 2)))
		s.report("b", 2, running(job("v2", 1, 2)))
		s.expect("Preempting a=1 -v1@a", urgent("p", 10, 2), wait)
		s.poll("p", openapi.Preempting)
		must(t, s.api.DeleteTarget(t.Context(), "a"))
		s.reaches("p", "Preempting b=1 -v2@b")
	})
}

func TestQueueKeepsANewerNomination(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.report("a", 2, running(job("v", 0, 2)))
	s.expect("Queued", job("p", 10, 100), wait)
	s.expectOf("postfilter", "Preempting a=1 -v@a", urgent("p", 10, 2))
	s.report("a", 2)
	s.reaches("p", "Scheduled a=1")
}

func TestVictimReentersBehindItsPreemptor(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.report("a", 4)
	s.report("forbidden", 4)
	const onlyA = `"targets": ["a"]`
	s.expect("Scheduled a=1", job("dropped", 0, 2, `"onPreemption": "Drop"`), onlyA)
	s.expect("Scheduled a=1", job("v", 0, 2), onlyA)
	s.report("a", 4, running(job("dropped", 0, 2), job("v", 0, 2)))
	s.expect("Preempting a=1 -dropped@a -v@a", urgent("p", 10, 4), wait, onlyA)
	s.wantQueue("p v")
	entry := s.queue()[1]
	wantEqual(t, "preemptedBy", entry.PreemptedBy.Name, "p")
	wantEqual(t, "the first backoff", entry.NotBefore.Sub(entry.EnqueuedAt), time.Second)

	s.report("a", 4)
	s.reaches("p", "Scheduled a=1")
	s.wantQueue("v")
	s.unreserve(named("p"), nil)
	s.reaches("v", "Scheduled a=1")
	granted, err := s.api.Reservation(t.Context(), named("v"))
	must(t, err)
	if granted.CreatedAt.Before(entry.NotBefore) {
		t.Errorf("granted at %v, within a backoff until %v", granted.CreatedAt, entry.NotBefore)
	}

	s.expect("Preempting a=1 -v@a", urgent("p", 10, 4), onlyA)
	entry = s.queue()[0]
	wantEqual(t, "the second backoff", entry.NotBefore.Sub(entry.EnqueuedAt), 2*time.Second)
}

func TestVictimIsNotLostWhenItsPreemptorGoesElsewhere(t *testing.T) {
	t.Parallel()
	s, p := start(t), urgent("p", 10, 2)
	s.report("a", 2)
	s.expect("Scheduled a=1", job("v", 0, 2))
	s.report("a", 2, running(job("v", 0, 2)))
	s.expect("Preempting a=1 -v@a", p)
	s.report("a", 2, running(job("v", 0, 2, `"terminating": true`)))
	s.report("b", 2)
	s.expect("Scheduled b=1", p)
	d, err := s.api.Await(t.Context(), named("v"), openapi.Poll{WaitSeconds: 2}) // beyond its backoff
	must(t, err)
	wantEqual(t, "while it terminates", line(d), "Queued")
	s.report("a", 2)
	s.reaches("v", "Scheduled a=1")
}

func TestEveryOneOfManyVictimsIsQueued(t *testing.T) {
	t.Parallel()
	const count = 200
	s, p := start(t), urgent("p", 10, count)
	s.report("a", count)
	var jobs []string
	for _, name := range rush(count, s) {
		jobs = append(jobs, job(name, 0, 1))
	}
	s.report("a", count, running(jobs...))
	wantEqual(t, "victims", len(s.decide("schedule", p).Victims), count)
	wantEqual(t, "listed victims", len(strings.Fields(s.victims())), count)
	s.report("a", count)
	s.expect("Scheduled a=1", p)
	wantEqual(t, "queued", len(s.queue()), count)

	s.unreserve(named("p"), nil)
	s.reaches(s.queue()[count-1].Name, "Scheduled a=1")
	wantEqual(t, "granted again", len(s.reservations()), count)
}

func TestQueueIsRetriedWhenAPeerMoves(t *testing.T) {
	t.Parallel()
	const grouped = `"labels": {"app": "g"}, "placement": {"workloadAffinity": {"affinity": {"groupByLabelKey": "app"}}}`
	for name, move := range map[string]func(server){
		"leaves": func(s server) { s.unreserve(named("peer"), nil) },
		"grows":  func(s server) { s.expect("Scheduled a=2 b=1", job("peer", 0, 1, grouped, `"replicas": 3`)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t)
			s.report("a", 2)
			s.report("b", 4)
			s.report("c", 0)
			s.expect("Scheduled a=2", job("peer", 0, 1, grouped, `"replicas": 2`), `"targets": ["a"]`)
			s.expect("Queued", job("w", 0, 3, grouped), wait)

			// Once one behind it has been served, the queue has tried it.
			s.expect("Queued", job("behind", 0, 1), wait, `"targets": ["c"]`)
			s.report("c", 1)
			s.reaches("behind", "Scheduled c=1")
			move(s)
			s.reaches("w", "Scheduled b=1")
		})
	}
}
