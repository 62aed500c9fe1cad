package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth/berth/fleet"
)

// Tenants choose the names of namespaces and resources, so both are bounded. A gauge has at most (200 + 1) × 16 series.
const (
	maxMetricNamespaces = 200
	maxMetricResources  = 16
	// otherNamespaces labels the sum of the rest. No namespace has a slash in its name, even through the REST API.
	otherNamespaces = "/other"
)

// slotGauge is one amount that is reported for each namespace and resource.
type slotGauge struct {
	desc   *prometheus.Desc
	amount func(SlotStatus) fleet.Resources
}

// slotCollector measures the advance reservations at each scrape. It reads an immutable view, so no request waits for it.
type slotCollector struct {
	engine *Engine
	gauges []slotGauge
}

func newSlotCollector(e *Engine) *slotCollector {
	describe := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, []string{"namespace", "resource"}, nil)
	}
	return &slotCollector{e, []slotGauge{
		{
			describe("berth_reserved_resources", "Room that advance reservations hold, in cores, bytes or devices."),
			func(s SlotStatus) fleet.Resources { return s.Room },
		},
		{
			describe("berth_claimed_resources", "The part of berth_reserved_resources that claimants use."),
			func(s SlotStatus) fleet.Resources { return s.ClaimedRoom },
		},
		{
			describe("berth_lent_resources", "The part of berth_reserved_resources that borrowers use."),
			func(s SlotStatus) fleet.Resources { return s.LentRoom },
		},
	}}
}

func (c *slotCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, gauge := range c.gauges {
		descs <- gauge.desc
	}
}

// Collect reports nothing from a replica whose view is out of date, so that a query over all replicas gets the others' amounts.
func (c *slotCollector) Collect(samples chan<- prometheus.Metric) {
	view, err := c.engine.Stored()
	if err != nil {
		return
	}
	var reservations []*fleet.Reservation
	for r := range view.Advances("") {
		if c.engine.ShowsSlots(r) {
			reservations = append(reservations, r)
		}
	}
	for series, amounts := range c.measure(view.Snapshot, reservations) {
		for i, gauge := range c.gauges {
			samples <- prometheus.MustNewConstMetric(gauge.desc, prometheus.GaugeValue,
				inBaseUnits(series.resource, amounts[i]), series.namespace, series.resource)
		}
	}
}

type slotSeries struct{ namespace, resource string }

// measure returns an amount for each gauge. A series has all of them, if only as 0, so that a query can subtract one from another.
func (c *slotCollector) measure(snapshot *fleet.Snapshot, reservations []*fleet.Reservation) map[slotSeries][]float64 {
	namespaces, resources := chooseSlotLabels(reservations)
	totals := map[slotSeries][]float64{}
	for _, r := range reservations {
		status, namespace := c.engine.SlotStatus(snapshot, r), r.Workload.Namespace
		if !namespaces[namespace] {
			namespace = otherNamespaces
		}
		for resource := range r.SlotCost().All() {
			if !resources[resource] {
				continue // Different resources have no sum.
			}
			series := slotSeries{namespace, resource}
			if totals[series] == nil {
				totals[series] = make([]float64, len(c.gauges))
			}
			for i, gauge := range c.gauges {
				totals[series][i] += float64(gauge.amount(status).Get(resource))
			}
		}
	}
	return totals
}

// chooseSlotLabels returns the namespaces that have the most slots, and the resources that the most reservations
// ask for. It goes only by what is stored, so all replicas choose alike, and claims and losses do not change the choice.
func chooseSlotLabels(reservations []*fleet.Reservation) (namespaces, resources map[string]bool) {
	slots, askers := map[string]int64{}, map[string]int64{}
	for _, r := range reservations {
		slots[r.Workload.Namespace] += int64(r.SlotCount())
		for resource := range r.SlotCost().All() {
			askers[resource]++
		}
	}
	return namesWithHighestCounts(slots, maxMetricNamespaces), namesWithHighestCounts(askers, maxMetricResources)
}

// namesWithHighestCounts breaks ties by name.
func namesWithHighestCounts(counts map[string]int64, limit int) map[string]bool {
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	chosen := map[string]bool{}
	for _, name := range names[:min(limit, len(names))] {
		chosen[name] = true
	}
	return chosen
}

// inBaseUnits converts CPU, which berth counts in thousandths, to cores.
func inBaseUnits(resource string, amount float64) float64 {
	if resource == fleet.CPU {
		return amount / 1000
	}
	return amount
}
