package cli_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

func gpuJob(name, gpus, labels, spec string) string {
	return "{apiVersion: batch/v1, kind: Job, metadata: {name: " + name + "}, spec: {parallelism: 2, template: {metadata: {labels: {" + labels +
		"}}, spec: {containers: [{resources: {limits: {nvidia.com/gpu: " + gpus + "}}}], " + spec + "}}}}\n"
}

func TestReserveToleratesTheTaintOfGPUNodes(t *testing.T) {
	t.Parallel()
	term := openTerminal(t)
	const report = `{"nodes": [{"name": "n", "allocatable": {"nvidia.com/gpu": 8}, "taints": [{"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}]}]}`
	term.Call(t, http.MethodPut, "/v1/targets/tainted", report).Want(t, http.StatusCreated)
	const line = "reserve a --dry-run --target tainted --requests nvidia.com/gpu=1"
	term.berth(3, line)
	term.berth(3, line+" --toleration nvidia.com/gpu=absent")
	term.berth(0, line+" --toleration nvidia.com/gpu")
	term.berth(0, line+" --toleration other,nvidia.com/gpu=present:NoSchedule")
	wantMention(t, term.berth(2, line+" --toleration nvidia.com/gpu:Never").stderr, `--toleration: the effect "Never" is not one of`)
	wantMention(t, term.berth(2, line+" --toleration =x").stderr, "is not KEY[=VALUE][:EFFECT]")

	job := savedFile(t, gpuJob("train", "4", "berth.dev/reservation: slots", "tolerations: [{key: nvidia.com/gpu, operator: Exists}]"))
	wantMention(t, term.berth(0, "reserve --target tainted -n ml -f "+job).stdout, "ml/slots reserved: 2 on tainted")
	term.berth(0, "explain --target tainted -n ml -f "+job)
}

func TestReserveHoldsAllTheTemplatesOfAFileOrNone(t *testing.T) {
	t.Parallel()
	term := openTerminal(t)
	jobSet := harness.RepoPath(t, "examples/simulate/more/jobset.yaml")
	wantMention(t, term.berth(3, "reserve --target cpu-west -f "+jobSet).stderr, "research/finetune-workers refused", "none that is new was kept")
	wantSame(t, len(term.reservations()), 0)
	wantMention(t, term.berth(2, "reserve --replicas 3 -f "+jobSet).stderr, "are for one reservation, and the files make 2")
	wantMention(t, term.berth(0, "reserve -f "+jobSet).stdout, "research/finetune-launcher reserved: 1 on", "research/finetune-workers reserved: 2 on gpu-east")
	wantMention(t, term.berth(0, "explain -f "+jobSet).stdout, "JobSet research/finetune:launcher fits", "JobSet research/finetune:workers fits")

	term.berth(0, "reserve -f "+harness.RepoPath(t, "examples/simulate/more/reservation.yaml"))
	printed := term.berth(0, "get reservation demo -n research -o json").stdout
	demo := fromJSON[openapi.Reservation](t, printed)
	wantSame(t, demo.ExpiresAt.Sub(demo.CreatedAt).Round(1e10).String(), "2h0m0s")
	wantMention(t, term.berth(0, "reserve copy -f "+savedFile(t, printed)).stdout, "research/copy reserved: 2 on gpu-east")
}

func TestAFilesPolicyAndQuotaApplyOnAServer(t *testing.T) {
	t.Parallel()
	term := openTerminal(t)
	const (
		web    = "{kind: Deployment, metadata: {name: web}, spec: {replicas: 3, template: {spec: {containers: [{resources: {requests: {cpu: 1}}}]}}}}\n---\n"
		policy = "{kind: PropagationPolicy, metadata: {name: p}, spec: {resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}], placement: {clusterAffinity: {clusterNames: [cpu-west]}}}}"
	)
	propagated, limited := savedFile(t, web+policy), savedFile(t, web+"{kind: ResourceQuota, metadata: {name: q}, spec: {hard: {cpu: 2}}}")
	wantMention(t, term.berth(0, "explain -f "+propagated).stdout, "ResourceBinding default/web-deployment fits: 3 on cpu-west")
	wantMention(t, term.berth(0, "reserve -f "+propagated).stdout, "default/web reserved: 3 on cpu-west")
	for _, command := range []string{"explain", "reserve"} {
		wantMention(t, term.berth(3, command+" -f "+limited).stderr, "it needs cpu=3 of ResourceQuota q, which has cpu=2 left")
	}
}

func TestExplainCountsAllTheTemplatesOfAnObjectAgainstAQuota(t *testing.T) {
	t.Parallel()
	const given = `{kind: PyTorchJob, metadata: {name: t}, spec: {pytorchReplicaSpecs: {
  Master: {template: {spec: {containers: [{resources: {requests: {cpu: 1}}}]}}},
  Worker: {template: {spec: {containers: [{resources: {requests: {cpu: 2}}}]}}}}}}
---
{kind: ResourceQuota, metadata: {name: q}, spec: {hard: {cpu: 2}}}`
	wantMention(t, openTerminal(t).berth(3, "explain -f "+savedFile(t, given)).stderr, "it needs cpu=2 of ResourceQuota q, which has cpu=1 left")
}

func TestSimulateAnswersAsTheServerThatWasDumped(t *testing.T) {
	t.Parallel()
	term := openTerminal(t)
	term.berth(0, "reserve slots --replicas 3 --requests nvidia.com/gpu=4")
	term.post("/v1/schedule", `{"workload": {"kind": "Job", "name": "held", "requests": {"nvidia.com/gpu": 4}}}`)
	term.post("/v1/schedule", `{"workload": {"kind": "Job", "name": "queued", "requests": {"nvidia.com/gpu": 4}}, "wait": true}`)
	jobs := savedFile(t, gpuJob("outsider", "1", "", "")+"---\n"+gpuJob("claimant", "4", "berth.dev/reservation: slots", ""))
	wantMention(t, term.berth(3, "explain -f "+jobs).stdout, "Job default/outsider does not fit", "Job default/claimant fits")

	for _, format := range []string{"json", "yaml"} {
		dump := func(what string) string {
			return " -f " + savedFile(t, term.berth(0, "get "+what+" -o "+format).stdout)
		}
		reservations, queue := dump("reservations -A"), dump("queue -A")
		for _, targets := range []string{dump("targets"), dump("target gpu-east")} {
			answer := term.berth(0, "simulate -f "+jobs+targets+reservations+queue)
			wantMention(t, strings.Join(strings.Fields(answer.stdout), " "), "outsider Job 0 Unschedulable", "queued Job 0 Unschedulable", "claimant Job 0 Scheduled gpu-east=2", "16/16")
			wantMention(t, answer.stderr, "Job default/queued is queued, and berth get prints only its size")
		}
		wantMention(t, term.berth(0, "simulate -f "+jobs+dump("targets")).stdout, "placed: 0, unschedulable: 2")
		answer := term.berth(0, "simulate -f "+jobs+" -f "+harness.RepoPath(t, "examples/fleet.yaml")+reservations)
		wantMention(t, answer.stdout, "placed: 1, unschedulable: 1", "16/16")
		wantMention(t, term.berth(3, "explain"+queue).stdout, "Job default/queued does not fit")
	}
}

func TestADumpKeepsLentRoomAndItsBorrower(t *testing.T) {
	t.Parallel()
	term := openTerminal(t)
	term.berth(0, "reserve lent --replicas 4 --requests nvidia.com/gpu=4 --lend")
	term.post("/v1/schedule", `{"workload": {"name": "borrower", "requests": {"nvidia.com/gpu": 8}}}`)
	targets, reservations := savedFile(t, term.berth(0, "get targets -o json").stdout), savedFile(t, term.berth(0, "get reservations -o json").stdout)
	jobs := savedFile(t, gpuJob("first", "4", "", "")+"---\n"+gpuJob("second", "1", "", ""))
	wantMention(t, term.berth(0, "simulate -f "+targets+" -f "+reservations+" -f "+jobs).stdout, "placed: 1, unschedulable: 1")
	wantMention(t, term.berth(0, "simulate -f "+targets+" -f "+jobs).stdout, "placed: 0, unschedulable: 2")
}
