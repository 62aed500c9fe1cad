package objects

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

func (r *reader) addLimitRange(d manifest.Document) error {
	limits, err := openapi.DecodeKubernetes[corev1.LimitRange](d.JSON)
	if err != nil {
		return err
	}
	if err := r.registerNamespaced(d, &limits.ObjectMeta); err != nil {
		return err
	}
	for i := range limits.Spec.Limits {
		switch item := &limits.Spec.Limits[i]; item.Type {
		case corev1.LimitTypeContainer:
			// An API server fills in a LimitRange too, so one that only has a max gives that to every container.
			item.Default = withDefaults(item.Default, item.Max)
			item.DefaultRequest = withDefaults(withDefaults(item.DefaultRequest, item.Default), item.Min)
		case corev1.LimitTypePod, corev1.LimitTypePersistentVolumeClaim:
		default:
			field := fmt.Sprintf("spec.limits[%d].type", i)
			r.warnings.add(misspeltKeys, d, field, fmt.Sprintf("the limits of type %.80q are ignored; did you mean Container or Pod?", item.Type))
		}
	}
	r.limitRanges[limits.Namespace] = append(r.limitRanges[limits.Namespace], limits)
	return nil
}

func applyLimitDefaults(limits *corev1.LimitRange, spec *corev1.PodSpec) {
	for _, item := range limits.Spec.Limits {
		if item.Type != corev1.LimitTypeContainer {
			continue
		}
		for _, c := range containersOf(spec) {
			c.Resources.Limits = withDefaults(c.Resources.Limits, item.Default)
			c.Resources.Requests = withDefaults(c.Resources.Requests, item.DefaultRequest)
		}
	}
}

// violationOf says how a pod breaks a LimitRange, or is empty.
func violationOf(limits *corev1.LimitRange, p *corev1.Pod) string {
	for i := range limits.Spec.Limits {
		item := &limits.Spec.Limits[i]
		for _, resources := range boundedBy(item.Type, p) {
			if fault := cmp.Or(belowMin(item, resources), aboveMax(item, resources), aboveRatio(item, resources), aboveDefault(item, resources)); fault != "" {
				return fmt.Sprintf("LimitRange %s refuses a %s: %s", limits.Name, item.Type, fault)
			}
		}
	}
	return ""
}

// boundedBy returns the resources of each container, or those of the whole pod.
func boundedBy(limitType corev1.LimitType, p *corev1.Pod) (all []corev1.ResourceRequirements) {
	if limitType == corev1.LimitTypePod {
		options := resourcehelper.PodResourcesOptions{ExcludeOverhead: true}
		return []corev1.ResourceRequirements{{Requests: resourcehelper.PodRequests(p, options), Limits: resourcehelper.PodLimits(p, options)}}
	}
	if limitType == corev1.LimitTypeContainer {
		for _, c := range containersOf(&p.Spec) {
			all = append(all, c.Resources)
		}
	}
	return all
}

func belowMin(item *corev1.LimitRangeItem, resources corev1.ResourceRequirements) string {
	for _, name := range slices.Sorted(maps.Keys(item.Min)) {
		if request, least := resources.Requests[name], item.Min[name]; request.Cmp(least) < 0 {
			return fmt.Sprintf("it requests %s of %s, and the minimum is %s", &request, name, &least)
		}
	}
	return ""
}

func aboveMax(item *corev1.LimitRangeItem, resources corev1.ResourceRequirements) string {
	for _, name := range slices.Sorted(maps.Keys(item.Max)) {
		request, most := resources.Requests[name], item.Max[name]
		switch limit, limited := resources.Limits[name]; {
		case !limited:
			return fmt.Sprintf("it has no limit of %s, and the maximum is %s", name, &most)
		case request.Cmp(most) > 0:
			return fmt.Sprintf("it requests %s of %s, and the maximum is %s", &request, name, &most)
		case limit.Cmp(most) > 0:
			return fmt.Sprintf("its limit of %s is %s, and the maximum is %s", name, &limit, &most)
		}
	}
	return ""
}

func aboveRatio(item *corev1.LimitRangeItem, resources corev1.ResourceRequirements) string {
	for _, name := range slices.Sorted(maps.Keys(item.MaxLimitRequestRatio)) {
		request, limit, ratio := resources.Requests[name], resources.Limits[name], item.MaxLimitRequestRatio[name]
		if request.IsZero() || limit.IsZero() || float64(limit.MilliValue())*1000 > float64(request.MilliValue())*float64(ratio.MilliValue()) {
			return fmt.Sprintf("it needs a request of %s, and a limit of at most %s times that", name, &ratio)
		}
	}
	return ""
}

// aboveDefault finds a request that is larger than the limit which the LimitRange has filled in. Such a pod is invalid.
func aboveDefault(item *corev1.LimitRangeItem, resources corev1.ResourceRequirements) string {
	for _, name := range slices.Sorted(maps.Keys(item.Default)) {
		if request, limit := resources.Requests[name], resources.Limits[name]; request.Cmp(limit) > 0 {
			return fmt.Sprintf("it requests %s of %s, and its limit is %s", &request, name, &limit)
		}
	}
	return ""
}
