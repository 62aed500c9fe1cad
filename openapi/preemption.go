package openapi

import (
	"fmt"
	"time"

	"github.com/berth/berth/fleet"
)

// Protection limits how a workload may be preempted.
type Protection struct {
	// Preemptible defaults to true. False opts out of preemption.
	Preemptible *bool `json:"preemptible,omitzero"`
	// MinRuntimeSeconds is how long it runs before it may be evicted.
	MinRuntimeSeconds int32 `json:"minRuntimeSeconds,omitzero" validate:"min=0"`
	// MinReplicas makes it elastic: the replicas above this many can be taken one by one.
	MinReplicas *int32 `json:"minReplicas,omitzero" validate:"omitnil,replicas"`
	// Gang names the workloads of a namespace that are evicted together or not at all.
	Gang string `json:"gang,omitempty" validate:"omitempty,name"`
	// Budgets name the disruption budgets of its namespace that cover it.
	Budgets []string `json:"budgets,omitempty" validate:"max=16,dive,name"`
}

func (p *Protection) checkBudgets(path string) error {
	return distinct(path+".budgets[%d]", p.Budgets, func(name string) string { return name })
}

func (p *Protection) protection() fleet.Protection {
	return fleet.Protection{
		NeverEvict: !valueOr(p.Preemptible, true), MinRuntimeSeconds: p.MinRuntimeSeconds,
		MinReplicas: p.MinReplicas, Gang: p.Gang, Budgets: p.Budgets,
	}
}

func protectionOf(p fleet.Protection) Protection {
	out := Protection{MinRuntimeSeconds: p.MinRuntimeSeconds, MinReplicas: p.MinReplicas, Gang: p.Gang, Budgets: p.Budgets}
	if p.NeverEvict {
		out.Preemptible = new(false)
	}
	return out
}

// Budget limits the evictions among the workloads that name it. Equal names are one budget across the fleet.
type Budget struct {
	// Namespace defaults to "default".
	Namespace          string `json:"namespace,omitempty" validate:"omitempty,name"`
	Name               string `json:"name" validate:"name"`
	DisruptionsAllowed int32  `json:"disruptionsAllowed" validate:"min=0"`
}

func budgetID(namespace, name string) fleet.BudgetID {
	return fleet.BudgetID{Namespace: ID{Namespace: namespace}.ToFleet().Namespace, Name: name}
}

// checkProtections refuses a protection that could not be honoured, which would otherwise be ignored without a word.
func (r *Report) checkProtections() error {
	listed := make(map[fleet.BudgetID]bool, len(r.Budgets))
	for i, b := range r.Budgets {
		id := budgetID(b.Namespace, b.Name)
		if listed[id] {
			return invalid(fmt.Sprintf("budgets[%d].name", i), fmt.Sprintf("%q is repeated", b.Name))
		}
		listed[id] = true
	}
	for i := range r.Running {
		running := &r.Running[i]
		if running.MinRuntimeSeconds > 0 && running.StartTime.IsZero() {
			return invalid(fmt.Sprintf("running[%d].startTime", i), "is required beside minRuntimeSeconds")
		}
		for j, name := range running.Budgets {
			if id := budgetID(running.Namespace, name); !listed[id] {
				return invalid(fmt.Sprintf("running[%d].budgets[%d]", i, j),
					fmt.Sprintf("%q is not one of the report's budgets in namespace %q", name, id.Namespace))
			}
		}
		if len(running.Budgets) > 1 {
			if err := running.checkBudgets(fmt.Sprintf("running[%d]", i)); err != nil {
				return err
			}
		}
	}
	return nil
}

// PostFilterRequest asks for victims, and a nomination for the room that they leave.
type PostFilterRequest struct {
	Question
	Lifetime
	// DryRun decides, and stores nothing.
	DryRun bool `json:"dryRun,omitzero"`
}

// Victim is a number of a workload's replicas that must leave a target.
type Victim struct {
	ID
	Target   string `json:"target"`
	Priority int32  `json:"priority"`
	Replicas int32  `json:"replicas"`
	// Remaining is how many replicas stay on the target. Unlike Replicas, it is safe to act on twice.
	Remaining int32 `json:"remaining"`
	// Node is where the replicas should be taken from, if only some go.
	Node string `json:"node,omitempty"`
	// OverBudget says that the eviction violates a disruption budget.
	OverBudget bool `json:"overBudget,omitzero"`
	// Recalled says that it is a borrower, and leaves because the owner of its room needs it.
	Recalled bool `json:"recalled,omitzero"`
	// Cancelled marks a nomination or an advance reservation, whose room berth takes by itself.
	// A nomination ends. An advance reservation stays, and waits for other room.
	Cancelled bool `json:"cancelled,omitzero"`
	// Room is what an advance reservation loses on the target. If it is nil, the reservation loses all its slots.
	Room *fleet.Resources `json:"room,omitzero"`
}

// VictimsOf translates victims, without those that were leaving anyway.
func VictimsOf(victims []fleet.Victim) []Victim {
	var out []Victim
	for i := range victims {
		if victims[i].Fate != fleet.Leaving {
			out = append(out, victimOf(&victims[i]))
		}
	}
	return out
}

func victimOf(v *fleet.Victim) Victim {
	return Victim{
		ID: ID(v.ID), Target: v.Target, Priority: v.Priority, Replicas: v.Replicas,
		Remaining: v.Keep, Node: v.Node, OverBudget: v.OverBudget, Cancelled: v.Fate.Cancels(), Room: optionalRoom(v.Room),
		Recalled: v.Recalled,
	}
}

// Mark is a victim that has yet to leave, with the workload that waits for its room.
type Mark struct {
	Victim
	Preemptor ID `json:"preemptor"`
}

// MarkOf translates a mark.
func MarkOf(m fleet.Mark) Mark { return Mark{victimOf(m.Victim), ID(m.By.Workload.ID)} }

// VictimFilter narrows a listing of victims. Empty fields match all.
type VictimFilter struct {
	Namespace string `json:"namespace" validate:"omitempty,name"`
	Target    string `json:"target" validate:"omitempty,name"`
}

// Matches reports whether a victim passes the filter.
func (f VictimFilter) Matches(v *fleet.Victim) bool {
	return (f.Namespace == "" || f.Namespace == v.Namespace) && (f.Target == "" || f.Target == v.Target)
}

// Preemption is a past decision to take room from others.
type Preemption struct {
	Time     time.Time `json:"time"`
	Workload ID        `json:"workload"`
	Priority int32     `json:"priority"`
	Victims  []Victim  `json:"victims"`
}
