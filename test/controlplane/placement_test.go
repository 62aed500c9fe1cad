package controlplane_test

import (
	"fmt"

	"github.com/berth/berth/test/internal/karmada"
)

func burstFillsTheCluster(s *scenario) {
	c := s.cluster(nodes(2, "cpu=4")...)
	for i := range 6 {
		s.deployment(fmt.Sprint("web", i), 2, "cpu=1").divided(karmada.StaticWeight()).apply()
	}
	exactlyFull := func() error {
		pods := 0
		for _, w := range s.workloads {
			pods += len(w.podsOn(c))
		}
		if pods != 8 {
			return fmt.Errorf("there are %d pods for 8 CPU", pods)
		}
		return nil
	}
	s.eventually(c.summarises("cpu=8"), exactlyFull)
	s.throughout(aWhile/2, exactlyFull)
}

func preemptorRunsAndVictimReturns(s *scenario) {
	s.cluster(nodes(1, "cpu=4")...)
	batch := s.deployment("batch", 4, "cpu=1").priority("low").start()
	urgent := s.deployment("urgent", 4, "cpu=1").priority("high").start()
	s.eventually(batch.placed(0), batch.runs(0))

	karmada.Delete(s, s.fleet.APIServer, urgent.object())
	s.eventually(batch.runs(4))
}

func failoverMovesTheCharge(s *scenario) {
	both := s.borrow(nodes(1, "cpu=8"), nodes(1, "cpu=4"))
	web := s.deployment("web", 4, "cpu=1").start()
	s.eventually(both[0].hasFree("cpu=4"), both[1].hasFree("cpu=4"))

	both[0].taint()
	s.eventually(web.reports(both[1], "Healthy"), web.runs(4), web.landed, both[0].hasFree("cpu=8"), both[1].hasFree("cpu=0"))
}

func rolloutIsChargedUntilOldPodsAreGone(s *scenario) {
	c := s.cluster(nodes(1, "cpu=8")...)
	web := s.deployment("web", 2, "cpu=1").slowToStop().start()
	web.patch(`{"spec": {"template": {"metadata": {"annotations": {"example.com/revision": "2"}}}}}`)
	s.eventually(c.summarises("cpu=4"), web.runs(2), c.hasFree("cpu=4"))

	web.letPodsStop(c)
	s.eventually(c.hasFree("cpu=6"))
}
