package objects

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

// resourceQuota is a ResourceQuota or a FederatedResourceQuota, with what the files count against it.
// Its amounts have the quota's own names, such as requests.cpu.
type resourceQuota struct {
	// name includes the kind, as in "ResourceQuota gpus".
	name string
	// scoped has the scopes. It is nil for a federated quota, which counts bindings rather than pods.
	scoped *corev1.ResourceQuota
	// hard is the limit, and reported the usage that the object's status shows.
	hard, reported fleet.Resources
	// bound is for the pods on nodes, and waiting for those that an API server has admitted and that have no node.
	bound, waiting fleet.Resources
	// slots is for the reservations that have room, and claimed for the bound pods that claim one. Both are by the reservation's name.
	slots, claimed map[string]fleet.Resources
	// periods has those reservations, and also the bookings that have yet to start.
	periods map[string]reservedPeriod
}

func newQuota(name string, hard, used corev1.ResourceList) *resourceQuota {
	return &resourceQuota{
		name: name, hard: fleet.ResourcesOf(hard), reported: fleet.ResourcesOf(used),
		slots: map[string]fleet.Resources{}, claimed: map[string]fleet.Resources{}, periods: map[string]reservedPeriod{},
	}
}

func (q *resourceQuota) isFederated() bool { return q.scoped == nil }

// limited returns the part of a usage that the quota has a limit for.
func (q *resourceQuota) limited(usage fleet.Resources) fleet.Resources {
	return usage.Without(func(name string) bool {
		_, listed := q.hard.Lookup(name)
		return !listed
	})
}

// charge is what each pod of a workload counts against a quota.
type charge struct {
	quota  *resourceQuota
	perPod fleet.Resources
}

func (r *reader) addQuota(d manifest.Document) error {
	q, err := openapi.DecodeKubernetes[corev1.ResourceQuota](d.JSON)
	if err != nil {
		return err
	}
	if err := r.registerNamespaced(d, &q.ObjectMeta); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(q.Spec.Hard)) {
		switch {
		case strings.HasSuffix(string(name), ".deviceclass.resource.k8s.io/devices"):
			r.warnings.add(unappliedQuotas, d, "spec.hard", fmt.Sprintf("the limit of ResourceQuota %q on %.200s is not applied", q.Name, name))
		case isUncountedDevice(string(name)):
			text := fmt.Sprintf("Kubernetes ignores a quota on %.200s, and so does berth; write requests.%.200s", name, strings.TrimPrefix(string(name), "limits."))
			r.warnings.add(unappliedQuotas, d, "spec.hard", text)
		}
	}
	added := newQuota("ResourceQuota "+q.Name, q.Spec.Hard, q.Status.Used)
	added.scoped = q
	r.quotas[q.Namespace] = append(r.quotas[q.Namespace], added)
	return nil
}

// isUncountedDevice reports whether a quota names an extended resource, such as nvidia.com/gpu, without the prefix that makes it count.
func isUncountedDevice(name string) bool {
	domain, _, qualified := strings.Cut(name, "/")
	return qualified && domain != "count" && !strings.HasPrefix(domain, "requests.") && !strings.HasSuffix(domain, ".k8s.io")
}

// chargesOf returns what a pod counts against each quota whose scopes take it in.
func (r *reader) chargesOf(p *corev1.Pod) (charges []charge) {
	for _, q := range r.quotas[p.Namespace] {
		if !q.isFederated() && kube.QuotaCounts(q.scoped, p) {
			charges = append(charges, charge{q, q.usageOf(p)})
		}
	}
	return charges
}

// slotChargesOf is [reader.chargesOf] for a slot, which counts as a pod whose limits are its requests.
func (r *reader) slotChargesOf(w *fleet.Workload) []charge {
	requests := kube.ResourceListOf(w.Components[0].Requests)
	slot := &corev1.Pod{Spec: corev1.PodSpec{
		PriorityClassName: w.PriorityClassName,
		Containers:        []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests, Limits: requests}}},
	}}
	slot.Namespace = w.Namespace
	return append(r.chargesOf(slot), r.federatedChargesOf(w)...)
}

// usageOf returns what a pod takes of the resources that the quota limits.
func (q *resourceQuota) usageOf(p *corev1.Pod) fleet.Resources {
	usage := kube.ResourceListOf(fleet.Resources{}.With(fleet.Pods, 1))
	usage["count/pods"] = usage[corev1.ResourcePods]
	for name, amount := range resourcehelper.PodRequests(p, resourcehelper.PodResourcesOptions{}) {
		usage["requests."+name] = amount
		// Kubernetes knows an extended resource only with the prefix.
		if !strings.Contains(string(name), "/") {
			usage[name] = amount
		}
	}
	for name, amount := range resourcehelper.PodLimits(p, resourcehelper.PodResourcesOptions{}) {
		if name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage {
			usage["limits."+name] = amount
		}
	}
	return q.limited(fleet.ResourcesOf(usage))
}

// unstatedIn says what a pod must state for a quota and does not, or is empty. A quota on CPU or memory admits no container without it.
func unstatedIn(p *corev1.Pod, charges []charge) string {
	if p.Spec.Resources != nil {
		return ""
	}
	for _, c := range charges {
		for listed := range c.quota.hard.All() {
			name, isLimit := strings.CutPrefix(strings.TrimPrefix(listed, "requests."), "limits.")
			lacks := func(container *corev1.Container) bool {
				list := container.Resources.Requests
				if isLimit {
					list = container.Resources.Limits
				}
				_, stated := list[corev1.ResourceName(name)]
				return !stated
			}
			if (name == "cpu" || name == "memory") && slices.ContainsFunc(containersOf(&p.Spec), lacks) {
				return fmt.Sprintf("%s limits %s, so every container must state it", c.quota.name, listed)
			}
		}
	}
	return ""
}

// trustQuotaStatuses raises the usage of each quota to what its status says, since the files may lack some of its pods.
func (r *reader) trustQuotaStatuses() {
	for _, quotas := range r.quotas {
		for _, q := range quotas {
			q.bound = q.bound.Max(q.reported.Sub(q.waiting))
		}
	}
}
