package objects

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// rayWorkers counts a worker group. KubeRay keeps its replicas between minReplicas and maxReplicas, and makes numOfHosts pods for each.
func rayWorkers(group *field) podCount {
	if valueOf[bool](group.at("suspend")) {
		return podCount{suspended: true}
	}
	wanted := max(group.at("replicas").count(0), group.at("minReplicas").count(0))
	// The usual maxReplicas is the largest 32-bit number, so it is not checked as a count.
	if most := group.at("maxReplicas"); most.exists() && valueOf[int32](most) < wanted {
		wanted = most.count(0)
	}
	pods := int64(wanted) * int64(group.at("numOfHosts").count(1))
	if pods > maxReplicas {
		group.at("numOfHosts").fail(fmt.Sprintf("makes %d pods, and the limit is %d", pods, maxReplicas))
		return podCount{}
	}
	return podCount{atOnce: int32(pods)}
}

// raySubmitters counts the pod that submits a RayJob. Only the default mode has one.
func raySubmitters(spec *field) podCount {
	if mode := valueOf[string](spec.at("submissionMode")); mode != "" && mode != "K8sJobMode" {
		return podCount{}
	}
	return podCount{atOnce: 1, ends: true}
}

// defaultRaySubmitter gives the submitter the size that KubeRay does when the RayJob has no template for it.
func defaultRaySubmitter(spec *field, pod *corev1.PodSpec) {
	if !spec.at("submitterPodTemplate").exists() {
		resources := corev1.ResourceRequirements{Requests: cpuAndMemory("500m", "200Mi"), Limits: cpuAndMemory("1", "1Gi")}
		pod.Containers = []corev1.Container{{Name: "ray-job-submitter", Resources: resources}}
	}
}

// addRayAutoscaler adds the container that KubeRay puts in the head pod of a cluster that scales by itself.
func addRayAutoscaler(cluster *field, pod *corev1.PodSpec) {
	if !valueOf[bool](cluster.at("enableInTreeAutoscaling")) || len(pod.Containers) == 0 {
		return
	}
	resources := corev1.ResourceRequirements{Limits: cpuAndMemory("500m", "512Mi")}
	if stated := cluster.at("autoscalerOptions.resources"); stated.exists() {
		resources = valueOf[corev1.ResourceRequirements](stated)
	}
	pod.Containers = append(pod.Containers, corev1.Container{Name: "autoscaler", Resources: resources})
}

func cpuAndMemory(cpu, memory string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
}
