// Package controlplane_test uses a whole Karmada control plane as its users do: it applies workloads
// and policies, and looks at bindings, at the members' pods and at berth's API.
//
// The scenarios run on Karmada's own programs if BERTH_KARMADA_DIR names them, and otherwise on the
// driver. To run one, with as few member clusters as it needs:
//
//	hack/test.sh ./test/controlplane -members 1 -run 'TestControlPlane/.*/burstFillsTheCluster'
package controlplane_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth/berth/test/internal/harness"
	"github.com/berth/berth/test/internal/karmada"
)

var memberCount = flag.Int("members", 4, "how many member clusters to start; as many scenarios run side by side")

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func TestControlPlane(t *testing.T) {
	harness.Long(t)
	f := startFleet(t)
	for _, mode := range []string{"summaries", "members"} {
		t.Run(mode, func(t *testing.T) {
			f.grantRights(t, harness.RepoPath(t, "."))
			f.startBerth(t, mode == "members")
			f.run(t, scenarios()...)
		})
		t.Run(mode+" with the rights of the release", func(t *testing.T) {
			f.grantRights(t, harness.ReleaseSource(t))
			f.startBerth(t, mode == "members")
			f.run(t, preemptorRunsAndVictimReturns, burstFillsTheCluster, quotaKeepsNoRoomForLong, missingRightsAreNamed)
		})
	}
}

// fleet is a control plane whose members are lent to one scenario at a time.
type fleet struct {
	*karmada.Plane
	berth *karmada.Berth
	// watched says whether berth was given the members with --member.
	watched bool

	idle chan *karmada.Member
	// borrowing lets one scenario at a time take members, so that two never wait for each other's.
	borrowing sync.Mutex
}

func startFleet(t *testing.T) *fleet {
	t.Helper()
	var names []string
	for i := range *memberCount {
		names = append(names, fmt.Sprint("m", i+1))
	}
	var building sync.WaitGroup
	building.Go(func() { harness.Binary(t) })
	defer building.Wait()
	f := &fleet{Plane: karmada.Start(t, names...), idle: make(chan *karmada.Member, len(names))}
	for _, m := range f.Members {
		f.idle <- m
	}
	f.InstallReservationKind(t)
	for name, value := range map[string]int32{"low": 10, "mid": 50, "high": 100} {
		class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value, PreemptionPolicy: new(corev1.PreemptLowerPriority)}
		_, err := f.Client.SchedulingV1().PriorityClasses().Create(t.Context(), class, metav1.CreateOptions{})
		must(t, err)
	}
	return f
}

// grantRights gives berth the roles that a source tree ships, until the test ends.
func (f *fleet) grantRights(t *testing.T, root string) {
	t.Helper()
	grant := func(api *harness.APIServer, file string) {
		roles := karmada.ReadObjects(t, filepath.Join(root, "deploy/karmada", file))
		karmada.Create(t, api, roles...)
		t.Cleanup(func() { karmada.Delete(t, api, roles...) })
	}
	grant(f.APIServer, "rbac.yaml")
	for _, m := range f.Members {
		grant(m.APIServer, "member-rbac.yaml")
	}
}

// startBerth runs berth with its default flags, in place of the last one.
func (f *fleet) startBerth(t *testing.T, watched bool) {
	t.Helper()
	var flags []string
	if watched {
		for _, m := range f.Members {
			flags = append(flags, "--member="+m.Name+"="+m.KubeconfigAs(t, karmada.BerthUser))
		}
	}
	f.RemoveWebhooks(t)
	f.berth, f.watched = f.StartReplica(t, flags...), watched
	f.InstallWebhooks(t, f.berth, f.berth)
}

// run runs the scenarios side by side, each as a subtest of its name. They start in the order given.
// t.Parallel would allow only one for each core, although they mostly wait.
func (f *fleet) run(t *testing.T, scenarios ...func(*scenario)) {
	t.Helper()
	var running sync.WaitGroup
	slots := make(chan struct{}, len(f.Members))
	for _, play := range scenarios {
		name := runtime.FuncForPC(reflect.ValueOf(play).Pointer()).Name()
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(name[strings.LastIndex(name, ".")+1:], func(t *testing.T) { play(&scenario{T: t, fleet: f}) })
		})
	}
	running.Wait()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
