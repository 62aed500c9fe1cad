package kube_test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth/berth/openapi"
	"github.com/berth/berth/test/internal/harness"
)

const (
	draGate = "--feature-gates=DRAExtendedResource=true"
	// gpuClass selects every device of gpuDriver, which pods can also ask for as gpuName or gpuClassName.
	gpuClass, gpuDriver   = "gpu", "gpu.example.com"
	gpuName, gpuClassName = "example.com/gpu", resourcev1.ResourceDeviceClassPrefix + gpuClass
	// byClaim stands in for a resource name where a pod is to ask through a claim of its own.
	byClaim = "claim"
)

// deviceCluster has the real controllers, the class gpuClass, and a template of that name for a claim of one device.
type deviceCluster struct {
	*cluster
	kubelet *harness.Kubelet
}

func TestDevices(t *testing.T) {
	harness.Long(t)
	started := harness.StartCluster(t, draGate)
	started.ApplyShippedRBAC(t)
	c := &deviceCluster{&cluster{started.APIServer}, started.Kubelet}
	c.createClass(t)
	runEach(t, c, c.reset,
		everyWayOfAskingIsCountedOnce,
		reservedDevicesGoOnlyToClaimants,
		whatCannotBeCountedIsBound,
		lateWatchOnlyDelaysAPod,
		podRefusedAtBindMovesOn,
		devicePodsPreempt,
		lateRightsArePickedUp,
		lateAPIIsPickedUp,
		ignoredResourceIsNotCounted,
		podsWithClaimsFillWholeNodes,
	)
}

func (c *deviceCluster) createClass(t *testing.T) {
	t.Helper()
	api, meta := c.Client.ResourceV1(), metav1.ObjectMeta{Name: gpuClass}
	_, err := api.DeviceClasses().Create(t.Context(), &resourcev1.DeviceClass{ObjectMeta: meta, Spec: resourcev1.DeviceClassSpec{
		ExtendedResourceName: new(gpuName),
		Selectors:            []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: fmt.Sprintf("device.driver == %q", gpuDriver)}}},
	}}, metav1.CreateOptions{})
	must(t, err)
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: meta, Spec: resourcev1.ResourceClaimTemplateSpec{Spec: oneGPU()}}
	_, err = api.ResourceClaimTemplates(metav1.NamespaceDefault).Create(t.Context(), template, metav1.CreateOptions{})
	must(t, err)
}

func oneGPU() resourcev1.ResourceClaimSpec {
	request := resourcev1.DeviceRequest{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: gpuClass}}
	return resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{request}}}
}

func (c *deviceCluster) reset(t *testing.T) {
	t.Helper()
	c.empty(t)
	api := c.Client.ResourceV1()
	must(t, api.ResourceSlices().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	harness.Eventually(t, func() error {
		must(t, api.ResourceClaims(metav1.NamespaceDefault).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		if left := c.claims(t); len(left) > 0 {
			return fmt.Errorf("%d claims are left", len(left))
		}
		return nil
	})
}

func (c *deviceCluster) claims(t *testing.T) []resourcev1.ResourceClaim {
	t.Helper()
	list, err := c.Client.ResourceV1().ResourceClaims(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	return list.Items
}

// slice publishes devices on a node, or with no name for all nodes.
func (c *deviceCluster) slice(t *testing.T, node string, devices int) {
	t.Helper()
	spec := resourcev1.ResourceSliceSpec{Driver: gpuDriver, NodeName: &node, Pool: resourcev1.ResourcePool{Name: "pool" + node, ResourceSliceCount: 1}}
	if node == "" {
		spec.NodeName, spec.AllNodes = nil, new(true)
	}
	for i := range devices {
		spec.Devices = append(spec.Devices, resourcev1.Device{Name: fmt.Sprint("gpu", i)})
	}
	_, err := c.Client.ResourceV1().ResourceSlices().Create(t.Context(),
		&resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: spec.Pool.Name}, Spec: spec}, metav1.CreateOptions{})
	must(t, err)
}

func (c *deviceCluster) gpuNode(t *testing.T, name string, devices int) {
	t.Helper()
	c.node(t, name, "cpu=8")
	c.slice(t, name, devices)
}

// gpuPod returns a pod that asks for one device, by a resource name or byClaim.
func gpuPod(name, way string) *corev1.Pod {
	if way != byClaim {
		return harness.Pod(name, way+"=1")
	}
	pod := harness.Pod(name)
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new(gpuClass)}}
	return pod
}

// waysOfAsking leaves out gpuClassName, for which kube-scheduler 1.34 allocates nothing. Such pods are put to the filter directly.
var waysOfAsking = []string{byClaim, gpuName}

func (c *deviceCluster) scheduler(t *testing.T, b *berth) {
	t.Helper()
	harness.StartScheduler(t, harness.SchedulerConfig(t, c.Kubeconfig, corev1.DefaultSchedulerName, b.Address), draGate)
}

// waitRefused waits until so many of the pods are bound, and berth has refused the others.
func (c *deviceCluster) waitRefused(t *testing.T, wantBound int, pods ...*corev1.Pod) {
	t.Helper()
	harness.Eventually(t, func() error {
		var bound int
		for _, pod := range pods {
			pod = c.GetPod(t, pod)
			if message, _ := unschedulable(pod); pod.Spec.NodeName != "" {
				bound++
			} else if !strings.Contains(message, "berth: insufficient") {
				return fmt.Errorf("pod %s is neither bound nor refused: %+v", pod.Name, pod.Status.Conditions)
			}
		}
		if bound != wantBound {
			return fmt.Errorf("%d pods are bound, want %d", bound, wantBound)
		}
		return nil
	})
}

func everyWayOfAskingIsCountedOnce(t *testing.T, c *deviceCluster) {
	c.gpuNode(t, "dra", 3)
	b := c.berth(t)
	c.scheduler(t, b)
	for i, way := range waysOfAsking {
		c.WaitBound(t, c.CreatePod(t, gpuPod(fmt.Sprint("p", i), way)))
		b.waitFree(t, "dra", fmt.Sprint(gpuName, "=", 2-i))
	}

	// Pods that share a claim need only the last device, however many come at once.
	shared := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: "shared"}, Spec: oneGPU()}
	_, err := c.Client.ResourceV1().ResourceClaims(metav1.NamespaceDefault).Create(t.Context(), shared, metav1.CreateOptions{})
	must(t, err)
	var sharers []*corev1.Pod
	for i := range 3 {
		pod := harness.Pod(fmt.Sprint("sharer", i))
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: &shared.Name}}
		sharers = append(sharers, c.CreatePod(t, pod))
	}
	for _, pod := range sharers {
		c.WaitBound(t, pod)
	}
	b.waitFree(t, "dra", gpuClassName+"=0")
	for _, pod := range sharers {
		c.RemovePod(t, pod)
	}
	b.waitFree(t, "dra", gpuClassName+"=1")

	// The pods of a Job use the last device one after the other.
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "job"}, Spec: batchv1.JobSpec{Completions: new(int32(2)), Parallelism: new(int32(2))}}
	job.Spec.Template.Spec = gpuPod("", byClaim).Spec
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	_, err = c.Client.BatchV1().Jobs(metav1.NamespaceDefault).Create(t.Context(), job, metav1.CreateOptions{})
	must(t, err)
	harness.Eventually(t, func() error {
		pods, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{LabelSelector: "job-name=job"})
		must(t, err)
		for i := range pods.Items {
			if pods.Items[i].Status.Phase == corev1.PodRunning {
				c.kubelet.Finish(t, &pods.Items[i], corev1.PodSucceeded)
			}
		}
		job, err = c.Client.BatchV1().Jobs(metav1.NamespaceDefault).Get(t.Context(), job.Name, metav1.GetOptions{})
		if err == nil && job.Status.CompletionTime == nil {
			err = fmt.Errorf("the job has not completed: %+v", job.Status)
		}
		return err
	})
	b.waitFree(t, "dra", gpuName+"=1")
}

func reservedDevicesGoOnlyToClaimants(t *testing.T, c *deviceCluster) {
	b := c.berth(t)
	c.scheduler(t, b)
	for _, reserved := range []string{gpuName, gpuClassName} {
		c.reset(t)
		node := "for-" + reserved[:7]
		c.gpuNode(t, node, 4)
		// With a device plugin elsewhere, the extended resource's name no longer implies the class's.
		plugin := harness.Node("plugin", gpuName+"=1")
		plugin.Spec.Unschedulable = true
		c.CreateNode(t, plugin)
		b.waitFree(t, node, gpuName+"=4")
		b.waitFree(t, "plugin", gpuName+"=1")
		b.reserve(t, slotsFor("team", 3, reserved+"=1"))

		var others []*corev1.Pod
		for i := range 6 {
			others = append(others, c.CreatePod(t, gpuPod(fmt.Sprint("other", i), waysOfAsking[i/3])))
		}
		c.waitRefused(t, 1, others...)
		allocated := slices.DeleteFunc(c.claims(t), func(claim resourcev1.ResourceClaim) bool { return claim.Status.Allocation == nil })
		if len(allocated) != 1 {
			t.Fatalf("%d claims are allocated, so refused pods sit on reserved devices", len(allocated))
		}

		b.Kill()
		b.Restart()
		byClassName := gpuPod("by-class-name", gpuClassName)
		must(t, b.checkFit(t, byClassName, node, false))
		byClassName.Labels = map[string]string{"berth.dev/reservation": "team"}
		must(t, b.checkFit(t, byClassName, node, true))
		for i := range 3 {
			pod := gpuPod(fmt.Sprint("claimant", i), waysOfAsking[i%2])
			pod.Labels = map[string]string{"berth.dev/reservation": "team"}
			c.WaitBound(t, c.CreatePod(t, pod))
		}
		b.waitFree(t, node, gpuClassName+"=0")
		b.unreserve(t, "team")
	}
}

func whatCannotBeCountedIsBound(t *testing.T, c *deviceCluster) {
	c.node(t, "plain", "cpu=8")
	c.slice(t, "", 3)
	b := c.berth(t)
	c.scheduler(t, b)
	for i, way := range waysOfAsking {
		c.WaitBound(t, c.CreatePod(t, gpuPod(fmt.Sprint("p", i), way)))
	}
	answer := b.Call(t, http.MethodPost, "/v1/schedule", slotsFor("team", 1, gpuName+"=1")).Want(t, http.StatusOK)
	if !strings.Contains(string(answer.Body), "Unschedulable") || !strings.Contains(string(answer.Body), "insufficient") {
		t.Errorf("devices that berth cannot keep were promised: %v", answer)
	}
}

func stallWatch(t *testing.T, proxy *harness.Proxy, resource string) (resume func()) {
	t.Helper()
	harness.Eventually(t, func() error {
		var n int
		if n, resume = proxy.Stall(func(e *harness.Exchange) bool { return e.IsWatch() && e.Reads(resource) }); n == 0 {
			return fmt.Errorf("no watch of %s is open", resource)
		}
		return nil
	})
	return resume
}

func lateWatchOnlyDelaysAPod(t *testing.T, c *deviceCluster) {
	c.node(t, "dra", "cpu=8")
	b, proxy := c.proxiedBerth(t)
	c.scheduler(t, b)
	resume := stallWatch(t, proxy, "resourceslices")
	c.slice(t, "dra", 2)
	first := c.CreatePod(t, gpuPod("first", gpuName))
	c.waitRefused(t, 0, first)
	resume()
	c.WaitBound(t, first)

	// A claim that berth has not seen must not pass for one that asks for nothing.
	b.reserve(t, slotsFor("team", 1, gpuName+"=1"))
	resume = stallWatch(t, proxy, "resourceclaims")
	second := c.CreatePod(t, gpuPod("second", byClaim))
	harness.Eventually(t, func() error {
		if status := c.GetPod(t, second).Status; !strings.Contains(fmt.Sprint(status.Conditions), "has not been seen yet") {
			return fmt.Errorf("berth has not waited for the claim: %+v", status)
		}
		return nil
	})
	resume()
	c.waitRefused(t, 0, second)
	b.unreserve(t, "team")
	c.WaitBound(t, second)
}

// podRefusedAtBindMovesOn reserves a node's last device while the scheduler is allocating it.
func podRefusedAtBindMovesOn(t *testing.T, c *deviceCluster) {
	c.gpuNode(t, "first", 1)
	b, proxy := c.berth(t), c.StartProxy(t, "system:kube-scheduler")
	allocating, reserved := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(allocating) })
	proxy.SetHook(func(e *harness.Exchange) {
		if e.Request.Method == http.MethodPut && strings.Contains(e.Request.URL.Path, "/resourceclaims/") {
			announce()
			e.Hold(reserved)
		}
	})
	harness.StartScheduler(t, harness.SchedulerConfig(t, proxy.Kubeconfig, corev1.DefaultSchedulerName, b.Address), draGate)
	pod := c.CreatePod(t, gpuPod("late", byClaim))
	harness.Eventually(t, func() error {
		select {
		case <-allocating:
			return nil
		default:
			return fmt.Errorf("the claim of %s is not being allocated", pod.Name)
		}
	})
	b.reserve(t, slotsFor("team", 1, gpuName+"=1"))
	c.gpuNode(t, "second", 1)
	close(reserved)
	if node := c.WaitBound(t, pod); node != "second" {
		t.Fatalf("the pod is on %s, whose device is reserved", node)
	}
	claimant := gpuPod("claimant", byClaim)
	claimant.Labels = map[string]string{"berth.dev/reservation": "team"}
	c.WaitBound(t, c.CreatePod(t, claimant))
}

// devicePodsPreempt has one pod preempt for CPU, which the scheduler sees, and one for a reserved device, which only berth does.
func devicePodsPreempt(t *testing.T, c *deviceCluster) {
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Value: 100}
	_, err := c.Client.SchedulingV1().PriorityClasses().Create(t.Context(), class, metav1.CreateOptions{})
	must(t, err)
	c.gpuNode(t, "dra", 2)
	c.podOn(t, "dra", "filler", "cpu=8")
	b := c.berth(t)
	c.scheduler(t, b)
	b.reserve(t, slotsFor("team", 1, gpuName+"=1"))

	forCPU, forDevice := harness.Pod("for-cpu", "cpu=1", gpuName+"=1"), gpuPod("for-device", byClaim)
	forCPU.Spec.PriorityClassName, forDevice.Spec.PriorityClassName = class.Name, class.Name
	c.WaitBound(t, c.CreatePod(t, forCPU))
	b.waitHolds(t, advanceHold("team"))
	c.WaitBound(t, c.CreatePod(t, forDevice))
	b.waitHolds(t, advanceHold("team"))
	var team openapi.Reservation
	b.Call(t, http.MethodGet, "/v1/reservations/default/team", nil).Want(t, http.StatusOK).Decode(t, &team)
	if team.Slots.Missing != 1 {
		t.Errorf("the slots are %+v, want the one to be missing", team.Slots)
	}
}

func lateRightsArePickedUp(t *testing.T, c *deviceCluster) {
	roles := c.Client.RbacV1().ClusterRoles()
	role, err := roles.Get(t.Context(), "berth", metav1.GetOptions{})
	must(t, err)
	shipped := role.Rules
	setRules := func(rules []rbacv1.PolicyRule) {
		role.Rules = rules
		role, err = roles.Update(t.Context(), role, metav1.UpdateOptions{})
		must(t, err)
	}
	setRules(slices.DeleteFunc(slices.Clone(shipped), func(r rbacv1.PolicyRule) bool { return r.APIGroups[0] == resourcev1.GroupName }))
	defer setRules(shipped)
	c.gpuNode(t, "dra", 4)
	c.node(t, "plugin", gpuName+"=1")
	b := c.berth(t)
	c.scheduler(t, b)

	// What a device plugin provides is still reserved, and only there.
	b.reserve(t, slotsFor("team", 1, gpuName+"=1"))
	b.waitFree(t, "plugin", gpuName+"=0")
	for i, way := range waysOfAsking {
		if node := c.WaitBound(t, c.CreatePod(t, gpuPod(fmt.Sprint("p", i), way))); node != "dra" {
			t.Fatalf("the pod that asks by %s is on %s", way, node)
		}
	}
	if n := strings.Count(b.Logs(), "resourceslices.resource.k8s.io"); n != 1 {
		t.Errorf("the log names the missing right %d times:\n%s", n, b.Logs())
	}
	setRules(shipped)
	b.waitFree(t, "dra", gpuName+"=2")
}

func lateAPIIsPickedUp(t *testing.T, c *deviceCluster) {
	c.gpuNode(t, "dra", 2)
	proxy := c.StartProxy(t, berthUser)
	var served atomic.Bool
	proxy.SetHook(func(e *harness.Exchange) {
		if !served.Load() && strings.Contains(e.Request.URL.Path, resourcev1.GroupName) {
			e.Fail(http.StatusNotFound, metav1.StatusReasonNotFound)
		}
	})
	b := startBerth(t, proxy.Kubeconfig, nil)
	b.wantBound(t, c.pod(t, "plain", "cpu=1"), "dra")
	served.Store(true)
	b.waitFree(t, "dra", gpuName+"=2")
}

func ignoredResourceIsNotCounted(t *testing.T, c *deviceCluster) {
	c.node(t, "plain", "cpu=8")
	b := c.berth(t, "--ignored-resources", "licence.example/*")
	path := harness.SchedulerConfig(t, c.Kubeconfig, corev1.DefaultSchedulerName, b.Address)
	content, err := os.ReadFile(path)
	must(t, err)
	var config configv1.KubeSchedulerConfiguration
	must(t, yaml.UnmarshalStrict(content, &config))
	config.Profiles[0].PluginConfig = append(config.Profiles[0].PluginConfig, configv1.PluginConfig{
		Name: "NodeResourcesFit", Args: runtime.RawExtension{Raw: []byte(`{"ignoredResourceGroups":["licence.example","other.example"]}`)},
	})
	content, err = yaml.Marshal(&config)
	must(t, err)
	must(t, os.WriteFile(path, content, 0o600))
	harness.StartScheduler(t, path)

	c.WaitBound(t, c.pod(t, "ignored", "cpu=1", "licence.example/seat=1"))
	b.reserve(t, slotsFor("team", 1, "licence.example/seat=1"))

	unknown := c.pod(t, "unknown", "other.example/seat=1")
	c.waitRefused(t, 0, unknown)
	harness.Eventually(t, func() error {
		events, err := c.Client.CoreV1().Events(unknown.Namespace).List(t.Context(), metav1.ListOptions{
			FieldSelector: "reason=UnknownResource,involvedObject.uid=" + string(unknown.UID),
		})
		must(t, err)
		if text := events.String(); !strings.Contains(text, "other.example/seat") || !strings.Contains(text, "--ignored-resources") {
			return fmt.Errorf("no Event names the resource and the flag: %s", text)
		}
		return nil
	})
}
