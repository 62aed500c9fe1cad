package page_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

const targetNames = `[...document.querySelectorAll("#targets tbody .name")].map((e) => e.textContent).join(" ")`

func TestSearchesAsKubectlSelectsAndOpensLongLists(t *testing.T) {
	t.Parallel()
	b := harness.StartBerth(t)
	for name, labels := range map[string]string{
		"n1": `"rack": "1", "tier": "gpu"`, "n2": `"rack": "10", "tier": "cpu"`, "n3": `"rack": "3", "tier": "gpu", "a": "b", "zone": "far"`, "rackless": "",
	} {
		report(t, b, name, fmt.Sprintf(`{"labels": {%s}, "allocatable": {"cpu": 1}}`, labels))
	}
	schedule(t, b, openapi.Scheduled, `{"workload": {"name": "wide", "replicas": 4, "requests": {"cpu": 1}}}`)
	p := open(t, b.URL)
	p.see("#targets tbody", "n1 rack=1tier=gpu", "and 1 more")
	for search, want := range map[string]string{
		"rack=1": "n1", "rack == 1": "n1", "tier=gpu,rack=3": "n3", "tier=gpu, rack!=3": "n1", "rack!=1": "n2 n3 rackless", "tier=GPU": "",
		"rack in (1, 10)": "n1 n2", "rack notin (1,10),tier": "n3", "!rack": "rackless", "rack": "n1 n2 n3", "rack>2": "n2 n3", "N3 tier=gpu": "n3",
		"constructor": "",
	} {
		eval[bool](p, fmt.Sprintf(`(e => (e.value = %q, e.dispatchEvent(new Event("input"))))(document.querySelector("#targets input"))`, search))
		if got := eval[string](p, targetNames); got != want {
			t.Errorf("%q finds %q, want %q", search, got, want)
		}
	}
	p.enter("#targets input", "rack in (1")
	p.see("#targets", `"(1" is not a selector`)

	// An opened list stays open, and keeps the focus, through an update.
	p.enter("#targets input", "n3")
	p.click("#targets .more")
	p.see("#targets tbody", "zone=far")
	p.click("#reservations .more")
	report(t, b, "new", `{}`)
	p.see("#targets .count", "5")
	p.see("#reservations", "1 on rackless")
	p.holds(`document.activeElement.matches("#reservations ul") && !document.querySelector(".more")`)
}

func TestSortsByTrueFullness(t *testing.T) {
	t.Parallel()
	b := harness.StartBerth(t)
	// The nominee's room is the victim's, so this target is full, and not twice that.
	report(t, b, "awaited", `{"allocatable": {"cpu": 8}, "running": [{"name": "low", "requests": {"cpu": 8}}]}`)
	schedule(t, b, openapi.Preempting, `{"workload": {"name": "high", "priority": 9, "preemptionPolicy": "PreemptLowerPriority", "requests": {"cpu": 8}}}`)
	report(t, b, "half", `{"allocatable": {"cpu": 8}, "used": {"cpu": 4, "pods": 3}}`)
	report(t, b, "over", `{"allocatable": {"cpu": 8}, "used": {"cpu": 10}}`)
	report(t, b, "unlisted", `{"allocatable": {"memory": "1Gi"}, "used": {"cpu": 40}}`)
	report(t, b, "zero", `{"allocatable": {"cpu": 0}, "used": {"cpu": 40}}`)
	p := open(t, b.URL)
	p.see("#targets", "zero")
	p.do(chromedp.SendKeys(chromedp.CSS("#targets select"), "F"))
	p.holds(targetNames + ` == "unlisted zero over awaited half"`)
}
