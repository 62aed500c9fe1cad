package simulate_test

import (
	"fmt"
	"slices"
	"testing"
)

// members returns Pods of one CPU that are named w0, w1 and so on.
func members(count int, metadata, spec string) (pods []string) {
	for i := range count {
		pods = append(pods, pod(fmt.Sprintf("w%d, %s", i, metadata), spec, 1))
	}
	return pods
}

func gangJob(name string, pods, cpu int, labels string) string {
	return fmt.Sprintf("{kind: Job, metadata: {name: %s}, spec: {parallelism: %d, template: {metadata: {%s}, spec: {containers: [{resources: {requests: {cpu: %d}}}]}}}}",
		name, pods, labels, cpu)
}

func TestTheObjectsOfAGangStartTogether(t *testing.T) {
	const (
		ofThree  = "labels: {berth.dev/gang: g, berth.dev/gang-size: '3'}"
		inARack  = "labels: {berth.dev/gang: g, berth.dev/gang-size: '2', berth.dev/topology: rack}"
		inGroup  = "labels: {scheduling.x-k8s.io/pod-group: g}"
		group    = "{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: {name: g}, spec: {minMember: 2}}"
		ofAJob   = "labels: {berth.dev/gang: g}, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: u, controller: true}]"
		high     = "{kind: PriorityClass, metadata: {name: high}, value: 9}"
		noRoom   = " Unschedulable: it is one of 3 like pods that start together: there is room for 2 of 3"
		tooFew   = " Unschedulable: the gang g needs 3 pods, and the files have 2"
		ofNative = "schedulingGroup: {podGroupName: g}"
	)
	with := func(pods []string, others ...string) []string { return slices.Concat(pods, others) }
	checkScenarios(t, map[string]scenario{
		"all have room": {with(members(3, ofThree, ""), node("a", 2), node("b", 1)), []string{"w0 Scheduled a=1:", "w1 Scheduled a=1:", "w2 Scheduled b=1:"}},
		"none takes room that is too small": {
			with(members(3, ofThree, ""), node("a", 2), pod("p", "", 2)),
			[]string{"w0" + noRoom, "w1" + noRoom, "w2" + noRoom, "p Scheduled a=1"},
		},
		"nobody is evicted in vain": {
			with(members(3, ofThree, "priorityClassName: high"), high, node("a", 2), pod("low", "nodeName: a", 2)),
			[]string{"w0 Unschedulable:", "w1 Unschedulable:", "w2 Unschedulable:"},
		},
		"a victim is listed once": {
			with(members(3, ofThree, "priorityClassName: high"), high, node("a", 3), pod("low", "nodeName: a", 3)),
			[]string{"w0 Preempting a=1 evicts low:", "w1 Preempting a=1:", "w2 Preempting a=1:"},
		},
		"members of different sizes": {
			with(members(2, ofThree, ""), pod("big, "+ofThree, "", 4), node("a", 4), node("b", 2)),
			[]string{"w0 Scheduled b=1:", "w1 Scheduled b=1:", "big Scheduled a=1:"},
		},
		"a member is missing":     {with(members(2, ofThree, ""), node("a", 9)), []string{"w0" + tooFew, "w1" + tooFew}},
		"a Job is too small":      {[]string{gangJob("j", 2, 1, ofThree), node("a", 9)}, []string{"j" + tooFew}},
		"a running member counts": {with(members(2, ofThree, ""), pod("r, "+ofThree, "nodeName: a", 1), node("a", 3)), []string{"w0 Scheduled", "w1 Scheduled"}},
		"members disagree": {
			with(members(1, ofThree, ""), pod("x, "+inARack, "", 1), node("a", 9)),
			[]string{"w0 Unschedulable: w0 and x of the gang g disagree on berth.dev/gang-size", "x Unschedulable"},
		},
		"they stay in one rack": {
			with(members(2, inARack, ""), node("a, labels: {rack: a}", 1), node("b, labels: {rack: b}", 1)),
			[]string{"w0 Unschedulable", "w1 Unschedulable"},
		},
		"a replacement stays in its gang's rack": {
			with(members(1, inARack, ""), pod("r, annotations: {berth.dev/bound: x}, "+inARack, "nodeName: a", 1), node("a, labels: {rack: a}", 1), node("b, labels: {rack: b}", 9)),
			[]string{"w0 Unschedulable"},
		},
		"those beyond a PodGroup's minimum start one by one": {with(members(3, inGroup, ""), group, node("a", 2)), []string{"w0 Scheduled", "w1 Scheduled", "w2 Unschedulable"}},
		"the oldest go first": {
			with(members(2, inGroup+", creationTimestamp: '2020-01-02T00:00:00Z'", ""), pod("old, creationTimestamp: '2020-01-01T00:00:00Z', "+inGroup, "", 1), group, node("a", 2)),
			[]string{"w0 Scheduled", "old Scheduled", "w1 Unschedulable"},
		},
		"a PodGroup is evicted whole": {
			with(members(2, "uid: u", "nodeName: a, "+ofNative), node("a", 2), urgent("u", 1),
				"{apiVersion: scheduling.k8s.io/v1beta1, kind: PodGroup, metadata: {name: g}, spec: {schedulingPolicy: {gang: {minCount: 2}}, disruptionMode: {all: {}}}}"),
			[]string{"u Preempting a=1 evicts w0 evicts w1:"},
		},
		"the pods of a Job that is not in the files": {with(members(3, ofAJob, ""), node("a", 2)), []string{"w0" + noRoom, "w1" + noRoom, "w2" + noRoom}},
		"two Jobs": {
			[]string{gangJob("launcher", 1, 1, ofThree), gangJob("workers", 2, 4, ofThree), node("a", 5)},
			[]string{"launcher Unschedulable: it starts together with workers", "workers Unschedulable"},
		},
		"without a size they start one by one": {with(members(2, "labels: {berth.dev/gang: g}", ""), node("a", 1)), []string{"w0 Scheduled", "w1 Unschedulable"}},
	})
}

func TestThePartWithTheMostDevicesIsPlacedFirst(t *testing.T) {
	const (
		gpuNode = "{kind: Node, metadata: {name: %s}, status: {allocatable: {cpu: 40, nvidia.com/gpu: 8}}}"
		member  = `{kind: Pod, metadata: {name: %s, labels: {berth.dev/gang: g, berth.dev/gang-size: '2'}},
  spec: {containers: [{resources: {limits: {nvidia.com/gpu: %d, cpu: %d}}}]}}`
	)
	// The nodes are alike and hold one member each, so the part that goes first gets the node a.
	checkScenarios(t, map[string]scenario{
		"8 GPUs go before 32 CPU": {
			[]string{fmt.Sprintf(gpuNode, "a"), fmt.Sprintf(gpuNode, "b"), fmt.Sprintf(member, "loader", 1, 32), fmt.Sprintf(member, "trainer", 8, 4)},
			[]string{"loader Scheduled b=1:", "trainer Scheduled a=1:"},
		},
	})
}
