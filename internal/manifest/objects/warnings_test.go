package objects_test

import (
	"strings"
	"testing"

	"github.com/berth/berth/internal/manifest/objects"
)

func TestAMisspeltFieldGetsOneWarning(t *testing.T) {
	misspelt := func(document, field string) string { return strings.Replace(document, field+"s:", field+":", 1) }
	checkReadings(t, objects.ToSimulate, map[string]reading{
		"in a Pod":                 {[]string{misspelt(pod("p", "", ""), "resource")}, []string{"Pod p", `"spec.containers[0].resource" is not a field of a Pod`}},
		"in a Job":                 {[]string{job("j", "paralellism: 4", "")}, []string{"Job j: 1 of", `"spec.paralellism" is not a field of a Job`}},
		"in a template":            {[]string{misspelt(lws, "resource")}, []string{"l:0", "l:1", `workerTemplate.spec.containers[0].resource" is not a field`}},
		"that has a better one":    {[]string{misspelt(web, "replica")}, []string{"web: 1 of", "did you mean replicas?"}},
		"under resources":          {[]string{misspelt(web, "request")}, []string{"web: 3 of", "did you mean requests or limits?"}},
		"but not from API servers": {[]string{job("j, uid: u", "laterField: 4", "")}, []string{"Job j: 1 of"}},
		"in a placement": {
			[]string{"{kind: PropagationPolicy, metadata: {name: p}, spec: {placement: {clusterAffinity: {clusterName: [a]}}}}"},
			[]string{`"spec.placement.clusterAffinity.clusterName" is not a field`},
		},
	})
}

func TestWhatIsNotAppliedGetsAWarning(t *testing.T) {
	const (
		federated = "{kind: FederatedResourceQuota, metadata: {name: q}, spec: {overall: {cpu: 1}}}"
		policy    = "{kind: PropagationPolicy, metadata: {name: p}, spec: {resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}]}}"
		gangOfTwo = "labels: {berth.dev/gang: g, berth.dev/gang-size: '2'}"
		ordered   = "{kind: StatefulSet, metadata: {name: s}, spec: {replicas: 2, template: {metadata: {" + gangOfTwo + "}, spec: {" + oneCPU + "}}}}"
	)
	checkReadings(t, objects.ToSimulate, map[string]reading{
		"a federated quota on pods":   {[]string{web, federated}, []string{"web: 3 of cpu=1$", `FederatedResourceQuota q limits bindings, so it is not applied to Deployment "web"`}},
		"a quota on a binding":        {[]string{web, policy, quota("hard: {cpu: 1}", "")}, []string{"web-deployment: 3 of cpu=1$", "ResourceQuota q limits pods within one cluster"}},
		"static assignments":          {[]string{strings.Replace(federated, "overall", "staticAssignments: [{clusterName: a}], overall", 1)}, []string{"the static assignments of"}},
		"GPUs without the prefix":     {[]string{quota("hard: {limits.nvidia.com/gpu: 1, requests.nvidia.com/gpu: 1, count/jobs.batch: 1}", "")}, []string{"write requests.nvidia.com/gpu$"}},
		"a missing PodGroup":          {[]string{pod("p, labels: {scheduling.x-k8s.io/pod-group: g}", "", "")}, []string{"Pod p", `PodGroup "g" is not in the files`}},
		"a gang that is made in turn": {[]string{ordered}, []string{"s: 2 of", "its gang never starts; set spec.podManagementPolicy to Parallel"}},
		"a gang that is made at once": {[]string{strings.Replace(ordered, "replicas", "podManagementPolicy: Parallel, replicas", 1)}, []string{"s: 2 of"}},
		"a StatefulSet's volumes": {
			[]string{"{kind: StatefulSet, metadata: {name: s}, spec: {volumeClaimTemplates: [{metadata: {name: data}}], " + template + "}}"},
			[]string{"s: 1 of", "host ports, volumes"},
		},
		"an unknown kind without a template": {
			[]string{"{kind: TrainJob, metadata: {name: x}, spec: {trainer: {resourcesPerNode: {limits: {nvidia.com/gpu: 8}}}}}", "{kind: PersistentVolumeClaim, spec: {resources: {requests: {storage: 1Gi}}}}"},
			[]string{`TrainJob "x" asks for resources, but`, "kinds that are not used"},
		},
		"a hold without its size": {[]string{"{kind: Job, name: j, state: Held, assignments: [{target: n, replicas: 1}]}", node}, []string{"has not printed the requests of Job default/j"}},
	})
	checkReadings(t, objects.ToExplain, map[string]reading{
		"a gang of Pods": {[]string{pod("a, "+gangOfTwo, "", ""), pod("b, "+gangOfTwo, "", "")}, []string{"Pod a", "Pod b", "the server is asked about each by itself"}},
	})
}
