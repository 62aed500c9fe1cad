package controlplane_test

import (
	"fmt"
	"strings"

	"github.com/berth/berth/test/internal/harness"
)

func manualOfPreemptionWorks(s *scenario) {
	c := s.cluster(nodes(1, "cpu=4")...)
	batch := s.deployment("batch", 4, "cpu=1").start()
	blocks := harness.ShellBlocks(s, "docs/karmada.md", 3)
	preempt, settings := blocks[1], blocks[2]
	sh := harness.NewShell(s, "kubectl")
	sh.Env = []string{"KUBECONFIG=" + s.fleet.Kubeconfig}
	sh.Put(c.Name, "member1")
	sh.Put("-n "+s.namespaces[0], "-n ml")
	// The scenario deletes this with its own workloads.
	serve := s.deployment("serve", 2, "cpu=1")
	s.workloads = append(s.workloads, serve)

	sh.Run(settings)
	s.eventually(func() error { return s.isElastic(c, "batch") })
	if output := sh.Run(preempt); !strings.Contains(output, "condition met") {
		s.Errorf("the commands print:\n%s", output)
	}
	s.eventually(serve.runs(2), batch.runs(2))
}

// isElastic returns nil once berth has seen a workload's berth.dev/min-replicas.
func (s *scenario) isElastic(c *cluster, name string) error {
	target := s.fleet.berth.Call(s, "GET", "/v1/targets/"+c.Name, nil)
	if !strings.Contains(string(target.Body), `"minReplicas"`) {
		return fmt.Errorf("%s is not elastic yet: %s", name, target.Body)
	}
	return nil
}
