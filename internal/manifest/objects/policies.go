package objects

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/karmada"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

const (
	kindPolicy        = "PropagationPolicy"
	kindClusterPolicy = "ClusterPropagationPolicy"
)

// propagationPolicy has the fields of either kind of policy that bear on a placement.
type propagationPolicy struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		ResourceSelectors []resourceSelector `json:"resourceSelectors"`
		Placement         fleet.Placement    `json:"placement"`
		Priority          int32              `json:"priority"`
		SchedulePriority  struct {
			PriorityClassName string `json:"priorityClassName"`
		} `json:"schedulePriority"`
	} `json:"spec"`

	document manifest.Document
}

type resourceSelector struct {
	APIVersion    string                `json:"apiVersion"`
	Kind          string                `json:"kind"`
	Namespace     string                `json:"namespace"`
	Name          string                `json:"name"`
	LabelSelector *metav1.LabelSelector `json:"labelSelector"`
}

// closeness says how exactly a policy selects a workload. Between policies of one priority, the more exact wins.
type closeness int

const (
	notSelected closeness = iota
	selectedByKind
	selectedByLabels
	selectedByName
)

func (r *reader) addPolicy(d manifest.Document) error {
	policy, err := openapi.DecodeKubernetes[propagationPolicy](d.JSON)
	if err != nil {
		return err
	}
	for i, selector := range policy.Spec.ResourceSelectors {
		if _, err := metav1.LabelSelectorAsSelector(selector.LabelSelector); err != nil {
			return invalid(fmt.Sprintf("spec.resourceSelectors[%d].labelSelector", i), "%v", err)
		}
	}
	r.warnOfField(d, unknownFieldIn[fleet.Placement](documentField(d.JSON).at("spec.placement")))
	placed := openapi.Subject{Workload: &openapi.Workload{ID: openapi.ID{Name: "any"}, Placement: policy.Spec.Placement}}
	if err := openapi.Validate(&placed); err != nil {
		return object.Within("spec", withinWorkload(err))
	}
	policy.document, r.policies = d, append(r.policies, policy)
	if d.Kind == kindClusterPolicy {
		policy.Metadata.Namespace = ""
		return r.registerClusterScoped(d, policy.Metadata.Name)
	}
	return r.registerNamespaced(d, &policy.Metadata)
}

func (p *propagationPolicy) closenessTo(c *controller) (closest closeness) {
	for _, s := range p.Spec.ResourceSelectors {
		namespace := cmp.Or(p.Metadata.Namespace, s.Namespace, c.meta.Namespace)
		selector, _ := metav1.LabelSelectorAsSelector(s.LabelSelector) // addPolicy has checked it.
		switch {
		case s.Kind != c.document.Kind || s.APIVersion != c.apiVersion || namespace != c.meta.Namespace:
		case s.Name == c.meta.Name:
			return selectedByName
		case s.Name != "":
		case s.LabelSelector == nil:
			closest = max(closest, selectedByKind)
		case selector.Matches(labels.Set(c.meta.Labels)):
			closest = max(closest, selectedByLabels)
		}
	}
	return closest
}

// policyFor returns the policy that Karmada would give a workload, or nil. One of the workload's namespace comes
// before any of the whole cluster. After that the higher priority wins, then the closer match, and then the first name.
func (r *reader) policyFor(c *controller) (best *propagationPolicy) {
	for _, p := range r.policies {
		if p.closenessTo(c) == notSelected {
			continue
		}
		if best == nil || cmp.Or(
			cmp.Compare(p.Metadata.Namespace, best.Metadata.Namespace), cmp.Compare(p.Spec.Priority, best.Spec.Priority),
			cmp.Compare(p.closenessTo(c), best.closenessTo(c)), cmp.Compare(best.Metadata.Name, p.Metadata.Name),
		) > 0 {
			best = p
		}
	}
	if best == nil && len(r.policies) > 0 {
		r.warnings.add(unselectedWork, c.document, "", fmt.Sprintf("no propagation policy in the files selects %s of %s, so it may go to any target", c.id(), c.apiVersion))
	}
	return best
}

// propagate adds the binding that Karmada would make of a workload and its policy.
func (r *reader) propagate(c *controller, policy *propagationPolicy) error {
	b := &object.Binding{Kind: object.KindBinding, Metadata: object.Metadata{
		Namespace: c.meta.Namespace, Name: strings.ToLower(c.meta.Name + "-" + c.document.Kind),
		Annotations: map[string]string{strings.ToLower(policy.document.Kind) + ".karmada.io/name": policy.Metadata.Name},
	}}
	b.Spec.Resource = object.Reference{APIVersion: c.apiVersion, Kind: c.document.Kind, Namespace: c.meta.Namespace, Name: c.meta.Name, UID: string(c.meta.UID)}
	b.Spec.Placement = policy.Spec.Placement
	if claim := r.claimOf(c.meta.Namespace, c.meta.Labels); claim != "" {
		b.Metadata.Labels = map[string]string{kube.ReservationLabel: claim}
	}
	if affinity := policy.Spec.Placement.WorkloadAffinity; affinity != nil {
		grouped := openapi.Workload{Placement: policy.Spec.Placement, Labels: c.meta.Labels}
		b.Spec.WorkloadAffinityGroups = grouped.ToFleet().Groups
	}
	refusal, err := r.setPods(&b.Spec, c)
	if err != nil {
		return err
	}
	class := corev1.PodSpec{PriorityClassName: policy.Spec.SchedulePriority.PriorityClassName}
	if class.PriorityClassName != "" {
		if err := r.setPriority(policy.document, "spec.schedulePriority", &class); err != nil {
			return fmt.Errorf("its policy: %s", locate(policy.document, err).Error())
		}
		b.Spec.SchedulePriority.Priority = *cmp.Or(class.Priority, new(int32(0)))
	}
	standing := karmada.StandingOf(b, r.declared)
	if !standing.Pending {
		return nil
	}
	w := standing.Workload
	w.PreemptionPolicy = r.policyOf(cmp.Or(class.PriorityClassName, w.PriorityClassName))
	encoded, err := json.Marshal(standing.Binding, json.OmitZeroStructFields(true))
	if err != nil {
		return err
	}
	r.addPendingBinding(c.document, Pending{Workload: w, Refusal: refusal, Subject: openapi.Subject{Binding: encoded, PreemptionPolicy: w.PreemptionPolicy}})
	return nil
}

// setPods gives a binding the replicas of a workload that has one template, or else a component for each.
func (r *reader) setPods(spec *object.BindingSpec, c *controller) (refusal string, err error) {
	if c.kind.starts == oneOnEachNode {
		r.warnings.add(daemonsLeftOut, c.document, "", c.id().String()+" is placed on clusters, but the room of its pods is not counted there")
		return "", nil
	}
	for _, t := range c.templates {
		pod, pods := c.podOf(t), t.copies*t.pods.wanted(0)
		if pods == 0 && len(c.templates) > 1 {
			continue
		}
		if len(pod.Spec.Containers) == 0 {
			return "", &openapi.FieldError{Field: t.path + ".spec.containers", Reason: "is required"}
		}
		refusal = cmp.Or(refusal, r.admit(c.document, t.path+".spec", pod))
		rules := kube.WorkloadOf(pod).Components[0]
		needs := &object.Requirements{ResourceRequest: kube.ResourceListOf(rules.Requests), PriorityClassName: pod.Spec.PriorityClassName}
		needs.NodeClaim.HardNodeAffinity, needs.NodeClaim.NodeSelector, needs.NodeClaim.Tolerations = rules.NodeAffinity, rules.NodeSelector, rules.Tolerations
		if t.name == "" {
			spec.Replicas, spec.ReplicaRequirements = pods, needs
		} else {
			spec.Components = append(spec.Components, object.Component{Name: t.name, Replicas: pods, ReplicaRequirements: needs})
		}
	}
	return refusal, nil
}
