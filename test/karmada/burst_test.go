package karmada_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

// burst is 12 bindings of 5 × 1 CPU on 3 clusters of 10 CPU, whose summaries stay empty.
type burst struct {
	name     string
	division karmada.Division
	// These happen once the first binding is placed, but for the second scheduler, which is there from the start.
	twoSchedulers, restart, healthy bool
}

func bursts() []burst {
	return []burst{
		{name: "aggregated", division: karmada.Aggregated()},
		{name: "dynamic weight", division: karmada.DynamicWeight()},
		{name: "static weight", division: karmada.StaticWeight()},
		{name: "duplicated", division: karmada.Duplicated()},
		{name: "two schedulers", division: karmada.Aggregated(), twoSchedulers: true},
		{name: "scheduler restarted", division: karmada.Aggregated(), restart: true},
		{name: "healthy before the summary", division: karmada.Aggregated(), healthy: true},
	}
}

func TestBurstFillsTheFleetExactly(t *testing.T) {
	t.Parallel()
	p := startPlane(t)
	for _, row := range bursts() {
		p.run(t, row.name, func(t *testing.T, p *plane) {
			p.addFleet(t)
			p.startBerth(t)
			row.submit(t, p, func() {})
			p.waitFull(t)
		})
		p.run(t, row.name+", berth killed", func(t *testing.T, p *plane) {
			p.addFleet(t)
			b := p.startBerth(t)
			row.submit(t, p, b.Restart)
			p.waitFull(t)
		})
	}
	p.run(t, "two replicas of berth", func(t *testing.T, p *plane) {
		p.addFleet(t)
		store := harness.StartEtcd(t).URL
		one, other := p.startReplica(t, "--etcd-endpoints", store), p.startReplica(t, "--etcd-endpoints", store)
		p.InstallWebhooks(t, one.Berth, other.Berth)
		burst{division: karmada.DynamicWeight(), twoSchedulers: true}.submit(t, p, other.Restart)
		p.waitFull(t)
		for _, b := range p.list(t) {
			p.report(t, b, "Healthy", b.shares()...)
		}
		for _, b := range []*berth{one, other} {
			p.catchUp(t, b)
		}
		for _, name := range []string{"c1", "c2", "c3"} {
			p.summarise(t, name, "cpu=10")
		}
		for _, b := range []*berth{one, other} {
			b.waitHolds(t)
			must(t, b.checkFree(t, "c1", "cpu=0"))
		}
	})
}

// addFleet adds c1, c2 and c3, of 10 CPU each.
func (p *plane) addFleet(t *testing.T) {
	t.Helper()
	for _, name := range []string{"c1", "c2", "c3"} {
		p.addCluster(t, name, "cpu=10", "memory=100Gi")
	}
}

// submit calls midway while the scheduler is at work, with some room given away and some left.
func (row burst) submit(t *testing.T, p *plane, midway func()) {
	t.Helper()
	stop := p.StartScheduler(t)
	if row.twoSchedulers {
		p.StartScheduler(t)
	}
	for i := range 12 {
		b := p.submit(t, newBinding(fmt.Sprint("web-", i), 5, "cpu=1").divided(row.division))
		switch i {
		case 0:
			b = p.waitFor(t, b, "placed", func(b *binding) bool { return len(b.Spec.Clusters) > 0 })
			if row.healthy {
				p.report(t, b, "Healthy", b.shares()...)
			}
			if row.restart {
				stop()
				p.StartScheduler(t)
			}
		case 2:
			midway()
		}
	}
}

// load returns the replicas on each cluster.
func load(all []*binding) map[string]int {
	replicas := map[string]int{}
	for _, b := range all {
		for _, s := range b.Spec.Clusters {
			replicas[s.Name] += s.Replicas
		}
	}
	return replicas
}

// waitFull waits until each cluster has 10 replicas and berth has denied the rest. It fails at once if one has more.
func (p *plane) waitFull(t *testing.T) {
	t.Helper()
	harness.Eventually(t, func() error {
		all := p.list(t)
		replicas := load(all)
		for name, count := range replicas {
			if count > 10 {
				t.Fatalf("%s is over-committed: %v", name, replicas)
			}
		}
		for _, b := range all {
			short := func(s karmada.Share) bool { return s.Replicas != b.Spec.Replicas }
			switch how := b.Spec.Placement.ReplicaScheduling; {
			case len(b.Spec.Clusters) == 0:
				if b.scheduled().Reason != "QuotaExceeded" {
					return fmt.Errorf("%s is neither placed nor denied: %+v", b.Name, b.scheduled())
				}
			case how == karmada.Duplicated() && slices.ContainsFunc(b.Spec.Clusters, short), how != karmada.Duplicated() && karmada.Total(b.Spec.Clusters) != b.Spec.Replicas:
				t.Fatalf("%s has %d replicas, and is on %v", b.Name, b.Spec.Replicas, b.shares())
			}
		}
		if !maps.Equal(replicas, map[string]int{"c1": 10, "c2": 10, "c3": 10}) {
			return fmt.Errorf("the fleet is not full: %v", replicas)
		}
		return nil
	})
}
