package fleet

// headroomNode names the node that stands in for headroom. It sorts after every real
// node, so that first-fit comes to it last.
const headroomNode = "\U0010FFFF"

// addHeadroom adds what an autoscaler can bring to the free room and, where nodes are known, as one
// more node. Usage beyond the real capacity, such as pods that wait for the autoscaler, has spent that
// much of it.
func (s *reportState) addHeadroom() {
	unscaled := *s
	unscaled.setFlags()
	left := s.report.Headroom.Sub(s.overCapacity)
	s.withoutHeadroom, s.free, s.overCapacity = &unscaled, s.free.Add(left).capped(), s.overCapacity.Sub(s.report.Headroom)
	if len(s.nodes) > 0 {
		capacity := s.report.Headroom.asCapacity()
		s.nodes = append(s.nodes[:len(s.nodes):len(s.nodes)], node{Node: &Node{Name: headroomNode}, capacity: capacity, free: left.withDefaults(capacity)})
	}
}
