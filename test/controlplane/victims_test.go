package controlplane_test

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth/berth/test/internal/karmada"
)

// preemptsOrNot waits for a refused preemptor to evict someone. It reports whether that happened.
func (s *scenario) preemptsOrNot(victims ...*workload) bool {
	evicted := func(w *workload) bool { return w.evictions() > 0 }
	for started := time.Now(); time.Since(started) < aWhile; time.Sleep(pollPeriod) {
		if slices.ContainsFunc(victims, evicted) {
			return true
		}
	}
	return false
}

// Karmada would give the remaining half all the completions, which its cluster refuses.
func dividedJobGoesWholeOrStays(s *scenario) {
	both := s.borrow(nodes(1, "cpu=4"), nodes(1, "cpu=4"))
	job := s.job("job", 8, "cpu=1").divided(karmada.StaticWeight()).priority("low").start()
	undisturbed := job.undisturbed()
	urgent := s.deployment("urgent", 4, "cpu=1").on(both[0]).priority("high").apply()
	if !s.preemptsOrNot(job) {
		must(s, errors.Join(undisturbed(), job.placed(8)(), urgent.refused()))
		return
	}
	must(s, job.placed(0)())
	s.eventually(urgent.runs(4), job.runs(0))

	karmada.Delete(s, s.fleet.APIServer, urgent.object())
	s.eventually(job.runs(8))
}

// The default models count a node with 3 CPU free as 2, so the scheduler proposes nothing until all 4 are.
func nobodyIsEvictedForRoomThatModelsHide(s *scenario) {
	s.cluster(nodes(1, "cpu=4")...)
	var small []*workload
	for i := range 4 {
		small = append(small, s.deployment(fmt.Sprint("small", i), 1, "cpu=1").divided(karmada.StaticWeight()).priority("low").apply())
	}
	for _, w := range small {
		s.eventually(w.runs(1), w.landed)
	}
	urgent := s.deployment("urgent", 1, "cpu=3").priority("high").apply()
	if s.preemptsOrNot(small...) {
		s.eventually(urgent.runs(1))
	} else {
		must(s, urgent.refused())
	}
}

func podsUnderGracefulEvictionAreNotWaitedFor(s *scenario) {
	c := s.cluster(nodes(1, "cpu=8")...)
	stranded := s.deployment("stranded", 4, "cpu=1").priority("low").start()
	other := s.deployment("other", 4, "cpu=1").priority("mid").tolerant().start()
	c.taint()
	s.eventually(stranded.placed(0), stranded.refused)
	must(s, errors.Join(stranded.runs(4)(), c.hasFree("cpu=0")()))

	urgent := s.deployment("urgent", 4, "cpu=1").priority("high").tolerant().apply()
	s.eventually(urgent.runs(4), other.placed(0), stranded.runs(4))
}

func workloadThatPreservesItsPodsIsNoVictim(s *scenario) {
	s.cluster(nodes(1, "cpu=8")...)
	preserved := s.deployment("preserved", 4, "cpu=1").priority("low")
	preserved.policy.Spec.PreserveResources = true
	undisturbed := preserved.start().undisturbed()
	other := s.deployment("other", 4, "cpu=1").priority("mid").start()

	s.deployment("urgent", 4, "cpu=1").priority("high").start()
	must(s, errors.Join(undisturbed(), preserved.placed(4)(), other.placed(0)()))
}

// Karmada also taints a member that has died. The victim's pods never stop there.
func nomineeLeavesATaintedCluster(s *scenario) {
	both := s.borrow(nodes(1, "cpu=4"), nodes(1, "cpu=4"))
	batch := s.deployment("batch", 4, "cpu=1").on(both[0]).priority("low").slowToStop().start()
	s.deployment("other", 4, "cpu=1").on(both[1]).priority("mid").start()
	urgent := s.deployment("urgent", 4, "cpu=1").priority("high").apply()
	s.eventually(batch.runs(0))

	both[0].taint()
	s.eventually(urgent.runs(4))
}
