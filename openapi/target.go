package openapi

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
)

// Report is the state of a target, by totals or by nodes.
type Report struct {
	Labels   map[string]string `json:"labels,omitempty"`
	Provider string            `json:"provider,omitempty"`
	Region   string            `json:"region,omitempty"`
	Zones    []string          `json:"zones,omitempty"`
	Taints   []corev1.Taint    `json:"taints,omitempty"`
	// APIs lists the kinds that are served, by API version. Nil means that it is not known.
	APIs     map[string][]string `json:"apis,omitzero"`
	Deleting bool                `json:"deleting,omitzero"`
	// Headroom is what an autoscaler can add. It is used after real room, and before preemption.
	Headroom fleet.Resources `json:"headroom,omitzero"`
	// Allocatable defaults to the sum over Nodes.
	Allocatable fleet.Resources `json:"allocatable,omitzero"`
	// Used includes what is Running.
	Used    fleet.Resources `json:"used,omitzero"`
	Nodes   []Node          `json:"nodes,omitempty" validate:"dive"`
	Quotas  []Quota         `json:"quotas,omitempty" validate:"dive"`
	Running []Running       `json:"running,omitempty" validate:"dive"`
	Budgets []Budget        `json:"budgets,omitempty" validate:"dive"`
}

// Node is one machine of a target.
type Node struct {
	Name        string            `json:"name" validate:"name"`
	Labels      map[string]string `json:"labels,omitempty"`
	Taints      []corev1.Taint    `json:"taints,omitempty"`
	Allocatable fleet.Resources   `json:"allocatable,omitzero"`
	Used        fleet.Resources   `json:"used,omitzero"`
}

// Quota limits what a namespace may request on a target.
type Quota struct {
	Namespace string `json:"namespace" validate:"name"`
	// PriorityClassNames narrows the quota to those classes; empty means all.
	PriorityClassNames []string        `json:"priorityClassNames,omitempty" validate:"dive,name"`
	Hard               fleet.Resources `json:"hard,omitzero"`
	Used               fleet.Resources `json:"used,omitzero"`
}

// Running is a group of like pods of one workload, seen on a target.
type Running struct {
	ID
	Priority          int32  `json:"priority,omitzero"`
	PriorityClassName string `json:"priorityClassName,omitempty" validate:"omitempty,name"`
	// Replicas defaults to 1.
	Replicas  *int32          `json:"replicas,omitzero" validate:"omitnil,replicas"`
	Requests  fleet.Resources `json:"requests,omitzero"`
	Node      string          `json:"node,omitempty" validate:"omitempty,name"`
	StartTime time.Time       `json:"startTime,omitzero"`
	// Reservation names the advance reservation whose slots the pods use.
	Reservation string `json:"reservation,omitempty" validate:"omitempty,name"`
	// Terminating pods are on their way out, and are charged until they are gone.
	Terminating bool         `json:"terminating,omitzero"`
	Groups      fleet.Groups `json:"workloadAffinityGroups,omitzero"`
	Protection
	// Runtime counts from StartTime.
	Runtime
}

// Target is a report with the room that is left.
type Target struct {
	Name string `json:"name"`
	Report
	// Occupied is the larger of the reported usage and the sum of what runs.
	Occupied fleet.Resources `json:"occupied"`
	// Reserved is what is promised and not yet in the report.
	Reserved fleet.Resources `json:"reserved"`
	// Nominated is the part of Reserved that waits for victims to leave.
	Nominated fleet.Resources `json:"nominated,omitzero"`
	// Promised is the part of Reserved that borrowers, or work that ends in time, may use: it is lent, booked or gathered.
	Promised fleet.Resources `json:"promised,omitzero"`
	Free     fleet.Resources `json:"free"`
	// Notice says why the report is less exact than it should be.
	Notice string `json:"notice,omitempty"`
}

func (r *Report) check() error {
	known := make(map[string]bool, len(r.Nodes))
	for i, n := range r.Nodes {
		known[n.Name] = true
		if err := checkTaints(fmt.Sprintf("nodes[%d].taints", i), n.Taints); err != nil {
			return err
		}
	}
	for i, running := range r.Running {
		if running.Node != "" && !known[running.Node] {
			return invalid(fmt.Sprintf("running[%d].node", i), fmt.Sprintf("%q is not one of the report's nodes", running.Node))
		}
	}
	return cmp.Or(checkTaints("taints", r.Taints), r.checkProtections(), distinct("nodes[%d].name", r.Nodes, func(n Node) string { return n.Name }))
}

// ToFleet translates a valid report, with its defaults filled in.
func (r *Report) ToFleet() *fleet.Report {
	return &fleet.Report{
		Labels: r.Labels, Provider: r.Provider, Region: r.Region, Zones: r.Zones, Taints: r.Taints,
		APIs: r.APIs, Deleting: r.Deleting, Headroom: r.Headroom, Allocatable: r.Allocatable, Used: r.Used,
		Nodes:  convert(r.Nodes, func(n Node) fleet.Node { return fleet.Node(n) }),
		Quotas: convert(r.Quotas, func(q Quota) fleet.Quota { return fleet.Quota(q) }),
		Running: convert(r.Running, func(r Running) *fleet.Running {
			return &fleet.Running{
				ID: r.ToFleet(), Priority: r.Priority, PriorityClassName: r.PriorityClassName, Replicas: valueOr(r.Replicas, 1),
				Requests: r.Requests, Node: r.Node, StartTime: r.StartTime.UTC(), Claim: r.Reservation,
				Terminating: r.Terminating, Groups: r.Groups, Protection: r.protection(), Runtime: r.runtime(),
			}
		}),
		Budgets: convert(r.Budgets, func(b Budget) fleet.Budget {
			return fleet.Budget{BudgetID: budgetID(b.Namespace, b.Name), DisruptionsAllowed: b.DisruptionsAllowed}
		}),
	}
}

// SummaryOf translates a target without its APIs, nodes and running workloads.
func SummaryOf(t *fleet.Target) Target {
	r := t.Report()
	return Target{
		Name: t.Name(),
		Report: Report{
			Labels: r.Labels, Provider: r.Provider, Region: r.Region, Zones: r.Zones, Taints: r.Taints,
			Deleting: r.Deleting, Headroom: r.Headroom, Allocatable: t.Allocatable(), Used: r.Used,
			Quotas:  convert(r.Quotas, func(q fleet.Quota) Quota { return Quota(q) }),
			Budgets: convert(r.Budgets, func(b fleet.Budget) Budget { return Budget{b.Namespace, b.Name, b.DisruptionsAllowed} }),
		},
		Occupied: t.Occupied(), Reserved: t.Reserved(), Nominated: t.Nominated(), Promised: t.Promised(), Free: t.Free(), Notice: r.Notice,
	}
}

// TargetOf translates a whole target.
func TargetOf(t *fleet.Target) Target {
	target := SummaryOf(t)
	target.APIs = t.Report().APIs
	target.Nodes = convert(t.Report().Nodes, func(n fleet.Node) Node { return Node(n) })
	target.Running = convert(t.Report().Running, func(r *fleet.Running) Running {
		return Running{
			ID: ID(r.ID), Priority: r.Priority, PriorityClassName: r.PriorityClassName, Replicas: new(r.Replicas),
			Requests: r.Requests, Node: r.Node, StartTime: r.StartTime, Reservation: r.Claim,
			Terminating: r.Terminating, Groups: r.Groups, Protection: protectionOf(r.Protection), Runtime: runtimeOf(r.Runtime),
		}
	})
	return target
}
