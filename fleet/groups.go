package fleet

import "slices"

// Groups tie a workload to others of its namespace.
type Groups struct {
	// Affinity keeps it on the targets that all its peers are on.
	Affinity string `json:"affinityGroup,omitempty"`
	// AntiAffinity keeps it off the targets that any peer is on.
	AntiAffinity string `json:"antiAffinityGroup,omitempty"`
}

// Peers returns, for each other workload of a namespace whose groups match, the
// targets where it runs, is reserved or is nominated.
func (s *Snapshot) Peers(of ID, match func(Groups) bool) map[ID][]string {
	peers := map[ID][]string{}
	note := func(id ID, target string) {
		id.UID = ""
		if !id.Matches(of) && !slices.Contains(peers[id], target) {
			peers[id] = append(peers[id], target)
		}
	}
	s.grouped.Ascend(keyOf(ID{Namespace: of.Namespace}, Nominated), func(r *Reservation) bool {
		if r.Workload.Namespace != of.Namespace {
			return false
		}
		if match(r.Workload.Groups) {
			for _, a := range r.Assignments {
				note(r.Workload.ID, a.Target)
			}
		}
		return true
	})
	for _, t := range s.targets {
		for _, r := range t.state.grouped {
			if r.Namespace == of.Namespace && match(r.Groups) {
				note(r.ID, t.name)
			}
		}
	}
	return peers
}
