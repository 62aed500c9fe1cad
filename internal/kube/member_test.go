package kube

import (
	"testing"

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
