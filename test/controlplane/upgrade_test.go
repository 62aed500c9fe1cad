package controlplane_test

import (
	"fmt"
	"net/http"
	"strings"
)

func missingRightsAreNamed(s *scenario) {
	s.cluster(nodes(1, "cpu=4")...)
	s.deployment("web", 1, "cpu=1").start()
	for _, resource := range []string{"federatedresourcequotas.policy.karmada.io", "propagationpolicies.policy.karmada.io", "deployments.apps"} {
		s.eventually(func() error {
			series := fmt.Sprintf("berth_missing_rights{resource=%q} 1", resource)
			if metrics := s.fleet.berth.Call(s, http.MethodGet, "/metrics", nil); !strings.Contains(string(metrics.Body), series) {
				return fmt.Errorf("the metrics lack %s", series)
			}
			plural, _, _ := strings.Cut(resource, ".")
			for line := range strings.Lines(s.fleet.berth.Logs()) {
				if strings.Contains(line, `"level":"warn"`) && strings.Contains(line, plural) {
					return nil
				}
			}
			return fmt.Errorf("no warning in the log names %s", plural)
		})
	}
}

// To a berth that may not read quotas, Karmada's webhook is one more that denies a binding again and again.
func quotaKeepsNoRoomForLong(s *scenario) {
	s.cluster(nodes(1, "cpu=4")...)
	s.limit("cpu=1")
	s.eventually(s.deployment("greedy", 4, "cpu=1").apply().refused)
	s.within(roomIsPassedOn, s.deployment("neighbour", 4, "cpu=1").in(s.newNamespace()).apply().placed(4))
}
