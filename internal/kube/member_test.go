package kube

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth/berth/fleet"
)

func TestAPicturesNewestVersionIsOneThatEveryWatchReaches(t *testing.T) {
	const listing = 90
	m := &Member{cluster: &cluster{version: listing, pods: map[types.NamespacedName]*pod{
		{Name: "old"}: {running: &fleet.Running{}, version: 3},
		{Name: "new"}: {running: &fleet.Running{}, version: 7},
	}}}
	if got := m.Contents(func(Owner) bool { return true }); got.Newest != 7 || got.Version != listing {
		t.Errorf("newest is %d and read is %d, want 7 and %d", got.Newest, got.Version, listing)
	}
}

func TestAMembersQuotaAppliesToTheClassesThatAllItsScopesCover(t *testing.T) {
	classes := func(expressions ...string) string {
		return "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, " + strings.Join(expressions, "}, {scopeName: PriorityClass, ") + "}]}"
	}
	const inAOrB, notInB = "operator: In, values: [a, b]", "operator: NotIn, values: [b]"
	for spec, want := range map[string]string{
		"":                          "[]",
		"scopes: [NotTerminating]":  "[]",
		"scopes: [BestEffort]":      "left out",
		classes(inAOrB):             "[a b]",
		classes(inAOrB, notInB):     "[a]",
		classes(notInB):             "left out",
		classes("operator: Exists"): "left out",
		classes(inAOrB, "operator: In, values: [b, c]"): "[b]",
		"scopes: [Terminating], " + classes(inAOrB):     "left out",
	} {
		object := parse[corev1.ResourceQuota](t, "spec: {"+spec+"}")
		got := "left out"
		if quota, applies := resourceQuotaOf(&object).forReport(); applies {
			got = fmt.Sprint(quota.PriorityClassNames)
		}
		if got != want {
			t.Errorf("with {%s} the quota is %s, want %s", spec, got, want)
		}
	}
}
