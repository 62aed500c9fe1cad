package openapi

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
)

// The defaults of an [ID].
const (
	DefaultKind      = "Workload"
	DefaultNamespace = "default"
)

// ID names a workload. Only Name is required.
type ID struct {
	Kind      string `json:"kind,omitempty" validate:"omitempty,name"`
	Namespace string `json:"namespace,omitempty" validate:"omitempty,name"`
	Name      string `json:"name" validate:"name"`
	UID       string `json:"uid,omitempty" validate:"omitempty,name"`
}

// ToFleet returns the ID with its defaults filled in.
func (id ID) ToFleet() fleet.ID {
	id.Kind, id.Namespace = cmp.Or(id.Kind, DefaultKind), cmp.Or(id.Namespace, DefaultNamespace)
	return fleet.ID(id)
}

// Workload is something that asks for room: Replicas of Requests, or Components.
type Workload struct {
	ID
	Priority          int32                   `json:"priority,omitzero"`
	PriorityClassName string                  `json:"priorityClassName,omitempty" validate:"omitempty,name"`
	PreemptionPolicy  corev1.PreemptionPolicy `json:"preemptionPolicy,omitempty" validate:"omitempty,oneof=Never PreemptLowerPriority"`
	// Replicas defaults to 1.
	Replicas *int32          `json:"replicas,omitzero" validate:"omitnil,replicas"`
	Requests fleet.Resources `json:"requests,omitzero"`
	NodeRules
	// Components go to one target together.
	Components []Component     `json:"components,omitempty" validate:"max=64,dive"`
	Placement  fleet.Placement `json:"placement,omitzero"`
	// Topology keeps the replicas close together.
	Topology fleet.Topology `json:"topology,omitzero"`
	// Labels are read only for the placement's workloadAffinity.
	Labels map[string]string `json:"labels,omitempty"`
	Groups fleet.Groups      `json:"workloadAffinityGroups,omitzero"`
	// RescheduleTriggeredAt, when it is later than the last one, places the workload afresh.
	RescheduleTriggeredAt time.Time `json:"rescheduleTriggeredAt,omitzero"`
	// Reservation names the advance reservation whose slots the workload uses.
	Reservation string `json:"reservation,omitempty" validate:"omitempty,name"`
	// Assigned is where the workload is now, if the caller knows.
	Assigned []Assigned `json:"assigned,omitempty" validate:"dive"`
	Protection
	Runtime
	// OnPreemption says whether berth queues the workload again once it is a victim. The default is Requeue.
	OnPreemption fleet.Aftermath `json:"onPreemption,omitempty" validate:"omitempty,oneof=Requeue Drop"`
}

// Assigned is what a workload has on a target now.
type Assigned struct {
	Target   string `json:"target" validate:"name"`
	Replicas int32  `json:"replicas" validate:"replicas"`
	// Requests is what each of those replicas takes. Nil means the workload's.
	Requests *fleet.Resources `json:"requests,omitzero"`
}

func (a Assigned) toFleet() fleet.Assignment {
	assignment := fleet.Assignment{Target: a.Target, Replicas: a.Replicas}
	if a.Requests != nil {
		was := fleet.Workload{Components: []fleet.Component{{Replicas: 1, Requests: *a.Requests}}}
		assignment.Base = was.Shares(a.Replicas)
	}
	return assignment
}

// Component is a group of like pods. It takes each node rule that it lacks from its workload.
type Component struct {
	Name string `json:"name" validate:"name"`
	// Replicas defaults to 1.
	Replicas *int32          `json:"replicas,omitzero" validate:"omitnil,replicas"`
	Requests fleet.Resources `json:"requests,omitzero"`
	NodeRules
}

// Assignment is a number of replicas on a target.
type Assignment struct {
	Target   string `json:"target" validate:"name"`
	Replicas int32  `json:"replicas" validate:"replicas"`
	// OnLoan says that the workload borrows promised room there, and can be evicted when its owner needs it.
	OnLoan bool `json:"onLoan,omitzero"`
}

// AssignmentsOf translates assignments for an answer.
func AssignmentsOf(assignments []fleet.Assignment) []Assignment {
	return convert(assignments, func(a fleet.Assignment) Assignment { return Assignment{a.Target, a.Replicas, a.OnLoan} })
}

func (w *Workload) check(path string) error {
	switch {
	case len(w.Components) > 0 && w.Replicas != nil:
		return invalid(path+".replicas", "cannot stand beside components; give each component its replicas")
	case len(w.Components) > 0 && !w.Requests.IsZero():
		return invalid(path+".requests", "cannot stand beside components; give each component its requests")
	}
	for i, c := range w.Components {
		if err := c.check(fmt.Sprintf("%s.components[%d]", path, i)); err != nil {
			return err
		}
	}
	for i, a := range w.Assigned {
		if a.Requests != nil && len(w.Components) > 0 {
			return invalid(fmt.Sprintf("%s.assigned[%d].requests", path, i), "cannot stand beside components")
		}
	}
	return cmp.Or(
		w.checkBudgets(path),
		w.NodeRules.check(path),
		checkPlacement(path+".placement", w.Placement),
		checkTopology(path+".topology", w.Topology),
		distinct(path+".components[%d].name", w.Components, func(c Component) string { return c.Name }),
		distinct(path+".assigned[%d].target", w.Assigned, func(a Assigned) string { return a.Target }),
	)
}

// ToFleet translates a valid workload, with its defaults filled in.
func (w *Workload) ToFleet() *fleet.Workload {
	rules := w.inherit(fleet.NodeRules{})
	out := &fleet.Workload{
		ID:                w.ID.ToFleet(),
		Priority:          w.Priority,
		PriorityClassName: w.PriorityClassName,
		PreemptionPolicy:  cmp.Or(w.PreemptionPolicy, corev1.PreemptNever),
		Replicas:          valueOr(w.Replicas, 1),
		Components:        []fleet.Component{{Replicas: 1, Requests: w.Requests, NodeRules: rules}},
		Placement:         w.Placement,
		Topology:          w.Topology,
		Groups:            w.groups(),
		Resource:          fleet.Resource{UID: w.UID},
		Claim:             w.Reservation,
		Assigned:          convert(w.Assigned, Assigned.toFleet),
		Protection:        w.protection(),
		Runtime:           w.runtime(),
		OnPreemption:      w.OnPreemption,
	}
	if len(w.Components) > 0 {
		out.Components = convert(w.Components, func(c Component) fleet.Component {
			return fleet.Component{Name: c.Name, Replicas: valueOr(c.Replicas, 1), Requests: c.Requests, NodeRules: c.inherit(rules)}
		})
	}
	if !w.RescheduleTriggeredAt.IsZero() {
		// Without a reservation, berth knows of no placement that could be later.
		out.Rescheduling = fleet.Rescheduling{TriggeredAt: w.RescheduleTriggeredAt.UTC(), LastScheduled: time.Unix(0, 0).UTC()}
	}
	// A target may stand for a node, so a workload's tolerations cover its taints too.
	out.Placement.ClusterTolerations = slices.Concat(w.Placement.ClusterTolerations, w.Tolerations)
	return out
}
