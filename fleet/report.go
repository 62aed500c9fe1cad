package fleet

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Report is what a source last saw on a target.
type Report struct {
	Labels   map[string]string `json:"labels,omitempty"`
	Provider string            `json:"provider,omitempty"`
	Region   string            `json:"region,omitempty"`
	Zones    []string          `json:"zones,omitempty"`
	Taints   []corev1.Taint    `json:"taints,omitempty"`
	// APIs lists the kinds that are served, by API version. Nil means that it is not known.
	APIs     map[string][]string `json:"apis,omitzero"`
	Deleting bool                `json:"deleting,omitzero"`
	// Headroom is what an autoscaler can add.
	Headroom Resources `json:"headroom,omitzero"`
	// Models say how the free room is spread, where the nodes are not known.
	Models []Model `json:"models,omitempty"`
	// Watch names the watch that only this report depends on, if there is one.
	Watch string `json:"-"`
	// Uncounted names resources that the nodes do not list, and may have in amounts that only their scheduler
	// knows, such as shared devices. A pod is never short of them. Any other workload finds none, since
	// berth could not keep them for it.
	Uncounted []string `json:"-"`
	// Notice tells an operator why the report is less exact than it should be.
	Notice string `json:"notice,omitempty"`
	// Allocatable defaults to the sum over Nodes. Where both are given, both bind.
	Allocatable Resources `json:"allocatable,omitzero"`
	// Used includes what is Running.
	Used    Resources  `json:"used,omitzero"`
	Nodes   []Node     `json:"nodes,omitempty"`
	Quotas  []Quota    `json:"quotas,omitempty"`
	Running []*Running `json:"running,omitempty"`
	Budgets []Budget   `json:"budgets,omitempty"`
}

// Node is one machine of a target. A pod never spans nodes.
type Node struct {
	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels,omitempty"`
	Taints      []corev1.Taint    `json:"taints,omitempty"`
	Allocatable Resources         `json:"allocatable,omitzero"`
	Used        Resources         `json:"used,omitzero"`
}

// Model is a number of nodes that each have at least so much free.
type Model struct {
	Nodes int32     `json:"nodes"`
	Free  Resources `json:"free"`
	// Below bounds the nodes from above: each has less than this free of at least one of the
	// resources that it lists. It is empty where no bound is known.
	Below Resources `json:"below,omitzero"`
}

// Running is a group of like pods of one workload, seen on a target. A workload
// has several entries where its pods differ or run on several nodes.
type Running struct {
	ID
	Priority          int32     `json:"priority,omitzero"`
	PriorityClassName string    `json:"priorityClassName,omitempty"`
	Replicas          int32     `json:"replicas"`
	Requests          Resources `json:"requests,omitzero"`
	Node              string    `json:"node,omitempty"`
	StartTime         time.Time `json:"startTime,omitzero"`
	// Claim names the advance reservation whose slots the pods use.
	Claim string `json:"claim,omitempty"`
	// Terminating pods are on their way out, and are charged until they are gone.
	Terminating bool `json:"terminating,omitzero"`
	// GraceEndsAt is when terminating pods should be gone, or zero if that is not known.
	GraceEndsAt time.Time `json:"graceEndsAt,omitzero"`
	Groups      Groups    `json:"groups,omitzero"`
	Protection
	Runtime
}

// CostOf returns what running entries take together, their pod slots included.
func CostOf(running ...*Running) (cost Resources) {
	for _, r := range running {
		cost.accumulate(r.Requests, int64(r.Replicas))
		if r.Requests.Get(Pods) == 0 {
			cost.accumulate(onePod, int64(r.Replicas))
		}
	}
	return cost
}
