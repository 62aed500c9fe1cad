package objects

import (
	"fmt"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/berth/berth/internal/devices"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

// deviceAPIVersions have the fields of v1. Earlier versions keep a request's class and a device's attributes elsewhere.
var deviceAPIVersions = []string{"", "resource.k8s.io/v1", "resource.k8s.io/v1beta2"}

// decodeDeviceObject reads an object of resource.k8s.io. An unknown field is skipped, as in other kinds,
// but the first gets a warning, because nearly every field of these kinds bears on the count.
func decodeDeviceObject[T any](r *reader, d manifest.Document) (*T, error) {
	h, err := openapi.DecodeKubernetes[header](d.JSON)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(deviceAPIVersions, h.APIVersion) {
		return nil, invalid("apiVersion", "%.80q is not read; write the object as resource.k8s.io/v1", h.APIVersion)
	}
	warnOfUnknownField[T](r, d)
	return openapi.DecodeKubernetes[T](d.JSON)
}

// checkSelectors refuses a selector that does not compile, which would leave its class uncounted.
func checkSelectors(at string, selectors []resourcev1.DeviceSelector) error {
	for i, selector := range selectors {
		field := fmt.Sprintf("%s.selectors[%d].cel", at, i)
		if selector.CEL == nil {
			return &openapi.FieldError{Field: field, Reason: "is required"}
		}
		if err := devices.CheckSelector(selector.CEL.Expression); err != nil {
			// The other lines repeat the expression and point into it.
			firstLine, _, _ := strings.Cut(err.Error(), "\n")
			return invalid(field+".expression", "%.300s", firstLine)
		}
	}
	return nil
}

// checkRequests refuses the requests that an API server would, and that would be miscounted.
func checkRequests(at string, requests []resourcev1.DeviceRequest) error {
	modes := []resourcev1.DeviceAllocationMode{"", resourcev1.DeviceAllocationModeExactCount, resourcev1.DeviceAllocationModeAll}
	for i, request := range requests {
		field, exactly := fmt.Sprintf("%s.devices.requests[%d].exactly", at, i), request.Exactly
		switch {
		case exactly == nil && len(request.FirstAvailable) > 0:
			continue
		case exactly == nil:
			return &openapi.FieldError{Field: field, Reason: "is required, unless there is firstAvailable; deviceClassName and count go under it"}
		case exactly.DeviceClassName == "":
			return &openapi.FieldError{Field: field + ".deviceClassName", Reason: "is required"}
		case exactly.Count < 0:
			return invalid(field+".count", "%d is negative", exactly.Count)
		case !slices.Contains(modes, exactly.AllocationMode):
			return invalid(field+".allocationMode", "%.80q is not one of All, ExactCount", exactly.AllocationMode)
		}
		if err := checkSelectors(field, exactly.Selectors); err != nil {
			return err
		}
	}
	return nil
}
