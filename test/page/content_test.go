package page_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

const fitsTheWindow = `document.documentElement.scrollWidth <= document.documentElement.clientWidth`

func report(t *testing.T, b *harness.Berth, name, body string) {
	t.Helper()
	b.Call(t, http.MethodPut, "/v1/targets/"+url.PathEscape(name), body).Want(t, http.StatusCreated)
}

func schedule(t *testing.T, b *harness.Berth, want openapi.Outcome, body string) {
	t.Helper()
	var decision openapi.Decision
	if b.Call(t, http.MethodPost, "/v1/schedule", body).Want(t, http.StatusOK).Decode(t, &decision); decision.Outcome != want {
		t.Fatalf("got %+v, want %s", decision, want)
	}
}

// busyFleet has a hold, an advance reservation, a nominee and a queue.
func busyFleet(t *testing.T) *harness.Berth {
	t.Helper()
	b := harness.StartBerth(t)
	report(t, b, "east", `{"region": "us-east", "labels": {"tier": "gpu", "model": "h100"},
		"allocatable": {"cpu": 256, "memory": "1Ti", "nvidia.com/gpu": 32},
		"used": {"cpu": "96500m", "memory": "384Gi", "nvidia.com/gpu": 16},
		"running": [{"namespace": "batch", "name": "render", "priority": 10, "replicas": 2, "requests": {"cpu": 8, "nvidia.com/gpu": 2}}]}`)
	report(t, b, "north", `{"region": "eu-north", "labels": {"tier": "gpu", "model": "a100"},
		"allocatable": {"cpu": 128, "memory": "512Gi", "nvidia.com/gpu": 16},
		"used": {"cpu": 24, "memory": "96Gi", "nvidia.com/gpu": 4}}`)
	report(t, b, "west", `{"region": "us-west", "labels": {"tier": "mixed"},
		"allocatable": {"cpu": 192, "memory": "768Gi", "nvidia.com/gpu": 16},
		"used": {"cpu": 150, "memory": "500Gi", "nvidia.com/gpu": 14}}`)
	schedule(t, b, openapi.Scheduled, `{"targets": ["east"], "workload": {"namespace": "ml", "name": "serve", "priority": 2000,
		"replicas": 4, "requests": {"cpu": 8, "memory": "32Gi", "nvidia.com/gpu": 1}}}`)
	schedule(t, b, openapi.Scheduled, `{"targets": ["north"], "advance": true, "ttlSeconds": 9000, "workload": {"namespace": "ml",
		"name": "nightly", "priority": 2000, "replicas": 2, "requests": {"cpu": 24, "memory": "96Gi", "nvidia.com/gpu": 4}}}`)
	schedule(t, b, openapi.Preempting, `{"targets": ["east"], "workload": {"namespace": "ml", "name": "train", "priority": 1000,
		"preemptionPolicy": "PreemptLowerPriority", "replicas": 2, "requests": {"cpu": 32, "memory": "128Gi", "nvidia.com/gpu": 8}}}`)
	schedule(t, b, openapi.Queued, `{"wait": true, "workload": {"namespace": "research", "name": "sweep", "priority": 5,
		"requests": {"cpu": 16, "nvidia.com/gpu": 8}}}`)
	return b
}

func TestShowsWhoHoldsTheRoomAndExplains(t *testing.T) {
	t.Parallel()
	b := busyFleet(t)
	p := open(t, b.URL)

	// The nominee asks for 16 GPUs, of which its victim still uses 4.
	p.see("#targets tbody tr", "east", "nvidia.com/gpu 0 free of 32 16 used · 4 held · 16 nominated (4 awaited)",
		"cpu 63.5 free of 256 96.5 used · 32 held · 64 nominated", "memory 256Gi free of 1Ti 384Gi used · 128Gi held · 256Gi nominated")
	p.see("#totals", "3 targets in all", "nvidia.com/gpu 6 free of 64 34 used · 12 held · 16 nominated (4 awaited)")
	drawn := eval[[]string](p, `[...document.querySelector("#targets tbody .gauge:last-child .bar").children]
		.map(e => e.className + " " + Math.round(32 * e.offsetWidth / e.parentNode.offsetWidth))`)
	if want := []string{"used 12", "held 4", "nominated 16"}; !slices.Equal(drawn, want) {
		t.Errorf("the bar of east's GPUs is drawn as %q, want %q", drawn, want)
	}
	p.see("#reservations", "ml/serve Held 2000 4 on east cpu=8, memory=32Gi, nvidia.com/gpu=1",
		"ml/nightly Held in advance 2000 2 on north cpu=24, memory=96Gi, nvidia.com/gpu=4 2 slots: 0 claimed · 2 idle 2h ",
		"ml/train Nominated waits for 1 victim")
	p.see("#queue tbody", "1 research/sweep 1 × cpu=16, nvidia.com/gpu=8 5")
	p.see("#preemptions tbody", "ml/train priority 1000", "batch/render: 2 on east (priority 10)")
	p.screenshot("light")

	p.click("#queue tbody button")
	p.see("#explanation", "research/sweep does not fit", "number 1 in the queue", "Feasible: 0 of 3 targets",
		"refuses 3 targets", "nvidia.com/gpu 4 ml/nightly nvidia.com/gpu=8 (Held, 2 replicas)", "Preemption: ")
	light := eval[string](p, `getComputedStyle(document.body).backgroundColor`)
	run(p, func(ctx context.Context, _ *chromedp.Target) (cdp.Empty, error) {
		return chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}},
		})
	})
	p.holds(fmt.Sprintf(`getComputedStyle(document.body).backgroundColor != %q`, light))
	p.screenshot("dark")

	const requests = "#what-if [name=requests]"
	p.enter("#what-if [name=replicas]", "3")
	p.enter(requests, "nvidia.com/gpu=1, cpu = 1\r")
	p.see("#explanation", "This workload fits 3 on north", "Feasible: 2 of 3 targets")
	p.enter("#what-if [name=replicas]", "7")
	p.enter(requests, "nvidia.com/gpu=1\r")
	p.see("#explanation", "This workload does not fit", "Replicas that fit Missing", " 4 nvidia.com/gpu 3 ")
	for text, want := range map[string]string{"cpu=1,5": `"5" is not name=quantity`, "cpu=1,cpu=2": `"cpu" is given twice`, "cpu=lots": "400"} {
		p.enter(requests, text+"\r")
		p.see("#explanation .alert", want)
	}
	p.enter("#why-pending [name=workload]", "nobody\r")
	p.see("#explanation .alert", "404")

	p.enter("#what-if [name=replicas]", "1")
	p.enter("#what-if [name=priority]", "3000")
	p.click("#what-if [name=preempt]")
	p.enter(requests, "nvidia.com/gpu=12\r")
	p.see("#explanation", "This workload fits only by preemption")

	p.do(chromedp.EmulateViewport(360, 740))
	p.holds(fitsTheWindow)
	p.screenshot("phone")
}

func TestShowsUsersTextAsText(t *testing.T) {
	t.Parallel()
	hostile := `<img src=x onerror="window.injected=1">&amp;` + strings.Repeat("w", 150)
	quoted, err := json.Marshal(hostile)
	if err != nil {
		t.Fatal(err)
	}
	fill := strings.NewReplacer("HOSTILE", string(quoted)).Replace
	b := harness.StartBerth(t)
	report(t, b, hostile, fill(`{"region": HOSTILE, "labels": {HOSTILE: HOSTILE}, "allocatable": {"cpu": 4, "constructor": 3},
		"running": [{"kind": HOSTILE, "namespace": HOSTILE, "name": "low", "requests": {"cpu": 2}}]}`))
	schedule(t, b, openapi.Preempting, fill(`{"workload": {"name": HOSTILE, "priority": 9, "preemptionPolicy": "PreemptLowerPriority", "requests": {"cpu": 4}}}`))
	schedule(t, b, openapi.Queued, fill(`{"wait": true, "workload": {"namespace": HOSTILE, "name": HOSTILE, "requests": {"cpu": 1}}}`))

	p := open(t, b.URL)
	p.see("#targets tbody", hostile+" "+hostile, hostile+"="+hostile, "constructor 3 free of 3 0 used")
	p.see("#reservations tbody", "default/"+hostile, "1 on "+hostile)
	p.see("#queue tbody", hostile+"/"+hostile)
	p.see("#preemptions tbody", "default/"+hostile, hostile+"/low "+hostile)
	p.click("#queue tbody button")
	p.see("#explanation", hostile+"/"+hostile+" does not fit", "default/"+hostile+" cpu=4 (Nominated")
	p.holds(`!window.injected && !document.querySelector("img")`)
	p.holds(fitsTheWindow)
	p.screenshot("hostile")
	p.do(chromedp.EmulateViewport(360, 740))
	p.holds(fitsTheWindow)
}
