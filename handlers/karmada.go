package handlers

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/engine"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/openapi"
)

// requestOf translates a workload, or a Karmada binding in its place.
func requestOf(subject openapi.Subject, targets []string) (engine.Request, error) {
	req := engine.Request{Profile: subject.Profile, Targets: targets}
	if subject.Workload != nil {
		req.Workload = subject.Workload.ToFleet()
	} else {
		binding, err := object.DecodeBinding(subject.Binding)
		if err != nil {
			return req, object.Within("binding", err)
		}
		req.Workload, req.Profile = binding.Workload(), cmp.Or(req.Profile, engine.KarmadaProfile)
	}
	req.Workload.PreemptionPolicy = cmp.Or(subject.PreemptionPolicy, req.Workload.PreemptionPolicy)
	return req, nil
}

// assignmentsOf translates what a reserve asks for. Karmada writes no replicas for
// a set of components, so there 0 stands for one set.
func assignmentsOf(in *openapi.ReserveRequest, w *fleet.Workload) []fleet.Assignment {
	assignments := in.AssignmentsFor(w)
	if in.Workload != nil {
		return assignments
	}
	if binding, err := object.DecodeBinding(in.Binding); err == nil && binding.Spec.InSets() { // requestOf has vetted it
		for i := range assignments {
			assignments[i].Replicas = max(1, assignments[i].Replicas)
		}
	}
	return assignments
}

// decodeReport reads a report, or a Karmada Cluster in its place.
func decodeReport(body []byte, target string) (*fleet.Report, error) {
	if !isCluster(body) {
		report, err := openapi.Decode[openapi.Report](body)
		if err != nil {
			return nil, err
		}
		return report.ToFleet(), nil
	}
	name, report, err := object.DecodeCluster(body)
	if err == nil && name != "" && name != target {
		err = &openapi.FieldError{Field: "metadata.name", Reason: fmt.Sprintf("%.80q is not the target %q that the URL names", name, target)}
	}
	return report, err
}

// isCluster tells a Karmada Cluster from a report. Typed Go clients leave the kind out, so metadata without a kind counts too.
func isCluster(body []byte) bool {
	var header struct {
		Kind     string         `json:"kind"`
		Metadata jsontext.Value `json:"metadata"`
	}
	// Whatever is wrong with the body is reported by the decoder that follows.
	_ = json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), &header)
	return header.Kind == object.KindCluster || header.Kind == "" && header.Metadata != nil
}
