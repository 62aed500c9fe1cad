package karmada

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// quotaExceeded is the reason with which both berth and Karmada's webhook deny a placement.
const quotaExceeded = "QuotaExceeded"

// enforceQuotas denies a write that adds more than a FederatedResourceQuota has left.
func (d *driver) enforceQuotas(old, b *Binding) error {
	growth := corev1.ResourceList{}
	b.addUsage(growth, 1)
	old.addUsage(growth, -1)
	for _, quota := range d.quotas() {
		if quota.Namespace != b.Namespace {
			continue
		}
		used := d.usageIn(quota.Namespace)
		addTimes(used, growth, 1)
		for name, limit := range quota.Spec.Overall {
			if added := growth[name]; added.Sign() > 0 && limit.Cmp(used[name]) < 0 {
				return fmt.Errorf("the FederatedResourceQuota %s allows %s %s", quota.Name, &limit, name)
			}
		}
	}
	return nil
}

// countQuotas writes into each quota's status what its namespace has placed.
func (d *driver) countQuotas(ctx context.Context) {
	for _, quota := range d.quotas() {
		_ = change(ctx, d.Dynamic.Resource(Quotas), quota, func(quota *Quota) {
			quota.Status.Overall = quota.Spec.Overall
			quota.Status.OverallUsed = corev1.ResourceList{}
			for name, amount := range d.usageIn(quota.Namespace) {
				if _, limited := quota.Spec.Overall[name]; limited {
					quota.Status.OverallUsed[name] = amount
				}
			}
		}, "status")
	}
}

func (d *driver) usageIn(namespace string) corev1.ResourceList {
	used := corev1.ResourceList{}
	for _, b := range d.bindings() {
		if b.Namespace == namespace {
			b.addUsage(used, 1)
		}
	}
	return used
}

// addUsage counts what spec.clusters says, whatever has become of the pods.
func (b *Binding) addUsage(sum corev1.ResourceList, sign int) {
	addTimes(sum, b.Spec.ReplicaRequirements.ResourceRequest, sign*Total(b.Spec.Clusters))
}
