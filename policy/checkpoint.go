package policy

import (
	"github.com/berth/berth/fleet"
)

// Checkpoint returns an error once nobody wants the cycle's answer any more. Work
// that can take longer than a few milliseconds calls it as it goes, and returns that
// error. It may pause the cycle, so that other searches get their turn on the CPU.
//
// The first error ends the cycle: every later call returns it again, and so do the
// [Profile]'s Filter, Score, Place, PlaceFiltered and PostFilter, even if a plugin
// dropped it. Like the rest of a cycle, it is not safe for concurrent use.
func (c *Cycle) Checkpoint() error {
	if c.stopErr == nil && c.checkpoint != nil {
		c.stopErr = c.checkpoint()
	}
	return c.stopErr
}

// checkpointInterval is how many cheap steps, such as filtering one target, lie between
// two checkpoints. A checkpoint costs about as much as one such step.
const checkpointInterval = 64

// checkpointAt is Checkpoint for a loop of cheap steps, which are counted from 0.
func (c *Cycle) checkpointAt(step int) error {
	if step%checkpointInterval != checkpointInterval-1 {
		return nil
	}
	return c.Checkpoint()
}

// checkpointOn is Checkpoint for a step that may read every node of a target.
func (c *Cycle) checkpointOn(t *fleet.Target) error {
	if !t.SpansNodes() {
		return nil
	}
	return c.Checkpoint()
}
