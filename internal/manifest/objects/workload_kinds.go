package objects

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

const (
	kindDeployment = "Deployment"
	kindReplicaSet = "ReplicaSet"
	kindJob        = "Job"
	kindCronJob    = "CronJob"
	kindRayCluster = "RayCluster"
)

// workloadKind describes a kind whose controller makes pods. Paths start at the object.
type workloadKind struct {
	apiVersion string
	templates  []templateRule
	starts     startRule
	creation   creationRule
	// suspend and deadline are the paths of those settings, where the kind has them.
	suspend, deadline string
	// The object has finished if one of finalConditions is true, or if the field at state has one of finalStates.
	finalConditions, finalStates []string
	state                        string
	// exclusiveAnnotation asks for a rack or the like that no other group uses, which berth does not model.
	exclusiveAnnotation string
	// unknownField finds a misspelt field anywhere in the object. Without it, only the pod templates are checked.
	unknownField func(*field) string

	// nameLabels are labels whose value, on a pod or on an object between it and this one, is this object's name.
	nameLabels []string
	// templateLabel and copyLabel say which template, and which copy of it, a pod was made from.
	templateLabel, copyLabel string
	// selector is the path of the label selector that finds pods which have no owner.
	selector string
	// children maps a kind to the path of the name that this object gives its child of that kind.
	children map[string]string
	// repeats says that the object makes a new child for each run, and that such a child speaks for itself.
	repeats bool
}

// startRule says which of an object's pods get their room together or not at all.
type startRule int

const (
	// allTogether is for the pods of the whole object. It is the default.
	allTogether startRule = iota
	// eachCopyAlone is for the pods of one copy, such as one group of a LeaderWorkerSet.
	eachCopyAlone
	// oneOnEachNode is for a single pod, of which each eligible node has one.
	oneOnEachNode
)

// creationRule describes a setting that says whether all pods are made at once. A kind without one always does that.
type creationRule struct{ path, byDefault, atOnce string }

// templateRule says where a kind has pod templates, and how many pods are made of each.
type templateRule struct {
	// list or keyed is the path of a list or a map that has an entry for each template. The other
	// paths then start at the entry. In a map, the key is the template's name.
	list, keyed string
	// within is the path at which the others start, if there is only one template.
	within string
	// optional says that the object may lack the field at list or within.
	optional bool
	// name names the template, unless nameAt is the path of its name.
	name, nameAt string
	// label is the value of the kind's templateLabel on the pods, if that is not the name. It may be [anyOtherValue].
	label string
	// template is the path of the pod template, and otherwise is used if that is absent.
	template, otherwise string
	// copies is the path of the number of copies, which is 1 by default. pods counts the pods of each.
	copies string
	pods   func(*field) podCount
	// dependsOn is the path of the list of templates that this one waits for.
	dependsOn string
	// amend adds to the template what the controller would. It may be nil.
	amend func(*field, *corev1.PodSpec)
}

// anyOtherValue is the label of the template that has the pods which no other template has.
const anyOtherValue = "*"

// workloadKinds is all that berth knows about the kinds that make pods.
var workloadKinds = map[string]*workloadKind{
	kindDeployment: {apiVersion: "apps/v1", selector: "spec.selector", templates: replicated, unknownField: unknownFieldIn[appsv1.Deployment]},
	kindReplicaSet: {apiVersion: "apps/v1", selector: "spec.selector", templates: replicated, unknownField: unknownFieldIn[appsv1.ReplicaSet]},
	"StatefulSet": {
		apiVersion: "apps/v1", selector: "spec.selector", unknownField: unknownFieldIn[appsv1.StatefulSet],
		templates: []templateRule{{template: "spec.template", pods: replicas("spec.replicas"), amend: addClaimedVolumes}},
		creation:  creationRule{path: "spec.podManagementPolicy", byDefault: "OrderedReady", atOnce: "Parallel"},
	},
	"DaemonSet": {
		apiVersion: "apps/v1", selector: "spec.selector", starts: oneOnEachNode, unknownField: unknownFieldIn[appsv1.DaemonSet],
		templates: []templateRule{{template: "spec.template", pods: onePod, amend: addDaemonTolerations}},
	},
	kindJob: {
		apiVersion: "batch/v1", suspend: "spec.suspend", deadline: "spec.activeDeadlineSeconds", unknownField: unknownFieldIn[batchv1.Job],
		finalConditions: []string{"Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"},
		nameLabels:      []string{batchv1.JobNameLabel, "job-name"},
		templates:       []templateRule{{template: "spec.template", pods: jobPods("spec", "status.succeeded")}},
	},
	kindCronJob: {
		apiVersion: "batch/v1", suspend: "spec.suspend", deadline: "spec.jobTemplate.spec.activeDeadlineSeconds", repeats: true,
		unknownField: unknownFieldIn[batchv1.CronJob],
		templates:    []templateRule{{template: "spec.jobTemplate.spec.template", pods: jobPods("spec.jobTemplate.spec", "")}},
	},
	"JobSet": {
		apiVersion: "jobset.x-k8s.io/v1alpha2", suspend: "spec.suspend", finalConditions: []string{"Completed", "Failed"},
		exclusiveAnnotation: "alpha.jobset.sigs.k8s.io/exclusive-topology",
		nameLabels:          []string{"jobset.sigs.k8s.io/jobset-name"},
		templateLabel:       "jobset.sigs.k8s.io/replicatedjob-name", copyLabel: "jobset.sigs.k8s.io/job-index",
		templates: []templateRule{{
			list: "spec.replicatedJobs", nameAt: "name", template: "template.spec.template",
			copies: "replicas", pods: jobPods("template.spec", ""), dependsOn: "dependsOn",
		}},
	},
	"LeaderWorkerSet": {
		apiVersion: "leaderworkerset.x-k8s.io/v1", starts: eachCopyAlone,
		creation:            creationRule{path: "spec.startupPolicy", byDefault: "LeaderCreated", atOnce: "LeaderCreated"},
		exclusiveAnnotation: "leaderworkerset.sigs.k8s.io/exclusive-topology",
		nameLabels:          []string{"leaderworkerset.sigs.k8s.io/name"},
		templateLabel:       "leaderworkerset.sigs.k8s.io/worker-index", copyLabel: "leaderworkerset.sigs.k8s.io/group-index",
		templates: []templateRule{
			{
				name: "leader", label: "0", within: "spec", copies: "replicas", pods: onePod,
				template: "leaderWorkerTemplate.leaderTemplate", otherwise: "leaderWorkerTemplate.workerTemplate",
			},
			{
				name: "worker", label: anyOtherValue, within: "spec", copies: "replicas", pods: allButLeader("leaderWorkerTemplate.size"),
				template: "leaderWorkerTemplate.workerTemplate",
			},
		},
	},
	kindRayCluster: {
		apiVersion: "ray.io/v1", suspend: "spec.suspend", nameLabels: []string{"ray.io/cluster"}, templateLabel: "ray.io/group",
		templates: []templateRule{
			{name: "head", label: "headgroup", within: "spec", template: "headGroupSpec.template", pods: onePod, amend: addRayAutoscaler},
			{list: "spec.workerGroupSpecs", optional: true, nameAt: "groupName", template: "template", pods: rayWorkers},
		},
	},
	"RayJob": {
		apiVersion: "ray.io/v1", suspend: "spec.suspend", deadline: "spec.activeDeadlineSeconds", templateLabel: "ray.io/group",
		state: "status.jobDeploymentStatus", finalStates: []string{"Complete", "Failed"},
		children: map[string]string{kindRayCluster: "status.rayClusterName", kindJob: "metadata.name"},
		templates: []templateRule{
			{
				name: "head", label: "headgroup", within: "spec.rayClusterSpec", optional: true,
				template: "headGroupSpec.template", pods: onePod, amend: addRayAutoscaler,
			},
			{list: "spec.rayClusterSpec.workerGroupSpecs", optional: true, nameAt: "groupName", template: "template", pods: rayWorkers},
			{name: "submitter", label: anyOtherValue, within: "spec", template: "submitterPodTemplate", pods: raySubmitters, amend: defaultRaySubmitter},
		},
	},
	"PyTorchJob": {
		apiVersion: "kubeflow.org/v1", suspend: "spec.runPolicy.suspend", deadline: "spec.runPolicy.activeDeadlineSeconds",
		finalConditions: []string{"Succeeded", "Failed"},
		nameLabels:      []string{"training.kubeflow.org/job-name"}, templateLabel: "training.kubeflow.org/replica-type",
		templates: []templateRule{{keyed: "spec.pytorchReplicaSpecs", template: "template", pods: replicasThatEnd("replicas")}},
	},
}

// replicated describes the template of the kinds that keep a number of like pods running.
var replicated = []templateRule{{template: "spec.template", pods: replicas("spec.replicas")}}

// addClaimedVolumes adds the volumes that a StatefulSet's controller makes of its volumeClaimTemplates.
func addClaimedVolumes(set *field, pod *corev1.PodSpec) {
	for _, claim := range set.at("spec.volumeClaimTemplates").items() {
		name := valueOf[string](claim.at("metadata.name"))
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	}
}

// MakesPods reports whether the workloads of a kind stand for the pods of a controller.
func MakesPods(kind string) bool { return workloadKinds[kind] != nil }
