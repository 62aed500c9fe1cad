package api_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"iter"
	"net/http"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

type clusterShare struct {
	Name     string
	Replicas int32
}

// placementCase is a binding, its clusters, and what Karmada's scheduler answered.
type placementCase struct {
	Name     string
	Clusters []json.RawMessage
	Binding  json.RawMessage
	Karmada  struct {
		Clusters []clusterShare
		Error    string
	}
	Overcommits bool
}

// caseCluster and caseBinding are read apart from berth's own types, to judge its answers.
type caseCluster struct {
	Metadata struct{ Name string }
	Status   struct {
		ResourceSummary struct{ Allocatable, Allocated, Allocating corev1.ResourceList }
	}
}

type caseBinding struct {
	Spec struct {
		Replicas            int32
		ReplicaRequirements struct{ ResourceRequest corev1.ResourceList }
		Clusters            []clusterShare
		Placement           struct {
			ReplicaScheduling struct{ ReplicaSchedulingType string }
		}
	}
}

func sharesByName(shares []clusterShare) map[string]int32 {
	byName := map[string]int32{}
	for _, share := range shares {
		byName[share.Name] = share.Replicas
	}
	return byName
}

// readCases returns the lines of a gzipped file, named from the repository's root.
func readCases(t *testing.T, name string) iter.Seq[[]byte] {
	t.Helper()
	compressed, err := os.ReadFile(harness.RepoPath(t, name))
	must(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	must(t, err)
	data, err := io.ReadAll(reader)
	must(t, err)
	return bytes.Lines(data)
}

func TestPlacementsAreKarmadasUnlessItOvercommits(t *testing.T) {
	t.Parallel()
	s, tally := start(t), map[string]int{}
	for line := range readCases(t, "test/api/testdata/placements.jsonl.gz") {
		var c placementCase
		must(t, json.Unmarshal(line, &c))
		t.Run(c.Name, func(t *testing.T) { tally[runPlacementCase(t, s, c)]++ })
	}
	t.Log(tally)
	if len(tally) == 0 {
		t.Error("no case was run")
	}
}

func runPlacementCase(t *testing.T, s server, c placementCase) (verdict string) {
	request := openapi.ScheduleRequest{DryRun: true}
	request.Binding, request.Targets = c.Binding, []string{}
	clusters := map[string]caseCluster{}
	for _, raw := range c.Clusters {
		var cluster caseCluster
		must(t, json.Unmarshal(raw, &cluster))
		name := cluster.Metadata.Name
		if answer := s.Call(t, http.MethodPut, "/v1/targets/"+name, []byte(raw)); answer.Status != http.StatusCreated {
			answer.Want(t, http.StatusOK)
		}
		clusters[name], request.Targets = cluster, append(request.Targets, name)
	}
	decision, err := s.api.Schedule(t.Context(), request)
	must(t, err)
	got := map[string]int32{}
	for _, a := range decision.Assignments {
		got[a.Target] = a.Replicas
	}
	switch {
	case c.Overcommits && decision.Outcome == openapi.Unschedulable:
		return "refused where Karmada overcommits"
	case c.Karmada.Error != "":
		wantEqual(t, "the outcome", decision.Outcome, openapi.Unschedulable)
		return "refused as by Karmada"
	}
	wantEqual(t, "the outcome ("+decision.Reason+")", decision.Outcome, openapi.Scheduled)
	if !c.Overcommits {
		wantEqual(t, "the placement", got, sharesByName(c.Karmada.Clusters))
		return "placed as by Karmada"
	}
	var binding caseBinding
	must(t, json.Unmarshal(c.Binding, &binding))
	wantFitting(t, binding, clusters, got)
	return "fitted where Karmada overcommits"
}

func wantFitting(t *testing.T, binding caseBinding, clusters map[string]caseCluster, got map[string]int32) {
	t.Helper()
	spec, total := binding.Spec, int32(0)
	divided := spec.Placement.ReplicaScheduling.ReplicaSchedulingType == "Divided"
	needs := map[corev1.ResourceName]int64{corev1.ResourcePods: 1000}
	for resource, quantity := range spec.ReplicaRequirements.ResourceRequest {
		needs[resource] = quantity.MilliValue()
	}
	for name, replicas := range got {
		if total += replicas; !divided {
			wantEqual(t, "the replicas on "+name, replicas, spec.Replicas)
		}
		added, summary := int64(replicas-sharesByName(spec.Clusters)[name]), clusters[name].Status.ResourceSummary
		for resource, need := range needs {
			free := summary.Allocatable[resource].DeepCopy()
			free.Sub(summary.Allocated[resource])
			free.Sub(summary.Allocating[resource])
			if added*need > max(0, free.MilliValue()) {
				t.Errorf("%s gets %d more replicas, and has %s of %s", name, added, &free, resource)
			}
		}
	}
	if total == 0 || divided && total != spec.Replicas {
		t.Errorf("placed %v, for %d replicas", got, spec.Replicas)
	}
}
