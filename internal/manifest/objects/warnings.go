package objects

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/internal/manifest"
)

// maxWarningsPerTopic keeps the export of a large cluster from burying the result.
const maxWarningsPerTopic = 5

// A topic groups similar warnings. It starts the line that counts those not shown, as in "workloads with scheduling gates: 12 more".
type topic string

const (
	tinyAmounts      topic = "amounts of bytes that end in m"
	unknownKeys      topic = "unknown keys under resources"
	missingTargets   topic = "workloads on targets that are not in the files"
	missingClasses   topic = "priority classes that are not in the files"
	unknownFields    topic = "objects with unknown fields"
	straySlices      topic = "resource slices on nodes that are not in the files"
	missingClaims    topic = "resource claims and templates that are not in the files"
	partlyCounted    topic = "resource claims that are not counted in full"
	gatedPods        topic = "workloads with scheduling gates"
	schedulerRules   topic = "workloads with rules that only kube-scheduler applies"
	misspeltKeys     topic = "keys that seem to be misspelt"
	suspendedWork    topic = "suspended workloads"
	laterWork        topic = "pods that start after others have completed"
	separateParts    topic = "workloads that the server is asked about in parts"
	daemonsLeftOut   topic = "DaemonSets whose pods are not counted"
	missingRuntimes  topic = "runtime classes that are not in the files"
	expiredSlots     topic = "reservations that have expired"
	targetSummaries  topic = "targets without their nodes"
	unknownSizes     topic = "reservations and queue entries that cannot be counted in full"
	unselectedWork   topic = "workloads that no propagation policy selects"
	unsizedGangs     topic = "gangs whose size is not in the files"
	stalledGangs     topic = "gangs whose pods are made one after another"
	unappliedQuotas  topic = "quotas that are not applied in full"
	unknownWorkloads topic = "objects of unknown kinds that would make pods"
)

// warnings gathers the doubts about some files. The zero value has none.
type warnings struct {
	listed []string
	topics map[topic]int
	kinds  map[string]int
	// fields are those that have a warning.
	fields map[warnedField]bool
}

// warnedField is a path, with its file and line.
type warnedField struct{ place, path string }

func (w *warnings) add(t topic, d manifest.Document, field, text string) {
	if w.topics == nil {
		w.topics = map[topic]int{}
		w.fields = map[warnedField]bool{}
	}
	w.topics[t]++
	if w.topics[t] <= maxWarningsPerTopic {
		place := d.Place(field)
		w.listed = append(w.listed, place+": "+text)
		w.fields[warnedField{place, field}] = true
	}
}

// mentions reports whether a listed warning is about a field.
func (w *warnings) mentions(d manifest.Document, field string) bool {
	return w.fields[warnedField{d.Place(field), field}]
}

func (w *warnings) has(t topic) bool { return w.topics[t] > 0 }

func (w *warnings) addUnusedKind(kind string) {
	if w.kinds == nil {
		w.kinds = map[string]int{}
	}
	w.kinds[kind]++
}

func (w *warnings) lines() []string {
	lines := slices.Clone(w.listed)
	for _, t := range slices.Sorted(maps.Keys(w.topics)) {
		if more := w.topics[t] - maxWarningsPerTopic; more > 0 {
			lines = append(lines, fmt.Sprintf("%s: %d more", t, more))
		}
	}
	var counts []string
	for _, kind := range slices.Sorted(maps.Keys(w.kinds)) {
		counts = append(counts, fmt.Sprintf("%d %.80s", w.kinds[kind], kind))
	}
	if len(counts) > 0 {
		lines = append(lines, "kinds that are not used: "+strings.Join(counts, ", "))
	}
	return lines
}
