package fleet

import (
	"slices"
	"strings"
)

// Quota limits what a namespace may request on a target.
type Quota struct {
	Namespace string `json:"namespace"`
	// PriorityClassNames narrows the quota to those classes; empty means all.
	PriorityClassNames []string `json:"priorityClassNames,omitempty"`
	// Hard limits the resources that it lists. As in a ResourceQuota, "requests.cpu" means "cpu", and
	// "count/pods" means "pods". "limits.cpu" binds too, since a pod's limit is at least its request.
	Hard Resources `json:"hard,omitzero"`
	Used Resources `json:"used,omitzero"`
}

// Applies reports whether the quota counts workloads of a namespace and priority class.
func (q *Quota) Applies(namespace, priorityClassName string) bool {
	return q.Namespace == namespace &&
		(len(q.PriorityClassNames) == 0 || slices.Contains(q.PriorityClassNames, priorityClassName))
}

// Left returns how much more pods may request, of the resources that the quota limits. running counts where Used lags.
func (q *Quota) Left(running Resources) Resources {
	left, _ := q.remaining(running)
	return left
}

// remaining returns how much more pods may request, and by how much the quota is exceeded. running is
// what the pods under it are seen to request, which counts where Used lags.
//
// Requests and limits have separate usages. With 1 of 4 "requests.cpu" used, and 7.5 of 8 "limits.cpu",
// pods may request another 0.5 CPU.
func (q *Quota) remaining(running Resources) (left, over Resources) {
	hard, used := requestsIn(q.Hard, Resources.Min), requestsIn(q.Used, Resources.Max).Max(running)
	left, over = hard.Sub(used), used.Sub(hard).restrictTo(hard)
	hard, used = limitsIn(q.Hard), limitsIn(q.Used).Max(running)
	return merged(left, hard.Sub(used), Resources.Min), over.Max(used.Sub(hard).restrictTo(hard))
}

// release lowers Used by what pods that leave have requested, which is also the least that their limits can be.
func (q *Quota) release(requested Resources) {
	used := q.Used.clone()
	for i, a := range used.amounts {
		name, _ := podResourceName(a.name())
		used.amounts[i].value = max(0, a.value-requested.Get(name))
	}
	q.Used = used
}

// podResourceName returns the name under which pods ask for what a quota lists, such as cpu for requests.cpu.
func podResourceName(listed string) (name string, isLimit bool) {
	switch listed {
	case "count/pods":
		return Pods, false
	case "limits.cpu", "limits.memory", "limits.ephemeral-storage":
		// Kubernetes accepts a quota on other limits, such as limits.nvidia.com/gpu, and does not enforce it.
		return strings.TrimPrefix(listed, "limits."), true
	}
	return strings.TrimPrefix(listed, "requests."), false
}

// requestsIn returns the part of a quota's list that is about requests, under the pods' names for them.
// Where it lists both cpu and requests.cpu, merge picks the amount.
func requestsIn(list Resources, merge func(a, b Resources) Resources) Resources {
	var plain, renamed Resources
	for _, a := range list.amounts {
		switch name, isLimit := podResourceName(a.name()); {
		case isLimit:
		case name == a.name():
			plain.accumulate(Resources{[]amount{a}}, 1)
		default:
			renamed.accumulate(Resources{[]amount{amountOf(name, a.value)}}, 1)
		}
	}
	return merged(plain, renamed, merge)
}

// limitsIn is requestsIn for limits.
func limitsIn(list Resources) (limits Resources) {
	for _, a := range list.amounts {
		if name, isLimit := podResourceName(a.name()); isLimit {
			limits.accumulate(Resources{[]amount{amountOf(name, a.value)}}, 1)
		}
	}
	return limits
}

// merged lists the resources of both. merge picks the amount of one that is in both.
func merged(a, b Resources, merge func(a, b Resources) Resources) Resources {
	return merge(a.withDefaults(b), b.withDefaults(a))
}
