package page_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/chromedp"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

func (p tab) setWindow(state browser.WindowState) {
	p.t.Helper()
	run(p, func(ctx context.Context, _ *chromedp.Target) (cdp.Empty, error) {
		window, err := chromedp.Call(ctx, browser.GetWindowForTarget, browser.GetWindowForTargetParams{})
		if err != nil {
			return cdp.Empty{}, err
		}
		return chromedp.Call(ctx, browser.SetWindowBounds, browser.SetWindowBoundsParams{WindowID: window.WindowID, Bounds: &browser.Bounds{WindowState: state}})
	})
}

func TestKeepsItselfCurrent(t *testing.T) {
	t.Parallel()
	b := harness.StartBerth(t)
	p := open(t, b.URL)
	p.see("main", "No targets yet", "Nothing is reserved", "The queue is empty", "has preempted nobody")
	p.screenshot("empty")

	// The browser's clock is an hour fast, and somebody is typing.
	eval[bool](p, `Date.now = (now => () => now() + 3600e3)(Date.now), true`)
	p.enter("#what-if [name=requests]", "cpu=")
	report(t, b, "east", `{"allocatable": {"cpu": 4}}`)
	report(t, b, "shrunk", `{"allocatable": {"cpu": 4}, "used": {"cpu": 6}}`)
	schedule(t, b, openapi.Scheduled, `{"ttlSeconds": 9000, "workload": {"name": "web", "requests": {"cpu": 3}}}`)
	schedule(t, b, openapi.Queued, `{"wait": true, "workload": {"name": "batch", "requests": {"cpu": 8}}}`)
	p.see("#queue tbody", "1 default/batch")
	p.see("#reservations tbody", "default/web Held 0 1 on east cpu=3 2h ")
	p.see("#targets tbody", "east cpu 1 free of 4 0 used · 3 held", "shrunk cpu 0 free of 4 6 used · 2 over")
	p.holds(`document.activeElement.name == "requests" && document.activeElement.value == "cpu="`)

	// A row keeps the focus while its place changes.
	p.do(chromedp.Focus(chromedp.CSS("#queue tbody button")))
	schedule(t, b, openapi.Queued, `{"wait": true, "workload": {"name": "urgent", "priority": 1, "requests": {"cpu": 8}}}`)
	p.see("#queue tbody", "1 default/urgent", "2 default/batch")
	p.holds(`document.activeElement.ariaLabel == "Why is default/batch pending?"`)

	p.setWindow(browser.WindowStateMinimized)
	p.see("#status", "Paused")
	b.Kill()
	p.setWindow(browser.WindowStateNormal)
	p.see("#trouble", "The server is unreachable. What you see is from")
	p.see("#reservations tbody", "default/web")
	p.screenshot("unreachable")

	b.Restart()
	b.Call(t, http.MethodPost, "/v1/unreserve", `{"name": "web"}`).Want(t, http.StatusOK)
	p.see("#reservations", "Nothing is reserved")
	p.reaches(`document.querySelector("#trouble").hidden`)
}

func TestPagesSearchesAndSortsALargeFleet(t *testing.T) {
	t.Parallel()
	const targets, writers = 5000, 50
	b := harness.StartBerth(t, "--etcd-endpoints", harness.StartEtcd(t).URL)
	failures := make(chan error, writers)
	for w := range writers {
		go func() { failures <- reportEvery(t.Context(), b, w, writers, targets) }()
	}
	for range writers {
		if err := <-failures; err != nil {
			t.Fatal(err)
		}
	}

	p := open(t, b.URL)
	p.see("#targets", "Targets 5,000", "1–10 of 5,000", "free of 25,000,000")
	p.holds(`document.querySelectorAll("*").length < 1000`)
	p.screenshot("large")
	p.click("#targets .next")
	p.see("#targets .pager", "11–20 of 5,000")
	p.see("#targets tbody tr", "node-10 ")

	p.do(chromedp.SendKeys(chromedp.CSS("#targets select"), "F"))
	p.see("#targets tbody tr", "node-4999 ", "1 free of 5,000")
	p.enter("#targets input", "rack=r7 NODE-1")
	p.see("#totals", "111 targets in all")
	p.see("#targets tbody tr", "node-1997 ")
	p.enter("#targets input", "nowhere")
	p.see("#targets", "Nothing matches the search")

	p.enter("#what-if [name=requests]", "cpu=6000\r")
	p.see("#explanation", "refuses 5,000 targets", "and 4,990 more")
	p.click("#explanation .more")
	p.see("#explanation", "and 4,900 more")
}

// reportEvery reports every step-th node from first on. The higher a node's number, the fuller it is.
func reportEvery(ctx context.Context, b *harness.Berth, first, step, end int) error {
	for i := first; i < end; i += step {
		body := fmt.Sprintf(`{"labels": {"rack": "r%d"}, "allocatable": {"cpu": %d, "memory": "64Gi"}, "used": {"cpu": %d}}`, i%10, end, i)
		answer, err := harness.Do(ctx, http.MethodPut, fmt.Sprintf("%s/v1/targets/node-%d", b.URL, i), body)
		if err != nil {
			return err
		}
		if answer.Status != http.StatusCreated {
			return fmt.Errorf("node-%d: %v", i, answer)
		}
	}
	return nil
}
