package controller

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth/berth/fleet"
)

// outdatedStatuses has the bookings whose status the engine has seen change, as when their node is cordoned. The engine
// follows the nodes at a limited rate already, so the status writer need not look at thousands of bookings for each change.
type outdatedStatuses struct {
	mu      sync.Mutex
	objects sets.Set[types.NamespacedName]
}

func (s *outdatedStatuses) add(id fleet.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.objects == nil {
		s.objects = sets.New[types.NamespacedName]()
	}
	s.objects.Insert(keyOf(id))
}

// take returns the objects that have been added since the last call.
func (s *outdatedStatuses) take() sets.Set[types.NamespacedName] {
	s.mu.Lock()
	defer s.mu.Unlock()
	objects := s.objects
	s.objects = nil
	return objects
}
