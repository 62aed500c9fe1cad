package kube_test

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth/berth/test/internal/harness"
)

func TestReservations(t *testing.T) {
	harness.Long(t)
	c := newLiveCluster(t)
	t.Run("kindIsNoticedWhenInstalled", c.kindIsNoticedWhenInstalled)
	c.InstallReservationKind(t)
	runEach(t, c, c.resetReservations,
		objectKeepsRoomForItsClaimants,
		editsResizeIt,
		pendingObjectIsExplained,
		shrinkingDoesNotWaitForMissingSlots,
		preemptorEvictsOneClaimant,
		reservationPreemptsAnotherOnce,
		daemonSetTakesOnlyWhatItNeeds,
		slotsLeaveNodesThatCannotTakeClaimants,
		preemptedSlotsKeepTheirExpiry,
		slotsFollowARollout,
		preemptingSlotsAreGrantedByThemselves,
		slotsEscapeOrEvictIntruders,
		slotsCountAgainstQuotas,
		roomIsFreedThoughBerthWasDown,
		nodesWithSlotsAreProtected,
		releasedRightsStillWork,
		claimantsTakeLentSlotsBack,
		gangTakesLentSlotsFromAGang,
		gangWaitsInItsBooking,
		bookingIsBorrowedAndStartsOnTime,
		bookingSaysWhatIsInTheWay,
		bookingSaysThatItHasLostItsNode,
		gangGathersWhileSmallJobsKeepComing,
		queueEntryGathersWhileSmallJobsKeepComing,
		smallPodsFillWholeNodes,
		slotsAndGangsUseOddDevices,
		manualOfTwoSchedulersWorks,
		manualOfGangsWorks,
		reservationGathersAndIsBackfilled,
		seededEventsLeaveReservationsWhole,
		manualOfLendingWorks,
		manualOfReservationsWorks,
	)
}

func (c *liveCluster) kindIsNoticedWhenInstalled(t *testing.T) {
	c.node(t, "n1", gpu+"=8")
	c.berth(t)
	c.InstallReservationKind(t)
	c.applyReservation(t, "train", gpuSlots(1, 8))
	c.waitReservation(t, "train", "Active Granted")
}

func objectKeepsRoomForItsClaimants(t *testing.T, c *liveCluster) {
	c.node(t, "n1", gpu+"=8")
	b := c.preemptingBerth(t)
	c.applyReservation(t, "train", gpuSlots(4, 2)+", duration: 8h, selector: {matchLabels: {team: a}}")
	r := c.waitReservation(t, "train", "Active Granted claimed=0 idle=4 on=n1:4;")
	until := "until " + r.Status.ExpiresAt.UTC().Format("2006-01-02T15:04:05Z")
	c.waitNotice(t, "train", "Granted", "Holds 4 slots on n1, "+until)
	b.waitHolds(t, hold{"Workload", "train", string(r.UID)})
	b.Call(t, http.MethodPost, "/v1/schedule", slotsFor("train", 1, gpu+"=1")).Want(t, http.StatusConflict)

	stranger, misspelt := c.member(t, "stranger", gpu+"=2"), c.member(t, "misspelt", gpu+"=2", claiming("trian"))
	c.waitEvent(t, stranger, "RoomReserved", "reservation default/train ("+until+")")
	c.waitEvent(t, misspelt, "ReservationNotFound", "claims reservation default/trian")
	c.job(t, "job", 2, 2, gpu+"=2", claiming("train"))
	c.WaitBound(t, c.member(t, "selected", gpu+"=2", labeled("team", "a")))
	c.waitReservation(t, "train", "Granted claimed=3 idle=1")

	running, _ := c.waitGang(t, "job", 2, 0)
	c.finish(t, running)
	c.waitReservation(t, "train", "Granted claimed=1 idle=3")
	c.wantNode(t, stranger, "")

	c.deleteReservation(t, "train")
	c.WaitBound(t, stranger)
	c.waitNotice(t, "train", "Ended", "the Reservation was deleted")
}

func editsResizeIt(t *testing.T, c *liveCluster) {
	c.nodes(t, 2, gpu+"=8")
	b := c.preemptingBerth(t)
	c.applyReservation(t, "train", gpuSlots(1, 8))
	c.waitReservation(t, "train", "Granted claimed=0 idle=1")
	c.applyReservation(t, "train", gpuSlots(2, 8))
	c.waitReservation(t, "train", "Granted claimed=0 idle=2")
	c.applyReservation(t, "train", gpuSlots(3, 8))
	c.waitReservation(t, "train", "Active WaitingForRoom claimed=0 idle=2", "keeps the slots of its earlier spec")
	// Creation times are in whole seconds, and names break the tie. So the younger has the later name.
	c.applyReservation(t, "tune", gpuSlots(1, 8))
	c.waitReservation(t, "tune", "Pending WaitingForRoom")

	// A node that joins goes to the older of the two. berth is down meanwhile, since a try that is under way takes what it finds.
	b.Kill()
	c.node(t, "z", gpu+"=8")
	b.Restart()
	c.waitReservation(t, "train", "Granted claimed=0 idle=3")

	// It shrinks to where its claimant runs.
	c.WaitBound(t, c.member(t, "claimant", gpu+"=8", claiming("train"), only("z")))
	c.applyReservation(t, "train", gpuSlots(1, 8))
	c.waitReservation(t, "train", "Granted claimed=1 idle=0 on=z:1;")
	c.waitReservation(t, "tune", "Active Granted")

	c.applyReservation(t, "tune", gpuSlots(1, 8)+", duration: 1s")
	c.waitReservation(t, "tune", "Expired Expired claimed=0 idle=0 on=;")
	b.waitFree(t, "n000", gpu+"=8")
	b.waitFree(t, "n001", gpu+"=8")
}

func preemptorEvictsOneClaimant(t *testing.T, c *liveCluster) {
	c.nodes(t, 4, gpu+"=8")
	c.preemptingBerth(t)
	c.applyReservation(t, "serve", gpuSlots(32, 1))
	c.waitReservation(t, "serve", "Granted")
	c.deployment(t, "serve", 32, gpu+"=1", claiming("serve"))
	before := c.waitRunning(t, "app=serve", 32)

	urgent := c.urgent(t, "urgent", gpu+"=1")
	c.WaitBound(t, urgent)
	c.waitReservation(t, "serve", "Active SlotsMissing claimed=31 idle=0")
	c.waitNotice(t, "serve", "SlotsLost", "to Pod default/urgent")
	for _, pod := range c.waitRunning(t, "app=serve", 31) {
		if !slices.ContainsFunc(before, func(old *corev1.Pod) bool { return old.UID == pod.UID }) {
			t.Errorf("%s is new, so more than one claimant was evicted", pod.Name)
		}
	}

	c.kubelet.Finish(t, urgent, corev1.PodSucceeded)
	c.waitReservation(t, "serve", "Granted claimed=32")
	c.waitNotice(t, "serve", "SlotsRestored", "Got back")
}

func shrinkingDoesNotWaitForMissingSlots(t *testing.T, c *liveCluster) {
	nodes := c.nodes(t, 4, gpu+"=8")
	c.berth(t)
	c.applyReservation(t, "train", gpuSlots(4, 8))
	c.waitReservation(t, "train", "Granted")
	c.setCordoned(t, nodes[0], true)
	c.setCordoned(t, nodes[1], true)
	c.applyReservation(t, "train", gpuSlots(3, 8)+", duration: 8h")
	c.waitReservation(t, "train", "SlotsMissing", "It has 2 of its 3 slots")
	c.applyReservation(t, "train", gpuSlots(2, 8))
	c.waitReservation(t, "train", "Granted claimed=0 idle=2 on=n002:1,n003:1;")
}

func reservationPreemptsAnotherOnce(t *testing.T, c *liveCluster) {
	c.nodes(t, 4, gpu+"=8")
	c.preemptingBerth(t)
	c.applyReservation(t, "low", gpuSlots(4, 8))
	c.waitReservation(t, "low", "Granted")
	c.deployment(t, "low", 4, gpu+"=8", claiming("low"), stoppingIn(0))
	c.waitRunning(t, "app=low", 4)
	c.applyReservation(t, "high", gpuSlots(2, 8)+", priorityClassName: "+c.priorityClass(t, "urgent", urgentPriority))
	c.waitReservation(t, "high", "Granted")
	c.waitReservation(t, "low", "SlotsMissing claimed=2 idle=0")
	c.waitEvents(t, "Preempted", 2)
	c.waitEvents(t, "SlotsRestored", 0)
}

func daemonSetTakesOnlyWhatItNeeds(t *testing.T, c *liveCluster) {
	nodes := c.nodes(t, 2, "cpu=8", gpu+"=8")
	b := c.preemptingBerth(t)
	c.applyReservation(t, "train", "replicas: 2, requests: {cpu: 8, "+gpu+": 8}")
	c.waitReservation(t, "train", "Granted")

	daemonSets := c.Client.AppsV1().DaemonSets(metav1.NamespaceDefault)
	_, err := daemonSets.Create(t.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "agent"},
		Spec:       appsv1.DaemonSetSpec{Selector: selectorOf("agent"), Template: templateOf("agent", "cpu=100m", []trait{ofClass("system-node-critical")})},
	}, metav1.CreateOptions{})
	must(t, err)
	c.waitRunning(t, "app=agent", 2)
	c.waitReservation(t, "train", "Active SlotsMissing", "preemption has taken cpu=100m")
	for _, node := range nodes {
		c.waitNotice(t, "train", "SlotsLost", "Lost cpu=100m on "+node)
		b.waitFree(t, node, gpu+"=0")
	}
	// A claimant that asks for a little less still finds its GPUs.
	c.WaitBound(t, c.member(t, "claimant", gpu+"=8", claiming("train")))

	must(t, daemonSets.Delete(t.Context(), "agent", metav1.DeleteOptions{}))
	c.waitReservation(t, "train", "Granted claimed=1 idle=1")
}

func slotsLeaveNodesThatCannotTakeClaimants(t *testing.T, c *liveCluster) {
	c.node(t, "a", gpu+"=8")
	c.preemptingBerth(t)
	c.applyReservation(t, "train", gpuSlots(1, 8))
	c.waitReservation(t, "train", "Granted", "on=a:1;")

	c.setCordoned(t, "a", true)
	c.waitReservation(t, "train", "SlotsMissing", "1 slot on a cannot be used")
	c.node(t, "b", gpu+"=8")
	c.waitReservation(t, "train", "Granted", "on=b:1;")
	c.waitNotice(t, "train", "SlotsMoved", "Moved 1 slot on a to 1 slot on b")

	c.node(t, "c", gpu+"=8")
	c.patchNode(t, "b", `{"spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}}`)
	c.waitReservation(t, "train", "Granted", "on=c:1;")

	c.deleteNode(t, "c")
	c.waitReservation(t, "train", "SlotsMissing claimed=0 idle=0 on=;")
	claimant := c.member(t, "claimant", gpu+"=8", claiming("train"))
	c.waitUnschedulable(t, claimant)
	c.setCordoned(t, "a", false)
	c.waitReservation(t, "train", "Granted claimed=1 idle=0 on=a:1;")
}

func preemptedSlotsKeepTheirExpiry(t *testing.T, c *liveCluster) {
	c.node(t, "n1", gpu+"=8")
	b := c.preemptingBerth(t)
	brief := slotsFor("brief", 1, gpu+"=8")
	brief.TTLSeconds = 5
	b.reserve(t, brief)
	urgent := c.urgent(t, "urgent", gpu+"=8")
	c.WaitBound(t, urgent)
	c.waitNotice(t, "brief", "SlotsLost", "to Pod default/urgent")
	c.waitNotice(t, "brief", "Ended", "expired")
	c.RemovePod(t, urgent)
	b.waitFree(t, "n1", gpu+"=8")
	b.waitHolds(t)
}

func slotsFollowARollout(t *testing.T, c *liveCluster) {
	nodes := c.nodes(t, 4, gpu+"=8")
	b := c.preemptingBerth(t)
	c.applyReservation(t, "serve", gpuSlots(2, 8))
	c.waitReservation(t, "serve", "Granted")
	c.deployment(t, "serve", 2, gpu+"=8", claiming("serve"))
	c.waitRunning(t, "app=serve", 2)

	c.roll(t, "serve", 2)
	used := nodesOf(c.waitRunning(t, "revision=2", 2))
	c.waitReservation(t, "serve", fmt.Sprintf("Granted claimed=2 idle=0 on=%s:1,%s:1;", used[0], used[1]))
	for _, node := range nodes {
		if !slices.Contains(used, node) {
			b.waitFree(t, node, gpu+"=8")
		}
	}
}

func preemptingSlotsAreGrantedByThemselves(t *testing.T, c *liveCluster) {
	nodes, urgent := c.nodes(t, 2, gpu+"=2"), c.priorityClass(t, "urgent", urgentPriority)
	slow := c.member(t, "slow", gpu+"=2", annotated(harness.NeverStops, "true"), boundTo(nodes[0]))
	c.fill(t, 2, nodes[1])
	b := c.preemptingBerth(t)

	c.applyReservation(t, "object", gpuSlots(1, 2)+", priorityClassName: "+urgent)
	c.waitReservation(t, "object", "Pending WaitingForVictims", "default/slow")
	b.Restart()
	c.RemovePod(t, slow)
	c.waitReservation(t, "object", "Granted", "on="+nodes[0]+":1;")

	request := slotsFor("rest", 1, gpu+"=2")
	request.Workload.Priority, request.Workload.PreemptionPolicy = urgentPriority, corev1.PreemptLowerPriority
	b.Call(t, http.MethodPost, "/v1/schedule", request).Want(t, http.StatusOK)
	c.waitNotice(t, "rest", "Granted", "Holds 1 slot on "+nodes[1])
	c.wantFillers(t, 0)
}

func slotsEscapeOrEvictIntruders(t *testing.T, c *liveCluster) {
	c.node(t, "a", gpu+"=2")
	urgent := c.priorityClass(t, "urgent", urgentPriority)
	b := c.preemptingBerth(t)
	c.applyReservation(t, "train", gpuSlots(1, 2)+", priorityClassName: "+urgent)
	c.waitReservation(t, "train", "Granted", "on=a:1;")
	c.node(t, "b", gpu+"=2")
	b.waitFree(t, "b", gpu+"=2")

	c.fill(t, 2, "a")
	c.waitReservation(t, "train", "Granted", "on=b:1;")
	c.wantFillers(t, 2)

	intruder := c.member(t, "intruder", gpu+"=1", boundTo("b"))
	c.waitEvent(t, intruder, "Preempted", "default/train")
	if node := c.WaitBound(t, c.member(t, "claimant", gpu+"=2", claiming("train"))); node != "b" {
		t.Errorf("the claimant is on %s, want b", node)
	}
	c.waitReservation(t, "train", "Granted claimed=1")
	c.wantFillers(t, 2)
}

func slotsCountAgainstQuotas(t *testing.T, c *liveCluster) {
	c.nodes(t, 4, gpu+"=8")
	urgent := c.priorityClass(t, "urgent", urgentPriority)
	c.quota(t, "gpus", 8)
	c.quota(t, "urgent-gpus", 1, urgent)
	b := c.preemptingBerth(t)

	c.applyReservation(t, "train", gpuSlots(32, 1))
	c.waitReservation(t, "train", "Pending QuotaExceeded", "ResourceQuota gpus")
	if answer := b.Call(t, http.MethodPost, "/v1/schedule", slotsFor("rest", 32, gpu+"=1")).String(); !strings.Contains(answer, "ResourceQuota gpus") {
		t.Errorf("the REST API answers %s, want a refusal that names the quota", answer)
	}
	c.applyReservation(t, "scoped", gpuSlots(2, 1)+", priorityClassName: "+urgent)
	c.waitReservation(t, "scoped", "Pending QuotaExceeded", "ResourceQuota urgent-gpus")

	// Six slots with four claimants in them count as six, so two more fit.
	c.applyReservation(t, "train", gpuSlots(6, 1))
	c.waitReservation(t, "train", "Granted")
	c.deployment(t, "train", 4, gpu+"=1", claiming("train"))
	c.waitReservation(t, "train", "Granted claimed=4")
	c.applyReservation(t, "more", gpuSlots(2, 1))
	c.waitReservation(t, "more", "Granted")

	stranger := c.member(t, "stranger", gpu+"=1")
	c.waitEvent(t, stranger, "QuotaReserved", "ResourceQuota gpus")
	c.deleteReservation(t, "more")
	c.WaitBound(t, stranger)
}

func roomIsFreedThoughBerthWasDown(t *testing.T, c *liveCluster) {
	c.node(t, "n1", gpu+"=8")
	c.CreateNamespace(t, "team")
	b := c.berth(t)
	rest := slotsFor("rest", 1, gpu+"=1")
	rest.Workload.Namespace = "team"
	b.reserve(t, rest)
	for _, name := range []string{"deleted", "replaced", "team/train"} {
		c.applyReservation(t, name, gpuSlots(2, 1))
		c.waitReservation(t, name, "Granted")
	}

	b.Kill()
	c.deleteReservation(t, "deleted")
	c.deleteReservation(t, "replaced")
	c.applyReservation(t, "replaced", gpuSlots(1, 3))
	must(t, c.Client.CoreV1().Namespaces().Delete(t.Context(), "team", metav1.DeleteOptions{}))
	b.Restart()
	replaced := c.waitReservation(t, "replaced", "Granted")
	b.waitHolds(t, hold{"Workload", "replaced", string(replaced.UID)})
	b.waitFree(t, "n1", gpu+"=5")
}

func nodesWithSlotsAreProtected(t *testing.T, c *liveCluster) {
	const autoscaler, karpenter, own = "cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt", "berth.dev/protected-by"
	waitAnnotations := func(node string, want map[string]string) {
		t.Helper()
		harness.Eventually(t, func() error {
			stored, err := c.Client.CoreV1().Nodes().Get(t.Context(), node, metav1.GetOptions{})
			if err == nil && !maps.Equal(stored.Annotations, want) {
				return fmt.Errorf("the annotations of %s are %v, want %v", node, stored.Annotations, want)
			}
			return err
		})
	}
	c.node(t, "plain", gpu+"=8")
	c.node(t, "kept", gpu+"=8")
	c.patchNode(t, "kept", `{"metadata": {"annotations": {"`+autoscaler+`": "true"}}}`)
	b := c.berth(t, "--protect-nodes")
	c.applyReservation(t, "train", gpuSlots(2, 8))
	waitAnnotations("plain", map[string]string{autoscaler: "true", karpenter: "true", own: autoscaler + "," + karpenter})
	waitAnnotations("kept", map[string]string{autoscaler: "true", karpenter: "true", own: karpenter})

	b.Kill()
	c.deleteReservation(t, "train")
	b.Restart()
	waitAnnotations("plain", nil)
	waitAnnotations("kept", map[string]string{autoscaler: "true"})
}

func releasedRightsStillWork(t *testing.T, c *liveCluster) {
	shipped, err := os.ReadFile(filepath.Join(harness.ReleaseSource(t), "deploy/kube-scheduler/rbac.yaml"))
	must(t, err)
	var role rbacv1.ClusterRole
	first, _, _ := strings.Cut(string(shipped), "\n---\n")
	must(t, yaml.UnmarshalStrict([]byte(first), &role))
	role.Name = "released"
	_, err = c.Client.RbacV1().ClusterRoles().Create(t.Context(), &role, metav1.CreateOptions{})
	must(t, err)
	_, err = c.Client.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: role.Name}},
	}, metav1.CreateOptions{})
	must(t, err)

	c.nodes(t, 2, gpu+"=8")
	b := startBerth(t, c.KubeconfigAs(t, role.Name), nil)
	c.scheduler(t, corev1.DefaultSchedulerName, b)
	b.reserve(t, slotsFor("train", 1, gpu+"=8"))
	c.setCordoned(t, "n000", true)
	b.waitFree(t, "n001", gpu+"=0")
	c.waitEvent(t, c.member(t, "stranger", gpu+"=8"), "RoomReserved", "default/train")
	c.WaitBound(t, c.member(t, "claimant", gpu+"=8", claiming("train")))
}
