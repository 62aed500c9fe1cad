package objects

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth/berth/internal/kube"
)

// A dump of a cluster can show one pod several times: as a JobSet, as the Job that the JobSet made,
// and as the Pod itself. It must be counted once. So a Pod stands for itself, the topmost controller
// in the files adds the pods that are missing, and the controllers between the two add nothing.
// A JobSet of 8 pods, with its 2 Jobs and 5 of its Pods in the files, adds 3.

// unknownCopy is the index of the pods that do not say which copy of their template they belong to.
const unknownCopy = -1

// existingPods is what the files show of one copy of a template.
type existingPods struct {
	live, succeeded int32
	// finished says that the child which ran this copy, such as one Job of a JobSet, has ended.
	finished bool
}

// owners finds the controller that an object belongs to.
type owners struct {
	all   []*controller
	named map[kube.Owner]*controller
	// byChild has the controllers by the names that they give their children, which may not be in the files.
	byChild map[kube.Owner]*controller
	// selecting has the controllers with a selector, by namespace.
	selecting map[string][]*controller
}

func newOwners() owners {
	return owners{named: map[kube.Owner]*controller{}, byChild: map[kube.Owner]*controller{}, selecting: map[string][]*controller{}}
}

func (o *owners) add(c *controller, root *field) {
	o.all, o.named[c.key()] = append(o.all, c), c
	for kind, path := range c.kind.children {
		if name := valueOf[string](root.at(path)); name != "" {
			o.byChild[kube.Owner{Namespace: c.meta.Namespace, Kind: kind, Name: name}] = c
		}
	}
	if c.selector != nil && !c.selector.Empty() {
		o.selecting[c.meta.Namespace] = append(o.selecting[c.meta.Namespace], c)
	}
}

// generatedBy has the kinds whose names are those of their owners, followed by a dash and a hash or a time.
var generatedBy = map[string]string{kindReplicaSet: kindDeployment, kindJob: kindCronJob}

// find returns the controller of a name or, if the files lack it, the one that has made it.
func (o *owners) find(key kube.Owner) *controller {
	if c := o.named[key]; c != nil {
		return c
	}
	if c := o.byChild[key]; c != nil {
		return c
	}
	dash := strings.LastIndex(key.Name, "-")
	if dash < 0 || key.Kind == kindJob && strings.Trim(key.Name[dash+1:], "0123456789") != "" {
		return nil
	}
	return o.named[kube.Owner{Namespace: key.Namespace, Kind: generatedBy[key.Kind], Name: key.Name[:dash]}]
}

var workloadKindNames = slices.Sorted(maps.Keys(workloadKinds))

// ownerOf goes by an object's owner references, and then by its labels. self is the object, if it is a controller.
func (o *owners) ownerOf(meta *metav1.ObjectMeta, self *controller) *controller {
	for _, owner := range meta.OwnerReferences {
		if c := o.find(kube.Owner{Namespace: meta.Namespace, Kind: owner.Kind, Name: owner.Name}); c != nil {
			return c
		}
	}
	// A controller that was written by hand may have copied its labels from anywhere.
	if self != nil && len(meta.OwnerReferences) == 0 {
		return nil
	}
	for _, kind := range workloadKindNames {
		// Other operators use the label job-name too, so it counts only on a pod that has no owner.
		if kind == kindJob && len(meta.OwnerReferences) > 0 {
			continue
		}
		for _, label := range workloadKinds[kind].nameLabels {
			if c := o.find(kube.Owner{Namespace: meta.Namespace, Kind: kind, Name: meta.Labels[label]}); c != nil && c != self {
				return c
			}
		}
	}
	return nil
}

// topOf returns the controller that answers for the pods of c, which may be c itself.
func (o *owners) topOf(c *controller) *controller {
	for chain := []*controller{c}; ; {
		top := chain[len(chain)-1]
		switch owner := o.ownerOf(&top.meta, top); {
		case owner == nil || owner.finished || owner.kind.repeats:
			return top
		case slices.Contains(chain, owner): // Objects that own one another must not all be left out.
			return c
		default:
			chain = append(chain, owner)
		}
	}
}

func (o *owners) controllerOf(p *corev1.Pod) *controller {
	if c := o.ownerOf(&p.ObjectMeta, nil); c != nil {
		return o.topOf(c)
	}
	if len(p.OwnerReferences) > 0 {
		return nil
	}
	for _, c := range o.selecting[p.Namespace] {
		if c.selector.Matches(labels.Set(p.Labels)) {
			return o.topOf(c)
		}
	}
	return nil
}

// count tells each controller which of its pods and children are in the files.
func (o *owners) count(pods []*corev1.Pod) {
	for _, p := range pods {
		if c := o.controllerOf(p); c != nil {
			c.countPod(p)
		}
	}
	for _, child := range o.all {
		if owner := o.ownerOf(&child.meta, child); owner != nil {
			owner.countChild(child)
		}
	}
}

func (c *controller) countPod(p *corev1.Pod) {
	t, index := c.templateOf(p.Labels)
	if t == nil {
		return
	}
	existing := t.existing[index]
	switch {
	case p.Status.Phase == corev1.PodSucceeded && !c.kind.repeats: // An earlier run does nothing for the next.
		existing.succeeded++
	case !finished(p) && p.DeletionTimestamp == nil:
		existing.live++
		t.nodes[nodeOfDaemon(p)] = true
	}
	t.existing[index] = existing
}

func (c *controller) countChild(child *controller) {
	if !child.finished {
		c.hasActiveChild = true
		return
	}
	if t, index := c.templateOf(child.meta.Labels); t != nil && !c.kind.repeats {
		t.existing[index] = existingPods{finished: true}
	}
}

// templateOf returns the template, and the copy of it, that an object with some labels was made from. The template may be nil.
func (c *controller) templateOf(given map[string]string) (t *podTemplate, index int32) {
	for _, label := range []string{given[c.kind.templateLabel], anyOtherValue} {
		i := slices.IndexFunc(c.templates, func(t *podTemplate) bool { return strings.EqualFold(t.label, label) })
		if i >= 0 {
			t = c.templates[i]
			break
		}
	}
	if t == nil || t.copies == 1 {
		return t, 0
	}
	stated, err := strconv.ParseInt(given[c.kind.copyLabel], 10, 32)
	if err != nil || stated < 0 || int32(stated) >= t.copies {
		return t, unknownCopy
	}
	return t, int32(stated)
}

// missing returns how many pods each copy of the template lacks, and their sum.
func (t *podTemplate) missing() (byCopy []int32, total int32) {
	unassigned := t.existing[unknownCopy].live
	for index := range t.copies {
		existing, lacks := t.existing[index], int32(0)
		if !existing.finished {
			lacks = max(0, t.pods.wanted(existing.succeeded)-existing.live)
		}
		taken := min(lacks, unassigned)
		unassigned -= taken
		byCopy, total = append(byCopy, lacks-taken), total+lacks-taken
	}
	return byCopy, total
}
