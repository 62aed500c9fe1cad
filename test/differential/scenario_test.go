package differential_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/berth/berth/test/internal/harness"
)

// scenario is a cluster's starting state, and the pods that are tried on it one at a time.
type scenario struct {
	// name is the namespace, the prefix of the nodes' names, and the value of their scenarioLabel.
	name        string
	nodes       []*node
	budgets     []budget
	reservation *reservation
	running     []*pod
	pending     []*pod
}

type node struct {
	name, zone string
	// allocatable has amounts such as "cpu=4".
	allocatable       []string
	tainted, cordoned bool
}

// budget is a PodDisruptionBudget for the pods of some apps.
type budget struct {
	name         string
	apps         []string
	minAvailable int
	// policy is empty for the default.
	policy policyv1.UnhealthyPodEvictionPolicyType
}

// reservation is an advance reservation of one slot.
type reservation struct {
	node     *node
	request  string
	priority int32
}

const reservationName = "kept"

type health string

const (
	ready     health = "ready"
	unready   health = "unready"
	starting  health = "Pending"
	succeeded health = "Succeeded"
)

// pod is a running or a pending pod. The fields that are set are those that its String shows.
type pod struct {
	name, app string
	class     priorityClass
	requests  []string

	// initRequest, sidecarRequest and podRequest are one amount each; the last is at the pod's level.
	initRequest, sidecarRequest, podRequest string
	overhead                                bool
	hostPort                                int32
	tolerant                                bool
	// zone is a required node affinity.
	zone                           string
	affinity, antiAffinity, spread *peers
	claims                         bool

	// The rest are for running pods.
	node       *node
	health     health
	age        time.Duration
	daemon     bool
	optedOut   bool
	minRuntime time.Duration
	gang       string
}

// peers are the pods of an app within a topology domain.
type peers struct{ app, topologyKey string }

type priorityClass struct {
	name     string
	priority int32
	never    bool
}

var (
	scavenger       = priorityClass{name: "scavenger", priority: -10}
	unclassed       = priorityClass{}
	low             = priorityClass{name: "low", priority: 10}
	medium          = priorityClass{name: "medium", priority: 100}
	high            = priorityClass{name: "high", priority: 1000}
	polite          = priorityClass{name: "polite", priority: 1000, never: true}
	clusterCritical = priorityClass{name: "system-cluster-critical", priority: 2_000_000_000}
	nodeCritical    = priorityClass{name: "system-node-critical", priority: 2_000_001_000}
)

// cost returns what the pod takes on a node, by Kubernetes' own sum, with its pod slot.
func (p *pod) cost() corev1.ResourceList {
	if p.health == succeeded {
		return nil
	}
	cost := resourcehelper.PodRequests(&corev1.Pod{Spec: p.resourceSpec()}, resourcehelper.PodResourcesOptions{})
	add(cost, harness.Resources("pods=1"))
	return cost
}

func add(total, amounts corev1.ResourceList) {
	for name, amount := range amounts {
		sum := total[name]
		sum.Add(amount)
		total[name] = sum
	}
}

// usedOn returns what the running pods take on a node, without some of them.
func (s *scenario) usedOn(n *node, without ...*pod) corev1.ResourceList {
	used := corev1.ResourceList{}
	for _, p := range s.running {
		if p.node == n && !slices.Contains(without, p) {
			add(used, p.cost())
		}
	}
	return used
}

// hasRoom looks only at the resources that are asked for, as the scheduler does.
func (n *node) hasRoom(used, asked corev1.ResourceList) bool {
	allocatable := harness.Resources(n.allocatable...)
	for name, amount := range asked {
		amount.Add(used[name])
		if amount.Cmp(allocatable[name]) > 0 {
			return false
		}
	}
	return true
}

func (s *scenario) String() string {
	var lines []string
	for _, n := range s.nodes {
		lines = append(lines, "node "+n.String())
		for _, p := range s.running {
			if p.node == n {
				lines = append(lines, "    "+p.String())
			}
		}
	}
	for _, b := range s.budgets {
		lines = append(lines, fmt.Sprintf("budget %s: apps %v, minAvailable %d, unhealthyPodEvictionPolicy %q", b.name, b.apps, b.minAvailable, b.policy))
	}
	if r := s.reservation; r != nil {
		lines = append(lines, fmt.Sprintf("advance reservation %s: %s on %s, priority %d", reservationName, r.request, r.node.name, r.priority))
	}
	return strings.Join(lines, "\n")
}

// traits collects the parts of a description.
type traits []string

func (t *traits) add(applies bool, format string, args ...any) {
	if applies {
		*t = append(*t, fmt.Sprintf(format, args...))
	}
}

func (n *node) String() string {
	t := traits{"zone " + n.zone, strings.Join(n.allocatable, " ")}
	t.add(n.tainted, "tainted")
	t.add(n.cordoned, "cordoned")
	return n.name + ": " + strings.Join(t, ", ")
}

func (p *pod) String() string {
	t := traits{fmt.Sprintf("priority %d, app %s, requests %v", p.class.priority, p.app, p.requests)}
	t.add(p.class.never, "preemptionPolicy Never")
	t.add(p.initRequest != "", "init container %s", p.initRequest)
	t.add(p.sidecarRequest != "", "sidecar %s", p.sidecarRequest)
	t.add(p.podRequest != "", "pod-level %s", p.podRequest)
	t.add(p.overhead, "overhead %s", overhead)
	t.add(p.hostPort != 0, "host port %d", p.hostPort)
	t.add(p.tolerant, "tolerates all")
	t.add(p.zone != "", "needs zone %s", p.zone)
	t.add(p.affinity != nil, "affinity to %v", p.affinity)
	t.add(p.antiAffinity != nil, "anti-affinity to %v", p.antiAffinity)
	t.add(p.spread != nil, "spread with %v", p.spread)
	t.add(p.claims, "claims the reservation")
	t.add(p.node != nil, "%s, %.0fh old", p.health, p.age.Hours())
	t.add(p.daemon, "of a DaemonSet")
	t.add(p.optedOut, "not preemptible")
	t.add(p.minRuntime > 0, "min-runtime %v", p.minRuntime)
	t.add(p.gang != "", "gang %s", p.gang)
	return p.name + ": " + strings.Join(t, ", ")
}

func (p *peers) String() string { return "app " + p.app + " by " + p.topologyKey }
