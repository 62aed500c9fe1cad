package karmada

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// gracePeriod is how long pods run on where a workload has failed over from, if it runs nowhere else.
const gracePeriod = 10 * time.Minute

// failOver takes bindings off the clusters whose NoExecute taints they do not tolerate.
// An eviction task keeps their pods there until they are scheduled and Healthy elsewhere.
func (d *driver) failOver(ctx context.Context) {
	clusters := d.clusters()
	for _, b := range d.bindings() {
		_ = change(ctx, d.Dynamic.Resource(Bindings), b, func(b *Binding) {
			recovered := b.recovered()
			b.Spec.EvictionTasks = slices.DeleteFunc(b.Spec.EvictionTasks, func(task EvictionTask) bool {
				return recovered || !task.CreationTimestamp.IsZero() && time.Since(task.CreationTimestamp.Time) > gracePeriod
			})
			for _, c := range clusters {
				if c.repels(b.Spec.Placement, corev1.TaintEffectNoExecute) {
					b.leave(c.Name)
				}
			}
		})
	}
}

func (b *Binding) recovered() bool {
	sick := func(s Share) bool { return b.StatusOn(s.Name).Health != healthy }
	return b.Status.ObservedGeneration == b.Generation && !slices.ContainsFunc(b.Spec.Clusters, sick)
}

func (b *Binding) leave(cluster string) {
	i := slices.IndexFunc(b.Spec.Clusters, func(s Share) bool { return s.Name == cluster })
	if i < 0 {
		return
	}
	b.Spec.EvictionTasks = append(b.Spec.EvictionTasks, EvictionTask{
		FromCluster: cluster, Replicas: b.Spec.Clusters[i].Replicas,
		PurgeMode: "Gracefully", Reason: "TaintUntolerated", Producer: "TaintManager", CreationTimestamp: metav1.Now(),
	})
	b.Spec.Clusters = slices.Delete(b.Spec.Clusters, i, i+1)
}
