package objects_test

import (
	"strings"
	"testing"

	"github.com/berth/berth/internal/manifest/objects"
)

func claim(version, request string) string {
	return "{apiVersion: resource.k8s.io/" + version + ", kind: ResourceClaim, metadata: {name: c}, spec: {devices: {requests: [\n{" + request + "}]}}}"
}

func TestClaimsAreCountedOrTheCauseIsNamed(t *testing.T) {
	const (
		two     = "exactly: {deviceClassName: gpu, count: 2}"
		uses    = "resourceClaims: [{name: x, resourceClaimName: c}]"
		counted = "Pod default/p: 1 of cpu=1,deviceclass.resource.kubernetes.io/gpu="
	)
	user := pod("p", uses, "")
	// Each case wants its lines of the summary, or an error, in part and in order.
	for name, c := range map[string]struct{ given, want []string }{
		"v1":               {[]string{claim("v1", two), user}, []string{counted + "2"}},
		"v1beta2":          {[]string{claim("v1beta2", two), user}, []string{counted + "2"}},
		"v1beta1":          {[]string{claim("v1beta1", "deviceClassName: gpu")}, []string{`f:1: apiVersion: "resource.k8s.io/v1beta1" is not read`}},
		"an old request":   {[]string{claim("v1beta2", "deviceClassName: gpu")}, []string{"f:2: spec.devices.requests[0].exactly: is required"}},
		"a negative count": {[]string{claim("v1", "exactly: {deviceClassName: gpu, count: -2}")}, []string{"f:2: spec.devices.requests[0].exactly.count: -2 is negative"}},
		"a misspelt field": {
			[]string{claim("v1", "exactly: {deviceClassName: gpu, cuont: 2}"), user},
			[]string{counted + "1", `f:2: "spec.devices.requests[0].exactly.cuont" is not a field of a ResourceClaim`},
		},
		"a selector that does not compile": {
			[]string{"{kind: DeviceClass, metadata: {name: gpu},\n spec: {selectors: [{cel: {expression: 'device.driver =='}}]}}"},
			[]string{"f:2: spec.selectors[0].cel.expression: compilation failed"},
		},
		"a slice on a missing node": {[]string{"{kind: ResourceSlice, metadata: {name: s}, spec: {nodeName: gone}}"}, []string{`f:1: Node "gone" is not in the files`}},
		"a missing claim":           {[]string{user}, []string{"1 of cpu=1 at", `f:1: ResourceClaim "default/c" is not in the files`}},
		"a missing template": {
			[]string{pod("p", "resourceClaims: [{resourceClaimTemplateName: t}]", "")},
			[]string{"1 of cpu=1 at", `f:1: ResourceClaimTemplate "default/t" is not in the files`},
		},
		"a running pod's missing claim": {[]string{node, pod("p", "nodeName: n, "+uses, "")}, []string{"n runs", `the devices of pod "p" count as free`}},
		"a reference to nothing":        {[]string{pod("p", "resourceClaims: [{claimName: c}]", "")}, []string{"f:1: spec.resourceClaims[0]: needs one of"}},
		"a shared claim":                {[]string{claim("v1", two), user, pod("q", uses, "")}, []string{counted + "2", "default/q: 1 of cpu=1 at"}},
		"alternatives": {
			[]string{claim("v1", "firstAvailable: [{deviceClassName: gpu}]"), user},
			[]string{"1 of cpu=1 at", `without regard to these in ResourceClaim "default/c": firstAvailable`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			if set, err := objects.Read(parse(t, c.given...), objects.Options{}); err != nil {
				got = []string{err.Error()}
			} else {
				got = summary(set)
			}
			if len(got) != len(c.want) {
				t.Fatalf("got %q, want %q", got, c.want)
			}
			for i, want := range c.want {
				if !strings.Contains(got[i], want) {
					t.Errorf("got %q, want %q", got[i], want)
				}
			}
		})
	}
}
