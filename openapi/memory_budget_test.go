package openapi_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/openapi"
)

func list(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }

// numbered joins n items, each formatted with its number.
func numbered(format string, n int) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

func errorOf[T any](decode func([]byte) (*T, error)) func([]byte) error {
	return func(body []byte) error {
		_, err := decode(body)
		return err
	}
}

var (
	decodePreempt = errorOf(openapi.DecodeKubernetes[extenderv1.ExtenderPreemptionArgs])
	decodeFilter  = errorOf(openapi.DecodeKubernetes[extenderv1.ExtenderArgs])
	decodeReport  = errorOf(openapi.Decode[openapi.Report])
)

func victims(pods string) string { return `{"NodeNameToVictims": {"n": {"Pods": ` + pods + `}}}` }

func TestBodiesThatGrowOutOfProportionAreRefusedEarly(t *testing.T) {
	type large struct{ Data [4096]byte }
	for _, tc := range []struct {
		name, body string
		decode     func([]byte) error
	}{
		{"nested lists", victims(list(`{"spec": {"containers": `+list("{}", 20_000)+`}}`, 100)), decodePreempt},
		{"many short lists", victims(list(`{"spec": {"containers": `+list("{}", 20)+`}}`, 50_000)), decodePreempt},
		{"a list of pointers", victims(list("{}", 200_000)), decodePreempt},
		{"nodes", `{"Nodes": {"items": ` + list("{}", 200_000) + `}}`, decodeFilter},
		{"a report", `{"running": ` + list("{}", 200_000) + `}`, decodeReport},
		{"fields that are pointers", list(`{"P": {}}`, 100_000), errorOf(openapi.DecodeKubernetes[[]struct{ P *large }])},
		{"a map", "{" + numbered(`"%d": {}`, 100_000) + "}", errorOf(openapi.DecodeKubernetes[map[string]large])},
		{"many small maps", list(`{"a":0}`, 200_000), errorOf(openapi.DecodeKubernetes[[]corev1.ResourceList])},
	} {
		t.Run(tc.name, func(t *testing.T) {
			body := []byte(tc.body)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			err := tc.decode(body)
			runtime.ReadMemStats(&after)
			if fault, ok := errors.AsType[*openapi.FieldError](err); !ok || !strings.Contains(fault.Reason, "too many empty or tiny items") {
				t.Errorf("got %v, want a refusal that names the cause", err)
			}
			if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 48 {
				t.Errorf("%d MiB were allocated", allocated)
			}
		})
	}
}

func TestPaddingDoesNotBuyUnboundedMemory(t *testing.T) {
	type huge struct{ Data [513 << 20]byte }
	_, err := openapi.DecodeKubernetes[struct{ Huge *huge }]([]byte("{" + strings.Repeat(" ", 33<<20) + `"Huge": {}}`))
	if err == nil || !strings.Contains(err.Error(), "more than 512 MiB") {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestFiveThousandFullNodesAreDecoded(t *testing.T) {
	const amounts = `{"cpu":"64","ephemeral-storage":"104845292Ki","hugepages-1Gi":"0","hugepages-2Mi":"0","memory":"263921516Ki","pods":"110"}`
	node := `{"metadata":{"name":"node","labels":{` + numbered(`"example.com/label-%d":"value"`, 20) + `}},` +
		`"spec":{"podCIDR":"10.0.0.0/24","taints":[{"key":"gpu","effect":"NoSchedule"}]},` +
		`"status":{"capacity":` + amounts + `,"allocatable":` + amounts + `,"addresses":[{"type":"InternalIP","address":"10.0.0.1"}],` +
		`"conditions":[` + numbered(`{"type":"Condition%d","status":"False","lastHeartbeatTime":"2026-01-01T00:00:00Z","reason":"Fine"}`, 5) + `],` +
		`"images":[` + numbered(`{"names":["example.com/team/image:v%d"],"sizeBytes":123456789}`, 50) + `]}}`
	if err := decodeFilter([]byte(`{"Nodes":{"items":` + list(node, 5000) + `}}`)); err != nil {
		t.Error(err)
	}
}

// Bare objects take the most memory for their length.
func TestLargeBodiesOfBareObjectsAreDecoded(t *testing.T) {
	cpu := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
	meta := metav1.ObjectMeta{Namespace: "default", Name: "name", UID: "5bd6b3f4-2c1e-4f0a-9d55-0c7e6f1a8b92"}
	encode := func(encoded []byte, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		return string(encoded)
	}
	node := encode(json.Marshal(corev1.Node{ObjectMeta: meta, Status: corev1.NodeStatus{Allocatable: cpu}}))
	pod := encode(json.Marshal(corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Name: "c", Resources: corev1.ResourceRequirements{Requests: cpu}}},
	}}))
	for name, err := range map[string]error{
		"nodes":          decodeFilter([]byte(`{"Nodes":{"items":` + list(node, 10_000) + `}}`)),
		"victims":        decodePreempt([]byte(victims(list(pod, 20_000)))),
		"victims by UID": decodePreempt([]byte(`{"NodeNameToMetaVictims":{` + numbered(`"n%d":{"Pods":`+list(`{"UID":"u"}`, 20)+`}`, 5000) + `}}`)),
		"a report":       decodeReport([]byte(`{"running":[` + numbered(`{"name":"w%d","requests":{"cpu":1}}`, 50_000) + `]}`)),
	} {
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
