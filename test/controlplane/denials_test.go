package controlplane_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/berth/berth/test/internal/karmada"
)

// roomIsPassedOn is how soon berth promises others the room of a write that cannot land.
const roomIsPassedOn = 20 * time.Second

func quotaKeepsNoRoomFromOthers(s *scenario) {
	s.cluster(nodes(3, "cpu=4")...)
	s.limit("cpu=4")
	greedy := s.deployment("greedy", 12, "cpu=1").apply()
	s.eventually(greedy.refused)
	s.throughout(aWhile/2, greedy.holdsNothing)

	neighbour := s.deployment("neighbour", 4, "cpu=1").in(s.newNamespace()).apply()
	s.within(roomIsPassedOn, neighbour.placed(4))
	s.eventually(neighbour.runs(4), greedy.placed(0), greedy.holdsNothing)
}

func nobodyIsEvictedBeyondAQuota(s *scenario) {
	s.cluster(nodes(3, "cpu=4")...)
	s.limit("cpu=4")
	batch := s.deployment("batch", 12, "cpu=1").in(s.newNamespace()).priority("low").start()
	undisturbed := batch.undisturbed()
	greedy := s.deployment("greedy", 12, "cpu=1").priority("high").apply()
	s.eventually(greedy.refused)
	s.throughout(aWhile, undisturbed, greedy.holdsNothing)

	s.limit("cpu=12")
	s.eventually(greedy.runs(12))
}

// denyPlacements serves a webhook that denies a workload's placements whenever denying returns true.
func (w *workload) denyPlacements(denying func() bool) {
	w.s.fleet.ServeWebhook(w.s, w.Namespace+".example.com", func(_, b *karmada.Binding) error {
		if b.Namespace == w.Namespace && b.Name == w.bindingName() && len(b.Spec.Clusters) > 0 && denying() {
			return errors.New("the change has not been approved")
		}
		return nil
	})
}

func deniedBindingKeepsNoRoomFromOthers(s *scenario) {
	s.cluster(nodes(1, "cpu=4")...)
	unapproved := s.deployment("unapproved", 4, "cpu=1")
	unapproved.denyPlacements(func() bool { return true })
	s.eventually(unapproved.apply().refused)

	neighbour := s.deployment("neighbour", 4, "cpu=1").apply()
	s.within(roomIsPassedOn, neighbour.placed(4))
}

func nobodyIsEvictedForADeniedBinding(s *scenario) {
	s.cluster(nodes(1, "cpu=4")...)
	undisturbed := s.deployment("batch", 4, "cpu=1").priority("low").start().undisturbed()
	unapproved := s.deployment("unapproved", 4, "cpu=1").priority("high")
	unapproved.denyPlacements(func() bool { return true })
	s.eventually(unapproved.apply().refused)
	s.throughout(aWhile, undisturbed)
}

func failedPreemptorEvictsNoSecondSet(s *scenario) {
	c := s.cluster(nodes(1, "cpu=8")...)
	first := s.deployment("first", 4, "cpu=1").priority("low").slowToStop().start()
	second := s.deployment("second", 4, "cpu=1").priority("mid").start()
	undisturbed := second.undisturbed()
	var withdrawn atomic.Bool
	urgent := s.deployment("urgent", 4, "cpu=1").priority("high")
	urgent.denyPlacements(withdrawn.Load)
	urgent.apply()
	s.eventually(first.runs(0))

	withdrawn.Store(true)
	first.letPodsStop(c)
	s.within(roomIsPassedOn+aWhile, first.placed(4))
	s.throughout(2*aWhile, undisturbed, first.placed(4), urgent.placed(0), func() error {
		if count := first.evictions(); count > 1 {
			return fmt.Errorf("%s was evicted %d times", first.Name, count)
		}
		return nil
	})
}

func nominationEndsWithThePolicy(s *scenario) {
	c := s.cluster(nodes(1, "cpu=4")...)
	batch := s.deployment("batch", 4, "cpu=1").priority("low").slowToStop().start()
	urgent := s.deployment("urgent", 4, "cpu=1").priority("high").apply()
	s.eventually(batch.runs(0))

	urgent.deletePolicy()
	s.within(roomIsPassedOn, urgent.holdsNothing)
	batch.letPodsStop(c)
	s.eventually(batch.runs(4), urgent.placed(0))
}

func workloadWithoutAPolicyIsNoVictim(s *scenario) {
	s.cluster(nodes(1, "cpu=8")...)
	orphan := s.deployment("orphan", 4, "cpu=1").priority("low").start()
	other := s.deployment("other", 4, "cpu=1").priority("mid").start()
	orphan.deletePolicy()
	undisturbed := orphan.undisturbed()

	s.deployment("urgent", 4, "cpu=1").priority("high").start()
	must(s, errors.Join(undisturbed(), other.placed(0)()))
}

func nobodyIsEvictedForAnotherScheduler(s *scenario) {
	s.cluster(nodes(1, "cpu=4")...)
	undisturbed := s.deployment("batch", 4, "cpu=1").priority("low").start().undisturbed()
	foreign := s.deployment("foreign", 4, "cpu=1").priority("high")
	foreign.policy.Spec.SchedulerName = "another-scheduler"
	s.eventually(foreign.apply().placed(0))
	s.throughout(aWhile, undisturbed, foreign.is("left alone", func(b *karmada.Binding) bool { return b.Scheduled().Status == "" }))
}
