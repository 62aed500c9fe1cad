package engine

import (
	"math/rand/v2"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/searchpool"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/reservation"
)

// pluginSample is one in how many cycles times each plugin. Most are quicker than their measurement.
const pluginSample = 10

type metrics struct {
	decisions *prometheus.CounterVec
	cycles    prometheus.Counter
	grants    prometheus.Counter
	refusals  prometheus.Counter
	expiries  prometheus.Counter
	victims   prometheus.Counter

	hookTimer, pluginTimer timer
}

func newMetrics(registry prometheus.Registerer, ledger *reservation.Ledger, searches *searchpool.Pool) *metrics {
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.CounterOpts { return prometheus.CounterOpts{Name: name, Help: help} }

	with.NewCounterFunc(counter("berth_store_commits_total", "Transactions that this replica stored."),
		func() float64 { return float64(ledger.Stats().Commits) })
	with.NewCounterFunc(counter("berth_store_conflicts_total", "Transactions decided again because another replica wrote first."),
		func() float64 { return float64(ledger.Stats().Conflicts) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "berth_mirror_age_seconds", Help: "Time since the store last confirmed this replica's mirror."},
		func() float64 { return ledger.Stats().MirrorAge.Seconds() })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "berth_targets", Help: "Targets in the fleet."},
		func() float64 { return float64(len(ledger.Latest().Targets())) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "berth_queue_depth", Help: "Workloads that wait for room."},
		func() float64 { return float64(len(ledger.Latest().Queue())) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "berth_searches", Help: "Plans that this replica is making outside the commit."},
		func() float64 { return float64(searches.Searches()) })
	for _, state := range []string{string(fleet.Held), string(fleet.Confirmed), string(fleet.Nominated), string(fleet.Booked), string(fleet.Gathering), "Landed"} {
		with.NewGaugeFunc(
			prometheus.GaugeOpts{Name: "berth_reservations", Help: "Reservations by state.", ConstLabels: prometheus.Labels{"state": state}},
			func() float64 { return countState(ledger.Latest(), state) })
	}
	decisions := with.NewCounterVec(counter("berth_decisions_total", "Scheduling decisions by outcome, dry runs aside."), []string{"outcome"})
	for _, outcome := range []Outcome{Scheduled, Unchanged, Preempting, Queued, Unschedulable, Fits} {
		decisions.WithLabelValues(string(outcome)) // a rate misses the first event of a series that does not start at 0
	}
	latency := func(name, help string, labels ...string) *prometheus.HistogramVec {
		return with.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(1e-6, 4, 12)}, labels)
	}
	hooks := latency("berth_hook_duration_seconds", "Time that a cycle spends in a hook.", "hook")
	plugins := latency("berth_plugin_duration_seconds", "Time that a plugin spends in a hook, for a sample of the cycles.", "hook", "plugin")
	return &metrics{
		decisions: decisions,
		cycles:    with.NewCounter(counter("berth_cycles_total", "Cycles that went on from filtering to score and divide.")),
		grants:    with.NewCounter(counter("berth_grants_total", "Reservations granted or renewed.")),
		refusals:  with.NewCounter(counter("berth_refusals_total", "Placements that a scheduler chose and berth refused.")),
		victims:   with.NewCounter(counter("berth_victim_replicas_total", "Replicas chosen as victims.")),
		expiries:  with.NewCounter(counter("berth_expiries_total", "Holds that ended because their time ran out.")),

		hookTimer:   timer{hooks: hooks},
		pluginTimer: timer{hooks: hooks, plugins: plugins},
	}
}

func (m *metrics) countIfRefused(err error) {
	if _, refused := Rejection(err); refused {
		m.refusals.Inc()
	}
}

// cycleTimer samples at random, since a fixed stride could fall in step with a scheduler's calls.
func (m *metrics) cycleTimer() policy.Timer {
	if rand.N(pluginSample) == 0 {
		return &m.pluginTimer
	}
	return &m.hookTimer
}

// timer times every hook, and each plugin too unless plugins is nil.
type timer struct{ hooks, plugins *prometheus.HistogramVec }

func (t *timer) Start(_, plugin string) time.Time {
	if plugin != "" && t.plugins == nil {
		return time.Time{}
	}
	return time.Now()
}

func (t *timer) Stop(hook, plugin string, started time.Time) {
	if started.IsZero() {
		return
	}
	if took := time.Since(started).Seconds(); plugin == "" {
		t.hooks.WithLabelValues(hook).Observe(took)
	} else {
		t.plugins.WithLabelValues(hook, plugin).Observe(took)
	}
}

func countState(view *reservation.View, state string) (count float64) {
	for r := range view.Reservations(fleet.ID{}) {
		if r.Landed() && state == "Landed" || !r.Landed() && state == string(r.State) {
			count++
		}
	}
	return count
}
