package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/handlers"
	"github.com/berth/berth/test/internal/harness"
)

// emptyExtender passes every node, gives each the score 0, and binds without a check. A silent one leaves the scores out.
func emptyExtender(client kubernetes.Interface, silent bool) http.Handler {
	mux := http.NewServeMux()
	verb(mux, "filter", func(_ *http.Request, args *extenderv1.ExtenderArgs) extenderv1.ExtenderFilterResult {
		return extenderv1.ExtenderFilterResult{NodeNames: args.NodeNames}
	})
	verb(mux, "prioritize", func(_ *http.Request, args *extenderv1.ExtenderArgs) extenderv1.HostPriorityList {
		if silent {
			return extenderv1.HostPriorityList{}
		}
		scores := make(extenderv1.HostPriorityList, len(*args.NodeNames))
		for i, name := range *args.NodeNames {
			scores[i].Host = name
		}
		return scores
	})
	verb(mux, "bind", func(r *http.Request, args *extenderv1.ExtenderBindingArgs) (result extenderv1.ExtenderBindingResult) {
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: args.PodName, UID: args.PodUID}, Target: corev1.ObjectReference{Kind: "Node", Name: args.Node}}
		if err := client.CoreV1().Pods(args.PodNamespace).Bind(r.Context(), binding, metav1.CreateOptions{}); err != nil {
			result.Error = err.Error()
		}
		return result
	})
	return mux
}

func verb[Args, Result any](mux *http.ServeMux, name string, answer func(*http.Request, *Args) Result) {
	mux.HandleFunc("/extender/"+name, func(w http.ResponseWriter, r *http.Request) {
		var args Args
		check(json.NewDecoder(r.Body).Decode(&args))
		body := must(json.Marshal(answer(r, &args)))
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = w.Write(body)
	})
}

// deployedPod is a pod of a Deployment, with what an API server adds.
func deployedPod(name string) *corev1.Pod {
	pod := harness.Pod(name, "cpu=500m", "memory=1Gi")
	pod.UID, pod.ResourceVersion, pod.CreationTimestamp = "0e5a0e3f-f543-494b-8ca9-41ee7eca325b", "1", metav1.NewTime(epoch)
	pod.Labels = map[string]string{"app": "web", "pod-template-hash": "5d9c7b8f6d"}
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web-5d9c7b8f6d", UID: pod.UID, Controller: new(true)}}
	pod.ManagedFields = []metav1.ManagedFieldsEntry{{
		Manager: "kube-controller-manager", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1", FieldsType: "FieldsV1",
		FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:labels":{".":{},"f:app":{},"f:pod-template-hash":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"c\"}":` +
			`{".":{},"f:env":{},"f:image":{},"f:name":{},"f:resources":{".":{},"f:requests":{".":{},"f:cpu":{},"f:memory":{}}}}},"f:dnsPolicy":{}}}`),
	}}
	for i := range 8 {
		pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: "some value of some length"})
	}
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: key, Operator: "Exists", Effect: "NoExecute", TolerationSeconds: new(int64(300))})
	}
	return pod
}

// podsTurn returns one pod's filter and prioritize. Like the scheduler's, its time includes reading the answers.
func podsTurn(t *testing.T, handler http.Handler, names []string) func() {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	// As from the scheduler, each turn has another pod, and the names in another order.
	bodies, turn, random := make([][]byte, 8), 0, rand.New(rand.NewPCG(1, 1))
	for i := range bodies {
		random.Shuffle(len(names), func(a, b int) { names[a], names[b] = names[b], names[a] })
		bodies[i] = must(json.Marshal(extenderv1.ExtenderArgs{Pod: deployedPod(fmt.Sprint("pending-", i)), NodeNames: &names}))
	}
	post := func(verb string) []byte {
		body := bodies[turn%len(bodies)]
		response, err := server.Client().Do(must(http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+"/extender/"+verb, bytes.NewReader(body))))
		check(err)
		defer response.Body.Close()
		return must(io.ReadAll(response.Body))
	}
	return func() {
		turn++
		var filtered extenderv1.ExtenderFilterResult
		var scores extenderv1.HostPriorityList
		check(json.Unmarshal(post("filter"), &filtered))
		check(json.Unmarshal(post("prioritize"), &scores))
		if filtered.NodeNames == nil || len(*filtered.NodeNames) != len(names) {
			t.Fatalf("not every node passed: %s", filtered.Error)
		}
	}
}

func TestExtenderAgainstAnEmptyOne(t *testing.T) {
	measurement(t)
	berth := handlers.New(handlers.Config{Engine: newEngine(t, nodeReports(5000, podsPerNode, false), 10_000)})
	for _, offered := range []int{500, 5000} {
		names := nodeNames(offered)
		m := medians(timed(podsTurn(t, berth, names)), timed(podsTurn(t, emptyExtender(nil, false), names)), timed(podsTurn(t, emptyExtender(nil, true), names)))
		report(fmt.Sprintf("filter + prioritize, %d names, against no scores", offered), "ms", "≤ 1.0×", m[0], m[2])
		report("the same, against a score for each name", "ms", "≤ 1.0×", m[0], m[1])
	}
}
