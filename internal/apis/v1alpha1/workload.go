package v1alpha1

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/openapi"
)

// Workload returns what the reservation asks room for. It is what the REST API makes of a workload
// with the same fields, so spec.tolerations also cover the taints of a target, be that a node or a
// cluster. The caller fills in Priority, PreemptionPolicy and Version.
//
// The kind's definition refuses most bad input, but an API server cannot check every rule, and the
// installed definition may be older than berth. So the whole spec is checked here. An error is
// an [*openapi.FieldError] with a path such as spec.tolerations[0].key.
func (r *Reservation) Workload() (*fleet.Workload, error) {
	if err := r.Spec.checkOwnRules(); err != nil {
		return nil, err
	}
	requests, err := parseRequests(r.Spec.Requests)
	if err != nil {
		return nil, err
	}
	workload := &openapi.Workload{
		ID:                openapi.ID{Kind: openapi.DefaultKind, Namespace: r.Namespace, Name: r.Name, UID: string(r.UID)},
		PriorityClassName: r.Spec.PriorityClassName,
		Replicas:          &r.Spec.Replicas,
		Requests:          requests,
		NodeRules:         r.Spec.nodeRules(),
		Placement:         r.Spec.Placement,
		Topology:          fleet.Topology{Required: string(r.Spec.Topology.Required), Preferred: string(r.Spec.Topology.Preferred)},
	}
	if err := openapi.Validate(&openapi.Subject{Workload: workload}); err != nil {
		return nil, withSpecPath(err)
	}
	return workload.ToFleet(), nil
}

// checkOwnRules checks what the REST API has no rule for.
func (s *ReservationSpec) checkOwnRules() error {
	if s.Replicas < 1 {
		return &openapi.FieldError{Field: "spec.replicas", Reason: fmt.Sprintf("must be at least 1, not %d", s.Replicas)}
	}
	if s.Duration != nil && s.Duration.Duration <= 0 {
		return &openapi.FieldError{Field: "spec.duration", Reason: "must be positive"}
	}
	if s.Selector == nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(s.Selector)
	if err != nil {
		return &openapi.FieldError{Field: "spec.selector", Reason: fmt.Sprintf("%.300s", err)}
	}
	if selector.Empty() {
		return &openapi.FieldError{Field: "spec.selector", Reason: "is empty, and would make every pod of the namespace a claimant"}
	}
	return nil
}

// parseRequests refuses the amounts that [fleet.ResourcesOf] would round or clamp.
func parseRequests(list corev1.ResourceList) (fleet.Resources, error) {
	var requests fleet.Resources
	for _, name := range slices.Sorted(maps.Keys(list)) {
		quantity := list[name]
		one, err := fleet.ParseResources(string(name) + "=" + quantity.String())
		if err != nil {
			return fleet.Resources{}, &openapi.FieldError{Field: "spec.requests", Reason: fmt.Sprintf("%.300s", err)}
		}
		requests = requests.Add(one)
	}
	if requests.Equal(fleet.Resources{}) {
		return fleet.Resources{}, &openapi.FieldError{Field: "spec.requests", Reason: "must ask for more than 0 of some resource"}
	}
	return requests, nil
}

// withSpecPath turns the path of a REST request's field, such as workload.topology.required, into that of the spec's.
func withSpecPath(err error) error {
	fault, ok := errors.AsType[*openapi.FieldError](err)
	if !ok {
		return err
	}
	return &openapi.FieldError{Field: "spec" + strings.TrimPrefix(fault.Field, "workload"), Reason: fault.Reason}
}
