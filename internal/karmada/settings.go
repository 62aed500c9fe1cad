package karmada

import (
	"cmp"
	"context"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/feed"
)

// Karmada generates bindings, and copies no label or annotation to them. So a binding inherits each
// berth.dev/ setting that it does not have itself from its workload, or else from its policy. With
// min-replicas 2 on a Deployment, and min-replicas 5 and on-preemption Park on its policy, the
// binding shrinks to 2 and is parked. Nothing is written: berth's copy of the binding has the keys.

const (
	policyGroup          = "policy.karmada.io"
	policyIDLabel        = "propagationpolicy.karmada.io/permanent-id"
	clusterPolicyIDLabel = "clusterpropagationpolicy.karmada.io/permanent-id"
)

var (
	policyKind        = schema.GroupVersionKind{Group: policyGroup, Version: "v1alpha1", Kind: "PropagationPolicy"}
	clusterPolicyKind = schema.GroupVersionKind{Group: policyGroup, Version: "v1alpha1", Kind: "ClusterPropagationPolicy"}
)

// settings are the berth.dev/ labels and annotations of an object.
type settings struct {
	labels, annotations map[string]string
	// selectable are all its labels, for the selectors of Reservations.
	selectable map[string]string
	// timing comes from the spec of a workload.
	timing timing
}

func settingsIn(labels, annotations map[string]string) settings {
	pick := func(all map[string]string) (picked map[string]string) {
		for key, value := range all {
			switch key {
			case parkedAnnotation, clustersBeforeAnnotation, fenceAnnotation, evictsUntilAnnotation: // berth's own notes on one binding
				continue
			}
			if strings.HasPrefix(key, "berth.dev/") {
				picked = merged(picked, map[string]string{key: value})
			}
		}
		return picked
	}
	return settings{labels: pick(labels), annotations: pick(annotations), selectable: labels}
}

// merged returns the entries of both maps, and changes neither.
func merged(a, b map[string]string) map[string]string {
	both := make(map[string]string, len(a)+len(b))
	maps.Copy(both, a)
	maps.Copy(both, b)
	return both
}

func (s settings) none() bool { return len(s.labels)+len(s.annotations) == 0 }

func (s settings) equal(o settings) bool {
	return maps.Equal(s.labels, o.labels) && maps.Equal(s.annotations, o.annotations) && maps.Equal(s.selectable, o.selectable) && s.timing == o.timing
}

// over adds the keys of weaker that s has neither as a label nor as an annotation.
func (s settings) over(weaker settings) settings {
	s.selectable, s.timing = merged(weaker.selectable, s.selectable), cmp.Or(s.timing, weaker.timing)
	if weaker.none() {
		return s
	}
	labels, annotations := maps.Clone(weaker.labels), maps.Clone(weaker.annotations)
	for key := range merged(s.labels, s.annotations) {
		delete(labels, key)
		delete(annotations, key)
	}
	return settings{merged(labels, s.labels), merged(annotations, s.annotations), s.selectable, s.timing}
}

// origin is an object from which a binding inherits settings.
type origin struct {
	kind schema.GroupVersionKind
	name types.NamespacedName
	// version is that of the workload from which the binding was last made, or 0.
	version uint64
	// policyID tells a policy from an earlier one of its name.
	policyID string
}

// origins returns the workload and the policy, in that order. A binding without pods has no use
// for settings, so ConfigMaps and the like are not watched.
func (b *binding) origins() (all []origin) {
	if b == nil || b.workload.HasNoReplicas() {
		return nil
	}
	resource, meta := b.Spec.Resource, &b.Metadata
	workload := origin{kind: schema.FromAPIVersionAndKind(resource.APIVersion, resource.Kind), version: feed.Version(resource.ResourceVersion)}
	workload.name = types.NamespacedName{Namespace: cmp.Or(resource.Namespace, meta.Namespace), Name: resource.Name}
	if b.workload.Version != 0 && workload.version > b.workload.Version {
		workload.version = 0 // It is from another etcd, as after a restore, and no watch would ever get that far.
	}
	// Even the metadata of a Secret can hold its contents, in the annotation of kubectl apply.
	isSecret := workload.kind.GroupKind() == schema.GroupKind{Kind: "Secret"}
	if resource.Name != "" && workload.kind.Version != "" && !isSecret {
		all = append(all, workload)
	}
	if policy, found := b.policy(); found {
		all = append(all, policy)
	}
	return all
}

func (b *binding) policy() (policy origin, found bool) {
	meta := &b.Metadata
	if name := meta.Annotations["propagationpolicy.karmada.io/name"]; name != "" {
		namespace := cmp.Or(meta.Annotations["propagationpolicy.karmada.io/namespace"], meta.Namespace)
		return origin{kind: policyKind, name: types.NamespacedName{Namespace: namespace, Name: name}, policyID: meta.Labels[policyIDLabel]}, true
	}
	name := meta.Annotations["clusterpropagationpolicy.karmada.io/name"]
	return origin{kind: clusterPolicyKind, name: types.NamespacedName{Name: name}, policyID: meta.Labels[clusterPolicyIDLabel]}, name != ""
}

// inheriting returns a binding as it is stored, with settings below its own.
func (b *binding) inheriting(inherited settings) *binding {
	if inherited.none() {
		return b
	}
	copied := *b.Binding
	all := settings{labels: b.Metadata.Labels, annotations: b.Metadata.Annotations}.over(inherited)
	copied.Metadata.Labels, copied.Metadata.Annotations = all.labels, all.annotations
	return bindingOf(&copied)
}

// withCurrentSettings is for a binding in admission, which may be newer than any watch. It fails if they cannot be read.
func (s *Source) withCurrentSettings(ctx context.Context, b *binding) (*binding, error) {
	var inherited settings
	for _, o := range b.origins() {
		declared, err := s.origins.current(ctx, o)
		if err != nil {
			return nil, err
		}
		inherited = inherited.over(declared)
	}
	return b.inheriting(inherited).timed(inherited.timing).claiming(s.currentClaimSelectors(), inherited), nil
}

// withWatchedSettings returns a stored binding with the settings that the watches show.
func (s *Source) withWatchedSettings(stored *binding) *binding {
	var inherited settings
	for _, o := range stored.origins() {
		inherited = inherited.over(s.origins.watched(o))
	}
	b := stored.inheriting(inherited).timed(inherited.timing).claiming(s.currentClaimSelectors(), inherited)
	if b != stored {
		b.workload = s.engine.Counted(b.workload)
	}
	return b
}

// takeInBindings passes on what the watch of a kind of binding shows, with the settings that each inherits.
func (s *Source) takeInBindings(kind string, change feed.Change[*binding]) {
	s.inheriting.Lock()
	defer s.inheriting.Unlock()
	s.origins.follow(kind, change)
	for i, stored := range change.Put {
		b := s.withWatchedSettings(stored)
		old, _ := s.watched.binding(b.id())
		s.noteResize(old, b)
		s.noteScheduler(old, b)
		s.warnOfInvalidRuntime(b)
		s.origins.setInForce(b)
		change.Put[i] = b
	}
	s.watched.applyBindings(kind, change)
}

// takeInSettings applies a change to workloads, policies or selectors, which returns the bindings that it concerns.
func (s *Source) takeInSettings(apply func() (stored []*binding)) {
	s.inheriting.Lock()
	defer s.inheriting.Unlock()
	for _, stored := range apply() {
		b := s.withWatchedSettings(stored)
		s.warnOfInvalidRuntime(b)
		s.origins.setInForce(b)
		s.watched.replaceBinding(b)
	}
}

// replaceBinding takes in a binding whose inherited settings have changed, and nothing else.
func (w *watchedState) replaceBinding(b *binding) {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.notify()
	w.putBinding(b, b.placed(), b.underGracefulEviction(), w.now())
}

// settingsKnown reports whether the watches show all that a binding inherits.
func (s *Source) settingsKnown(id fleet.ID) bool {
	b := s.origins.inForce(id)
	return b == nil || s.origins.shown(b.origins())
}
