package kube_test

import (
	"strings"
	"testing"

	"github.com/berth/berth/test/internal/harness"
)

func manualOfReservationsWorks(t *testing.T, c *liveCluster) {
	blocks := harness.ShellBlocks(t, "docs/reservations.md", 5)
	reserve, claim, release, install, rest := blocks[0], blocks[1], blocks[2], blocks[3], blocks[4]
	c.nodes(t, 2, "nvidia.com/gpu=8", "cpu=8")
	c.CreateNamespace(t, "ml")
	b := c.preemptingBerth(t)
	sh := harness.NewShell(t, "kubectl", "curl")
	sh.Env = []string{"KUBECONFIG=" + c.Kubeconfig}
	sh.Put(b.Address, "localhost:8888")
	sh.Run(install)

	// A member of the team needs nothing but the role to reserve.
	asTeam := strings.NewReplacer("kubectl ", "kubectl --as member --as-group ml-team ")
	sh.Run(asTeam.Replace(reserve))
	if row := strings.Join(strings.Fields(sh.Run(claim)), " "); !strings.Contains(row, "train Active True 2 2 0") {
		t.Errorf("kubectl shows %s, want 2 slots that are claimed", row)
	}
	sh.Run(asTeam.Replace(release))
	b.waitHolds(t)
	if answer := sh.Run(rest); !strings.Contains(answer, `"Scheduled"`) {
		t.Errorf("the REST API answers %s", answer)
	}
	sh.Run("kubectl delete namespace ml --wait=false")
	b.waitHolds(t)
	sh.Run("kubectl delete -n ml jobs,pods --all --force --grace-period=0 --wait=false")
}

func manualOfLendingWorks(t *testing.T, c *liveCluster) {
	blocks := harness.ShellBlocks(t, "docs/lending.md", 2)
	c.nodes(t, 6, "nvidia.com/gpu=8")
	c.CreateNamespace(t, "vision")
	c.CreateNamespace(t, "speech")
	b := c.berth(t)
	sh := harness.NewShell(t, "kubectl")
	sh.Env = []string{"KUBECONFIG=" + c.Kubeconfig, "BERTH_SERVER=" + b.URL}
	sh.Run(blocks[0])
	if listing := sh.Run(blocks[1]); !strings.Contains(listing[strings.LastIndex(listing, "NAME"):], "benchmark") {
		t.Errorf("the booking is not listed in\n%s", listing)
	}
	sh.Run("kubectl delete reservations --all --all-namespaces")
	b.waitHolds(t)
}
