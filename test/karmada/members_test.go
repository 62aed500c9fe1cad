package karmada_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/test/internal/harness"
)

// member is a member cluster without its controllers and kubelets.
type member struct{ *harness.APIServer }

func TestMembers(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	p, m := startPlane(t), member{harness.StartAPIServer(t)}
	// The control plane's API server doubles as a second member.
	members := []member{m, {p.APIServer}}
	for _, m := range members {
		applyFile(t, m.APIServer, "deploy/karmada/member-rbac.yaml")
	}
	for _, scenario := range []struct {
		name string
		run  func(*testing.T, *plane, member)
	}{
		{"room is judged per node on two members", roomIsJudgedPerNode},
		{"pods end the hold as they are bound", podsEndTheHold},
		{"a quota limits", quotaLimits},
		{"a lost member falls back and returns", lostMemberFallsBack},
		{"a replica that lags refuses for that cluster", laggingReplicaRefuses},
		{"victims are chosen by node", victimsAreChosenByNode},
		{"pods that outlive their owners are waited for", orphansAreWaitedFor},
		{"a shrink that frees the wrong nodes is followed up", wrongShrinkIsFollowedUp},
	} {
		p.run(t, scenario.name, func(t *testing.T, p *plane) {
			for _, m := range members {
				m.empty(t)
			}
			scenario.run(t, p, m)
		})
	}
}

func (m member) empty(t *testing.T) {
	t.Helper()
	now, all, core, apps := *metav1.NewDeleteOptions(0), metav1.ListOptions{}, m.Client.CoreV1(), m.Client.AppsV1()
	must(t, core.Pods(metav1.NamespaceDefault).DeleteCollection(t.Context(), now, all))
	must(t, core.ResourceQuotas(metav1.NamespaceDefault).DeleteCollection(t.Context(), now, all))
	must(t, core.Nodes().DeleteCollection(t.Context(), now, all))
	must(t, apps.ReplicaSets(metav1.NamespaceDefault).DeleteCollection(t.Context(), now, all))
	must(t, apps.Deployments(metav1.NamespaceDefault).DeleteCollection(t.Context(), now, all))
}

// flag makes berth watch the member as a cluster, with the shipped rights alone.
func (m member) flag(t *testing.T, cluster string) string {
	return "--member=" + cluster + "=" + m.KubeconfigAs(t, berthUser)
}

// addNodes stores n1, n2 and so on, each with an amount such as "cpu=4".
func (m member) addNodes(t *testing.T, amounts ...string) {
	t.Helper()
	for i, amount := range amounts {
		m.CreateNode(t, harness.Node(fmt.Sprint("n", i+1), amount))
	}
}

// deploy stores a Deployment and its ReplicaSet. It returns what adds a pod to those, on a node or on "".
func (m member) deploy(t *testing.T, name, request string) (addPod func(node string) *corev1.Pod) {
	t.Helper()
	ownedBy := func(owner metav1.Object, kind string) []metav1.OwnerReference {
		return []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
	}
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: selector.MatchLabels}, Spec: harness.Pod(name, request).Spec}
	deployment, err := m.Client.AppsV1().Deployments(metav1.NamespaceDefault).Create(t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.DeploymentSpec{Selector: selector, Template: template},
	}, metav1.CreateOptions{})
	must(t, err)
	set, err := m.Client.AppsV1().ReplicaSets(metav1.NamespaceDefault).Create(t.Context(), &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{GenerateName: name + "-", OwnerReferences: ownedBy(deployment, "Deployment")},
		Spec:       appsv1.ReplicaSetSpec{Selector: selector, Template: template},
	}, metav1.CreateOptions{})
	must(t, err)
	return func(node string) *corev1.Pod {
		pod := harness.Pod("", request)
		pod.GenerateName, pod.OwnerReferences, pod.Spec.NodeName = set.Name+"-", ownedBy(set, "ReplicaSet"), node
		return m.CreatePod(t, pod)
	}
}

func (m member) bind(t *testing.T, pod *corev1.Pod, node string) {
	t.Helper()
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: node}}
	must(t, m.Client.CoreV1().Pods(pod.Namespace).Bind(t.Context(), binding, metav1.CreateOptions{}))
}

type memberTarget struct {
	Notice   string
	Reserved corev1.ResourceList
}

func (b *berth) waitTarget(t *testing.T, cluster, what string, check func(memberTarget) bool) {
	t.Helper()
	harness.Eventually(t, func() error {
		var target memberTarget
		resp := b.Call(t, http.MethodGet, "/v1/targets/"+cluster, nil).Want(t, http.StatusOK)
		if resp.Decode(t, &target); !check(target) {
			return fmt.Errorf("%s is not %s: %v", cluster, what, resp)
		}
		return nil
	})
}

func roomIsJudgedPerNode(t *testing.T, p *plane, m member) {
	second := member{p.APIServer}
	m.addNodes(t, "cpu=2", "cpu=2", "cpu=2", "cpu=2")
	second.addNodes(t, "cpu=4", "cpu=2")
	p.addCluster(t, "c1", "cpu=8")
	p.addCluster(t, "c2", "cpu=6")
	b := p.startBerth(t, m.flag(t, "c1"), second.flag(t, "c2"))
	b.wantMetric(t, "berth_member_up", 2)
	p.StartScheduler(t)

	p.waitPlaced(t, p.submit(t, newBinding("first", 1, "cpu=3")), "c2=1")
	next := p.waitRefused(t, p.submit(t, newBinding("next", 1, "cpu=3")))
	if got := next.scheduled(); got.Reason != "QuotaExceeded" {
		t.Errorf("a pod that fits no node was refused with %+v, want a denial", got)
	}
	m.CreateNode(t, harness.Node("large", "cpu=3"))
	p.waitPlaced(t, next, "c1=1")
}

func podsEndTheHold(t *testing.T, p *plane, m member) {
	m.addNodes(t, "cpu=5", "cpu=5")
	p.addCluster(t, "c1", "cpu=10")
	b := p.startBerth(t, m.flag(t, "c1"))
	p.StartScheduler(t)
	// A pod of nobody's shows how far the member has been read. Each takes 1 CPU.
	strangers := 0
	wantCharged := func(all, held int) {
		t.Helper()
		strangers++
		stranger := harness.Pod(fmt.Sprint("stranger-", strangers), "cpu=1")
		stranger.Spec.NodeName = "n2"
		m.CreatePod(t, stranger)
		b.waitTarget(t, "c1", fmt.Sprint("holding ", held), func(target memberTarget) bool { return target.Reserved.Cpu().Value() == int64(held) })
		b.waitFree(t, "c1", fmt.Sprint("cpu=", 10-strangers-all))
	}

	web := p.waitPlaced(t, p.submit(t, newBinding("web", 3, "cpu=1")), "c1=3")
	addPod := m.deploy(t, "web", "cpu=1")
	pods := []*corev1.Pod{addPod(""), addPod(""), addPod("")}
	// Pods that are created, and in the summary, are on no node yet.
	p.report(t, web, "Unhealthy", "c1=3")
	wantCharged(3, 3)
	p.summarise(t, "c1", "cpu=4")
	m.bind(t, pods[0], "n1")
	wantCharged(3, 2)
	m.bind(t, pods[1], "n1")
	m.bind(t, pods[2], "n1")
	b.waitHolds(t)
	wantCharged(3, 0)

	// A replacement that waits for a node is not paid for by the hold of a scale-up.
	m.RemovePod(t, pods[0])
	addPod("")
	must(t, p.patch(t, web, `{"spec": {"replicas": 4}}`))
	p.waitPlaced(t, web, "c1=4")
	addPod("")
	wantCharged(4, 1)
}

func quotaLimits(t *testing.T, p *plane, m member) {
	m.addNodes(t, "cpu=10")
	quotas := m.Client.CoreV1().ResourceQuotas(metav1.NamespaceDefault)
	quota, err := quotas.Create(t.Context(), &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "team"}, Spec: corev1.ResourceQuotaSpec{Hard: harness.Resources("requests.cpu=5", "limits.cpu=20", "services=0")},
	}, metav1.CreateOptions{})
	must(t, err)
	quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: harness.Resources("requests.cpu=1")}
	_, err = quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{})
	must(t, err)
	p.addCluster(t, "c1", "cpu=10")
	p.startBerth(t, m.flag(t, "c1"))
	p.StartScheduler(t)

	p.waitPlaced(t, p.submit(t, newBinding("first", 3, "cpu=1")), "c1=3")
	next := p.waitRefused(t, p.submit(t, newBinding("next", 2, "cpu=1")))
	if message := next.scheduled().Message; !strings.Contains(message, "quota") {
		t.Errorf("the denial does not name the quota: %s", message)
	}
	must(t, quotas.Delete(t.Context(), quota.Name, metav1.DeleteOptions{}))
	p.waitPlaced(t, next, "c1=2")
}

func lostMemberFallsBack(t *testing.T, p *plane, m member) {
	m.addNodes(t, "cpu=4", "cpu=4", "cpu=4")
	p.addCluster(t, "c1", "cpu=12")
	m.deploy(t, "stranger", "cpu=2")("n1")
	p.summarise(t, "c1", "cpu=2")
	proxy := m.StartProxy(t, berthUser)
	b := p.startBerth(t, "--member=c1="+proxy.Kubeconfig)
	p.StartScheduler(t)
	p.waitPlaced(t, p.submit(t, newBinding("web", 1, "cpu=2")), "c1=1")
	m.deploy(t, "web", "cpu=2")("n2")
	b.waitHolds(t)

	proxy.SetHook(func(e *harness.Exchange) {
		e.Fail(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable)
	})
	proxy.Cut((*harness.Exchange).IsWatch)
	b.waitTarget(t, "c1", "known by its summary", func(target memberTarget) bool { return strings.Contains(target.Notice, "summary") })
	b.wantMetric(t, "berth_member_up", 0)
	// The summary does not have the pod whose hold has ended.
	must(t, b.checkFree(t, "c1", "cpu=8"))
	p.summarise(t, "c1", "cpu=3")
	b.waitFree(t, "c1", "cpu=9")

	// Nor does a member that is down keep berth from starting.
	b.Restart()
	large := p.waitPlaced(t, p.submit(t, newBinding("large", 1, "cpu=5")), "c1=1")
	p.remove(t, large)

	proxy.SetHook(nil)
	b.waitTarget(t, "c1", "known by its nodes", func(target memberTarget) bool { return target.Notice == "" })
	b.wantMetric(t, "berth_member_up", 1)
	b.waitFree(t, "c1", "cpu=8")
	p.waitRefused(t, p.submit(t, newBinding("large-again", 1, "cpu=5")))
}

func laggingReplicaRefuses(t *testing.T, p *plane, m member) {
	m.addNodes(t, "cpu=10")
	p.addCluster(t, "c1", "cpu=10")
	p.addCluster(t, "c2", "cpu=10")
	etcd, proxy := harness.StartEtcd(t), m.StartProxy(t, berthUser)
	current := p.startReplica(t, "--etcd-endpoints", etcd.URL, m.flag(t, "c1"))
	lagging := p.startBerth(t, "--etcd-endpoints", etcd.URL, "--member=c1="+proxy.Kubeconfig)
	stalled, resume := proxy.Stall(func(e *harness.Exchange) bool { return e.Reads("pods") })
	defer resume()
	if stalled == 0 {
		t.Fatal("no watch of pods is open")
	}

	must(t, p.propose(t, p.submit(t, newBinding("web", 1, "cpu=6")), "c1=1"))
	current.waitHolds(t, "web")
	m.deploy(t, "web", "cpu=6")("n1")
	current.waitHolds(t)
	lagging.waitHolds(t)
	revision := func() int64 {
		resp, err := etcd.Client.Get(t.Context(), "any")
		must(t, err)
		return resp.Header.Revision
	}
	before := revision()

	next := p.submit(t, newBinding("next", 1, "cpu=6"))
	if err := p.propose(t, next, "c1=1"); !apierrors.IsServiceUnavailable(err) || !strings.Contains(err.Error(), "lags") {
		t.Errorf("a placement on the member: got %v, want 503", err)
	}
	if writes := revision() - before; writes > 0 {
		t.Errorf("the replicas wrote to their store %d times while nothing happened", writes)
	}
	must(t, p.propose(t, next, "c2=1"))
	p.waitPlaced(t, next, "c2=1")

	resume()
	lagging.waitFree(t, "c1", "cpu=4")
	must(t, p.propose(t, p.submit(t, newBinding("small", 1, "cpu=4")), "c1=1"))
}

// By totals, the lowest priority would be victim enough. It has a pod on each node, and frees neither.
func victimsAreChosenByNode(t *testing.T, p *plane, m member) {
	m.addNodes(t, "cpu=5", "cpu=5")
	p.addCluster(t, "c1", "cpu=10")
	p.allowPreemption(t)
	spread := p.addRunning(t, newBinding("spread", 2, "cpu=2").withPriority(1), "c1=2")
	addPod := m.deploy(t, "spread", "cpu=2")
	addPod("n1")
	addPod("n2")
	whole := p.addRunning(t, newBinding("whole", 1, "cpu=3").withPriority(2), "c1=1")
	pod := m.deploy(t, "whole", "cpu=3")("n1")
	m.deploy(t, "stranger", "cpu=3")("n2")
	p.summarise(t, "c1", "cpu=10")
	b := p.startBerth(t, m.flag(t, "c1"))
	p.StartScheduler(t)

	urgent := p.submit(t, newBinding("urgent", 1, "cpu=3").withPriority(100))
	p.waitPlaced(t, whole)
	must(t, m.Client.CoreV1().Pods(pod.Namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
	p.waitRefused(t, whole)
	b.wantMetric(t, wakesMetric, 0)

	// The scheduler does not take the room until the summary shows it too.
	m.RemovePod(t, pod)
	p.waitWoken(t, urgent)
	p.summarise(t, "c1", "cpu=7")
	p.waitPlaced(t, urgent, "c1=1")
	p.wantUntouched(t, spread)
	b.wantMetric(t, victimsMetric, 1)
}

func orphansAreWaitedFor(t *testing.T, p *plane, m member) {
	m.addNodes(t, "cpu=10")
	p.addCluster(t, "c1", "cpu=10")
	p.allowPreemption(t)
	low, done := p.addRunning(t, newBinding("low", 1, "cpu=4"), "c1=1"), p.addRunning(t, newBinding("done", 1, "cpu=4"), "c1=1")
	m.deploy(t, "low", "cpu=4")("n1")
	pod := m.deploy(t, "done", "cpu=4")("n1")
	p.summarise(t, "c1", "cpu=8")
	b := p.startBerth(t, m.flag(t, "c1"))
	p.StartScheduler(t)

	p.remove(t, done)
	must(t, m.Client.AppsV1().Deployments(pod.Namespace).Delete(t.Context(), "done", metav1.DeleteOptions{}))
	must(t, m.Client.AppsV1().ReplicaSets(pod.Namespace).Delete(t.Context(), pod.OwnerReferences[0].Name, metav1.DeleteOptions{}))
	must(t, m.Client.CoreV1().Pods(pod.Namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
	m.deploy(t, "stranger", "cpu=1")("n1")
	b.waitFree(t, "c1", "cpu=1")

	urgent := p.submit(t, newBinding("urgent", 1, "cpu=4").withPriority(100))
	p.waitOneEvent(t, urgent, "Preempting", "were leaving")
	m.RemovePod(t, pod)
	p.summarise(t, "c1", "cpu=5")
	p.waitPlaced(t, urgent, "c1=1")
	p.wantUntouched(t, low)
}

// berth sets the number of replicas, and the victim's controller chooses the pods.
func wrongShrinkIsFollowedUp(t *testing.T, p *plane, m member) {
	m.addNodes(t, "cpu=4", "cpu=4")
	p.addCluster(t, "c1", "cpu=8")
	p.allowPreemption(t)
	elastic := newBinding("elastic", 4, "cpu=2")
	elastic.Annotations["berth.dev/min-replicas"] = "1"
	elastic = p.addRunning(t, elastic, "c1=4")
	addPod := m.deploy(t, "elastic", "cpu=2")
	pods := []*corev1.Pod{addPod("n1"), addPod("n2"), addPod("n1"), addPod("n2")}
	p.summarise(t, "c1", "cpu=8")
	b := p.startBerth(t, m.flag(t, "c1"))
	p.StartScheduler(t)

	urgent := p.submit(t, newBinding("urgent", 1, "cpu=4").withPriority(100))
	p.waitPlaced(t, elastic, "c1=2")
	m.RemovePod(t, pods[0])
	m.RemovePod(t, pods[1])
	p.waitPlaced(t, elastic, "c1=1")
	p.summarise(t, "c1", "cpu=2")
	m.RemovePod(t, pods[2])
	p.waitPlaced(t, urgent, "c1=1")
	b.wantMetric(t, victimsMetric, 3)
}
