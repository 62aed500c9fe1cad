package controlplane_test

// scenarios lists the slowest first, so that the members finish together.
func scenarios() []func(*scenario) {
	return []func(*scenario){
		dividedJobGoesWholeOrStays,
		failoverMovesTheCharge,
		nomineeLeavesATaintedCluster,
		failedPreemptorEvictsNoSecondSet,
		deploymentsClaimAReservationAcrossClusters,
		deniedBindingKeepsNoRoomFromOthers,
		nobodyIsEvictedBeyondAQuota,
		nobodyIsEvictedForADeniedBinding,
		nobodyIsEvictedForAnotherScheduler,
		nobodyIsEvictedForRoomThatModelsHide,
		preemptorRunsInRoomThatModelsRoundDown,
		preemptorEvictsEnoughForScatteredRoom,
		nominationEndsWithThePolicy,
		preemptorRunsAndVictimReturns,
		podsUnderGracefulEvictionAreNotWaitedFor,
		workloadThatPreservesItsPodsIsNoVictim,
		workloadWithoutAPolicyIsNoVictim,
		succeededPodsOfAJobAreFree,
		suspendedJobStaysHeld,
		statusThatChangesBeforeAnyPodEndsNoHold,
		failedApplyStaysHeld,
		kindThatIsHealthyWithoutPodsStaysHeld,
		manualOfPreemptionWorks,
		minReplicasOnTheWorkloadIsObeyed,
		parkOnTheWorkloadOrItsPolicyIsObeyed,
		labelOnTheBindingWins,
		burstFillsTheCluster,
		rolloutIsChargedUntilOldPodsAreGone,
		quotaKeepsNoRoomFromOthers,
		modelsDenyNothingThatFits,
	}
}
