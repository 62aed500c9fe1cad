package handlers

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
)

// readsAs checks that the scheduler's decoder gets a value back from its encoding.
func readsAs[T any](t *testing.T, encode func(T) ([]byte, error), want T) {
	t.Helper()
	var got T
	body, err := encode(want)
	if err == nil {
		err = json.Unmarshal(body, &got)
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%s: %v\n%s", body, err, diff)
	}
}

func FuzzTheQuickAnswersReadAsWhatTheyEncode(f *testing.F) {
	for _, seed := range []string{"", "node-1", `","Score":9},{"Host":"x`, "é\n<\u2028\\"} {
		f.Add(seed, int64(len(seed)))
	}
	f.Fuzz(func(t *testing.T, name string, score int64) {
		if !utf8.ValidString(name) {
			return // the decoder lets no such name in
		}
		scores := extenderv1.HostPriorityList{{Host: name, Score: score}, {Host: "b", Score: 10}}
		for n := range len(scores) + 1 {
			readsAs(t, encodePriorities, scores[:n])
		}
		readsAs(t, encodeFiltered, &extenderv1.ExtenderFilterResult{NodeNames: &[]string{name, "b"}})
		readsAs(t, encodeFiltered, &extenderv1.ExtenderFilterResult{NodeNames: &[]string{}, FailedAndUnresolvableNodes: extenderv1.FailedNodesMap{name: name}})
	})
}

func TestAFilterResultIsEncodedAsKubernetesWould(t *testing.T) {
	result := &extenderv1.ExtenderFilterResult{NodeNames: &[]string{"z"}, FailedAndUnresolvableNodes: extenderv1.FailedNodesMap{}}
	for name := 'a'; name < 'z'; name++ {
		result.FailedAndUnresolvableNodes[string(name)] = "a plugin's \xff reason"
	}
	got, err := encodeFiltered(result)
	plain, _ := kubernetesAnswer(result)
	if want := strings.ReplaceAll(string(plain.body), `\ufffd`, "\ufffd"); err != nil || string(got) != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}

func TestAResultThatRejectsNothingIsEncodedAsKubernetesWould(t *testing.T) {
	plain, _ := kubernetesAnswer(extenderv1.ExtenderFilterResult{NodeNames: &[]string{"a", "b"}, FailedAndUnresolvableNodes: extenderv1.FailedNodesMap{}})
	if got := encodeAllPassed(`["a","b"]`); string(got) != string(plain.body) {
		t.Errorf("got %s, want %s", got, plain.body)
	}
}
