package fleet

// Fragmentation measures how many free devices a workload would make unusable. The measure is that of
// "Beware of Fragmentation" (Weng and others, USENIX ATC 2023), for whole devices.
//
// A node's free devices are unusable for a pod that does not fit there, whether for lack of devices, CPU or
// memory. The node's waste is the mean of that over the fleet's mix of sizes.
// Say that half the pods ask for 1 GPU and half for 8. An empty node of 8 wastes none. With a pod of 1 on it,
// it wastes 7 × ½. The same pod on a node with 3 free lowers the waste from 3 × ½ to 2 × ½, and so goes there.
//
// Unlike the paper, berth also counts the remainder for a pod that does fit: of 7 free GPUs, pods of 4 cannot use 3.
// Otherwise a pod of 1 would rather break the last whole node of 8 than a block of 4, although that helps no pod of 4.
type Fragmentation struct {
	ask   *Ask
	mixes []deviceMix
	// costs has what one replica takes, for each of the mixes.
	costs          []nodeRoom
	asksForDevices bool
}

// Waste is what replicas do to a target's devices. Its figures serve only to compare targets.
type Waste struct {
	// Added is the rise in unusable devices. It is negative where the replicas use up devices that others could not.
	Added float64
	// Left is the devices that stay free there, of the kinds that the workload asks for. For a workload that asks for
	// none, it is 1 if the target has any free. Such pods then keep off devices, and still spread among like targets.
	Left float64
	// CPULeft is the CPU that stays free beside the devices that the workload asks for.
	CPULeft int64
}

// Fragmentation returns the measure for the workload, or nil if no target has devices.
func (a *Ask) Fragmentation() *Fragmentation {
	f := &Fragmentation{ask: a, mixes: a.snapshot.mix.byDevice()}
	if len(f.mixes) == 0 {
		return nil
	}
	for _, mix := range f.mixes {
		f.costs = append(f.costs, mix.roomIn(a.spec.cost))
	}
	f.asksForDevices = a.spec.cost.HasDevices()
	return f
}

// Of returns the waste of more replicas on a target. Where that has several nodes, it is the waste of one replica on the node that it would be counted on.
func (f *Fragmentation) Of(t *Target, replicas int32) (waste Waste) {
	room := t.realRoom
	if t.multiNode {
		room, replicas = f.nextNodeRoom(t), 1
	}
	for i := range f.mixes {
		mix, cost := &f.mixes[i], f.costs[i]
		if room.get(mix.key) == 0 {
			continue
		}
		before := mix.roomIn(room)
		after := before.less(cost, int64(replicas))
		waste.Added += mix.weight * mix.addedWaste(before, after)
		if cost.devices > 0 {
			waste.Left += float64(after.devices) / mix.capacity
			waste.CPULeft = after.cpu
		} else if !f.asksForDevices {
			waste.Left = 1
		}
	}
	return waste
}

// nextNodeRoom returns the room of the first node that takes a whole replica, or else that of the target.
func (f *Fragmentation) nextNodeRoom(t *Target) Resources {
	spec := f.ask.spec
	if t.state.modelled || len(spec.components) != 1 {
		return t.realRoom
	}
	for i, room := range t.nodeRoom {
		if room.Covers(spec.cost) && spec.components[0].admits(&t.state.nodes[i]) {
			return room
		}
	}
	return t.realRoom
}

func (m *deviceMix) roomIn(r Resources) nodeRoom {
	return nodeRoom{r.get(m.key), r.get(cpuKey), r.get(memoryKey)}
}

func (r nodeRoom) less(cost nodeRoom, replicas int64) nodeRoom {
	return nodeRoom{
		devices: max(0, r.devices-multiply(cost.devices, replicas)),
		cpu:     max(0, r.cpu-multiply(cost.cpu, replicas)),
		memory:  max(0, r.memory-multiply(cost.memory, replicas)),
	}
}

// addedWaste returns by how much the unusable devices rise, summed over the pods of the mix, when a node's room shrinks.
func (m *deviceMix) addedWaste(before, after nodeRoom) (added float64) {
	for i := range m.groups {
		group := &m.groups[i]
		added += group.wasteIn(after) - group.wasteIn(before)
	}
	return added
}

// wasteIn returns the free devices of a node that the group's pods could not use, summed over those pods.
func (g *sizeGroup) wasteIn(room nodeRoom) float64 {
	if room.devices < g.largest.devices {
		return float64(room.devices) * float64(g.pods)
	}
	var unfit int64
	if !room.covers(g.largest) {
		for _, size := range g.sizes {
			if !room.covers(size.nodeRoom) {
				unfit += size.pods
			}
		}
	}
	return float64(room.devices)*float64(unfit) + float64(room.devices%g.largest.devices)*float64(g.pods-unfit)
}
