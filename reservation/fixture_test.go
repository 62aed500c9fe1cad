package reservation

import (
	"errors"
	"fmt"
	"net/url"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/berth/berth/fleet"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

const anyPort = "127.0.0.1:0"

// etcd is a one-member cluster on loopback.
type etcd struct {
	dir, address string
	server       *embed.Etcd
}

func startEtcd(t *testing.T) *etcd {
	e := &etcd{dir: t.TempDir()}
	t.Cleanup(e.stop)
	e.restart(t, anyPort)
	return e
}

func (e *etcd) restart(t *testing.T, address string) {
	t.Helper()
	e.stop()
	cfg := embed.NewConfig()
	cfg.Dir, cfg.UnsafeNoFsync, cfg.EnableGRPCGateway = e.dir, true, false
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	cfg.TickMs, cfg.ElectionMs = 20, 100
	cfg.ListenPeerUrls, cfg.ListenClientUrls = nil, []url.URL{{Scheme: "http", Host: address}}
	cfg.AdvertiseClientUrls = cfg.ListenClientUrls
	server, err := embed.StartEtcd(cfg)
	must(t, err)
	e.server, e.address = server, server.Clients[0].Addr().String()
	<-server.Server.ReadyNotify()
}

func (e *etcd) stop() {
	if e.server != nil {
		e.server.Server.HardStop() // Close alone waits for open watches
		e.server.Close()
		e.server = nil
	}
}

func (e *etcd) config() Config { return Config{Endpoints: []string{"http://" + e.address}} }

func open(t *testing.T, config Config) *Ledger {
	t.Helper()
	l, err := Open(t.Context(), config)
	must(t, err)
	t.Cleanup(l.Close)
	return l
}

// onEachStore runs a test on both stores. Afterwards the store must hold exactly what the mirror showed.
func onEachStore(t *testing.T, test func(*testing.T, *Ledger)) {
	t.Parallel()
	for name, configure := range map[string]func(*testing.T) Config{
		"embedded": func(t *testing.T) Config { return Config{DataDir: t.TempDir()} },
		"external": func(t *testing.T) Config { return startEtcd(t).config() },
	} {
		t.Run(name, func(t *testing.T) {
			config := configure(t)
			l := open(t, config)
			test(t, l)
			l.Close()
			wantContent(t, open(t, config), content(l.Latest()))
		})
	}
}

// content lists each target's free room, then each reservation's assignments.
func content(v *View) string {
	var words []string
	for _, t := range v.Targets() {
		words = append(words, t.Name()+":"+t.Free().String())
	}
	for r := range v.Reservations(fleet.ID{}) {
		for _, a := range r.Assignments {
			words = append(words, fmt.Sprintf("%s@%s×%d", r.Workload.Name, a.Target, a.Replicas))
		}
	}
	return fmt.Sprint(words)
}

func wantContent(t *testing.T, l *Ledger, want string) {
	t.Helper()
	if got := content(l.Latest()); got != want {
		t.Errorf("the ledger holds %s, want %s", got, want)
	}
}

func cpus(n int) fleet.Resources {
	r, err := fleet.ParseResources(fmt.Sprint("cpu=", n))
	if err != nil {
		panic(err)
	}
	return r
}

func id(name string) fleet.ID { return fleet.ID{Kind: "Workload", Namespace: "ml", Name: name} }

type write = func(*Tx) error

func apply(t *testing.T, l *Ledger, writes ...write) {
	t.Helper()
	for _, w := range writes {
		must(t, l.Update(t.Context(), w))
	}
}

func report(target string, cpu int, running ...*fleet.Running) write {
	return func(tx *Tx) error {
		tx.PutReport(target, &fleet.Report{Allocatable: cpus(cpu), Running: running})
		return nil
	}
}

// grant asks for replicas of 1 CPU on each of the targets.
func grant(name string, replicas int32, targets ...string) write {
	return func(tx *Tx) error {
		var assignments []fleet.Assignment
		for _, target := range targets {
			assignments = append(assignments, fleet.Assignment{Target: target, Replicas: replicas})
		}
		w, now := &fleet.Workload{ID: id(name), Components: []fleet.Component{{Replicas: 1, Requests: cpus(1)}}}, time.Now()
		return tx.Grant(tx.View().Ask(w, false).Reserve(assignments, now, now.Add(time.Minute)))
	}
}

func release(name string, targets ...string) write {
	return func(tx *Tx) error {
		tx.Release(tx.View().Reservation(id(name)), targets)
		return nil
	}
}

func isMisfit(err error) bool {
	_, ok := errors.AsType[*fleet.MisfitError](err)
	return ok
}

// together queues the writes in order while the committer is busy, and returns their outcomes.
func together(t *testing.T, l *Ledger, writes ...write) []error {
	t.Helper()
	busy, resume := make(chan struct{}), make(chan struct{})
	go func() { _ = l.Update(t.Context(), func(*Tx) error { close(busy); <-resume; return nil }) }()
	<-busy
	var requests []*request
	for _, w := range writes {
		r := newRequest(t.Context(), w)
		requests = append(requests, r)
		l.requests <- r
	}
	close(resume)
	outcomes := make([]error, len(requests))
	for i, r := range requests {
		outcomes[i] = <-r.done
	}
	return outcomes
}
