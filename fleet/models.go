package fleet

// maxModelNodes bounds what a report's counts can make berth allocate.
const maxModelNodes = 20_000

// addModels adds a stand-in node for each node that the resource models count. Stand-ins limit only
// the resources that their model lists, and accept any node rules. None has more free than the whole
// target.
func (s *reportState) addModels() {
	for _, model := range s.report.Models {
		n := node{Node: &Node{}, capacity: s.allocatable.asCapacity(), free: model.Free.withDefaults(s.free).Min(s.free)}
		for range min(int(model.Nodes), maxModelNodes-len(s.nodes)) {
			s.nodes, s.modelled = append(s.nodes, n), true
		}
	}
}

// withoutModels returns the state by totals alone, since resource models cannot say where evicted pods free room.
func (s *reportState) withoutModels() *reportState {
	if !s.modelled {
		return s
	}
	report := *s.report
	report.Models = nil
	return newReportState(&report)
}
