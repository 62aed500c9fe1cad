package page_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

const requestsField = "#what-if [name=requests]"

func TestNamesTheHoldersOfWhatIsMissing(t *testing.T) {
	t.Parallel()
	b := harness.StartBerth(t)
	report(t, b, "east", `{"allocatable": {"cpu": 15, "memory": "1Gi", "nvidia.com/gpu": 8}}`)
	schedule(t, b, openapi.Scheduled, `{"workload": {"name": "gpus", "requests": {"nvidia.com/gpu": 8}}}`)
	for i := range 15 {
		schedule(t, b, openapi.Scheduled, fmt.Sprintf(`{"workload": {"name": "cpu-%02d", "requests": {"cpu": 1}}}`, i))
	}
	schedule(t, b, openapi.Queued, `{"wait": true, "workload": {"namespace": "batch", "name": "job-01", "requests": {"nvidia.com/gpu": 1}}}`)
	p := open(t, b.URL)
	p.see("#queue", "batch/job-01")
	p.click("#queue tbody button")
	p.see("#explanation", "nvidia.com/gpu 1 default/gpus nvidia.com/gpu=8 (Held, 1 replica)")
	p.holds(`document.activeElement.id == "explanation" && !document.activeElement.innerText.includes("cpu-")`)

	// The server's first answer has only ten of the fifteen.
	p.enter(requestsField, "cpu=1\r")
	p.see("#explanation", "default/cpu-04 cpu=1 (Held, 1 replica) and 10 more")
	p.click("#explanation .more")
	p.see("#explanation", "default/cpu-14")
	p.holds(`document.activeElement.matches("#explanation ul") && !document.querySelector("#explanation .more")`)

	for typed, want := range map[string]string{
		"CPU=4": "did you mean cpu?", "gpu=1": "did you mean nvidia.com/gpu?", ",": "none is given", "cpu=0": "it requests no resources",
		"memory=5000000001": "memory 3.7Gi",
	} {
		p.enter(requestsField, typed+"\r")
		p.see("#explanation", want)
	}
	eval[bool](p, `document.querySelector("#why-pending").reset(), true`)
	p.enter("#why-pending [name=kind]", "workload")
	p.enter("#why-pending [name=workload]", "batch/job-01\r")
	p.see("#explanation", "batch/job-01 does not fit")
}

func TestKeepsAnExplanationCurrentOrMarksItOld(t *testing.T) {
	t.Parallel()
	b := harness.StartBerth(t)
	report(t, b, "east", `{"allocatable": {"cpu": 2}}`)
	schedule(t, b, openapi.Scheduled, `{"workload": {"name": "low", "requests": {"cpu": 2}}}`)
	b.Call(t, http.MethodPut, "/v1/targets/east", `{"allocatable": {"cpu": 2}, "running": [{"name": "low", "requests": {"cpu": 2}}]}`).Want(t, http.StatusOK)
	schedule(t, b, openapi.Preempting, `{"workload": {"name": "high", "priority": 9, "preemptionPolicy": "PreemptLowerPriority", "requests": {"cpu": 2}}}`)
	p := open(t, b.URL)
	p.see("#queue", "default/low")
	p.click("#queue tbody button")
	p.see("#explanation", "default/low does not fit", "It also waits: it was preempted by Workload default/high")
	p.see("#answered", "As of")

	report(t, b, "spare", `{"allocatable": {"cpu": 2}}`)
	p.see("#explanation", "default/low waits", "it was preempted by Workload default/high")

	b.Call(t, http.MethodDelete, "/v1/queue/default/low", nil).Want(t, http.StatusOK)
	p.see("#answered", "This answer is old", "default/low is not waiting")
}
