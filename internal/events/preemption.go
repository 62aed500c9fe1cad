package events

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
)

// OfPodPreemption tells the pods among a nomination's victims, and the nominee if it is a pod, what is happening.
func OfPodPreemption(r *fleet.Reservation, now time.Time) (all []*corev1.Event) {
	const kindPod = "Pod"
	var names []string
	w, node := &r.Workload, r.Assignments[0].Target
	for _, v := range r.Victims {
		if v.Fate != fleet.Evict || v.Kind != kindPod {
			continue
		}
		why := "to make room on node " + v.Target
		if r.On(v.Target) == nil {
			why = "with the rest of its gang, to make room on node " + node
		}
		if v.OverBudget {
			why += ", beyond its disruption budget"
		}
		names = append(names, v.Namespace+"/"+v.Name)
		all = append(all, New("v1", v.ID, now, occasionOf(r), "Preempted", fmt.Sprintf("Preempted by %s %s", preemptorOf(r, v), why)))
	}
	if w.Kind != kindPod {
		return all
	}
	return append(all, New("v1", w.ID, now, occasionOf(r), "Preempting", fmt.Sprintf("Nominated to node %s, %s", node, how(r, "pods", names))))
}

// OfBindingPreemption tells the victims of a nomination, and the nominee if it is a binding, what is happening.
func OfBindingPreemption(r *fleet.Reservation, now time.Time) (all []*corev1.Event) {
	var names, clusters []string
	for _, v := range r.Victims {
		if v.Fate == fleet.Evict {
			names = append(names, fmt.Sprintf("%d of %s/%s on %s", v.Replicas, v.Namespace, v.Name, v.Target))
			all = append(all, New(BindingAPI, v.ID, now, occasionOf(r)+v.Target+v.Node, "Preempted",
				fmt.Sprintf("%d replicas on cluster %s are preempted by %s", v.Replicas, v.Target, preemptorOf(r, v))))
		}
	}
	if r.Workload.Version == 0 {
		return all // It came through the REST API, and is no object.
	}
	for _, a := range r.Assignments {
		clusters = append(clusters, a.Target)
	}
	message := fmt.Sprintf("Nominated to %s, %s", Abridge(clusters), how(r, "replicas", names))
	return append(all, New(BindingAPI, r.Workload.ID, now, occasionOf(r), "Preempting", message))
}

// occasionOf tells one nomination from another.
func occasionOf(r *fleet.Reservation) string {
	return fmt.Sprintf("%q %q %d", r.Workload.ID, r.Workload.UID, r.CreatedAt.UnixNano())
}

func preemptorOf(r *fleet.Reservation, v fleet.Victim) string {
	name := r.Workload.String()
	if r.KeepsSlots() {
		name = "reservation " + r.Workload.Namespace + "/" + r.Workload.Name
	}
	if v.Recalled {
		return name + " (which takes back borrowed room)"
	}
	return fmt.Sprintf("%s (priority %d, over %d)", name, r.Workload.Priority, v.Priority)
}

func how(r *fleet.Reservation, units string, victims []string) string {
	if len(victims) == 0 {
		return "where " + units + " that were leaving, or reservations of lower priority, make room"
	}
	if slices.ContainsFunc(r.Victims, func(v fleet.Victim) bool { return v.Recalled }) {
		return "by evicting " + units + " that have borrowed its room: " + Abridge(victims)
	}
	return "by evicting " + units + " of lower priority: " + Abridge(victims)
}
