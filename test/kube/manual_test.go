package kube_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/test/internal/harness"
)

func manualOfReservationsWorks(t *testing.T, c *liveCluster) {
	blocks := harness.ShellBlocks(t, "docs/reservations.md", 5)
	install, reserve, claim, release, rest := blocks[0], blocks[1], blocks[2], blocks[3], blocks[4]
	c.nodes(t, 2, "nvidia.com/gpu=8", "cpu=8")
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

func manualOfTwoSchedulersWorks(t *testing.T, c *liveCluster) {
	blocks := harness.ShellBlocks(t, "docs/kube-scheduler.md", 4)
	serve, configure, compete, rights := blocks[0], blocks[1], blocks[2], blocks[3]
	c.nodes(t, 3, "cpu=4")
	sh := harness.NewShell(t, "kubectl")
	sh.Env = []string{"KUBECONFIG=" + c.Kubeconfig}
	sh.Run(rights)
	b := harness.StartBerth(t, sh.ServeFlags(serve)...)

	// The harness starts the schedulers, so that it can stop them.
	sh.Put("", `kube-scheduler --config $name.yaml --secure-port 0 >$name.log 2>&1 &`)
	sh.Run(configure)
	for _, name := range []string{"blue", "green"} {
		file := filepath.Join(sh.Dir, name+".yaml")
		config, err := os.ReadFile(file)
		must(t, err)
		must(t, os.WriteFile(file, []byte(strings.ReplaceAll(string(config), "127.0.0.1:8888", b.Address)), 0o600))
		harness.StartScheduler(t, file)
	}
	sh.Run(compete)
	harness.Eventually(t, func() error {
		pods, perNode := c.podsOf(t, ""), map[string]int{}
		for i := range pods {
			if _, waits := unschedulable(&pods[i]); waits || pods[i].Spec.NodeName != "" {
				perNode[pods[i].Spec.NodeName]++
			}
		}
		if want := map[string]int{"n000": 4, "n001": 4, "n002": 4, "": 28}; !maps.Equal(perNode, want) {
			return fmt.Errorf("the pods per node are %v, want %v", perNode, want)
		}
		return nil
	})
}

func manualOfGangsWorks(t *testing.T, c *liveCluster) {
	for i, rack := range "aaabbbb" {
		node := harness.Node(fmt.Sprintf("%c%d", rack, i), "nvidia.com/gpu=8")
		node.Labels["rack"] = string(rack)
		c.CreateNode(t, node)
	}
	c.scheduler(t, corev1.DefaultSchedulerName, c.berth(t))
	sh := harness.NewShell(t, "kubectl")
	sh.Env = []string{"KUBECONFIG=" + c.Kubeconfig}
	sh.Run(harness.ShellBlocks(t, "docs/gangs.md", 1)[0])
	c.wantNodes(t, "train", "b3", "b4", "b5", "b6")
}
