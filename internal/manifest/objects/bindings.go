package objects

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/berth/berth/internal/karmada"
	"github.com/berth/berth/internal/karmada/object"
	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

func (r *reader) addCluster(d manifest.Document) error {
	name, report, err := object.DecodeCluster(d.JSON)
	if err := cmp.Or(err, checkName(name)); err != nil {
		return err
	}
	return r.putTarget(d, name, report)
}

// assumeAPIs lets a Cluster that was written by hand, and lists no APIs, serve every kind. No workload could go there otherwise.
func (r *reader) assumeAPIs() {
	for name := range r.Reports {
		report := r.reportOf(object.KindCluster, name)
		if report != nil && len(report.APIs) == 0 && !documentField(r.registered[targetNamed(name)].JSON).at("metadata.uid").exists() {
			report.APIs = nil
		}
	}
}

func (r *reader) addBinding(d manifest.Document) error {
	b, err := object.DecodeBinding(d.JSON)
	if err != nil {
		return err
	}
	b.Kind = d.Kind // the items of a list may lack it
	id, resource := b.ID(), b.Spec.Resource
	r.propagated[kube.Owner{Namespace: cmp.Or(resource.Namespace, id.Namespace), Kind: resource.Kind, Name: resource.Name}] = true
	r.resolveLater(d, func() error {
		r.resolveBinding(d, karmada.StandingOf(b, r.declared))
		return nil
	})
	return r.registerOnce(d, id.String())
}

// noteSettings keeps what a binding may inherit from an object of any kind.
func (r *reader) noteSettings(d manifest.Document) {
	if !bytes.Contains(d.JSON, []byte("berth.dev")) {
		return // A dump of a cluster has many thousands of objects, which need not be decoded twice.
	}
	named, err := openapi.DecodeKubernetes[struct {
		Metadata object.Metadata `json:"metadata"`
	}](d.JSON)
	if err != nil {
		return // The decoder of a known kind reports it, and any other kind may have any shape.
	}
	if d.Kind != kindClusterPolicy {
		named.Metadata.Namespace = cmp.Or(named.Metadata.Namespace, r.namespace)
	}
	r.declared.Add(d.Kind, named.Metadata)
}

func (r *reader) resolveBinding(d manifest.Document, b karmada.Standing) {
	w := b.Workload
	// Pods under graceful eviction run on clusters that are no longer in spec.clusters.
	for cluster, pods := range b.Running {
		if report := r.reportOf(object.KindCluster, cluster); report != nil {
			report.Running = append(report.Running, pods...)
		}
	}
	for i, a := range w.Assigned {
		if r.reportOf(object.KindCluster, a.Target) == nil && !r.forServer {
			r.warnings.add(missingTargets, d, fmt.Sprintf("spec.clusters[%d]", i), fmt.Sprintf("Cluster %q is not in the files, so %s takes no room there", a.Target, w.ID))
		}
	}
	for _, c := range r.federatedChargesOf(w) {
		c.quota.addBound(w.Claim, c.perPod.Times(int64(replicasIn(w.Assigned))))
	}
	if b.Pending {
		w.PreemptionPolicy = r.policyOf(w.PriorityClassName)
		r.addPendingBinding(d, Pending{Workload: w, Subject: openapi.Subject{Binding: d.JSON, PreemptionPolicy: w.PreemptionPolicy}})
	}
	if b.Suspended {
		r.warnings.add(suspendedWork, d, "spec.suspension", fmt.Sprintf("the scheduling of %s is suspended, so it gets no decision", w.ID))
	}
}
