package controlplane_test

import "github.com/berth/berth/test/internal/karmada"

// The default models count a node of 3 CPU as 2, so the scheduler never proposes this pod by itself.
func preemptorRunsInRoomThatModelsRoundDown(s *scenario) {
	s.cluster(nodes(2, "cpu=3")...)
	low := s.deployment("low", 1, "cpu=3").divided(karmada.StaticWeight()).priority("low").start()
	undisturbed := s.deployment("mid", 1, "cpu=3").divided(karmada.StaticWeight()).priority("mid").start().undisturbed()

	urgent := s.deployment("urgent", 1, "cpu=3").priority("high").apply()
	s.eventually(urgent.runs(1), low.runs(0), urgent.is("scheduled", func(b *karmada.Binding) bool { return b.Scheduled().Status == "True" }))
	must(s, undisturbed())
}

// A summary does not show that the 6 free CPU come in whole pieces, so one victim may not be enough.
func preemptorEvictsEnoughForScatteredRoom(s *scenario) {
	s.cluster(nodes(2, "cpu=4")...)
	s.deployment("low", 1, "cpu=1").priority("low").start()
	s.deployment("mid", 1, "cpu=1").priority("mid").start()

	s.eventually(s.deployment("urgent", 7, "cpu=1").priority("high").apply().runs(7))
}
