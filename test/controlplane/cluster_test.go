package controlplane_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

// maintenance is the key of the taint that makes workloads fail over.
const maintenance = "example.com/maintenance"

// cluster is a member that a scenario has borrowed.
type cluster struct {
	*karmada.Member
	s       *scenario
	changes int
}

// nodes returns like nodes with amounts such as "cpu=4". Unless those say otherwise, they have so
// much memory that their grade in the resource models depends on the free CPU alone.
func nodes(count int, amounts ...string) []corev1.ResourceList {
	return slices.Repeat([]corev1.ResourceList{harness.Resources(append([]string{"memory=256Gi", "pods=110"}, amounts...)...)}, count)
}

// setNodes creates the nodes, and waits until Karmada and berth know them.
func (c *cluster) setNodes(amounts []corev1.ResourceList) {
	c.s.Helper()
	var milliCPU int64
	for i, amount := range amounts {
		node := harness.Node(fmt.Sprint("n", i+1))
		node.Status.Capacity, node.Status.Allocatable = amount, amount
		c.CreateNode(c.s, node)
		milliCPU += amount.Cpu().MilliValue()
	}
	total := fmt.Sprintf("cpu=%dm", milliCPU)
	c.s.eventually(func() error { return wantAmount("the summary of "+c.Name, c.summary().Allocatable, total) }, c.summarises("cpu=0"), c.hasFree(total))
}

func (c *cluster) summary() karmada.Summary {
	c.s.Helper()
	stored, err := c.s.fleet.Dynamic.Resource(karmada.Clusters).Get(context.WithoutCancel(c.s.Context()), c.Name, metav1.GetOptions{})
	must(c.s, err)
	return karmada.Recode[karmada.Cluster](stored).Status.Summary
}

// changeSummary gives a node another amount of a resource that nothing requests.
func (c *cluster) changeSummary() {
	c.s.Helper()
	c.changes++
	patch := fmt.Appendf(nil, `{"status": {"allocatable": {"ephemeral-storage": "%d"}}}`, c.changes)
	_, err := c.Client.CoreV1().Nodes().PatchStatus(c.s.Context(), "n1", patch)
	must(c.s, err)
}

// summarises checks what Karmada says that the cluster's bound pods request.
func (c *cluster) summarises(amount string) func() error {
	return func() error { return wantAmount("what is allocated on "+c.Name, c.summary().Allocated, amount) }
}

// hasFree checks what berth says is free.
func (c *cluster) hasFree(amount string) func() error {
	return func() error {
		resp := c.s.fleet.berth.Call(c.s, http.MethodGet, "/v1/targets/"+c.Name, nil)
		if resp.Status != http.StatusOK {
			return fmt.Errorf("target %s: %v", c.Name, resp)
		}
		var target struct{ Free corev1.ResourceList }
		resp.Decode(c.s, &target)
		return wantAmount("the free room of "+c.Name, target.Free, amount)
	}
}

// runPod starts a pod that Karmada knows nothing about.
func (c *cluster) runPod(name, request string) {
	c.s.Helper()
	pod := harness.Pod(name, request)
	pod.Namespace = c.s.namespaces[0]
	c.WaitBound(c.s, c.CreatePod(c.s, pod))
}

// taint makes the workloads that do not tolerate [maintenance] fail over.
func (c *cluster) taint() {
	c.s.Helper()
	c.setTaints(c.s.Context(), []corev1.Taint{{Key: maintenance, Effect: corev1.TaintEffectNoExecute, TimeAdded: new(metav1.Now())}})
}

func (c *cluster) setTaints(ctx context.Context, taints []corev1.Taint) {
	c.s.Helper()
	patch := fmt.Appendf(nil, `{"spec": {"taints": %s}}`, karmada.Marshal(taints))
	_, err := c.s.fleet.Dynamic.Resource(karmada.Clusters).Patch(ctx, c.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	must(c.s, err)
}

// empty removes all that the scenario has left on the member, and waits for a summary without nodes.
func (c *cluster) empty(ctx context.Context) {
	c.s.Helper()
	c.setTaints(ctx, nil)
	if karmada.Real() {
		c.deleteOrphanedWorks(ctx)
	}
	now := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), PropagationPolicy: new(metav1.DeletePropagationBackground)}
	must(c.s, c.Client.CoreV1().Nodes().DeleteCollection(ctx, now, metav1.ListOptions{}))
	pods := c.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("pods"))
	// The controllers are deleted in every round, since Karmada may still be applying a Work whose binding has gone.
	c.s.eventually(func() error {
		for _, namespace := range c.s.namespaces {
			for _, resource := range karmada.WorkloadKinds {
				must(c.s, c.Dynamic.Resource(resource).Namespace(namespace).DeleteCollection(ctx, now, metav1.ListOptions{}))
			}
			must(c.s, c.Client.AppsV1().ReplicaSets(namespace).DeleteCollection(ctx, now, metav1.ListOptions{}))
			must(c.s, pods.Namespace(namespace).DeleteCollection(ctx, now, metav1.ListOptions{}))
		}
		return wantNone(ctx, pods)
	}, func() error { return wantAmount("the summary of "+c.Name, c.summary().Allocatable, "cpu=0") })
}

// deleteOrphanedWorks deletes the Works that have outlived the scenario's bindings. Karmada looks for a deleted binding's
// Works in its cache, and so can miss one that it has only just made. That one would bring its workload back for ever.
func (c *cluster) deleteOrphanedWorks(ctx context.Context) {
	c.s.Helper()
	works := c.s.fleet.Dynamic.Resource(karmada.Works).Namespace("karmada-es-" + c.Name)
	list, err := works.List(ctx, metav1.ListOptions{})
	must(c.s, err)
	for _, work := range list.Items {
		isOurs := slices.Contains(c.s.namespaces, work.GetAnnotations()["resourcebinding.karmada.io/namespace"])
		if !isOurs || work.GetDeletionTimestamp() != nil {
			continue
		}
		c.s.Logf("Karmada has left the Work %s behind on %s", work.GetName(), c.Name)
		if err := works.Delete(ctx, work.GetName(), metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			must(c.s, err)
		}
	}
}

func wantNone(ctx context.Context, resource dynamic.ResourceInterface) error {
	list, err := resource.List(ctx, metav1.ListOptions{})
	if err == nil && len(list.Items) > 0 {
		return fmt.Errorf("%s %s is still there", list.Items[0].GetKind(), list.Items[0].GetName())
	}
	return err
}
