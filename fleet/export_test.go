package fleet

// PlainRoom is [Ask.Room] without its shortcuts.
func (a *Ask) PlainRoom(t *Target) Room {
	plain, cold := *a, *t
	plain.stranger, cold.tainted = false, true
	for i := range cold.names {
		cold.names[i] = ^uint64(0)
	}
	return plain.Room(&cold)
}

// NamesInSums returns how many resource names the target's sums list, each sum counted.
func (t *Target) NamesInSums() int {
	names := len(t.outstanding.amounts) + len(t.site.sum.amounts)
	for i := range t.quotaCharge {
		names += len(t.quotaCharge[i].amounts) + len(t.site.quotaSums[i].amounts)
	}
	return names
}
