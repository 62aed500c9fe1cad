package controlplane_test

// scenarios lists the slowest first, so that the members finish together.
func scenarios() []func(*scenario) {
	return []func(*scenario){
		failoverMovesTheCharge,
		preemptorRunsAndVictimReturns,
		preemptorRunsInRoomThatModelsRoundDown,
		preemptorEvictsEnoughForScatteredRoom,
		burstFillsTheCluster,
		rolloutIsChargedUntilOldPodsAreGone,
	}
}
