package objects_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/internal/manifest/objects"
)

const (
	twoCPUs  = "{spec: {containers: [{resources: {requests: {cpu: 2}}}]}}"
	jobSet   = "{kind: JobSet, metadata: {name: s}, spec: {replicatedJobs: [{name: a, template: {spec: {" + template + "}}}, {name: b, replicas: 2, template: {spec: {parallelism: 3, template: " + twoCPUs + "}}}]}}"
	lws      = "{kind: LeaderWorkerSet, metadata: {name: l}, spec: {replicas: 2, leaderWorkerTemplate: {size: 3, workerTemplate: " + twoCPUs + "}}}"
	raySpec  = "headGroupSpec: {" + template + "}, workerGroupSpecs: [{groupName: g, replicas: 1, minReplicas: 2, maxReplicas: 2147483647, numOfHosts: 2, resources: {TPU: '4'}, template: " + twoCPUs + "}]"
	pyTorch  = "{kind: PyTorchJob, metadata: {name: t}, spec: {pytorchReplicaSpecs: {Master: {" + template + "}, Worker: {replicas: 3, template: " + twoCPUs + "}}}}"
	cronJob  = "{kind: CronJob, metadata: {name: c}, spec: {jobTemplate: {spec: {parallelism: 2, " + template + "}}}}"
	daemons  = "{kind: DaemonSet, metadata: {name: d}, spec: {" + template + "}}"
	rayLabel = "ray.io/cluster: r-x7k, ray.io/group: "
)

// reading is some documents with the lines that they should lead to: each in part, and in order.
type reading struct{ given, want []string }

func checkReadings(t *testing.T, purpose objects.Purpose, readings map[string]reading) {
	t.Helper()
	for name, c := range readings {
		t.Run(name, func(t *testing.T) {
			var got []string
			set, err := objects.Read(parse(t, c.given...), objects.Options{Purpose: purpose, Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)})
			if err != nil {
				got = []string{err.Error()}
			} else {
				got = pendingLines(set)
			}
			if len(got) != len(c.want) {
				t.Fatalf("got\n%s\nwant %q", strings.Join(got, "\n"), c.want)
			}
			for i, want := range c.want {
				if !strings.Contains(got[i]+"$", want) {
					t.Errorf("got %q, want %q", got[i], want)
				}
			}
		})
	}
}

func pendingLines(set *objects.Set) (lines []string) {
	for _, p := range set.Pending {
		w := p.Workload
		line := fmt.Sprintf("%s %s: %d of", w.Kind, w.Name, w.Replicas)
		for _, c := range w.Components {
			line += " " + c.Requests.String()
		}
		if refusal := objects.Admit([]objects.Pending{p}); refusal != "" {
			line += ", refused: " + refusal
		}
		lines = append(lines, line)
	}
	return append(lines, set.Warnings...)
}

func ownedBy(kind, name, labels string) string {
	return fmt.Sprintf("ownerReferences: [{kind: %s, name: %s}], labels: {%s}", kind, name, labels)
}

func boundPod(name, metadata string) string { return pod(name+", "+metadata, "nodeName: n", "Running") }

func TestEachKindAsksForItsPods(t *testing.T) {
	checkReadings(t, objects.ToSimulate, map[string]reading{
		"StatefulSet": {[]string{"{kind: StatefulSet, metadata: {name: s}, spec: {replicas: 3, " + template + "}}"}, []string{"StatefulSet s: 3 of cpu=1$"}},
		"ReplicaSet":  {[]string{"{kind: ReplicaSet, metadata: {name: s}, spec: {" + template + "}}"}, []string{"ReplicaSet s: 1 of cpu=1$"}},
		"CronJob":     {[]string{cronJob}, []string{"CronJob c: 2 of cpu=1$"}},
		"JobSet":      {[]string{jobSet}, []string{"JobSet s:a: 1 of cpu=1$", "JobSet s:b: 6 of cpu=2$"}},
		"PyTorchJob":  {[]string{pyTorch}, []string{"PyTorchJob t:master: 1 of cpu=1$", "PyTorchJob t:worker: 3 of cpu=2$"}},
		"a leader is like its workers by default": {[]string{lws}, []string{"LeaderWorkerSet l:0: 3 of cpu=2$", "l:1: 3 of cpu=2$"}},
		"a leader with a template of its own": {
			[]string{strings.Replace(lws, "size: 3", "size: 3, leaderTemplate: {spec: {"+oneCPU+"}}", 1)},
			[]string{"l:0:leader: 1 of cpu=1$", "l:0:worker: 2 of cpu=2$", "l:1:leader: 1 of", "l:1:worker: 2 of"},
		},
		"RayCluster": {
			[]string{"{kind: RayCluster, metadata: {name: r}, spec: {enableInTreeAutoscaling: true, " + raySpec + "}}"},
			[]string{"RayCluster r:head: 1 of cpu=1500m,memory=512Mi$", "RayCluster r:g: 4 of cpu=2$"},
		},
		"RayJob": {
			[]string{"{kind: RayJob, metadata: {name: r}, spec: {rayClusterSpec: {" + raySpec + "}}}"},
			[]string{"RayJob r:head: 1 of cpu=1$", "r:g: 4 of cpu=2$", "r:submitter: 1 of cpu=500m,memory=200Mi$"},
		},
		"a RayJob on a cluster that exists": {[]string{"{kind: RayJob, metadata: {name: r}, spec: {submissionMode: HTTPMode, clusterSelector: {a: b}}}"}, nil},
		"DaemonSet": {
			[]string{
				daemons, node, boundPod("p", ownedBy("DaemonSet", "d", "")), "{kind: Node, metadata: {name: cordoned}, spec: {unschedulable: true}}",
				"{kind: Node, metadata: {name: tainted}, spec: {taints: [{key: k, effect: NoSchedule}]}}", "{kind: Cluster, metadata: {name: c}}",
			},
			[]string{"DaemonSet d:cordoned: 1 of cpu=1$", "is left out on the 1 targets that are clusters"},
		},
		"a suspended one is decided": {
			[]string{strings.Replace(pyTorch, "spec: {", "spec: {runPolicy: {suspend: true}, ", 1)},
			[]string{"t:master", "t:worker", "PyTorchJob default/t is suspended, and is decided as if"},
		},
		"a finished one is not": {[]string{strings.Replace(jobSet, "spec: {", `status: {conditions: [{type: Completed, status: "True"}]}, spec: {`, 1)}, nil},
		"a Job that waits for another": {
			[]string{strings.Replace(jobSet, "name: b,", "name: b, dependsOn: [{name: a, status: Complete}],", 1)},
			[]string{"s:a", "s:b", `"b" of JobSet default/s starts once "a" has completed`},
		},
		"an unknown kind with pods": {
			[]string{"{kind: TFJob, metadata: {name: x}, spec: {a: {" + template + "}}}", "{kind: ControllerRevision, data: {" + template + "}}"},
			[]string{`f:1: TFJob "x" has a pod template, but berth does not know that kind`, "kinds that are not used: 1 ControllerRevision, 1 TFJob"},
		},
		"a misspelt count":   {[]string{strings.Replace(lws, "replicas", "replica", 1)}, []string{"l: 3 of", `"spec.replica" is ignored; did you mean replicas?`}},
		"a count in words":   {[]string{strings.Replace(pyTorch, "replicas: 3", "replicas: many", 1)}, []string{"f:1: spec.pytorchReplicaSpecs.Worker.replicas: "}},
		"an empty group":     {[]string{strings.Replace(lws, "size: 3", "size: 0", 1)}, []string{"spec.leaderWorkerTemplate.size: must be at least 1"}},
		"no templates":       {[]string{"{kind: JobSet, metadata: {name: s}, spec: {}}"}, []string{"spec.replicatedJobs: is required"}},
		"one name for two":   {[]string{strings.Replace(jobSet, "name: b", "name: a", 1)}, []string{`spec.replicatedJobs[1].name: "a" is the name of another`}},
		"too many in all":    {[]string{strings.Replace(jobSet, "replicas: 2", "replicas: 1000000", 1)}, []string{"replicas: makes 3000000 pods"}},
		"a head without one": {[]string{"{kind: RayCluster, metadata: {name: r}, spec: {}}"}, []string{"spec.headGroupSpec.template.spec.containers: is required"}},
	})
}

func TestAPodInADumpIsCountedOnce(t *testing.T) {
	const (
		inJobSet = "jobset.sigs.k8s.io/jobset-name: s, jobset.sigs.k8s.io/replicatedjob-name: b, jobset.sigs.k8s.io/job-index: "
		inLWS    = "leaderworkerset.sigs.k8s.io/name: l, leaderworkerset.sigs.k8s.io/group-index: '1', leaderworkerset.sigs.k8s.io/worker-index: "
		complete = `conditions: [{type: Complete, status: "True"}]`
	)
	checkReadings(t, objects.ToSimulate, map[string]reading{
		"Deployment, ReplicaSet and Pod": {
			[]string{node, web, "{kind: ReplicaSet, metadata: {name: web-1, " + ownedBy("Deployment", "web", "") + "}, spec: {replicas: 3, " + template + "}}", boundPod("p", ownedBy("ReplicaSet", "web-1", ""))},
			[]string{"Deployment web: 2 of"},
		},
		"JobSet, a Job that is done, and a Pod whose Job is not given": {
			[]string{node, jobSet, job("s-b-0, "+ownedBy("JobSet", "s", inJobSet+"'0'"), "", complete), boundPod("p", ownedBy("Job", "s-b-1", inJobSet+"'1'"))},
			[]string{"s:a: 1 of", "s:b: 2 of"},
		},
		"a LeaderWorkerSet's workers belong to their leader": {
			[]string{
				node, lws, "{kind: StatefulSet, metadata: {name: l-1, " + ownedBy("Pod", "l-1", inLWS+"x") + "}, spec: {replicas: 2, " + template + "}}",
				boundPod("l-1", ownedBy("StatefulSet", "l", inLWS+"'0'")), boundPod("l-1-1", ownedBy("StatefulSet", "l-1", inLWS+"'1'")),
			},
			[]string{"l:0: 3 of", "l:1: 1 of"},
		},
		"a RayJob without its RayCluster": {
			[]string{
				node, "{kind: RayJob, metadata: {name: r}, status: {rayClusterName: r-x7k}, spec: {rayClusterSpec: {" + raySpec + "}}}", boundPod("s", ownedBy("Job", "r", "")),
				boundPod("h", ownedBy("RayCluster", "r-x7k", rayLabel+"headgroup")), boundPod("w", ownedBy("RayCluster", "r-x7k", rayLabel+"g")),
			},
			[]string{"RayJob r: 3 of cpu=2"},
		},
		"a PyTorchJob's master": {
			[]string{node, pyTorch, boundPod("m", ownedBy("PyTorchJob", "t", "training.kubeflow.org/replica-type: master"))},
			[]string{"PyTorchJob t: 3 of cpu=2"},
		},
		"a CronJob that runs": {[]string{cronJob, job("c-123, "+ownedBy("CronJob", "c", ""), "", "")}, []string{"Job c-123: 1 of"}},
		"a CronJob between runs": {
			[]string{cronJob, job("c-123, "+ownedBy("CronJob", "c", ""), "", complete), pod("p, "+ownedBy("Job", "c-122", ""), "", "Succeeded")},
			[]string{"CronJob c: 2 of"},
		},
		"owners in a circle": {[]string{job("a, "+ownedBy("Job", "b", ""), "", ""), job("b, "+ownedBy("Job", "a", ""), "", "")}, []string{"Job a", "Job b"}},
	})
}

func TestAServerIsAskedAboutEachSizeOfPodOnce(t *testing.T) {
	checkReadings(t, objects.ToExplain, map[string]reading{
		"like pods":      {[]string{lws}, []string{"LeaderWorkerSet l: 6 of cpu=2$"}},
		"different pods": {[]string{jobSet}, []string{"s:a: 1 of", "s:b: 6 of", "the server is asked about each template by itself"}},
		"a DaemonSet":    {[]string{daemons}, []string{"DaemonSet d: 1 of", "asked about one such pod"}},
	})
}
