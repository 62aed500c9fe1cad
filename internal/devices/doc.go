// Package devices counts the whole devices that Dynamic Resource Allocation (DRA) provides, as
// ordinary resources of a node. It has no I/O and no clock.
//
// kube-scheduler allocates devices, and never gives one out twice. berth counts them only so that
// they can be reserved. So every doubt is settled in the pod's favour: a pod is charged no more than
// it is sure to take, and a node whose devices of a class cannot all be counted does not count that class.
//
// A device has a resource name for each class that selects it, and another if that class has an
// extended resource name. Say that the class gpu, named nvidia.com/gpu, selects a node's four
// devices, and that the class big selects two of them. The node then has:
//
//	deviceclass.resource.kubernetes.io/gpu  4
//	nvidia.com/gpu                          4
//	deviceclass.resource.kubernetes.io/big  2
//
// A running pod takes one of every name of each device that it was allocated. A request takes the
// names that it is sure to use up, whichever device it gets: one for big takes all three, and one
// for gpu takes the first two. See [Names.Counted].
package devices
