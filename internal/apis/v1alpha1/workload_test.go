package v1alpha1_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/berth/berth/internal/apis/v1alpha1"
	"github.com/berth/berth/openapi"
)

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestWorkloadIsThatOfTheRESTAPI(t *testing.T) {
	const terms = `{nodeSelectorTerms: [{matchExpressions: [{key: rack, operator: In, values: [a]}], matchFields: [{key: metadata.name, operator: NotIn, values: [n1]}]}]}`
	for _, fields := range []string{
		``,
		`nodeSelector: {pool: gpu}, topology: {required: zone, preferred: rack}, priorityClassName: high`,
		`nodeAffinity: ` + terms,
		`nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: ` + terms + `}`,
		`tolerations: [{key: gpu, operator: Exists}], placement: {clusterTolerations: [{key: far, operator: Exists}]}`,
		`placement: {clusterAffinities: [{affinityName: first, clusterNames: [west]}]}`,
	} {
		spec := `replicas: 4, requests: {nvidia.com/gpu: 8, cpu: 1500m, memory: 1Gi}, ` + fields
		got, err := decode[v1alpha1.Reservation](t, `{metadata: {namespace: ml, name: train, uid: u1}, spec: {`+spec+`}}`).Workload()
		if err != nil {
			t.Fatalf("{%s}: %v", fields, err)
		}
		want := decode[openapi.Workload](t, `{kind: Workload, namespace: ml, name: train, uid: u1, `+spec+`}`).ToFleet()
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("{%s} (-want +got):\n%s", fields, diff)
		}
	}
}

func TestWorkloadNamesTheBadField(t *testing.T) {
	const valid = "replicas: 1, requests: {cpu: 1}, "
	for _, tc := range []struct{ spec, want string }{
		{`replicas: 0, requests: {cpu: 1}`, "spec.replicas: must be at least 1"},
		{`replicas: 1000001, requests: {cpu: 1}`, "spec.replicas: must be at most 1000000"},
		{`replicas: 1`, "spec.requests: must ask for more than 0"},
		{`replicas: 1, requests: {cpu: 0m}`, "spec.requests: must ask for more than 0"},
		{`replicas: 1, requests: {cpu: -1}`, "spec.requests: cpu: -1 is negative"},
		{`replicas: 1, requests: {cpu: 9999P}`, "spec.requests: cpu: 9999P is more than the limit"},
		{`replicas: 1, requests: {nvidia.com/gpu: 500m}`, "spec.requests: nvidia.com/gpu: 500m is not a whole number"},
		{valid + `duration: 0s`, "spec.duration: must be positive"},
		{valid + `selector: {}`, "spec.selector: is empty"},
		{valid + `selector: {matchLabels: {"a b": c}}`, "spec.selector: "},
		{valid + `tolerations: [{key: "a b"}]`, "spec.tolerations[0].key: is not a label key"},
		{valid + `nodeAffinity: {nodeSelectorTerms: []}`, "spec.nodeAffinity.nodeSelectorTerms: needs at least one term"},
		{valid + `nodeAffinity: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Gt, values: [b]}]}]}`, "spec.nodeAffinity.nodeSelectorTerms[0].matchExpressions[0].values[0]: "},
		{valid + `topology: {required: "a b"}`, "spec.topology.required: "},
		{valid + `placement: {spreadConstraints: [{spreadByField: rack}]}`, "spec.placement.spreadConstraints[0].spreadByField: must be one of"},
	} {
		_, err := decode[v1alpha1.Reservation](t, `{metadata: {name: train}, spec: {`+tc.spec+`}}`).Workload()
		if err == nil || !strings.HasPrefix(err.Error(), tc.want) {
			t.Errorf("{%s}: got %v, want %q", tc.spec, err, tc.want)
		}
	}
}

// A merge patch that left a count out would keep its old value.
func TestStatusWritesCountsOfZero(t *testing.T) {
	got, err := json.Marshal(v1alpha1.ReservationStatus{})
	if want := `{"slots":0,"claimed":0,"idle":0,"lent":0}`; err != nil || string(got) != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}
