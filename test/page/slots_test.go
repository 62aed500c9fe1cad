package page_test

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

func TestShowsHowSlotsStand(t *testing.T) {
	t.Parallel()
	// The target's name is markup, which must stay text in the cause and in the victim's line.
	const target = "<img src=x>"
	b := harness.StartBerth(t)
	report(t, b, target, `{"allocatable": {"nvidia.com/gpu": 8}}`)
	schedule(t, b, openapi.Scheduled, `{"advance": true, "workload": {"name": "team", "replicas": 4, "requests": {"nvidia.com/gpu": 2}}}`)
	schedule(t, b, openapi.Scheduled, `{"workload": {"name": "member", "reservation": "team", "requests": {"nvidia.com/gpu": 2}}}`)
	p := open(t, b.URL)
	p.see("#reservations", "4 on "+target+" nvidia.com/gpu=2 4 slots: 1 claimed · 3 idle")

	schedule(t, b, openapi.Scheduled, `{"workload": {"name": "high", "priority": 9, "preemptionPolicy": "PreemptLowerPriority", "requests": {"nvidia.com/gpu": 3}}}`)
	p.see("#reservations", "4 slots: 1 claimed · 1 idle 1 missing 1 stranded on "+target+": preemption has taken nvidia.com/gpu=1")
	p.see("#preemptions tbody", "default/team: lost nvidia.com/gpu=3 on "+target+" (priority 0)")
	p.holds(`!document.querySelector("img")`)
	p.screenshot("slots")
	p.enter("#reservations input", "stranded")
	p.see("#reservations tbody tr", "default/team")
	p.holds(`document.querySelectorAll("#reservations tbody tr").length === 1`)
	p.do(chromedp.EmulateViewport(360, 740))
	p.holds(fitsTheWindow)
}

func TestShowsAReservationThatHasLostEverySlot(t *testing.T) {
	t.Parallel()
	b := harness.StartBerth(t)
	report(t, b, "east", `{"allocatable": {"cpu": 2}}`)
	schedule(t, b, openapi.Scheduled, `{"advance": true, "workload": {"name": "team", "requests": {"cpu": 2}}}`)
	schedule(t, b, openapi.Scheduled, `{"workload": {"name": "high", "priority": 9, "preemptionPolicy": "PreemptLowerPriority", "requests": {"cpu": 2}}}`)
	open(t, b.URL).see("#reservations", "default/team Held in advance 0 none cpu=2 1 slot: 0 claimed · 0 idle 1 missing")
}
