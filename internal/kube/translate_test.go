package kube

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/feed"
)

type pairs = map[string]string

func TestDoubtfulProtectionsProtect(t *testing.T) {
	never := fleet.Protection{NeverEvict: true}
	for name, tc := range map[string]struct {
		labels, annotations pairs
		want                fleet.Protection
	}{
		"opted in":         {labels: pairs{preemptibleKey: "true"}},
		"misspelt":         {labels: pairs{preemptibleKey: "no"}, want: never},
		"contradictory":    {pairs{preemptibleKey: "true"}, pairs{preemptibleKey: "false"}, never},
		"mirror":           {annotations: pairs{corev1.MirrorPodAnnotationKey: ""}, want: fleet.Protection{NeverEvict: true, Static: true}},
		"two runtimes":     {pairs{minRuntimeKey: "90"}, pairs{minRuntimeKey: "1m"}, fleet.Protection{MinRuntimeSeconds: 90}},
		"part of a second": {labels: pairs{minRuntimeKey: "1500ms"}, want: fleet.Protection{MinRuntimeSeconds: 2}},
		"a century":        {labels: pairs{minRuntimeKey: "876000h"}, want: fleet.Protection{MinRuntimeSeconds: 1<<31 - 1}},
		"bad runtime":      {labels: pairs{minRuntimeKey: "1d"}, want: never},
		"negative runtime": {annotations: pairs{minRuntimeKey: "-5"}, want: never},
		"bad floor":        {labels: pairs{minReplicasKey: "half"}, want: never},
		"floor alone":      {labels: pairs{minReplicasKey: "0"}},
		"elastic":          {pairs{gangKey: "g", minReplicasKey: "3"}, pairs{minReplicasKey: "2"}, fleet.Protection{Gang: "g", MinReplicas: new(int32(3))}},
	} {
		got := protectionOf(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: tc.labels, Annotations: tc.annotations}})
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestPodsClashOnlyForTheirOwnRules(t *testing.T) {
	web := &metav1.LabelSelector{MatchLabels: pairs{"app": "web"}}
	volume := func(source corev1.VolumeSource) corev1.PodSpec {
		return corev1.PodSpec{Volumes: []corev1.Volume{{VolumeSource: source}}}
	}
	spread := func(action corev1.UnsatisfiableConstraintAction) corev1.PodSpec {
		return corev1.PodSpec{TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{WhenUnsatisfiable: action, LabelSelector: web}}}
	}
	apart := func(namespaces ...string) corev1.PodSpec {
		return corev1.PodSpec{Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: web, Namespaces: namespaces}},
		}}}
	}
	claim := volume(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}})
	token := volume(corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{}})
	device := corev1.PodSpec{ResourceClaims: []corev1.PodResourceClaim{{}}}
	for name, tc := range map[string]struct {
		preemptor, victim corev1.PodSpec
		want              bool
	}{
		"volumes":            {claim, claim, true},
		"tokens":             {token, token, false},
		"devices":            {device, device, true},
		"volume and device":  {claim, device, false},
		"hard spread":        {preemptor: spread(corev1.DoNotSchedule), want: true},
		"soft spread":        {preemptor: spread(corev1.ScheduleAnyway)},
		"shunned":            {preemptor: apart(), want: true},
		"shunned elsewhere":  {preemptor: apart("other")},
		"victim keeps apart": {victim: apart(), want: true},
	} {
		victim := podOf(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: pairs{"app": "web", "z": ""}}, Spec: tc.victim})
		if got := podOf(&corev1.Pod{Spec: tc.preemptor}).constraints.mayConflict(victim); got != tc.want {
			t.Errorf("%s: clash is %t, want %t", name, got, tc.want)
		}
	}
}

func TestPodsFollowTheirBudgetsSelector(t *testing.T) {
	var published map[fleet.BudgetID]fleet.Budget
	// The feeds are not run, so the client is never called.
	c := newCluster(kubernetes.NewForConfigOrDie(&rest.Config{Host: "127.0.0.1:0"}), nil, func(_ sets.Set[string], budgets map[fleet.BudgetID]fleet.Budget) {
		published = budgets
	})
	c.applyPods(feed.Change[*pod]{Put: []*pod{podOf(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "p", Labels: pairs{"app": "web"}}, Spec: corev1.PodSpec{NodeName: "n"},
	})}})
	for i, step := range []struct {
		selector *metav1.LabelSelector
		want     []string
	}{
		{&metav1.LabelSelector{MatchLabels: pairs{"app": "web"}}, []string{"b"}},
		{&metav1.LabelSelector{MatchLabels: pairs{"app": "db"}}, nil},
		{&metav1.LabelSelector{}, []string{"b"}},
		{nil, nil},
	} {
		c.applyBudgets(feed.Change[budget]{Put: []budget{budgetOf(&policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "b", Generation: int64(i + 1)},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: step.selector},
			Status:     policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, DisruptionsAllowed: 2},
		})}})
		if diff := cmp.Diff(step.want, c.bound["n"][0].Budgets); diff != "" {
			t.Errorf("step %d: %s", i, diff)
		}
		if allowed := published[fleet.BudgetID{Namespace: "a", Name: "b"}].DisruptionsAllowed; (allowed > 0) != (i == 0) {
			t.Errorf("step %d: %d disruptions are allowed, by the status of the first spec", i, allowed)
		}
	}
}

func TestAPodThatHasWaitedStartsWhenItIsBound(t *testing.T) {
	bound := metav1.Unix(20_000, 0)
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.Unix(1, 0)}, Spec: corev1.PodSpec{NodeName: "n1"}}
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: bound}}
	if got := podOf(p).running.StartTime; !got.Equal(bound.Time) {
		t.Errorf("it starts at %v, want %v", got, bound)
	}
}
