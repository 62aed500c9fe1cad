package objects

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

// controller is an object of one of the [workloadKinds].
type controller struct {
	kind       *workloadKind
	document   manifest.Document
	apiVersion string
	meta       metav1.ObjectMeta
	templates  []*podTemplate
	selector   labels.Selector
	// deadline is in seconds, or 0.
	deadline            int32
	suspended, finished bool
	// makesPodsInTurn says that a pod is made only once the one before it is ready.
	makesPodsInTurn bool
	// hasActiveChild says that the files have an unfinished object that this one made.
	hasActiveChild bool
}

// podTemplate is one template of a controller, with the pods of it that are in the files.
type podTemplate struct {
	corev1.PodTemplateSpec
	// name is empty in a kind that has one template. path is where the document has it.
	name, label, path string
	source            *field
	copies            int32
	pods              podCount
	// after names a template whose pods must complete before these start.
	after string

	// existing is by the index of the copy. Pods that do not say theirs are under [unknownCopy].
	existing map[int32]existingPods
	// nodes are those on which a DaemonSet has its pod.
	nodes map[string]bool
}

func (c *controller) id() fleet.ID {
	return fleet.ID{Kind: c.document.Kind, Namespace: c.meta.Namespace, Name: c.meta.Name}
}

func (c *controller) key() kube.Owner {
	return kube.Owner{Namespace: c.meta.Namespace, Kind: c.document.Kind, Name: c.meta.Name}
}

func (r *reader) addController(d manifest.Document) error {
	root := documentField(d.JSON)
	c := readController(d, root)
	if err := cmp.Or(root.faults.first, r.registerNamespaced(d, &c.meta)); err != nil {
		return err
	}
	r.owners.add(c, root)
	for _, path := range slices.Sorted(maps.Keys(root.faults.misspelt)) {
		r.warnings.add(misspeltKeys, d, path, fmt.Sprintf("%.200q is ignored; did you mean %s?", path, root.faults.misspelt[path]))
	}
	r.warnOfUnknownControllerFields(c, root)
	r.resolveLater(d, func() error { return r.addMissingPods(c) })
	return root.faults.first
}

func readController(d manifest.Document, root *field) *controller {
	kind := workloadKinds[d.Kind]
	c := &controller{
		kind: kind, document: d, meta: valueOf[metav1.ObjectMeta](root.at("metadata")),
		apiVersion: cmp.Or(valueOf[string](root.at("apiVersion")), kind.apiVersion),
		deadline:   kube.SecondsOf(new(valueOf[int64](root.at(kind.deadline)))),
		suspended:  valueOf[bool](root.at(kind.suspend)), finished: kind.hasFinished(root),
	}
	c.makesPodsInTurn = cmp.Or(valueOf[string](root.at(kind.creation.path)), kind.creation.byDefault) != kind.creation.atOnce
	if stated := root.at(kind.selector); stated.exists() {
		var err error
		c.selector, err = metav1.LabelSelectorAsSelector(new(valueOf[metav1.LabelSelector](stated)))
		if err != nil {
			stated.fail(err.Error())
		}
	}
	for i := range kind.templates {
		rule := &kind.templates[i]
		for _, entry := range rule.entriesIn(root) {
			t := rule.read(entry)
			if slices.ContainsFunc(c.templates, func(other *podTemplate) bool { return other.name == t.name }) {
				entry.at(rule.nameAt).fail(fmt.Sprintf("%.80q is the name of another pod template of this object", t.name))
			}
			c.templates = append(c.templates, t)
		}
	}
	return c
}

func (k *workloadKind) hasFinished(root *field) bool {
	isFinal := func(c object.Condition) bool { return c.Status == "True" && slices.Contains(k.finalConditions, c.Type) }
	return slices.ContainsFunc(valueOf[[]object.Condition](root.at("status.conditions")), isFinal) ||
		slices.Contains(k.finalStates, valueOf[string](root.at(k.state)))
}

// namedField is where the paths of a [templateRule] start for one template.
type namedField struct {
	*field
	name string
}

func (rule *templateRule) entriesIn(root *field) (entries []namedField) {
	holder := root.at(cmp.Or(rule.list, rule.keyed, rule.within))
	switch {
	case rule.list != "":
		for _, item := range holder.items() {
			name := valueOf[string](item.at(rule.nameAt))
			if err := openapi.Validate(&openapi.ID{Name: name}); err != nil {
				item.at(rule.nameAt).fail("must be a name, such as workers")
			}
			entries = append(entries, namedField{item, name})
		}
	case rule.keyed != "":
		members := holder.allMembers()
		for _, key := range slices.Sorted(maps.Keys(members)) {
			entries = append(entries, namedField{members[key], key})
		}
	case rule.within == "":
		return []namedField{{root, rule.name}}
	case holder.exists():
		return []namedField{{holder, rule.name}}
	}
	if len(entries) == 0 && !rule.optional {
		holder.fail("is required")
	}
	return entries
}

func (rule *templateRule) read(entry namedField) *podTemplate {
	template := entry.at(rule.template)
	if !template.exists() && rule.otherwise != "" {
		template = entry.at(rule.otherwise)
	}
	t := &podTemplate{
		PodTemplateSpec: valueOf[corev1.PodTemplateSpec](template),
		name:            entry.name, label: cmp.Or(rule.label, entry.name), path: template.path, source: template,
		copies: entry.at(rule.copies).count(1), pods: rule.pods(entry.field),
		existing: map[int32]existingPods{}, nodes: map[string]bool{},
	}
	if pods := int64(t.copies) * int64(t.pods.atOnce); pods > maxReplicas {
		entry.at(rule.copies).fail(fmt.Sprintf("makes %d pods, and the limit is %d", pods, maxReplicas))
	}
	for _, dependency := range entry.at(rule.dependsOn).items() {
		if valueOf[string](dependency.at("status")) == "Complete" {
			t.after = valueOf[string](dependency.at("name"))
		}
	}
	if rule.amend != nil {
		rule.amend(entry.field, &t.Spec)
	}
	return t
}

// podOf returns a pod as the controller would ask for it, before admission.
func (c *controller) podOf(t *podTemplate) *corev1.Pod {
	template := t.DeepCopy()
	meta := metav1.ObjectMeta{Namespace: c.meta.Namespace, Name: c.meta.Name, Labels: template.Labels, Annotations: template.Annotations}
	if c.document.Kind == kindJob && c.meta.UID != "" {
		// A Job's gang is named after its UID, so this puts the missing pods in the gang of those that exist.
		meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: c.apiVersion, Kind: kindJob, Name: c.meta.Name, UID: c.meta.UID, Controller: new(true)}}
	}
	return &corev1.Pod{ObjectMeta: meta, Spec: template.Spec}
}
