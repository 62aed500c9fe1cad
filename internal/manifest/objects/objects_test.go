package objects_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/internal/manifest/objects"
	"github.com/berth/berth/openapi"
)

const (
	node     = "{kind: Node, metadata: {name: n}, status: {capacity: {cpu: 8}}}"
	oneCPU   = "containers: [{resources: {requests: {cpu: 1}}}]"
	template = "template: {spec: {" + oneCPU + "}}"
	high     = "{kind: PriorityClass, metadata: {name: high}, value: 7, preemptionPolicy: Never}"
	web      = "{kind: Deployment, metadata: {name: web}, spec: {replicas: 3, selector: {matchLabels: {app: web}}, " + template + "}}"
)

func pod(metadata, spec, phase string) string {
	return fmt.Sprintf("{kind: Pod, metadata: {name: %s}, status: {phase: %s}, spec: {%s, %s}}", metadata, phase, oneCPU, spec)
}

func job(name, spec, status string) string {
	return fmt.Sprintf("{kind: Job, metadata: {name: %s}, spec: {%s, %s}, status: {%s}}", name, template, spec, status)
}

// parse puts the documents on lines 1, 3, 5 and so on.
func parse(t *testing.T, documents ...string) []manifest.Document {
	t.Helper()
	parsed, err := manifest.Parse("f", []byte(strings.Join(documents, "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func summary(set *objects.Set) (lines []string) {
	for _, p := range set.Pending {
		w := p.Workload
		lines = append(lines, fmt.Sprintf("%s: %d of %s at %d, %.5s", w.ID, w.Replicas, w.Components[0].Requests, w.Priority, w.PreemptionPolicy))
	}
	if report := set.Reports["n"]; report != nil && len(report.Running) > 0 {
		lines = append(lines, "n runs "+fleet.CostOf(report.Running...).String())
	}
	for id, b := range set.Budgets {
		lines = append(lines, fmt.Sprintf("%s allows %d", id.Name, b.DisruptionsAllowed))
	}
	return append(lines, set.Warnings...)
}

func TestWhatTheFilesMean(t *testing.T) {
	three := []string{node, pod("a", "nodeName: n", ""), pod("b", "nodeName: n", ""), pod("c", "nodeName: n", "")}
	for name, c := range map[string]struct{ given, want []string }{
		"limits are requests, and init containers count": {
			[]string{"{kind: Pod, metadata: {name: p}, spec: {initContainers: [{resources: {limits: {cpu: 3}}}], containers: [{resources: {requests: {cpu: 1}, limits: {cpu: 9, memory: 1Gi}}}]}}"},
			[]string{"Pod default/p: 1 of cpu=3,memory=1Gi at 0, Preem"},
		},
		"a class may come later, and the default is for pods without a priority": {
			[]string{pod("a", "priorityClassName: high", ""), pod("b", "", ""), pod("c", "priority: 0", ""), high, "{kind: PriorityClass, metadata: {name: d}, value: 2, globalDefault: true}"},
			[]string{"Pod default/a: 1 of cpu=1 at 7, Never", "Pod default/b: 1 of cpu=1 at 2, Preem", "Pod default/c: 1 of cpu=1 at 0, Preem"},
		},
		"a class is learnt from a pod": {
			[]string{pod("a", "priorityClassName: x", ""), pod("b", "priorityClassName: x, priority: 4", "Failed")},
			[]string{"Pod default/a: 1 of cpu=1 at 4, Preem"},
		},
		"finished pods take no room": {
			[]string{pod("a", "nodeName: n", "Succeeded"), pod("b", "nodeName: n", "Running"), pod("c", "", "Failed"), node},
			[]string{"n runs cpu=1,pods=1"},
		},
		"a Deployment wants only the pods that are missing": {
			[]string{
				node, web, pod("a, ownerReferences: [{kind: ReplicaSet, name: web-5d8f}]", "nodeName: n", "Running"), pod("b, labels: {app: web}", "", "Pending"),
				pod("c, labels: {app: web}, ownerReferences: [{kind: ReplicaSet, name: web-canary-5d8f}]", "nodeName: n", "Running"), pod("d, labels: {app: web}", "", "Failed"),
			},
			[]string{"Deployment default/web: 1 of cpu=1 at 0, Preem", "Pod default/b: 1 of cpu=1 at 0, Preem", "n runs cpu=2,pods=2"},
		},
		"a Job wants what is left to do": {
			[]string{
				node, job("a", "parallelism: 4, completions: 5", "succeeded: 2"), pod("p, ownerReferences: [{kind: Job, name: a}]", "nodeName: n", "Running"),
				job("b", "suspend: true", ""), job("c", "", `conditions: [{type: Failed, status: "True"}]`), job("d", "parallelism: 2", "succeeded: 1"),
			},
			[]string{
				"Job default/a: 2 of cpu=1 at 0, Preem", "Job default/b: 1 of cpu=1 at 0, Preem", "n runs cpu=1,pods=1",
				"f:7: Job default/b is suspended, and is decided as if it were resumed now",
			},
		},
		"a binding stands for its Deployment": {
			[]string{web, "{kind: ResourceBinding, metadata: {name: b}, spec: {resource: {kind: Deployment, name: web}, replicas: 3, replicaRequirements: {resourceRequest: {cpu: 1}}}}"},
			[]string{"ResourceBinding default/b: 3 of cpu=1 at 0, Never"},
		},
		"a placed binding runs, and a suspended one does not wait": {
			[]string{
				"{kind: Cluster, metadata: {name: n}}", "{kind: ResourceBinding, metadata: {name: s}, spec: {replicas: 1, suspension: {scheduling: true}}}",
				"{kind: ResourceBinding, metadata: {name: b}, spec: {replicas: 3, clusters: [{name: n, replicas: 3}], replicaRequirements: {resourceRequest: {cpu: 1}}}}",
			},
			[]string{"n runs cpu=3,pods=3", "f:3: the scheduling of ResourceBinding default/s is suspended, so it gets no decision"},
		},
		"a budget without a status follows its spec": {
			slices.Concat(three, []string{"{kind: PodDisruptionBudget, metadata: {name: b}, spec: {maxUnavailable: 50%, selector: {}}}"}),
			[]string{"n runs cpu=3,pods=3", "b allows 2"},
		},
		"a budget's status is believed": {
			slices.Concat(three, []string{"{kind: PodDisruptionBudget, metadata: {name: b}, spec: {minAvailable: 1, selector: {}}, status: {disruptionsAllowed: 0}}"}),
			[]string{"n runs cpu=3,pods=3", "b allows 0"},
		},
		"other kinds are counted": {
			[]string{"{kind: Service}", "{kind: Service}", "{kind: Job, apiVersion: batch.volcano.sh/v1alpha1}"},
			[]string{"kinds that are not used: 1 Job.batch.volcano.sh, 2 Service"},
		},
		"what is left out is named": {
			[]string{pod("a", "nodeName: gone", ""), pod("b", "schedulingGates: [{name: g}]", "")},
			[]string{`f:1: Node "gone" is not in the files, so pod "a" takes no room`, "f:3: Pod default/b has scheduling gates, and is left out"},
		},
		"a misspelt request is doubted": {
			[]string{"{kind: Pod, metadata: {name: p}, spec: {containers: [{resources: {limits: {cpu: 1},\n request: {cpu: 2}}, securityContext: {privileged: true}}]}}"},
			[]string{"Pod default/p: 1 of cpu=1 at 0, Preem", `f:2: "spec.containers[0].resources.request" is ignored; did you mean requests or limits?`},
		},
		"thousandths of a byte are doubted, unless Kubernetes wrote them": {
			[]string{"{kind: Target, name: t, labels: {memory: 1m}, allocatable: {cpu: 100m, memory: 1288490188800m},\n used: {memory: 100m}}"},
			[]string{"f:2: used.memory: 100m is 100 thousandths of a byte; did you mean 100Mi?"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			set, err := objects.Read(parse(t, c.given...), objects.Options{})
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(c.want, summary(set)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAFaultIsRefusedWithItsPlace(t *testing.T) {
	const requests = "kind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n  - resources:\n      requests:"
	for given, want := range map[string]string{
		requests + "\n        cpu: 1,5":                                     `f:7: spec.containers[0].resources.requests.cpu: "1,5" is not a quantity`,
		requests + " {cpu: 1,5}":                                            `f:6: spec.containers[0].resources.requests: ",5" follows a comma`,
		requests + " {cpu: -1}":                                             "f:6: spec.containers[0].resources.requests.cpu: -1 is negative",
		requests + " {cpu: }":                                               "f:6: spec.containers[0].resources.requests.cpu: is empty",
		node + "\n---\n{kind: Target, name: n}":                             `f:3: target "n" is already at f:1`,
		pod("p", "", "") + "\n---\n" + pod("p, namespace: default", "", ""): "f:3: Pod default/p is already at f:1",
		pod("p", "priorityClassName: x", ""):                                `f:1: spec.priorityClassName: PriorityClass "x" is not in the files`,
		pod("p", "preemptionPolicy: never", ""):                             `spec.preemptionPolicy: "never" is not one of`,
		pod("", "", ""):                                                     "f:1: metadata.name: is required",
		job("j", "parallelism: -1", ""):                                     "spec.parallelism: must be between 0 and",
		"{kind: Deployment, metadata: {name: d}}":                           "spec.template.spec.containers: is required",
		"{kind: PodDisruptionBudget, metadata: {name: b}, spec: {minAvailable: half}}": `spec.minAvailable: "half" is not a number`,
		"kind: Workload\nname: w\nreplicas: 2\ncomponents: [{name: c}]":                "f:3: replicas: cannot stand beside components",
		"name: w": "f:1: kind: is required",
	} {
		if _, err := objects.Read(parse(t, given), objects.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", given, err, want)
		}
	}
}

func TestASubjectAsksWhatItsObjectAsks(t *testing.T) {
	documents := parse(t, high, web, pod("p, labels: {berth.dev/gang: g, berth.dev/preemptible: \"false\", berth.dev/reservation: r}",
		"priorityClassName: high, nodeSelector: {a: b}, tolerations: [{key: k, operator: Exists}]", ""))
	set, err := objects.Read(documents, objects.Options{})
	if err != nil {
		t.Fatal(err)
	}
	asked, err := objects.Read(documents, objects.Options{Purpose: objects.ToExplain})
	if err != nil || len(asked.Pending) != 2 {
		t.Fatalf("got %v, %v", asked, err)
	}
	for i, p := range asked.Pending {
		subject := p.Subject
		if err := openapi.Validate(&subject); err != nil {
			t.Error(err)
		}
		if diff := cmp.Diff(set.Pending[i].Workload, subject.Workload.ToFleet()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestABindingInheritsSettings(t *testing.T) {
	set, err := objects.Read(parse(t,
		"{kind: Cluster, metadata: {name: n}}",
		`{kind: ResourceBinding, metadata: {name: b, annotations: {propagationpolicy.karmada.io/name: p}}, spec: {
  resource: {kind: Deployment, name: web}, replicas: 3, clusters: [{name: n, replicas: 3}],
  placement: {replicaScheduling: {replicaSchedulingType: Divided}}, replicaRequirements: {resourceRequest: {cpu: 1}}}}`,
		strings.Replace(web, "name: web", `name: web, labels: {berth.dev/min-replicas: "2"}`, 1),
		`{kind: PropagationPolicy, metadata: {name: p, annotations: {berth.dev/min-replicas: "1", berth.dev/preemptible: "false"}}}`,
	), objects.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(fleet.Protection{NeverEvict: true, MinReplicas: new(int32(2))}, set.Reports["n"].Running[0].Protection); diff != "" || len(set.Warnings) > 0 {
		t.Errorf("got the warnings %q, and the protection (-want +got):\n%s", set.Warnings, diff)
	}
}
