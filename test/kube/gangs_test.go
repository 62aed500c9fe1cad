package kube_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/test/internal/harness"
)

// liveCluster has real controllers and a kubelet, so its Jobs make, count and replace their pods.
type liveCluster struct {
	*cluster
	kubelet *harness.Kubelet
}

func newLiveCluster(t *testing.T) *liveCluster {
	t.Helper()
	started := harness.StartCluster(t)
	started.ApplyShippedRBAC(t)
	return &liveCluster{&cluster{started.APIServer}, started.Kubelet}
}

func TestGangs(t *testing.T) {
	harness.Long(t)
	c := newLiveCluster(t)
	runEach(t, c, c.reset,
		twoJobsTakeTurns,
		nobodyIsEvictedForAGangThatCannotStart,
		victimsAreChosenOnceForMembersOfTwoSizes,
		gangStaysInOneRack,
		faultsAreNamed,
		failedMemberKeepsItsRoom,
		lastPodsOfAJobDoNotWait,
		deletedJobLeavesNothing,
		refusedSlotMoves,
		partlyBoundGangGivesItsRoomBack,
		gangLeavesARackThatHasLostANode,
		gangUsesTheSlotsThatItClaims,
		podGroupGivesTheSize,
		launcherThatBypassesBerthDoesNotHarmItsGang,
		slotsOutsideTheSampleAreReached,
	)
}

func (c *liveCluster) reset(t *testing.T) {
	t.Helper()
	now := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	must(t, c.Client.BatchV1().Jobs(metav1.NamespaceDefault).DeleteCollection(t.Context(), now, metav1.ListOptions{}))
	harness.Eventually(t, func() error {
		c.empty(t)
		if left := c.podsOf(t, ""); len(left) > 0 {
			return fmt.Errorf("%d pods are left", len(left))
		}
		return nil
	})
}

func gangOf(name string, size int) trait {
	return func(p *corev1.Pod) {
		labeled("berth.dev/gang", name)(p)
		if size > 0 {
			labeled("berth.dev/gang-size", fmt.Sprint(size))(p)
		}
	}
}

func ofClass(name string) trait { return func(p *corev1.Pod) { p.Spec.PriorityClassName = name } }

// job makes a Job whose pods are a gang of its name.
func (c *liveCluster) job(t *testing.T, name string, parallelism, completions int32, request string, traits ...trait) {
	t.Helper()
	c.createJob(t, gangJob(name, parallelism, completions, request, traits...))
}

func (c *liveCluster) createJob(t *testing.T, job *batchv1.Job) {
	t.Helper()
	_, err := c.Client.BatchV1().Jobs(metav1.NamespaceDefault).Create(t.Context(), job, metav1.CreateOptions{})
	must(t, err)
}

func gangJob(name string, parallelism, completions int32, request string, traits ...trait) *batchv1.Job {
	pod := harness.Pod("", request)
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	for _, apply := range append([]trait{gangOf(name, 0)}, traits...) {
		apply(pod)
	}
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: batchv1.JobSpec{
			Parallelism: &parallelism, Completions: &completions, BackoffLimit: new(int32(1000)),
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec},
		},
	}
}

func (c *liveCluster) member(t *testing.T, name, request string, traits ...trait) *corev1.Pod {
	t.Helper()
	pod := harness.Pod(name, request)
	for _, apply := range traits {
		apply(pod)
	}
	return c.createOnceAdmitted(t, pod)
}

// podsOf returns the pods of a gang that have not ended, or all pods for no name.
func (c *liveCluster) podsOf(t *testing.T, gang string) []corev1.Pod {
	t.Helper()
	options := metav1.ListOptions{LabelSelector: "berth.dev/gang=" + gang, FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}
	if gang == "" {
		options = metav1.ListOptions{}
	}
	pods, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).List(t.Context(), options)
	must(t, err)
	return pods.Items
}

// waitGang waits until so many of a gang's pods are bound and so many given up by the scheduler, and returns both.
func (c *liveCluster) waitGang(t *testing.T, gang string, wantBound, wantWaiting int) (bound, waiting []*corev1.Pod) {
	t.Helper()
	harness.Eventually(t, func() error {
		bound, waiting = nil, nil
		pods := c.podsOf(t, gang)
		for i := range pods {
			if _, waits := unschedulable(&pods[i]); waits {
				waiting = append(waiting, &pods[i])
			} else if pods[i].Spec.NodeName != "" {
				bound = append(bound, &pods[i])
			}
		}
		if len(bound) != wantBound || len(waiting) != wantWaiting || len(pods) != wantBound+wantWaiting {
			return fmt.Errorf("of the %d pods of %s, %d are bound and %d wait; want %d and %d", len(pods), gang, len(bound), len(waiting), wantBound, wantWaiting)
		}
		return nil
	})
	return bound, waiting
}

func (c *liveCluster) finish(t *testing.T, pods []*corev1.Pod) {
	t.Helper()
	for _, pod := range pods {
		c.kubelet.Finish(t, pod, corev1.PodSucceeded)
	}
}

// fill binds a pod of priority 0 with one GPU to each of some nodes, a number of times.
func (c *liveCluster) fill(t *testing.T, each int, nodes ...string) {
	t.Helper()
	for _, node := range nodes {
		for i := range each {
			c.member(t, fmt.Sprint("filler-", node, "-", i), gpu+"=1", labeled("filler", "true"), func(p *corev1.Pod) { p.Spec.NodeName = node })
		}
	}
}

func (c *liveCluster) wantFillers(t *testing.T, want int) {
	t.Helper()
	left := slices.DeleteFunc(c.podsOf(t, ""), func(p corev1.Pod) bool { return p.Labels["filler"] == "" || p.DeletionTimestamp != nil })
	if len(left) != want {
		t.Errorf("%d fillers are left, want %d", len(left), want)
	}
}

func nodesOf(pods []*corev1.Pod) (nodes []string) {
	for _, pod := range pods {
		nodes = append(nodes, pod.Spec.NodeName)
	}
	slices.Sort(nodes)
	return nodes
}

func (c *liveCluster) wantNodes(t *testing.T, gang string, want ...string) {
	t.Helper()
	if bound, _ := c.waitGang(t, gang, len(want), 0); !slices.Equal(nodesOf(bound), want) {
		t.Errorf("%s is on %v, want %v", gang, nodesOf(bound), want)
	}
}

// waitSlots waits until berth has one reservation for a gang, in a state.
func (b *berth) waitSlots(t *testing.T, gang, state string) {
	t.Helper()
	harness.Eventually(t, func() error {
		var list struct {
			Items []struct{ Kind, Name, State string }
		}
		b.Call(t, http.MethodGet, "/v1/reservations", nil).Want(t, http.StatusOK).Decode(t, &list)
		for _, r := range list.Items {
			if r.Kind == "Gang" && strings.HasPrefix(r.Name, gang) && r.State == state {
				return nil
			}
		}
		return fmt.Errorf("the reservations are %v, want one of %s that is %s", list.Items, gang, state)
	})
}

// The Jobs have a scheduler each, and each scheduler has a replica of berth.
func twoJobsTakeTurns(t *testing.T, c *liveCluster) {
	c.nodes(t, 16, gpu+"=8")
	store := "--etcd-endpoints=" + harness.StartEtcd(t).URL
	replicas := []*berth{c.berth(t, store), c.berth(t, store)}
	for i, name := range []string{"first", "second"} {
		c.scheduler(t, name, replicas[i])
	}
	for _, name := range []string{"first", "second"} {
		c.job(t, name, 10, 10, gpu+"=8", func(p *corev1.Pod) { p.Spec.SchedulerName = name })
	}
	winner, loser := "first", "second"
	harness.Eventually(t, func() error {
		if winner, loser = loser, winner; !slices.ContainsFunc(c.podsOf(t, winner), func(p corev1.Pod) bool { return p.Spec.NodeName != "" }) {
			return fmt.Errorf("no pod is bound")
		}
		return nil
	})
	running, _ := c.waitGang(t, winner, 10, 0)
	_, waiting := c.waitGang(t, loser, 0, 10)
	c.waitEvent(t, waiting[0], "GangWaiting", "waits until there is room for all of 10 × "+gpu+"=8")
	c.waitGang(t, loser, 0, 10)
	c.finish(t, running)
	c.waitGang(t, loser, 10, 0)
	replicas[0].waitHolds(t)
}

func nobodyIsEvictedForAGangThatCannotStart(t *testing.T, c *liveCluster) {
	nodes, urgent := c.nodes(t, 4, gpu+"=8"), ofClass(c.priorityClass(t, "urgent", urgentPriority))
	c.fill(t, 8, nodes[:2]...)
	var peers []*corev1.Pod
	for _, node := range nodes[2:] {
		peers = append(peers, c.member(t, "peer-"+node, gpu+"=8", urgent, func(p *corev1.Pod) { p.Spec.NodeName = node }))
	}
	c.preemptingBerth(t)
	c.job(t, "train", 4, 4, gpu+"=8", urgent)
	_, waiting := c.waitGang(t, "train", 0, 4)
	c.waitEvent(t, waiting[0], "GangWaiting", "room for all of 4 ×")
	c.wantFillers(t, 16)

	c.finish(t, peers)
	c.wantNodes(t, "train", nodes...)
	c.waitEvent(t, waiting[0], "Preempting", "by evicting pods of lower priority: default/filler-")
}

func victimsAreChosenOnceForMembersOfTwoSizes(t *testing.T, c *liveCluster) {
	nodes, urgent := c.nodes(t, 3, gpu+"=4"), ofClass(c.priorityClass(t, "urgent", urgentPriority))
	c.fill(t, 3, nodes...)
	slow := c.member(t, "slow", gpu+"=1", annotated(harness.NeverStops, "true"), func(p *corev1.Pod) { p.Spec.NodeName = nodes[0] })
	b := c.preemptingBerth(t)
	c.member(t, "launcher", gpu+"=1", gangOf("train", 3), urgent, only(nodes[2]))
	c.member(t, "worker-0", gpu+"=4", gangOf("train", 3), urgent)
	c.member(t, "worker-1", gpu+"=4", gangOf("train", 3), urgent)

	// The launcher fits at once, and waits all the same, also through a restart.
	c.waitLeaving(t, slow)
	b.Restart()
	b.waitSlots(t, "train", "Nominated")
	c.waitGang(t, "train", 0, 3)
	b.waitPrinted(t, "explain launcher", "victims to leave")
	b.waitPrinted(t, "explain worker-0", "fits only by preemption", "waits for its victims to leave", "default/slow")
	c.RemovePod(t, slow)
	c.wantNodes(t, "train", nodes...)
	c.wantFillers(t, 3)
	b.waitHolds(t)
}

func gangStaysInOneRack(t *testing.T, c *liveCluster) {
	for _, name := range []string{"a1", "a2", "a3", "b1", "b2", "c1"} {
		node := harness.Node(name, gpu+"=2")
		node.Labels["rack"] = name[:1]
		c.CreateNode(t, node)
	}
	inRack := labeled("berth.dev/topology", "rack")
	b, urgent := c.preemptingBerth(t), ofClass(c.priorityClass(t, "urgent", urgentPriority))
	c.job(t, "tight", 2, 2, gpu+"=2", inRack, urgent)
	c.wantNodes(t, "tight", "b1", "b2")

	// c1 is free, and alone in its rack.
	c.fill(t, 1, "a1", "a2")
	c.fill(t, 2, "a3")
	b.waitFree(t, "a3", gpu+"=0")
	c.job(t, "preempting", 2, 2, gpu+"=2", inRack, urgent)
	c.wantNodes(t, "preempting", "a1", "a2")
	c.wantFillers(t, 2)
}

func faultsAreNamed(t *testing.T, c *liveCluster) {
	c.node(t, "n1", gpu+"=8")
	b := c.preemptingBerth(t)
	unreadable := c.member(t, "unreadable", gpu+"=1", gangOf("unreadable", 0), labeled("berth.dev/gang-size", "four"))
	c.member(t, "says-2", gpu+"=1", gangOf("split", 2))
	says3 := c.member(t, "says-3", gpu+"=1", gangOf("split", 3))
	early := c.member(t, "early", gpu+"=1", gangOf("slow", 2))
	c.waitEvent(t, unreadable, "GangInvalid", `berth.dev/gang-size is "four"`)
	c.waitEvent(t, says3, "GangInvalid", "pods says-2 and says-3 disagree on berth.dev/gang-size (2 and 3)")
	c.waitEvent(t, early, "GangWaiting", "has 1 of its 2 members")
	c.waitGang(t, "split", 0, 2)
	c.waitGang(t, "slow", 0, 1)
	must(t, b.checkHolds(t))

	c.member(t, "late", gpu+"=1", gangOf("slow", 2))
	c.waitGang(t, "slow", 2, 0)
	// Beyond its minimum, a gang's pods start one by one.
	c.job(t, "elastic", 8, 8, gpu+"=1", labeled("berth.dev/min-replicas", "4"))
	c.waitGang(t, "elastic", 6, 2)
}

func failedMemberKeepsItsRoom(t *testing.T, c *liveCluster) {
	c.nodes(t, 3, gpu+"=8")
	b := c.preemptingBerth(t)
	c.job(t, "running", 2, 2, gpu+"=8")
	members, _ := c.waitGang(t, "running", 2, 0)
	c.job(t, "next", 2, 2, gpu+"=8")
	c.waitGang(t, "next", 0, 2)

	c.kubelet.Finish(t, members[0], corev1.PodFailed)
	b.waitSlots(t, "running", "Held")
	c.waitGang(t, "running", 2, 0)
	c.waitGang(t, "next", 0, 2)
}

func lastPodsOfAJobDoNotWait(t *testing.T, c *liveCluster) {
	c.nodes(t, 4, gpu+"=8")
	b := c.preemptingBerth(t)
	c.job(t, "sweep", 4, 6, gpu+"=8", gangOf("sweep", 4))
	first, _ := c.waitGang(t, "sweep", 4, 0)
	c.finish(t, first)
	last, _ := c.waitGang(t, "sweep", 2, 0)
	b.waitHolds(t)
	c.finish(t, last)
	c.waitGang(t, "sweep", 0, 0)
}

func deletedJobLeavesNothing(t *testing.T, c *liveCluster) {
	c.nodes(t, 2, gpu+"=1")
	c.member(t, "slow", gpu+"=1", annotated(harness.NeverStops, "true"), func(p *corev1.Pod) { p.Spec.NodeName = "n000" })
	b := c.preemptingBerth(t)
	c.job(t, "train", 2, 2, gpu+"=1", ofClass(c.priorityClass(t, "urgent", urgentPriority)))
	b.waitSlots(t, "train", "Nominated")
	waiting := c.member(t, "small", gpu+"=1")
	c.waitUnschedulable(t, waiting)

	background := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	must(t, c.Client.BatchV1().Jobs(metav1.NamespaceDefault).Delete(t.Context(), "train", background))
	c.WaitBound(t, waiting)
	b.waitHolds(t)
}

// berth puts two slots on one node, where the members' host port lets only one run.
func refusedSlotMoves(t *testing.T, c *liveCluster) {
	c.node(t, "large", gpu+"=4")
	c.node(t, "small", gpu+"=1")
	c.node(t, "taken", gpu+"=1")
	c.fill(t, 1, "taken")
	b := c.preemptingBerth(t)
	c.job(t, "train", 3, 3, gpu+"=1", hostPort, ofClass(c.priorityClass(t, "urgent", urgentPriority)))
	c.wantNodes(t, "train", "large", "small", "taken")
	b.waitHolds(t)
}

func partlyBoundGangGivesItsRoomBack(t *testing.T, c *liveCluster) {
	c.node(t, "only", gpu+"=2")
	b := c.preemptingBerth(t, "--gang-timeout", "4s")
	c.job(t, "train", 2, 2, gpu+"=1", hostPort)
	_, waiting := c.waitGang(t, "train", 1, 1)
	c.waitEvent(t, waiting[0], "GangTimedOut", "only 1 of its 2 members were bound within 4s")
	c.WaitBound(t, c.member(t, "other", gpu+"=2"))
	b.waitHolds(t)
}

func gangLeavesARackThatHasLostANode(t *testing.T, c *liveCluster) {
	for _, name := range []string{"a1", "a2", "b1", "b2", "b3"} {
		node := harness.Node(name, gpu+"=1")
		node.Labels["rack"] = name[:1]
		c.CreateNode(t, node)
	}
	c.preemptingBerth(t, "--gang-timeout", "4s")
	c.job(t, "train", 2, 2, gpu+"=1", labeled("berth.dev/topology", "rack"))
	members, _ := c.waitGang(t, "train", 2, 0)
	must(t, c.Client.CoreV1().Nodes().Delete(t.Context(), members[0].Spec.NodeName, metav1.DeleteOptions{}))
	c.RemovePod(t, members[0])

	c.waitEvent(t, members[1], "GangTimedOut", "only 1 of its 2 members")
	if moved, _ := c.waitGang(t, "train", 2, 0); slices.ContainsFunc(nodesOf(moved), func(node string) bool { return node[0] != 'b' }) {
		t.Errorf("the gang is on %v, want the other rack", nodesOf(moved))
	}
}

func gangUsesTheSlotsThatItClaims(t *testing.T, c *liveCluster) {
	nodes := c.nodes(t, 4, gpu+"=8")
	b := c.preemptingBerth(t)
	b.reserve(t, slotsFor("team", 2, gpu+"=8", nodes[2:]...))
	c.job(t, "train", 2, 2, gpu+"=8", labeled("berth.dev/reservation", "team"))
	c.wantNodes(t, "train", nodes[2:]...)
	c.job(t, "other", 2, 2, gpu+"=8")
	c.wantNodes(t, "other", nodes[:2]...)
	b.waitHolds(t, advanceHold("team"))
}

func podGroupGivesTheSize(t *testing.T, c *liveCluster) {
	create := func(path, object string) error {
		return c.Client.Discovery().RESTClient().Post().AbsPath(path).Body([]byte(object)).SetHeader("Content-Type", "application/json").Do(t.Context()).Error()
	}
	must(t, create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", `{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
		"metadata": {"name": "podgroups.scheduling.x-k8s.io"},
		"spec": {"group": "scheduling.x-k8s.io", "scope": "Namespaced", "names": {"plural": "podgroups", "kind": "PodGroup"}, "versions": [
			{"name": "v1alpha1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`))
	group := func(name string) error {
		return create("/apis/scheduling.x-k8s.io/v1alpha1/namespaces/default/podgroups",
			`{"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "`+name+`"}, "spec": {"minMember": 3}}`)
	}
	harness.Eventually(t, func() error { return group("another") })
	c.node(t, "n1", gpu+"=2")
	c.preemptingBerth(t)
	var pods []*corev1.Pod
	for i := range 3 {
		pods = append(pods, c.member(t, fmt.Sprint("p", i), gpu+"=1", labeled("scheduling.x-k8s.io/pod-group", "train")))
	}
	c.waitEvent(t, pods[0], "GangWaiting", "its PodGroup train does not exist")
	must(t, group("train"))
	c.waitUnschedulable(t, pods[2])
	c.node(t, "n2", gpu+"=1")
	for _, pod := range pods {
		c.WaitBound(t, pod)
	}
}

func slotsOutsideTheSampleAreReached(t *testing.T, c *liveCluster) {
	nodes := c.nodes(t, 250, gpu+"=1")
	b := c.berth(t)
	b.reserve(t, slotsFor("others", 246, gpu+"=1", nodes[:246]...))
	harness.StartScheduler(t, withSmallSample(t, harness.SchedulerConfig(t, c.Kubeconfig, corev1.DefaultSchedulerName, b.Address)))
	c.job(t, "train", 4, 4, gpu+"=1")
	c.wantNodes(t, "train", nodes[246:]...)
}
