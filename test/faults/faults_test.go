package faults_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

// Each fault breaks something, checks how berth bears it, and mends it.
var faults = []struct {
	name   string
	inject func(*trial, *testing.T)
}{
	{"kill the elected replica", (*trial).killElected},
	{"pause the elected replica", (*trial).pauseElected},
	{"kill the etcd leader", (*trial).killEtcdLeader},
	{"isolate an etcd member", (*trial).isolateMember},
	{"cut a replica off", (*trial).cutLinks},
	{"delay links", (*trial).delayLinks},
	{"lose quorum", (*trial).loseQuorum},
	{"compact under a watcher", (*trial).compact},
	{"lose the answer to a commit", (*trial).loseAnswer},
	{"skew clocks", (*trial).skewClocks},
}

// trial is a cluster under load.
type trial struct {
	*cluster
	*clients
	random *rand.Rand
}

func TestFaults(t *testing.T) {
	harness.Long(t)
	berth := buildBerth(t)
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c := startCluster(t, berth)
			tr := &trial{c, startClients(t, c.replicas, seed), rand.New(rand.NewPCG(seed, seed))}
			promised := startPromises(t, c.replicas)
			for _, i := range tr.random.Perm(len(faults)) {
				started := time.Now()
				t.Log(faults[i].name)
				faults[i].inject(tr, t)
				// No process is started again, except one that the fault killed.
				tr.progress(t, tr.replicas...)
				tr.audit()
				promised.audit(t)
				t.Logf("recovered after %.1f s", time.Since(started).Seconds())
			}
			tr.stop()
			promised.stop()
			promised.audit(t)
			tr.audit()
			tr.wantLinearizable(t)
		})
	}
	t.Run("the checker catches a commit that compares nothing", func(t *testing.T) {
		c := startCluster(t, berth)
		load := startClients(t, c.replicas, *firstSeed)
		c.orderMembers(skipComparisons)
		harness.Eventually(t, func() error {
			load.progress(t, c.replicas...)
			if history, _ := load.history(0); porcupine.CheckOperationsTimeout(model, history, harness.Patience) != porcupine.Illegal {
				return fmt.Errorf("it found no fault in %d calls", len(history))
			}
			return nil
		})
	})
}

func (c *cluster) orderMembers(order string) {
	for _, m := range c.members {
		m.order(order)
	}
}

func (tr *trial) anyReplica() *replica { return tr.replicas[tr.random.IntN(size)] }

func (tr *trial) killElected(t *testing.T) {
	r := tr.elected(t)
	r.kill()
	others := without(tr.replicas, r)
	tr.progress(t, others...)
	wantHousekeeping(t, others[0], others[1])
	r.start()
}

// It wakes with an old mirror, and believing that it still leads.
func (tr *trial) pauseElected(t *testing.T) {
	r := tr.elected(t)
	r.signal(syscall.SIGSTOP)
	others := without(tr.replicas, r)
	tr.progress(t, others...)
	wantHousekeeping(t, others[0], others[1])
	r.signal(syscall.SIGCONT)
}

func (tr *trial) killEtcdLeader(t *testing.T) {
	leader := tr.etcdLeader(t)
	leader.kill()
	tr.progress(t, tr.replicas...)
	leader.start()
	tr.etcdLeader(t)
}

// The member goes on accepting calls, and the replicas must learn to do without it.
func (tr *trial) isolateMember(t *testing.T) {
	tr.etcdLeader(t)
	m := tr.members[tr.random.IntN(size)]
	m.order(isolate)
	for _, r := range tr.replicas {
		harness.Eventually(t, func() (err error) {
			for i := 0; i < 4*size && err == nil; i++ {
				_, err = r.PutTarget(t.Context(), "spare", openapi.Report{})
			}
			return err
		})
	}
	wantHousekeeping(t, tr.replicas[0], tr.replicas[1])
	m.order(behave)
	tr.etcdLeader(t)
}

func (tr *trial) cutLinks(t *testing.T) {
	r := tr.anyReplica()
	r.setLinks(condition{silent: true})
	tr.progress(t, without(tr.replicas, r)...)
	wantUnavailable(t, r)
	r.setLinks(condition{})
}

func (tr *trial) delayLinks(t *testing.T) {
	for _, r := range tr.replicas {
		r.links[tr.random.IntN(size)].set(condition{delay: time.Duration(5+tr.random.IntN(20)) * time.Millisecond})
	}
	tr.progress(t, tr.replicas...)
	for _, r := range tr.replicas {
		r.setLinks(condition{})
	}
}

func (tr *trial) loseQuorum(t *testing.T) {
	lost := without(tr.members, tr.members[tr.random.IntN(size)])
	for _, m := range lost {
		m.kill()
	}
	for _, r := range tr.replicas {
		wantUnavailable(t, r)
	}
	for _, m := range lost {
		m.start()
	}
	tr.etcdLeader(t)
}

func (tr *trial) compact(t *testing.T) {
	const reload = "reloading the store"
	r := tr.anyReplica()
	before := strings.Count(r.log(), reload)
	r.setLinks(condition{severed: true})
	tr.progress(t, without(tr.replicas, r)...)
	harness.Eventually(t, func() error {
		now, err := tr.etcd.Get(t.Context(), "any")
		if err == nil {
			_, err = tr.etcd.Compact(t.Context(), now.Header.Revision)
		}
		return err
	})
	r.setLinks(condition{})
	harness.Eventually(t, func() error {
		if strings.Count(r.log(), reload) == before {
			return errors.New("the replica has not noticed the compaction")
		}
		return nil
	})
}

// The clients' calls that share the transaction lose their answers too.
func (tr *trial) loseAnswer(t *testing.T) {
	r := tr.anyReplica()
	other, request := without(tr.replicas, r)[0], wholeTarget(t, r, unanswered, month)
	tr.orderMembers(loseAnswers)
	harness.Eventually(t, func() error {
		if _, err := r.Reserve(t.Context(), request); statusOf(err) != http.StatusServiceUnavailable {
			t.Fatalf("a commit with no answer gave %v, want 503", err)
		}
		_, err := other.Await(t.Context(), request.Workload.ID, openapi.Poll{})
		return err
	})
	tr.orderMembers(behave)

	rival := request
	rival.Subject = oneCPU("rival")
	wantStatus(t, http.StatusConflict, func() error { _, err := r.Reserve(t.Context(), rival); return err })
	wantStatus(t, http.StatusOK, func() error { _, err := r.Reserve(t.Context(), request); return err })
}

func (tr *trial) skewClocks(t *testing.T) {
	fast := tr.elected(t)
	slow := without(tr.replicas, fast)[0]
	fast.order("24h")
	slow.order("-24h")
	request := wholeTarget(t, fast, "skewed", month)
	wantStatus(t, http.StatusOK, func() error {
		granted, err := fast.Reserve(t.Context(), request)
		if err == nil && time.Until(granted.ExpiresAt) <= month*time.Second {
			t.Fatalf("the clock is not skewed: the hold ends at %v", granted.ExpiresAt)
		}
		return err
	})
	tr.progress(t, tr.replicas...)
	fast.order("0s")
	slow.order("0s")
}

// wantStatus repeats a call until it has a known outcome, and checks that.
func wantStatus(t *testing.T, want int, call func() error) {
	t.Helper()
	harness.Eventually(t, func() error {
		switch err := call(); statusOf(err) {
		case want:
		case 0, http.StatusServiceUnavailable:
			return err
		default:
			t.Fatalf("got %v, want status %d", err, want)
		}
		return nil
	})
}

// wholeTarget makes a new target of 1 CPU, and returns a request for all of it.
func wholeTarget(t *testing.T, r *replica, prefix string, ttl int32) openapi.ReserveRequest {
	t.Helper()
	name := fmt.Sprint(prefix, "-", time.Now().UnixNano())
	wantStatus(t, http.StatusOK, func() error {
		_, err := r.PutTarget(t.Context(), name, openapi.Report{Allocatable: cpus(1)})
		return err
	})
	return openapi.ReserveRequest{Subject: oneCPU(name), Assignments: []openapi.Wanted{{Target: name}}, Lifetime: seconds(ttl)}
}

// wantHousekeeping checks that a hold expires, and that a workload in the queue gets its room.
func wantHousekeeping(t *testing.T, a, b *replica) {
	t.Helper()
	brief := wholeTarget(t, a, "brief", month)
	var waiting openapi.ScheduleRequest
	waiting.Subject, waiting.Targets, waiting.Wait = oneCPU("after-"+brief.Workload.Name), []string{brief.Assignments[0].Target}, true
	wantStatus(t, http.StatusOK, func() error { _, err := a.Reserve(t.Context(), brief); return err })
	wantStatus(t, http.StatusOK, func() error {
		decision, err := b.Schedule(t.Context(), waiting)
		if err == nil && decision.Outcome != openapi.Queued {
			t.Fatalf("a workload with no room is %s", decision.Outcome)
		}
		return err
	})
	brief.Lifetime = seconds(1)
	harness.Eventually(t, func() error {
		// An attempt with an unknown outcome may have shortened the hold, and its room be gone.
		if _, err := a.Reserve(t.Context(), brief); statusOf(err) != http.StatusConflict {
			return err
		}
		return nil
	})
	harness.Eventually(t, func() error {
		decision, err := b.Await(t.Context(), waiting.Workload.ID, openapi.Poll{})
		if err == nil && decision.Outcome != openapi.Scheduled {
			err = fmt.Errorf("the waiting workload is %s", decision.Outcome)
		}
		return err
	})
}

// wantUnavailable checks that a replica without a store says so, and neither "room" nor "no room".
func wantUnavailable(t *testing.T, r *replica) {
	t.Helper()
	r.waitReadiness(t, http.StatusServiceUnavailable)
	_, filtered := r.Filter(t.Context(), openapi.Question{Subject: oneCPU("small")})
	_, listed := r.Targets(t.Context(), openapi.Page{})
	_, refused := r.Reserve(t.Context(), openapi.ReserveRequest{
		Subject: oneCPU("huge"), Assignments: []openapi.Wanted{{Target: targetName(0, 0), Replicas: new(int32(100))}},
	})
	for what, err := range map[string]error{"filter": filtered, "a list": listed, "reserve": refused} {
		if statusOf(err) != http.StatusServiceUnavailable {
			t.Errorf("%s without a store answered %s with %v, want 503", r.name, what, err)
		}
	}
}
