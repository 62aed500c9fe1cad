package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"unique"
)

// maxSizes bounds the sizes of one device that a score looks at. Those that ask for the most devices in all are kept.
const maxSizes = 48

// usualCounts are the numbers of devices that pods ask for on the usual machines. The mix always has one pod
// of each, so that an empty fleet keeps whole nodes free before the first large pod has been seen.
var usualCounts = []int64{1, 2, 4, 8}

var cpuKey, memoryKey = unique.Make(CPU), unique.Make("memory")

// isDevice reports whether a resource is an extended one, such as nvidia.com/gpu.
func isDevice(resource string) bool {
	return strings.Contains(resource, "/") && !strings.HasPrefix(resource, "kubernetes.io/")
}

// HasDevices reports whether there is some of an extended resource, such as nvidia.com/gpu.
func (r Resources) HasDevices() bool {
	return slices.ContainsFunc(r.amounts, func(a amount) bool { return a.value > 0 && isDevice(a.name()) })
}

// podSize is what a pod asks of one kind of device, and the CPU and memory that it needs beside it.
type podSize struct {
	device               string
	devices, cpu, memory int64
}

// mixCounts counts the pods of each size that run, are reserved or wait, and the devices of each kind that
// the targets have. In a draft it holds the changes to those counts.
type mixCounts struct {
	pods     map[podSize]int64
	capacity map[string]int64
}

func (m *mixCounts) addPods(requests Resources, pods int64) {
	for _, a := range requests.amounts {
		if a.value > 0 && isDevice(a.name()) {
			addCount(&m.pods, podSize{a.name(), a.value, requests.get(cpuKey), requests.get(memoryKey)}, pods)
		}
	}
}

// addReport counts a report with the sign 1, and takes it back with -1.
func (m *mixCounts) addReport(s *reportState, sign int64) {
	for _, a := range s.allocatable.amounts {
		if isDevice(a.name()) {
			addCount(&m.capacity, a.name(), sign*a.value)
		}
	}
	if !s.runningSum.HasDevices() {
		return
	}
	for _, r := range s.running {
		m.addPods(r.Requests, sign*int64(r.Replicas))
	}
}

// addReservation leaves out what has landed, since a report counts that.
func (m *mixCounts) addReservation(r *Reservation, sign int64) {
	var replicas int64
	for _, a := range r.Assignments {
		if !a.Landed {
			replicas += int64(a.Replicas)
		}
	}
	for _, c := range r.Workload.Components {
		m.addPods(c.Requests, sign*replicas*int64(c.Replicas))
	}
}

// addCount keeps no count of 0, so a change that is taken back leaves the map empty.
func addCount[Key comparable](counts *map[Key]int64, key Key, n int64) {
	if *counts == nil {
		*counts = map[Key]int64{}
	}
	(*counts)[key] += n
	if (*counts)[key] == 0 {
		delete(*counts, key)
	}
}

// CountWaiting adds pods that wait to the mix of sizes that [Ask.Fragmentation] goes by, or with the sign -1 takes them out again.
func (d *Draft) CountWaiting(waiting []Share, sign int64) {
	for _, share := range waiting {
		d.mixChange.addPods(share.Cost, sign*share.Replicas)
	}
}

// sizeMix is a snapshot's mix of pod sizes. It is immutable, and shared until a count changes.
type sizeMix struct {
	mixCounts
	// byDevice is worked out on first use, and is sorted by device.
	byDevice func() []deviceMix
}

func newSizeMix(counts mixCounts) *sizeMix {
	return &sizeMix{counts, sync.OnceValue(counts.deviceMixes)}
}

func (m *sizeMix) with(change mixCounts) *sizeMix {
	if len(change.pods)+len(change.capacity) == 0 {
		return m
	}
	next := mixCounts{maps.Clone(m.pods), maps.Clone(m.capacity)}
	for size, pods := range change.pods {
		addCount(&next.pods, size, pods)
	}
	for device, count := range change.capacity {
		addCount(&next.capacity, device, count)
	}
	return newSizeMix(next)
}

// deviceMix is the sizes of the pods that ask for one kind of device.
type deviceMix struct {
	key      unique.Handle[string]
	capacity float64
	groups   []sizeGroup
	// weight turns a sum of devices × pods into a share of the fleet's devices, times how scarce they are.
	weight float64
}

// sizeGroup is the sizes that ask for the same number of devices.
type sizeGroup struct {
	sizes []countedSize
	pods  int64
	// largest has the most of each resource that any of them needs.
	largest nodeRoom
}

func (g *sizeGroup) add(size countedSize) {
	g.sizes = append(g.sizes, size)
	g.pods += size.pods
	g.largest = nodeRoom{size.devices, max(g.largest.cpu, size.cpu), max(g.largest.memory, size.memory)}
}

// nodeRoom is the three amounts that decide whether a pod can use a node's devices.
type nodeRoom struct{ devices, cpu, memory int64 }

func (r nodeRoom) covers(need nodeRoom) bool {
	return r.devices >= need.devices && r.cpu >= need.cpu && r.memory >= need.memory
}

type countedSize struct {
	nodeRoom
	pods int64
}

// asked returns the devices that all the pods of the size ask for.
func (s countedSize) asked() int64 { return multiply(s.devices, s.pods) }

func (m *mixCounts) deviceMixes() []deviceMix {
	sizes := map[string][]countedSize{}
	for size, pods := range m.pods {
		if pods > 0 {
			sizes[size.device] = append(sizes[size.device], countedSize{nodeRoom{size.devices, size.cpu, size.memory}, pods})
		}
	}
	var mixes []deviceMix
	for _, device := range slices.Sorted(maps.Keys(m.capacity)) {
		if capacity := m.capacity[device]; capacity > 0 {
			mixes = append(mixes, newDeviceMix(device, capacity, sizes[device]))
		}
	}
	return mixes
}

func newDeviceMix(device string, capacity int64, sizes []countedSize) deviceMix {
	slices.SortFunc(sizes, func(a, b countedSize) int {
		return cmp.Or(cmp.Compare(b.asked(), a.asked()), cmp.Compare(b.devices, a.devices), cmp.Compare(b.cpu, a.cpu), cmp.Compare(b.memory, a.memory))
	})
	sizes = sizes[:min(len(sizes), maxSizes)]
	for _, count := range usualCounts {
		sizes = append(sizes, countedSize{nodeRoom{devices: count}, 1})
	}
	mix := deviceMix{key: unique.Make(device), capacity: float64(capacity)}
	var pods, asked float64
	for _, size := range sizes {
		pods += float64(size.pods)
		asked += float64(size.asked())
		i := slices.IndexFunc(mix.groups, func(g sizeGroup) bool { return g.largest.devices == size.devices })
		if i < 0 {
			i, mix.groups = len(mix.groups), append(mix.groups, sizeGroup{})
		}
		mix.groups[i].add(size)
	}
	// Nodes also list extended resources by the thousand that hardly any pod asks for. Those must not outweigh the GPUs.
	scarcity := min(1, asked/mix.capacity)
	mix.weight = scarcity / mix.capacity / pods
	return mix
}
