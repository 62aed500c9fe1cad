package bench

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth/berth/internal/feed"
	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

// streamCluster answers the watches of a cluster with a streamed listing, as an API
// server does. Filling a real one with 150,000 pods would take longer than all the rest.
func streamCluster(w http.ResponseWriter, r *http.Request, nodes int) {
	w.Header().Set("Content-Type", "application/json")
	buffer := bufio.NewWriter(w)
	send := func(event, apiVersion, kind string, object feed.Object) {
		object.SetResourceVersion("1")
		object.GetObjectKind().SetGroupVersionKind((&metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}).GroupVersionKind())
		_ = json.NewEncoder(buffer).Encode(metav1.WatchEvent{Type: event, Object: runtime.RawExtension{Object: object}})
	}
	end := metav1.ObjectMeta{Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}
	switch path.Base(r.URL.Path) {
	case "nodes":
		for _, name := range nodeNames(nodes) {
			send("ADDED", "v1", "Node", harness.Node(name, "cpu=64", "memory=256Gi"))
		}
		send("BOOKMARK", "v1", "Node", &corev1.Node{ObjectMeta: end})
	case "pods":
		pod := deployedPod("")
		for i := range nodes * podsPerNode {
			app := fmt.Sprint("app-", i/10) // ten replicas each
			pod.Name, pod.UID = fmt.Sprintf("%s-5d9c7b8f6d-%05x", app, i), types.UID(fmt.Sprintf("%08x-f543-494b-8ca9-41ee7eca325b", i))
			pod.Labels["app"], pod.OwnerReferences[0].Name, pod.Spec.NodeName = app, app+"-5d9c7b8f6d", nodeName(i%nodes)
			send("ADDED", "v1", "Pod", pod)
		}
		send("BOOKMARK", "v1", "Pod", &corev1.Pod{ObjectMeta: end})
	case "poddisruptionbudgets":
		send("BOOKMARK", "policy/v1", "PodDisruptionBudget", &policyv1.PodDisruptionBudget{ObjectMeta: end})
	default:
		http.NotFound(w, r) // berth works without the other kinds.
		return
	}
	_ = buffer.Flush()
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}

func TestResidentMemory(t *testing.T) {
	measurement(t)
	const nodes = 5000
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { streamCluster(w, r, nodes) }))
	t.Cleanup(api.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	check(os.WriteFile(kubeconfig, fmt.Appendf(nil,
		"{clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}], current-context: c}", api.URL), 0o600))

	berth := harness.StartBerth(t, "--source", "kubernetes", "--kubeconfig", kubeconfig)
	gauge := func(name string) float64 {
		match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindSubmatch(berth.Call(t, http.MethodGet, "/metrics", nil).Body)
		return must(strconv.ParseFloat(string(match[1]), 64))
	}
	if targets := gauge("berth_targets"); targets != nodes {
		t.Fatalf("berth knows %v nodes", targets)
	}
	var last openapi.Target
	if berth.Call(t, http.MethodGet, "/v1/targets/"+nodeName(nodes-1), nil).Decode(t, &last); len(last.Running) != podsPerNode {
		t.Fatalf("berth knows %d pods on the last node", len(last.Running))
	}
	// The heap grows to its limit only under load.
	body := must(json.Marshal(extenderv1.ExtenderArgs{Pod: deployedPod("pending"), NodeNames: new(nodeNames(nodes))}))
	for collections := gauge("go_gc_duration_seconds_count"); gauge("go_gc_duration_seconds_count") < collections+5; {
		for range 20 {
			var result extenderv1.ExtenderFilterResult
			if berth.Call(t, http.MethodPost, "/extender/filter", body).Decode(t, &result); result.Error != "" {
				t.Fatal(result.Error)
			}
		}
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", berth.PID()))
	if err != nil {
		t.Skip("only Linux tells a process's peak: ", err)
	}
	peak := must(strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)[1]), 64))
	state("peak resident memory, 5000 nodes and 150000 pods", figure(peak/1024, "MiB"), "≤ 500 MiB")
}
