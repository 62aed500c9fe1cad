package karmada_test

import "testing"

// waitWoken waits until the spec has changed since the binding was stored, which makes the scheduler try again.
func (p *plane) waitWoken(t *testing.T, stored *binding) {
	t.Helper()
	p.waitFor(t, stored, "woken", func(b *binding) bool { return b.Generation > stored.Generation })
}

func freedRoomWakesByPriority(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=10")
	p.summarise(t, "c1", "cpu=10")
	b := p.startBerth(t)
	p.StartScheduler(t)
	wait := func(name string, replicas, priority int) *binding {
		return p.waitRefused(t, p.submit(t, newBinding(name, replicas, "cpu=1").withPriority(priority)))
	}
	low, high, huge := wait("low", 4, 1), wait("high", 4, 2), wait("huge", 9, 3)
	small := p.waitRefused(t, p.submit(t, newBinding("small", 1, "cpu=1").clusterScoped()))

	p.summarise(t, "c1", "cpu=5")
	p.waitPlaced(t, high, "c1=4")
	p.waitPlaced(t, small, "c1=1")
	p.wantUntouched(t, low, huge)
	b.wantMetric(t, wakesMetric, 2)

	p.remove(t, high)
	p.waitPlaced(t, low, "c1=4")
	p.wantUntouched(t, huge)
	b.wantMetric(t, wakesMetric, 3)
}

// No scheduler runs, so a binding that is woken never takes its room.
func roomOfAWokenBindingPassesOn(t *testing.T, p *plane) {
	p.addCluster(t, "c1", "cpu=10")
	p.summarise(t, "c1", "cpu=10")
	var waiting []*binding
	for i, name := range []string{"deleted", "deaf", "last"} {
		waiting = append(waiting, p.addUnschedulable(t, newBinding(name, 5, "cpu=1").withPriority(10-i)))
	}
	b := p.startBerth(t)

	p.summarise(t, "c1", "cpu=5")
	p.waitWoken(t, waiting[0])
	p.remove(t, waiting[0])
	p.waitWoken(t, waiting[1])
	p.waitWoken(t, waiting[2])
	// One each, and a second for the binding that did not answer the first.
	if wakes := b.metric(t, wakesMetric); wakes > 5 {
		t.Errorf("berth woke bindings %v times, want about 4", wakes)
	}
}
