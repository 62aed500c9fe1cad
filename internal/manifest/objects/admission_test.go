package objects_test

import (
	"testing"

	"github.com/berth/berth/internal/manifest/objects"
)

func limitRange(item string) string {
	return "{kind: LimitRange, metadata: {name: l}, spec: {limits: [{" + item + "}]}}"
}

func quota(spec, used string) string {
	return "{kind: ResourceQuota, metadata: {name: q}, spec: {" + spec + "}, status: {used: {" + used + "}}}"
}

func TestAdmission(t *testing.T) {
	const kata = "{kind: RuntimeClass, metadata: {name: kata}, overhead: {podFixed: {cpu: 250m}}, scheduling: {nodeSelector: {vm: 'yes'}}}"
	plain, sandboxed := pod("p", "", ""), pod("p", "runtimeClassName: kata", "")
	checkReadings(t, objects.ToSimulate, map[string]reading{
		"overhead":                  {[]string{sandboxed, kata}, []string{"1 of cpu=1250m$"}},
		"a missing runtime":         {[]string{sandboxed}, []string{"1 of cpu=1$", `f:1: RuntimeClass "kata" is not in the files`}},
		"selectors that contradict": {[]string{pod("p", "runtimeClassName: kata, nodeSelector: {vm: 'no'}", ""), kata}, []string{"refused: its nodeSelector has vm=no"}},
		"a default request":         {[]string{plain, limitRange("type: Container, defaultRequest: {cpu: 5, memory: 1Gi}")}, []string{"of cpu=1,memory=1Gi$"}},
		"a maximum is the default":  {[]string{plain, limitRange("type: Container, max: {memory: 2Gi}")}, []string{"of cpu=1,memory=2Gi$"}},
		"an admitted pod stays":     {[]string{pod("p, uid: u", "", ""), limitRange("type: Container, max: {memory: 2Gi}")}, []string{"of cpu=1$"}},
		"below the minimum":         {[]string{plain, limitRange("type: Pod, min: {cpu: 2}")}, []string{"refuses a Pod: it requests 1 of cpu, and the minimum is 2"}},
		"above the maximum":         {[]string{plain, limitRange("type: Container, max: {cpu: 500m}")}, []string{"it requests 1 of cpu, and the maximum is 500m"}},
		"above the default limit":   {[]string{plain, limitRange("type: Container, default: {cpu: 500m}")}, []string{"it requests 1 of cpu, and its limit is 500m"}},
		"above the ratio":           {[]string{plain, limitRange("type: Container, default: {cpu: 3}, maxLimitRequestRatio: {cpu: 2}")}, []string{"at most 2 times"}},
		"a negative default":        {[]string{limitRange("type: Container, default: {cpu: -1}")}, []string{"f:1: spec.limits[0].default.cpu: -1 is negative"}},

		"within a quota":    {[]string{web, quota("hard: {cpu: 3, pods: 3}", "")}, []string{"3 of cpu=1$"}},
		"over a quota":      {[]string{web, quota("hard: {requests.cpu: 3500m}", "requests.cpu: 1")}, []string{"it needs requests.cpu=3 of ResourceQuota q, which has requests.cpu=2500m left"}},
		"pods use it":       {[]string{web, node, pod("b", "nodeName: n", ""), pod("w, uid: u", "", ""), quota("hard: {count/pods: 4}", "")}, []string{"which has count/pods=2 left", "Pod w: 1 of cpu=1$"}},
		"a limit is wanted": {[]string{plain, quota("hard: {limits.cpu: 9}", "")}, []string{"ResourceQuota q limits limits.cpu, so every container must state it"}},
		"another scope":     {[]string{plain, quota("hard: {pods: 0}, scopes: [Terminating]", "")}, []string{"1 of cpu=1$"}},
		"a class's scope": {
			[]string{high, plain, pod("h", "priorityClassName: high", ""), quota("hard: {pods: 0}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}", "")},
			[]string{"Pod p: 1 of cpu=1$", "Pod h: 1 of cpu=1, refused"},
		},
	})
}
