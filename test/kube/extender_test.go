package kube_test

import (
	"testing"

	"github.com/berth/berth/test/internal/harness"
)

// TestExtender calls the verbs itself, so that it decides what happens when.
func TestExtender(t *testing.T) {
	harness.Long(t)
	runScenarios(t,
		filterAnswersInTheShapeAsked,
		pendingPodIsExplained,
		podsThatFitAreToldWhatTheyWaitFor,
		podsCostWhatTheSchedulerCounts,
		hugeNodeIsUsable,
		stoppingPodIsChargedUntilItEnds,
		brokenWatchIsAnErrorUntilTheRelist,
		claimantIsNominatedToItsSlot,
		claimantsAreNominatedToDifferentSlots,

		failedBindLeavesNoHold,
		throttledBindKeepsItsHoldAndLands,
		bindThrottledUntilTheDeadlineEndsItsHold,
		throttledBindEndsWhenTheSchedulerHangsUp,
		bindDoesNotOvertakeTheQueue,
		bindWithLostAnswerStaysCharged,
		timedOutBindIsFenced,
		overdueHoldStaysWhileItsBindCanLand,
		bindsToOneNodeDoNotWaitForEachOther,
		bindWorksAheadOfTheWatch,
		recreatedPodOwesNothingToItsNamesake,
		slotOfAFailedClaimantGoesToTheNext,
		podAndReservationMayShareAName,
		holdOutlivesItsReplica,
		laggingReplicaGivesNoRoomAway,
	)
}
