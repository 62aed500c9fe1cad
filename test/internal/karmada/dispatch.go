package karmada

import (
	"context"
	"maps"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

const templateGenerationAnnotation = "resourcetemplate.karmada.io/generation"

// workKey names the copy of a workload on one member.
type workKey struct{ cluster, namespace, kind, name string }

func workKeyOf(b *Binding, cluster string) workKey {
	return workKey{cluster, b.Namespace, b.Spec.Resource.Kind, b.Spec.Resource.Name}
}

// work is what was last sent to a member, and how that went. Karmada keeps this in a Work.
type work struct {
	manifest string
	sent     time.Time
	failure  error
	preserve bool
}

// dispatch sends each binding's workload to its clusters, and removes it from the others.
func (d *driver) dispatch(ctx context.Context) {
	d.mu.Lock()
	defer d.mu.Unlock()
	unwanted, workloads := maps.Clone(d.works), d.workloads()
	for _, b := range d.bindings() {
		for _, task := range b.Spec.EvictionTasks {
			if task.PurgeMode != "Directly" {
				delete(unwanted, workKeyOf(b, task.FromCluster))
			}
		}
		w := find(workloads, func(w *workload) bool { return w.UID == b.Spec.Resource.UID })
		for i, share := range b.Spec.Clusters {
			key := workKeyOf(b, share.Name)
			delete(unwanted, key)
			if w != nil {
				d.send(ctx, key, Marshal(w.copyFor(b, i)), b.Spec.PreserveResources)
			}
		}
	}
	for key := range unwanted {
		d.withdraw(ctx, key)
	}
}

func (d *driver) resourceOn(key workKey) dynamic.ResourceInterface {
	return d.members[key.cluster].Dynamic.Resource(WorkloadKinds[key.kind]).Namespace(key.namespace)
}

// send applies a manifest that is new, and repeats a failed apply once a second.
func (d *driver) send(ctx context.Context, key workKey, manifest []byte, preserve bool) {
	last := d.works[key]
	if last.manifest == string(manifest) && (last.failure == nil || time.Since(last.sent) < time.Second) {
		return
	}
	_, err := d.resourceOn(key).Patch(ctx, key.name, types.ApplyPatchType, manifest, metav1.PatchOptions{FieldManager: "karmada", Force: new(true)})
	d.works[key] = work{manifest: string(manifest), sent: time.Now(), failure: err, preserve: preserve}
}

// withdraw deletes a copy. With preserveResourcesOnDeletion it only forgets it, and the pods run on.
func (d *driver) withdraw(ctx context.Context, key workKey) {
	if !d.works[key].preserve {
		if err := d.resourceOn(key).Delete(ctx, key.name, inBackground()); err != nil && !apierrors.IsNotFound(err) {
			return
		}
	}
	delete(d.works, key)
}

// copyFor returns the workload as the binding's i-th cluster gets it.
func (w *workload) copyFor(b *Binding, i int) *workload {
	c := Recode[workload](w)
	c.ObjectMeta = metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name, Labels: c.Labels, Annotations: c.Annotations}
	c.Status = WorkloadStatus{}
	metav1.SetMetaDataLabel(&c.ObjectMeta, "karmada.io/managed", "true")
	metav1.SetMetaDataAnnotation(&c.ObjectMeta, "resourcebinding.karmada.io/namespace", b.Namespace)
	metav1.SetMetaDataAnnotation(&c.ObjectMeta, "resourcebinding.karmada.io/name", b.Name)
	metav1.SetMetaDataAnnotation(&c.ObjectMeta, templateGenerationAnnotation, strconv.FormatInt(w.Generation, 10))
	if w.Kind != "Job" {
		c.Spec.Replicas = &b.Spec.Clusters[i].Replicas
		return c
	}

	// The member's API server makes a selector of its own.
	c.Spec.Selector = nil
	for _, label := range []string{batchv1.ControllerUidLabel, "controller-uid"} {
		delete(c.Labels, label)
		delete(c.Spec.Template.Labels, label)
	}
	c.Spec.Parallelism = &b.Spec.Clusters[i].Replicas
	if w.Spec.Completions != nil && b.Spec.Placement.ReplicaScheduling != Duplicated() {
		c.Spec.Completions = new(completionsOn(*w.Spec.Completions, b.Spec.Clusters, i))
	}
	return c
}

// completionsOn divides all of a Job's completions over the clusters that it has now. So when a Job
// of 4 + 4 loses a cluster, the other is sent 8, which its API server refuses: the field is immutable.
func completionsOn(completions int, shares []Share, i int) int {
	replicas := Total(shares)
	return completions*Total(shares[:i+1])/replicas - completions*Total(shares[:i])/replicas
}
