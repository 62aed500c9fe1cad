package simulate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// twoDevices is a node with two devices, of which a pod of low priority has one.
const twoDevices = `[{kind: Node, metadata: {name: n}, status: {allocatable: {cpu: 4}}},
  {kind: DeviceClass, metadata: {name: gpu}, spec: {extendedResourceName: example.com/gpu}},
  {kind: ResourceSlice, metadata: {name: s}, spec: {driver: x.io, nodeName: n, pool: {name: p}, devices: [{name: a}, {name: b}]}},
  {kind: ResourceClaim, metadata: {name: used}, status: {allocation: {devices: {results: [{driver: x.io, pool: p, device: a}]}}}},
  {kind: Pod, metadata: {name: low}, spec: {nodeName: n, containers: [{resources: {requests: {cpu: 2}}}], resourceClaims: [{resourceClaimName: used}]}}]`

func urgentPod(name, limits string) string {
	return fmt.Sprintf("{kind: Pod, metadata: {name: %s}, spec: {priority: 9, containers: [{resources: {limits: {%s}}}]}}", name, limits)
}

func TestPodsDoNotPreemptForAnAllocatedDevice(t *testing.T) {
	const (
		one    = "example.com/gpu: 1"
		plugin = `[{kind: Node, metadata: {name: plugin}, status: {allocatable: {example.com/gpu: 2}}},
  {kind: Pod, metadata: {name: other}, spec: {nodeName: plugin, priority: 5, containers: [{resources: {limits: {example.com/gpu: 2}}}]}}]`
		job      = "{kind: Job, metadata: {name: j}, spec: {parallelism: 2, template: {spec: {priority: 9, containers: [{resources: {limits: {" + one + "}}}]}}}}"
		workload = "{kind: Workload, name: w, priority: 9, preemptionPolicy: PreemptLowerPriority, requests: {example.com/gpu: 2}}"
	)
	for name, c := range map[string]struct{ given, want []string }{
		"a pod waits":                       {[]string{urgentPod("p", "example.com/gpu: 2")}, []string{"p Unschedulable"}},
		"also behind one that was placed":   {[]string{urgentPod("p", one), urgentPod("q", one)}, []string{"p Scheduled n=1", "q Unschedulable"}},
		"so does a Job":                     {[]string{job}, []string{"j Unschedulable"}},
		"a pod preempts for CPU":            {[]string{urgentPod("p", "cpu: 4, "+one)}, []string{"p Preempting n=1 -low"}},
		"and for a device plugin's devices": {[]string{plugin, urgentPod("p", "example.com/gpu: 2")}, []string{"p Preempting plugin=1 -other"}},
		"a Workload preempts":               {[]string{workload}, []string{"w Preempting n=1 -low"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result, err := run(t.Context(), t, func(int, int) {}, append(c.given, twoDevices)...)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(c.want, summary(result)[:len(result.Decisions)]); diff != "" {
				t.Error(diff)
			}
			for _, d := range result.Decisions {
				if d.Outcome == "Unschedulable" && !strings.Contains(d.Reason, "does not preempt for a device") {
					t.Errorf("the reason is %q", d.Reason)
				}
			}
		})
	}
}

func TestAPodLacksTheNameThatItAskedBy(t *testing.T) {
	for _, name := range []string{"example.com/gpu", "deviceclass.resource.kubernetes.io/gpu"} {
		result, err := run(t.Context(), t, func(int, int) {}, twoDevices, urgentPod("p", name+": 2"))
		if err != nil {
			t.Fatal(err)
		}
		if rejected := result.Decisions[0].Rejected; len(rejected) != 1 || rejected[0].Reason != "insufficient "+name {
			t.Errorf("%s: got %v", name, rejected)
		}
	}
}

func TestAPodWithAClaimLacksItsClass(t *testing.T) {
	// This extended resource name sorts before that of the class.
	result, err := run(t.Context(), t, func(int, int) {}, strings.ReplaceAll(twoDevices, "example.com", "amd.com"),
		"{kind: ResourceClaim, metadata: {name: two}, spec: {devices: {requests: [{exactly: {deviceClassName: gpu, count: 2}}]}}}",
		"{kind: Pod, metadata: {name: p}, spec: {containers: [{}], resourceClaims: [{resourceClaimName: two}]}}")
	if err != nil {
		t.Fatal(err)
	}
	if rejected := result.Decisions[0].Rejected; len(rejected) != 1 || rejected[0].Reason != "insufficient deviceclass.resource.kubernetes.io/gpu" {
		t.Errorf("got %v", rejected)
	}
}
