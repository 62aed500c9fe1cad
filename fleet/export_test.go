package fleet

import "fmt"

// PlainRoom is [Ask.Room] without its shortcuts.
func (a *Ask) PlainRoom(t *Target) Room {
	plain, cold := *a, *t
	plain.isNew, cold.tainted = false, true
	for i := range cold.runningNames {
		cold.runningNames[i] = ^uint64(0)
	}
	return plain.Room(&cold)
}

// NamesInSums returns how many resource names the target's sums list, each sum counted.
func (t *Target) NamesInSums() int {
	names := len(t.outstanding.amounts) + len(t.state.runningSum.amounts)
	for i := range t.quotaCharge {
		names += len(t.quotaCharge[i].amounts) + len(t.state.quotaRunningSums[i].amounts)
	}
	return names
}

// NodeRooms describes the room on the nodes after each step of laying the holds in commit
// order. Without shortcuts, every pod is tried on every node from the first.
func (t *Target) NodeRooms(shortcuts bool) (rooms []string) {
	var kinds podKinds
	if shortcuts {
		kinds = podKinds{}
	}
	replay := *t
	replay.layInOrder(nil)
	for _, h := range t.holdsExcept(nil) {
		for _, p := range replay.podsToLay(h) {
			replay.layPods(p, nil, kinds)
			rooms = append(rooms, fmt.Sprint(replay.nodeRoom, replay.unplaced, replay.fitsAlone(p, p.cost, kinds)))
		}
	}
	return rooms
}

// FreedBy describes what victims free. Without the shortcut, the target is derived again without them.
func (t *Target) FreedBy(victims []Victim, shortcut bool) string {
	freed := t.freedIn(t.Without(victims))
	if shortcut {
		freed = t.freedBy(victims, t.holdsByName())
	}
	text := freed.total.nonZero().String()
	for n := range t.state.nodes {
		text += fmt.Sprint("; ", freed.onNode[n].nonZero())
	}
	return text
}
