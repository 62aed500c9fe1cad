package deploy_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/berth/berth/internal/apis/v1alpha1"
	"github.com/berth/berth/test/internal/harness"
)

// reservation returns a valid one, with the fields of a YAML text set in its spec.
func reservation(t *testing.T, name, fields string) *unstructured.Unstructured {
	t.Helper()
	withSpec := func(spec string) *unstructured.Unstructured {
		return parse(t, fmt.Sprintf("{apiVersion: berth.dev/v1alpha1, kind: Reservation, metadata: {name: %s}, spec: {%s}}", name, spec))[0]
	}
	object := withSpec("replicas: 2, requests: {cpu: 1}")
	maps.Copy(object.Object["spec"].(map[string]any), withSpec(fields).Object["spec"].(map[string]any))
	return object
}

var acceptedSpecs = []string{
	``,
	`replicas: 1000000`,
	`requests: {nvidia.com/gpu: "8", cpu: 500m, memory: 1.5Gi, ephemeral-storage: 17179869184, hugepages-2Mi: 1Gi}`,
	`requests: {deviceclass.resource.kubernetes.io/gpu.nvidia.com: 1, nvidia.com/mig-1g.5gb: 2k, cpu: "0.5", memory: 0}`,
	`nodeSelector: {topology.kubernetes.io/zone: eu-1a, bare: ""}`,
	`nodeAffinity: {nodeSelectorTerms: [{matchExpressions: [{key: rack, operator: In, values: [a]}, {key: age, operator: Gt, values: ["3"]}]}]}`,
	`nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n1]}]}]},
		preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: fast, operator: Exists}]}}]}`,
	`nodeSelector: {}, nodeAffinity: {}, tolerations: [], topology: {}, placement: {}`,
	`tolerations: [{operator: Exists}, {key: gpu, value: a, effect: NoExecute, tolerationSeconds: 30}]`,
	`topology: {required: topology.kubernetes.io/zone, preferred: rack}`,
	`placement: {clusterAffinity: {clusterNames: [west], labelSelector: {matchExpressions: [{key: gpu, operator: Exists}]}},
		spreadConstraints: [{spreadByField: cluster, maxGroups: 2}], replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Aggregated}}`,
	`placement: {clusterAffinities: [{affinityName: first, clusterNames: [west], overflowAffinities: [{affinityName: spare, clusterNames: [east]}]}]}`,
	`priorityClassName: high`,
	`selector: {matchLabels: {team: a}}`,
	`selector: {matchExpressions: [{key: team, operator: NotIn, values: [b]}, {key: job, operator: Exists}]}`,
	`duration: 8h`,
	`duration: 1h30m0s`,
	`duration: 0.5h`,
}

var refusedSpecs = []struct{ fields, want string }{
	{`replicas: null`, "spec.replicas: Required value"},
	{`replicas: 0`, "spec.replicas in body should be greater than or equal to 1"},
	{`replicas: -1`, "spec.replicas in body should be greater than or equal to 1"},
	{`replicas: 1000001`, "spec.replicas in body should be less than or equal to"},
	{`replica: 3`, `unknown field "spec.replica"`},
	{`requests: null`, "spec.requests: Required value"},
	{`requests: {}`, "must ask for more than 0 of some resource"},
	{`requests: {cpu: 0, memory: "0"}`, "must ask for more than 0 of some resource"},
	{`requests: {cpu: -1}`, "must not be negative"},
	{`requests: {memory: -1Gi}`, "must not be negative"},
	{`requests: {cpu: lots}`, `spec.requests.cpu: Invalid value: "lots"`},
	{`requests: {memory: 4GB}`, "must be a quantity such as 2, 500m or 4Gi"},
	{`requests: {cpu: "1e-999999999"}`, "with no exponent"},
	{`requests: {cpu: "100000000000000000000"}`, "at most 20 characters"},
	{`requests: {nvidia.com/gpu: "0.5"}`, "must be a whole number"},
	{`requests: {nvidia.com/gpu: 500m}`, "must be a whole number"},
	{`requests: {nvidia.com/gpu: 0.5}`, "spec.requests.nvidia.com/gpu in body must be of type integer,string"},
	{`requests: {gpu: 1}`, "a resource name must be cpu, memory"},
	{`requests: {CPU: 1}`, "a resource name must be cpu, memory"},
	{`requests: {pods: 1}`, "a resource name must be cpu, memory"},
	{`requests: {nvidia.com/: 1}`, "a resource name must be cpu, memory"},
	{`requests: {requests.nvidia.com/gpu: 1}`, "must not start with 'requests.'"},
	{`duration: 8`, "spec.duration in body must be of type string"},
	{`duration: "8"`, "must be a positive time in hours"},
	{`duration: 2d`, "must be a positive time in hours"},
	{`duration: -1h`, "must be a positive time in hours"},
	{`duration: 0s`, "must be a positive time in hours"},
	{`duration: 9999999h`, "must be a positive time in hours"},
	{`duration: 999999h999999h999999h`, "must be a positive time in hours"},
	{`topology: {required: "my rack"}`, "must be the key of a label"},
	{`topology: {preferred: a/b/c}`, "must be the key of a label"},
	{`nodeSelector: {"my pool": a}`, "must be the key of a label"},
	{`nodeSelector: {product: NVIDIA A100}`, "must be the value of a label"},
	{`nodeAffinity: {nodeSelectorTerms: []}`, "should have at least 1 items"},
	{`nodeAffinity: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Equals, values: [b]}]}]}`, `Unsupported value: "Equals"`},
	{`nodeAffinity: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: In}]}]}`, "In and NotIn need values"},
	{`nodeAffinity: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists, values: [b]}]}]}`, "take no values"},
	{`nodeAffinity: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Gt}]}]}`, "take one value"},
	{`nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: "a b", operator: Exists}]}]}}`, "must be the key of a label"},
	{`nodeAffinity: {nodeSelectorTerms: [{}], requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{}]}}`, "cannot stand beside"},
	{`tolerations: [{key: a, operator: Equals}]`, "operator must be one of Equal, Exists"},
	{`tolerations: [{key: a, effect: NoScheduling}]`, "effect must be one of NoSchedule"},
	{`tolerations: [{value: a}]`, "key is required"},
	{`tolerations: [{key: a, operator: Exists, value: b}]`, "value must be empty"},
	{`placement: {clusterAffinity: {}, clusterAffinities: [{affinityName: a}]}`, "cannot stand beside clusterAffinity"},
	{`placement: {clusterAffinity: {labelSelector: {matchExpressions: [{key: a, operator: Is}]}}}`, "must be one of In, NotIn"},
	{`placement: {replicaScheduling: {replicaSchedulingType: Split}}`, "must be one of Duplicated, Divided"},
	{`placement: {replicaScheduling: {replicaDivisionPreference: Even}}`, "must be one of Aggregated, Weighted"},
	{`priorityClassName: Very High`, "must be the name of a PriorityClass"},
	{`selector: {}`, "would make every pod of the namespace a claimant"},
	{`selector: {matchLabels: {}}`, "would make every pod of the namespace a claimant"},
	{`selector: {team: a}`, `unknown field "spec.selector.team"`},
	{`selector: {matchExpressions: [{key: a, operator: Gt, values: ["1"]}]}`, "an operator must be one of In, NotIn"},
	{`selector: {matchExpressions: [{key: a, operator: In}]}`, "In and NotIn need values"},
}

func (c cluster) reservationsAreValidated(t *testing.T) {
	c.InstallReservationKind(t)
	reservations := c.Reservations(c.namespace(t, "validation"))
	// kubectl asks for strict validation too.
	options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict}
	for _, fields := range acceptedSpecs {
		stored, err := reservations.Create(t.Context(), reservation(t, strings.Repeat("n", 63), fields), options)
		if err != nil {
			t.Errorf("{%s} is refused: %v", fields, err)
			continue
		}
		if _, err := typed[v1alpha1.Reservation](t, stored).Workload(); err != nil {
			t.Errorf("the API server accepts {%s}, and berth does not: %v", fields, err)
		}
	}
	wantRefusal := func(name, fields, want string) {
		_, err := reservations.Create(t.Context(), reservation(t, name, fields), options)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s with {%s}: got %v, want a refusal with %q", name, fields, err, want)
		}
	}
	for _, tc := range refusedSpecs {
		wantRefusal("train", tc.fields, tc.want)
	}
	wantRefusal(strings.Repeat("n", 64), "", "metadata.name must be at most 63 characters")
}

func (c cluster) reservationHasStatusScaleAndColumns(t *testing.T) {
	c.InstallReservationKind(t)
	namespace := c.namespace(t, "subresources")
	reservations := c.Reservations(namespace)
	_, err := reservations.Create(t.Context(), reservation(t, "train", ""), metav1.CreateOptions{})
	must(t, err)
	// The berth of a later test would grant it.
	defer func() { must(t, reservations.Delete(t.Context(), "train", metav1.DeleteOptions{})) }()
	patch := func(body string, subresource ...string) error {
		_, err := reservations.Patch(t.Context(), "train", types.MergePatchType, []byte(body), metav1.PatchOptions{}, subresource...)
		return err
	}

	const expiry = "2099-01-05T09:00:00Z"
	must(t, patch(`{"status": {"phase": "Active", "slots": 2, "claimed": 0, "idle": 2, "lent": 1, "estimatedStart": "`+expiry+`", "expiresAt": "`+expiry+`", "conditions": [
		{"type": "Ready", "status": "False", "reason": "NoRoom", "message": "1 is missing", "lastTransitionTime": "`+expiry+`"}]}}`, "status"))
	must(t, patch(`{"status": {"phase": "Expired"}}`)) // Without the subresource, this changes nothing.
	must(t, patch(`{"spec": {"replicas": 3}}`, "scale"))
	if err := patch(`{"spec": {"replicas": 0}}`, "scale"); err == nil {
		t.Error("it can be scaled to 0")
	}

	body, err := c.Client.Discovery().RESTClient().Get().AbsPath("/apis/berth.dev/v1alpha1/namespaces", namespace, "reservations").
		SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(t.Context())
	must(t, err)
	var table metav1.Table
	must(t, json.Unmarshal(body, &table))
	var got []string
	for i, column := range table.ColumnDefinitions {
		got = append(got, fmt.Sprintf("%s=%v", column.Name, table.Rows[0].Cells[i]))
	}
	got = slices.DeleteFunc(got, func(cell string) bool { return strings.HasPrefix(cell, "Age=") })
	want := []string{
		"Name=train", "Phase=Active", "Ready=False", "Replicas=3", "Claimed=0", "Idle=2", "Lent=1",
		"Starts=" + expiry, "Expires=" + expiry, "Reason=NoRoom", "Message=1 is missing",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the columns differ (-want +got):\n%s", diff)
	}
}

func (c cluster) releasesShareTheKind(t *testing.T) {
	namespace := c.namespace(t, "kind")
	target := []string{"--kubeconfig", c.Kubeconfig, "--namespace", namespace}
	upgrade := func(release string, flags ...string) {
		t.Helper()
		_, err := helm(t, slices.Concat([]string{"upgrade", "--install", release}, target, flags)...)
		must(t, err)
	}
	uninstall := func(release string) {
		t.Helper()
		_, err := runHelm(t, append([]string{"uninstall", release}, target...)...)
		must(t, err)
	}
	wantOwner := func(when, release string) {
		t.Helper()
		definition, err := dynamic.NewForConfigOrDie(c.Config).Resource(harness.Definitions).Get(t.Context(), "reservations.berth.dev", metav1.GetOptions{})
		if err != nil {
			t.Fatalf("%s: %v", when, err)
		}
		if owner := definition.GetAnnotations()["meta.helm.sh/release-name"]; owner != release || definition.GetDeletionTimestamp() != nil {
			t.Fatalf("%s, the definition is that of %q and is deleted at %v, want it to stay with %q", when, owner, definition.GetDeletionTimestamp(), release)
		}
	}

	upgrade("first", "--set=source=kubernetes,reservationKind=false")
	// null removes the value, as --reuse-values does for a release that is older than the value.
	upgrade("first", "--set=source=kubernetes,reservationKind=null,protectNodes=null")
	wantOwner("after an upgrade", "first")
	upgrade("second", "--set=source=kubernetes")
	uninstall("second")
	wantOwner("after a second release", "first")
	uninstall("first")
	wantOwner("after an uninstall", "first")
	upgrade("first", "--set=source=kubernetes")
	manifest, err := runHelm(t, append([]string{"get", "manifest", "first"}, target...)...)
	must(t, err)
	if !strings.Contains(manifest, "kind: CustomResourceDefinition") {
		t.Error("a release that is installed again does not take its definition back, so it would never upgrade it")
	}
	uninstall("first")
}
