package openapi

import "github.com/berth/berth/fleet"

// Runtime is what a workload declares about its end.
type Runtime struct {
	// MaxRuntimeSeconds is how long it runs at most, or 0 if it does not say.
	MaxRuntimeSeconds int32 `json:"maxRuntimeSeconds,omitzero" validate:"min=0"`
	// TerminationGracePeriodSeconds is how long it may take to stop, after that or after an eviction.
	TerminationGracePeriodSeconds int32 `json:"terminationGracePeriodSeconds,omitzero" validate:"min=0"`
}

func (r Runtime) runtime() fleet.Runtime {
	return fleet.Runtime{MaxRuntimeSeconds: r.MaxRuntimeSeconds, GraceSeconds: r.TerminationGracePeriodSeconds}
}

func runtimeOf(r fleet.Runtime) Runtime {
	return Runtime{MaxRuntimeSeconds: r.MaxRuntimeSeconds, TerminationGracePeriodSeconds: r.GraceSeconds}
}
