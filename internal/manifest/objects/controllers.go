package objects

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/internal/manifest"
	"github.com/berth/berth/openapi"
)

// maxReplicas is the limit of berth's own workloads.
const maxReplicas = 1_000_000

// controller is a Deployment or a Job, with the number of its pods that are in the files.
type controller struct {
	selector        labels.Selector
	live, succeeded int32
}

func (r *reader) addDeployment(d manifest.Document) error {
	deployment, err := openapi.DecodeKubernetes[appsv1.Deployment](d.JSON)
	if err != nil {
		return err
	}
	spec := &deployment.Spec
	replicas := *cmp.Or(spec.Replicas, new(int32(1)))
	c, err := r.addController(d, &deployment.ObjectMeta, &spec.Template, func(c *controller) int32 { return replicas - c.live })
	if err != nil {
		return err
	}
	c.selector, err = metav1.LabelSelectorAsSelector(spec.Selector)
	if err != nil {
		return invalid("spec.selector", "%v", err)
	}
	r.deployments[deployment.Namespace] = append(r.deployments[deployment.Namespace], c)
	return checkCount("spec.replicas", replicas)
}

func (r *reader) addJob(d manifest.Document) error {
	job, err := openapi.DecodeKubernetes[batchv1.Job](d.JSON)
	if err != nil {
		return err
	}
	parallelism := *cmp.Or(job.Spec.Parallelism, new(int32(1)))
	_, err = r.addController(d, &job.ObjectMeta, &job.Spec.Template, func(c *controller) int32 {
		switch succeeded := max(job.Status.Succeeded, c.succeeded); {
		case job.Spec.Suspend != nil && *job.Spec.Suspend, slices.ContainsFunc(job.Status.Conditions, endsJob):
			return 0
		case job.Spec.Completions != nil:
			return max(0, min(parallelism, *job.Spec.Completions-succeeded)) - c.live
		case succeeded > 0: // the work queue is empty
			return 0
		}
		return parallelism - c.live
	})
	if completions := job.Spec.Completions; err == nil && completions != nil && *completions < 0 {
		return invalid("spec.completions", "%d is negative", *completions)
	}
	return cmp.Or(err, checkCount("spec.parallelism", parallelism))
}

func endsJob(c batchv1.JobCondition) bool {
	ends := []batchv1.JobConditionType{batchv1.JobComplete, batchv1.JobFailed, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet}
	return c.Status == corev1.ConditionTrue && slices.Contains(ends, c.Type)
}

func checkCount(field string, n int32) error {
	if n < 0 || n > maxReplicas {
		return &openapi.FieldError{Field: field, Reason: fmt.Sprintf("must be between 0 and %d, not %d", maxReplicas, n)}
	}
	return nil
}

// addController adds the pods that a controller has yet to create, as one pending workload.
// A Deployment of 5 replicas, with 3 of its pods in the files, adds 2.
func (r *reader) addController(d manifest.Document, meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec, missing func(*controller) int32) (*controller, error) {
	if err := r.registerNamespaced(d, meta); err != nil {
		return nil, err
	}
	c := &controller{}
	r.controllers[kube.Owner{Namespace: meta.Namespace, Kind: d.Kind, Name: meta.Name}] = c
	if meta.DeletionTimestamp == nil {
		p := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		p.Namespace, p.Name, p.UID = meta.Namespace, meta.Name, meta.UID
		r.resolveLater(d, func() error { return r.addPending(d, "spec.template.spec", p, missing(c)) })
	}
	return c, nil
}

func (r *reader) countPods() {
	for _, p := range r.pods {
		switch c := r.controllerOf(p); {
		case c == nil:
		case p.Status.Phase == corev1.PodSucceeded:
			c.succeeded++
		case !finished(p) && p.DeletionTimestamp == nil:
			c.live++
		}
	}
}

// controllerOf goes by a pod's owner. One that was written by hand has none, and goes by its labels.
func (r *reader) controllerOf(p *corev1.Pod) *controller {
	named := func(kind, name string) *controller {
		return r.controllers[kube.Owner{Namespace: p.Namespace, Kind: kind, Name: name}]
	}
	for _, owner := range p.OwnerReferences {
		// A Deployment's ReplicaSets have its name, a dash and a hash.
		if dash := strings.LastIndex(owner.Name, "-"); owner.Kind == "ReplicaSet" && dash > 0 {
			owner.Kind, owner.Name = kindDeployment, owner.Name[:dash]
		}
		if c := named(owner.Kind, owner.Name); c != nil {
			return c
		}
	}
	if len(p.OwnerReferences) > 0 {
		return nil
	}
	if job := cmp.Or(p.Labels[batchv1.JobNameLabel], p.Labels["job-name"]); job != "" {
		return named(kindJob, job)
	}
	for _, c := range r.deployments[p.Namespace] {
		if !c.selector.Empty() && c.selector.Matches(labels.Set(p.Labels)) {
			return c
		}
	}
	return nil
}
