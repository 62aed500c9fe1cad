package objects

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

// globalDefault is the key of the class of the pods that name none.
const globalDefault = ""

// systemClasses returns those that every cluster has.
func systemClasses() kube.PriorityClasses {
	return kube.PriorityClasses{
		"system-cluster-critical": {Value: 2_000_000_000},
		"system-node-critical":    {Value: 2_000_001_000},
	}
}

func (r *reader) addClass(d manifest.Document) error {
	class, err := openapi.DecodeKubernetes[schedulingv1.PriorityClass](d.JSON)
	if err != nil {
		return err
	}
	if err := cmp.Or(checkName(class.Name), checkPolicy("preemptionPolicy", class.PreemptionPolicy)); err != nil {
		return err
	}
	r.classes[class.Name] = class
	if class.GlobalDefault {
		r.classes[globalDefault] = r.classes.Default()
	}
	return r.registerOnce(d, fmt.Sprintf("%s %q", kindClass, class.Name))
}

func checkPolicy(field string, policy *corev1.PreemptionPolicy) error {
	if policy != nil && *policy != corev1.PreemptNever && *policy != corev1.PreemptLowerPriority {
		return invalid(field, "%.80q is not one of Never, PreemptLowerPriority", *policy)
	}
	return nil
}

// inferClasses learns the classes that the files lack from the pods that an API server has resolved.
func (r *reader) inferClasses() {
	for _, p := range r.pods {
		if name := p.Spec.PriorityClassName; name != "" && p.Spec.Priority != nil && r.classes[name] == nil {
			r.classes[name] = &schedulingv1.PriorityClass{Value: *p.Spec.Priority, PreemptionPolicy: p.Spec.PreemptionPolicy}
		}
	}
}

func (r *reader) setPriority(d manifest.Document, at string, spec *corev1.PodSpec) error {
	name, field := spec.PriorityClassName, at+".priorityClassName"
	switch class := r.classes[name]; {
	case spec.Priority != nil && (name == "" || class == nil):
	case class != nil:
		spec.PriorityClassName = cmp.Or(name, class.Name)
		spec.Priority, spec.PreemptionPolicy = cmp.Or(spec.Priority, &class.Value), cmp.Or(spec.PreemptionPolicy, class.PreemptionPolicy)
	case name != "" && r.forServer:
		r.warnings.add(missingClasses, d, field, fmt.Sprintf("PriorityClass %.80q is not in the files, so the priority is 0; give it with another -f", name))
	case name != "":
		return invalid(field, "PriorityClass %.80q is not in the files; add what `kubectl get priorityclasses -o yaml` prints", name)
	}
	return checkPolicy(at+".preemptionPolicy", spec.PreemptionPolicy)
}

// policyOf returns the preemption policy of a binding whose pods name a class.
func (r *reader) policyOf(name string) corev1.PreemptionPolicy {
	class := cmp.Or(r.classes[name], r.classes[globalDefault])
	if class == nil {
		return corev1.PreemptNever
	}
	return kube.PreemptionPolicyOf(class)
}
