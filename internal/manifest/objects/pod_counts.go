package objects

import "fmt"

// podCount is how many pods a controller makes of one copy of a template.
type podCount struct {
	atOnce int32
	// ends says that a pod which succeeds is not replaced once there are enough such pods. That
	// is completions of them or, if completions is nil, the first.
	ends        bool
	completions *int32
	// succeeded is the number of those that the object's status reports.
	succeeded int32
	// suspended says that this template alone has been switched off.
	suspended bool
}

// wanted returns how many pods should exist now, if the files show that some have succeeded.
func (c podCount) wanted(succeeded int32) int32 {
	succeeded = max(succeeded, c.succeeded)
	switch {
	case c.ends && c.completions != nil:
		return max(0, min(c.atOnce, *c.completions-succeeded))
	case c.ends && succeeded > 0:
		return 0
	}
	return c.atOnce
}

func onePod(*field) podCount { return podCount{atOnce: 1} }

func replicas(path string) func(*field) podCount {
	return func(f *field) podCount { return podCount{atOnce: f.at(path).count(1)} }
}

func replicasThatEnd(path string) func(*field) podCount {
	return func(f *field) podCount {
		n := f.at(path).count(1)
		return podCount{atOnce: n, ends: true, completions: &n}
	}
}

// allButLeader counts the workers of a group whose size includes its leader.
func allButLeader(path string) func(*field) podCount {
	return func(f *field) podCount {
		size := f.at(path).count(1)
		if size == 0 {
			f.at(path).fail("must be at least 1, since it counts the leader")
		}
		return podCount{atOnce: max(0, size-1)}
	}
}

// jobPods reads a Job's spec, and the number of its pods that have succeeded.
func jobPods(spec, succeeded string) func(*field) podCount {
	return func(f *field) podCount {
		count := podCount{atOnce: f.at(spec + ".parallelism").count(1), ends: true, succeeded: valueOf[int32](f.at(succeeded))}
		if completions := f.at(spec + ".completions"); completions.exists() {
			count.completions = new(valueOf[int32](completions))
			if *count.completions < 0 {
				completions.fail(fmt.Sprintf("%d is negative", *count.completions))
			}
		}
		return count
	}
}
