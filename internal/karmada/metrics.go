package karmada

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth/berth/internal/feed"
)

type metrics struct {
	resizes, wakes prometheus.Counter
	missingRights  *prometheus.GaugeVec
}

func newMetrics(registry prometheus.Registerer, members map[string]*member) *metrics {
	with := promauto.With(registry)
	for name, m := range members {
		with.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "berth_member_up", Help: "1 while a member cluster is known by its nodes, 0 while its summary stands in.",
			ConstLabels: prometheus.Labels{"cluster": name},
		}, func() float64 {
			if m.up.Load() {
				return 1
			}
			return 0
		})
	}
	return &metrics{
		missingRights: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "berth_missing_rights", Help: "1 for each resource that berth does without, because it may not list and watch it.",
		}, []string{"resource"}),
		resizes: with.NewCounter(prometheus.CounterOpts{Name: "berth_binding_resizes_total", Help: "Rises in a placed binding's requests, which berth charges but cannot refuse."}),
		wakes:   with.NewCounter(prometheus.CounterOpts{Name: "berth_binding_wakes_total", Help: "Waiting bindings that were sent back to the scheduler."}),
	}
}

// optional describes a kind that berth can do without, and shows in the metrics while it lacks the rights.
func (m *metrics) optional(resource schema.GroupResource, consequence string) *feed.Optional {
	missing := m.missingRights.WithLabelValues(resource.String())
	return &feed.Optional{Group: resource.Group, Consequence: consequence, Changed: func(absence feed.Absence) {
		if absence == feed.Forbidden {
			missing.Set(1)
		} else {
			missing.Set(0)
		}
	}}
}
