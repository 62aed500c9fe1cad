package object

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth/berth/fleet"
)

// HeadroomAnnotation declares what an autoscaler can add to a Cluster.
const HeadroomAnnotation = "berth.dev/headroom"

// Cluster is a member cluster.
type Cluster struct {
	Kind     string   `json:"kind"`
	Metadata Metadata `json:"metadata"`
	Spec     struct {
		Provider       string         `json:"provider"`
		Region         string         `json:"region"`
		Zone           string         `json:"zone"`
		Zones          []string       `json:"zones"`
		Taints         []corev1.Taint `json:"taints"`
		ResourceModels []struct {
			Grade  uint `json:"grade"`
			Ranges []struct {
				Name corev1.ResourceName `json:"name"`
				Min  resource.Quantity   `json:"min"`
			} `json:"ranges"`
		} `json:"resourceModels"`
	} `json:"spec"`
	Status struct {
		APIEnablements []struct {
			GroupVersion string `json:"groupVersion"`
			Resources    []struct {
				Kind string `json:"kind"`
			} `json:"resources"`
		} `json:"apiEnablements"`
		NodeSummary struct {
			TotalNum int64 `json:"totalNum"`
		} `json:"nodeSummary"`
		ResourceSummary struct {
			Allocatable          corev1.ResourceList `json:"allocatable"`
			Allocated            corev1.ResourceList `json:"allocated"`
			Allocating           corev1.ResourceList `json:"allocating"`
			AllocatableModelings []modeling          `json:"allocatableModelings"`
		} `json:"resourceSummary"`
	} `json:"status"`
}

type modeling struct {
	Grade uint  `json:"grade"`
	Count int32 `json:"count"`
}

// Report translates the cluster. If its headroom cannot be read, it returns the
// report without any, and an error.
func (c *Cluster) Report() (*fleet.Report, error) {
	summary := &c.Status.ResourceSummary
	report := &fleet.Report{
		Labels: c.Metadata.Labels, Provider: c.Spec.Provider, Region: c.Spec.Region, Zones: c.Spec.Zones, Taints: c.Spec.Taints,
		Deleting:    !c.Metadata.DeletionTimestamp.IsZero(),
		Allocatable: fleet.ResourcesOf(summary.Allocatable),
		Used:        fleet.ResourcesOf(summary.Allocated).Add(fleet.ResourcesOf(summary.Allocating)),
		Models:      c.models(),
		APIs:        map[string][]string{},
	}
	if len(report.Zones) == 0 && c.Spec.Zone != "" {
		report.Zones = []string{c.Spec.Zone}
	}
	for _, api := range c.Status.APIEnablements {
		for _, r := range api.Resources {
			report.APIs[api.GroupVersion] = append(report.APIs[api.GroupVersion], r.Kind)
		}
	}
	var err error
	if report.Headroom, err = parseHeadroom(c.Metadata.Annotations[HeadroomAnnotation]); err != nil {
		return report, fmt.Errorf("%w; write it as cpu=64,memory=256Gi or as a JSON object", err)
	}
	return report, nil
}

func parseHeadroom(text string) (headroom fleet.Resources, err error) {
	text = strings.TrimSpace(text)
	if !strings.HasPrefix(text, "{") {
		return fleet.ParseResources(text)
	}
	if err := json.Unmarshal([]byte(text), &headroom); err != nil {
		return fleet.Resources{}, err
	}
	return headroom, nil
}

// models counts each node at the lower bound of its grade, smallest first, so that first-fit keeps the large ones free.
func (c *Cluster) models() []fleet.Model {
	counts := slices.Clone(c.Status.ResourceSummary.AllocatableModelings)
	slices.SortStableFunc(counts, func(a, b modeling) int { return cmp.Compare(a.Grade, b.Grade) })
	grades := map[uint]fleet.Resources{}
	for _, model := range c.Spec.ResourceModels {
		free := corev1.ResourceList{}
		for _, r := range model.Ranges {
			free[r.Name] = r.Min
		}
		grades[model.Grade] = fleet.ResourcesOf(free)
	}
	var models []fleet.Model
	var counted int64
	for _, count := range counts {
		if free, known := grades[count.Grade]; known && count.Count > 0 {
			// A node that reached all the lower bounds of the next grade would be counted there.
			models = append(models, fleet.Model{Nodes: count.Count, Free: free, Below: grades[count.Grade+1]})
			counted += int64(count.Count)
		}
	}
	// Karmada stops counting at the first node that has no pod slot left. The rest may be of any size.
	if counted < c.Status.NodeSummary.TotalNum {
		for i := range models {
			models[i].Below = fleet.Resources{}
		}
	}
	return models
}
