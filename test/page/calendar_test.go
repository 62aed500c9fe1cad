package page_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

func TestDrawsBookingsAgainstCapacity(t *testing.T) {
	t.Parallel()
	b, now := harness.StartBerth(t), time.Now()
	book := func(name string, gpus, day int) {
		schedule(t, b, openapi.Scheduled, fmt.Sprintf(`{"advance": true, "startTime": %q, "ttlSeconds": 86400,
			"workload": {"name": %q, "replicas": %d, "requests": {"nvidia.com/gpu": 1}}}`, now.UTC().AddDate(0, 0, day).Format(time.RFC3339), name, gpus))
	}
	report(t, b, "east", `{"allocatable": {"nvidia.com/gpu": 16}, "running": [{"name": "<img src=x>", "requests": {"nvidia.com/gpu": 6}}]}`)
	p := open(t, b.URL)
	p.see("#targets", "east")
	p.holds(`document.querySelector("#calendar").hidden`)

	// The second starts as the first ends, so they never have 16 together.
	book("a-second", 12, 2)
	book("b-first", 4, 1)
	p.see("#targets", "6 used · 10 held · 10 lendable")
	p.see("#calendar tbody tr", "default/b-first 4 × nvidia.com/gpu=1")
	p.see("#calendar", "nvidia.com/gpu up to 12 of 16 reserved", "In the way of 2 slots", "<img src=x> on east")
	p.holds(`[...new Set([...document.querySelectorAll(".chart span")].map((s) => s.style.height))].join() === "0%,25%,75%"`)
	// Each bar lies under its own part of the chart.
	p.holds(`[...document.querySelectorAll("#calendar .window")].map((bar) => {
		const { left, right } = bar.getBoundingClientRect();
		return [...document.querySelectorAll(".chart span")].find((s) => s.getBoundingClientRect().right > (left + right) / 2).title;
	}).join() === "4,12"`)
	p.holds(`!document.querySelector("img")`)
	p.screenshot("calendar")
	p.do(chromedp.EmulateViewport(360, 740))
	p.holds(fitsTheWindow)
}

func TestOpensWhatIsInABookingsWay(t *testing.T) {
	t.Parallel()
	b := harness.StartBerth(t)
	var running []string
	for i := range 8 {
		running = append(running, fmt.Sprintf(`{"name": "job-%d", "requests": {"cpu": 1}}`, i))
	}
	report(t, b, "east", `{"allocatable": {"cpu": 8}, "running": [`+strings.Join(running, ",")+`]}`)
	schedule(t, b, openapi.Scheduled, fmt.Sprintf(`{"advance": true, "startTime": %q, "workload": {"name": "later", "requests": {"cpu": 8}}}`,
		time.Now().Add(time.Hour).Format(time.RFC3339)))
	p := open(t, b.URL)
	p.see("#calendar .more", "more")
	p.click("#calendar .more")
	p.see("#calendar ul", "default/job-0 on east", "default/job-7 on east")
}

func TestShowsBorrowersAndEstimatedStarts(t *testing.T) {
	t.Parallel()
	b := harness.StartBerth(t)
	report(t, b, "east", `{"allocatable": {"cpu": 4}}`)
	schedule(t, b, openapi.Scheduled, `{"advance": true, "lend": true, "workload": {"name": "share", "replicas": 4, "requests": {"cpu": 1}}}`)
	schedule(t, b, openapi.Scheduled, `{"workload": {"name": "guest", "requests": {"cpu": 3}}}`)
	report(t, b, "west", fmt.Sprintf(`{"allocatable": {"cpu": 8},
		"running": [{"name": "short", "requests": {"cpu": 1}, "startTime": %q, "maxRuntimeSeconds": 9000}]}`, time.Now().Format(time.RFC3339)))
	schedule(t, b, openapi.Queued, `{"wait": true, "gather": true, "workload": {"name": "large", "requests": {"cpu": 8}}}`)
	p := open(t, b.URL)
	p.see("#reservations", "default/guest Held borrows", "in advance, lends", "3 of the idle ones lent to default/guest", "Gathering for default/large")
	p.see("#queue", "expected to start in 2h")
	p.click("#queue tbody button")
	p.see("#explanation", "By what is declared, it can start at")
}
