package controlplane_test

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

// workload is a Deployment, a Job or a Trainer, with a PropagationPolicy of its own.
type workload struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas    int                    `json:"replicas,omitempty"`
		Parallelism int                    `json:"parallelism,omitempty"`
		Completions int                    `json:"completions,omitempty"`
		Suspend     bool                   `json:"suspend,omitempty"`
		Paused      bool                   `json:"paused,omitempty"`
		Selector    *metav1.LabelSelector  `json:"selector,omitempty"`
		Template    corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`

	s      *scenario
	policy karmada.Policy
}

// newWorkload returns a workload of the first namespace that is Aggregated over the scenario's clusters.
func (s *scenario) newWorkload(kind, name, request string) *workload {
	w := &workload{s: s}
	w.APIVersion, w.Kind = karmada.WorkloadKinds[kind].GroupVersion().String(), kind
	w.Namespace, w.Name = s.namespaces[0], name
	w.Spec.Template.Labels, w.Spec.Template.Spec = map[string]string{"app": name}, harness.Pod(name, request).Spec
	w.policy.APIVersion, w.policy.Kind, w.policy.Name = karmada.Policies.GroupVersion().String(), "PropagationPolicy", name
	w.policy.Spec.ResourceSelectors = []karmada.ResourceSelector{{APIVersion: w.APIVersion, Kind: kind, Name: name}}
	return w.divided(karmada.Aggregated()).on(s.clusters...)
}

// deployment returns a Deployment whose pods each request an amount such as "cpu=1".
func (s *scenario) deployment(name string, replicas int, request string) *workload {
	w := s.newWorkload("Deployment", name, request)
	w.Spec.Replicas, w.Spec.Selector = replicas, &metav1.LabelSelector{MatchLabels: w.Spec.Template.Labels}
	return w
}

// job returns a Job that runs all its pods at once.
func (s *scenario) job(name string, pods int, request string) *workload {
	w := s.newWorkload("Job", name, request)
	w.Spec.Parallelism, w.Spec.Completions, w.Spec.Template.Spec.RestartPolicy = pods, pods, corev1.RestartPolicyNever
	return w
}

// trainer returns a workload of a custom kind, for which nothing makes pods.
func (s *scenario) trainer(name string, replicas int, request string) *workload {
	w := s.newWorkload("Trainer", name, request)
	w.Spec.Replicas = replicas
	return w
}

func (w *workload) in(namespace string) *workload {
	w.Namespace = namespace
	return w
}

func (w *workload) divided(how karmada.Division) *workload {
	w.policy.Spec.Placement.ReplicaScheduling = how
	return w
}

func (w *workload) on(clusters ...*cluster) *workload {
	affinity := &karmada.Affinity{}
	for _, c := range clusters {
		affinity.ClusterNames = append(affinity.ClusterNames, c.Name)
	}
	w.policy.Spec.Placement.ClusterAffinity = affinity
	return w
}

// priority names the PriorityClass low, mid or high.
func (w *workload) priority(class string) *workload {
	w.policy.Spec.SchedulePriority.Source, w.policy.Spec.SchedulePriority.Name = "KubePriorityClass", class
	return w
}

// tolerant lets the workload use a tainted cluster.
func (w *workload) tolerant() *workload {
	w.policy.Spec.Placement.ClusterTolerations = []corev1.Toleration{{Key: maintenance, Operator: corev1.TolerationOpExists}}
	return w
}

// slowToStop keeps deleted pods terminating until [workload.letPodsStop].
func (w *workload) slowToStop() *workload {
	metav1.SetMetaDataAnnotation(&w.Spec.Template.ObjectMeta, harness.NeverStops, "true")
	return w
}

func (w *workload) object() *unstructured.Unstructured {
	return karmada.Recode[unstructured.Unstructured](w)
}

// apply creates the policy and the workload.
func (w *workload) apply() *workload {
	w.s.Helper()
	w.policy.Namespace = w.Namespace
	karmada.Create(w.s, w.s.fleet.APIServer, karmada.Recode[unstructured.Unstructured](w.policy), w.object())
	w.s.workloads = append(w.s.workloads, w)
	return w
}

// start applies the workload, and waits until all its pods run and berth has seen that.
func (w *workload) start() *workload {
	w.s.Helper()
	w.apply()
	w.s.eventually(w.runs(max(w.Spec.Replicas, w.Spec.Parallelism)), w.landed)
	return w
}

// landed is [workload.holdsNothing] that does not wait for a quiet cluster. A hold ends with the
// first new summary after the workload's status, and where none comes berth waits 10 s.
func (w *workload) landed() error {
	err := w.holdsNothing()
	if err != nil && !w.s.fleet.watched {
		for _, c := range w.s.clusters {
			c.changeSummary()
		}
	}
	return err
}

// patch sends a merge patch for the workload.
func (w *workload) patch(patch string) {
	w.s.Helper()
	_, err := w.s.fleet.Dynamic.Resource(karmada.WorkloadKinds[w.Kind]).Namespace(w.Namespace).
		Patch(w.s.Context(), w.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	must(w.s, err)
}

// deletePolicy returns once Karmada has taken the policy's label off the binding.
func (w *workload) deletePolicy() {
	w.s.Helper()
	karmada.Delete(w.s, w.s.fleet.APIServer, karmada.Recode[unstructured.Unstructured](w.policy))
	w.s.eventually(w.is("without a policy", func(b *karmada.Binding) bool { return b.Labels[karmada.PolicyIDLabel] == "" }))
}

// finishPods lets some of the running pods on a cluster succeed.
func (w *workload) finishPods(c *cluster, count int) {
	w.s.Helper()
	running := slices.DeleteFunc(w.podsOn(c), func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
	for _, pod := range running[:count] {
		c.Kubelet.Finish(w.s, &pod, corev1.PodSucceeded)
	}
}

// letPodsStop removes the pods that are terminating on a cluster.
func (w *workload) letPodsStop(c *cluster) {
	w.s.Helper()
	for _, pod := range w.podsOn(c) {
		if pod.DeletionTimestamp != nil {
			c.RemovePod(w.s, &pod)
		}
	}
}

func (w *workload) podsOn(c *cluster) []corev1.Pod {
	w.s.Helper()
	list, err := c.Client.CoreV1().Pods(w.Namespace).List(w.s.Context(), metav1.ListOptions{LabelSelector: "app=" + w.Name})
	must(w.s, err)
	return list.Items
}
