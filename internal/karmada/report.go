package karmada

import (
	"cmp"
	"slices"
	"strings"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/kube"
)

// bySummary adds to a cluster's summary the bindings that it includes.
func (w *watchedState) bySummary(cluster string) *fleet.Report {
	report := *w.summaries[cluster]
	usage := w.usageOn(cluster)
	for _, u := range usage {
		u.seenOnNodes = false
		if !u.abandoned.IsZero() {
			report.Used = report.Used.Add(u.abandoned)
		}
		for _, share := range slices.Concat(u.included, u.draining) {
			if share.Replicas > 0 {
				report.Running = append(report.Running, u.entry(share.Replicas, share.Cost))
			}
		}
	}
	// Leaving pods are named so that a preemptor counts on their room, but only as far as the summary can still hold them.
	unnamed := report.Used.Sub(fleet.CostOf(report.Running...))
	for _, u := range usage {
		for _, share := range u.leaving {
			if pods := min(share.Replicas, podsIn(unnamed, share.Cost)); pods > 0 {
				entry := u.entry(pods, share.Cost)
				entry.Terminating, unnamed = true, unnamed.Sub(share.Cost.Times(pods))
				report.Running = append(report.Running, entry)
			}
		}
	}
	return &report
}

// bySummaryOfLostMember describes a cluster by its summary, because its member cannot be watched.
func (w *watchedState) bySummaryOfLostMember(cluster string, m *member) *fleet.Report {
	report := w.bySummary(cluster)
	report.Used = report.Used.Max(m.lastUsed)
	report.Notice = strings.TrimSuffix(unreachableNotice+"; "+report.Notice, "; ")
	return report
}

// byNodes describes a cluster by its member's nodes, and includes the bindings whose pods are all bound.
func (w *watchedState) byNodes(cluster string, m *member) *fleet.Report {
	usage, owners := w.usageOn(cluster), map[kube.Owner]*bindingUsage{}
	for _, u := range usage {
		if other := owners[u.binding.owner()]; other == nil || len(other.wanted)+len(other.draining) == 0 {
			owners[u.binding.owner()] = u
		}
	}
	seen := m.Contents(func(o kube.Owner) bool { return owners[o] != nil })
	m.read, m.newest = seen.Version, seen.Newest

	report := *w.summaries[cluster]
	report.Nodes, report.Quotas, report.Watch = seen.Nodes, seen.Quotas, m.watch
	report.Allocatable, report.Models, report.Used = fleet.Resources{}, nil, seen.Unbound
	for _, n := range seen.Nodes {
		report.Used = report.Used.Add(n.Used)
	}
	for _, u := range usage {
		if owner := u.binding.owner(); owners[owner] == u {
			u.seenOnNodes = owner.Traceable() || len(seen.Pods[owner]) > 0
			u.addPods(&report, seen.Pods[owner])
		}
	}
	m.lastUsed = report.Used
	return &report
}

func (u *bindingUsage) addPods(report *fleet.Report, pods []*fleet.Running) {
	// The newest first: those are the ones that a Deployment removes when it shrinks.
	slices.SortFunc(pods, func(a, b *fleet.Running) int { return cmp.Or(b.StartTime.Compare(a.StartTime), a.Compare(b.ID)) })
	bound := slices.DeleteFunc(slices.Clone(pods), func(pod *fleet.Running) bool { return pod.Node == "" || pod.Terminating })
	if u.allBound(bound) {
		u.include(u.wanted)
	}
	// Pods beyond what is wanted, after an eviction, are as good as gone, although their controller has yet to act.
	excess := min(u.leaving.pods(), int64(len(bound))-u.wanted.pods()-u.draining.pods())
	// A hold pays for the pods that wait for a node, but not for those that replace included ones.
	held := u.wanted.pods() - max(u.included.pods(), int64(len(bound)))
	for _, pod := range pods {
		if pod.Node == "" {
			if pod.Terminating {
				continue
			}
			held--
			if held < 0 {
				report.Used = report.Used.Add(fleet.CostOf(pod))
			}
			continue
		}
		entry := u.entry(1, pod.Requests)
		entry.Node, entry.StartTime, entry.Terminating = pod.Node, pod.StartTime, pod.Terminating || excess > 0
		entry.GraceEndsAt = pod.GraceEndsAt
		if !pod.Terminating {
			excess--
		}
		report.Running = append(report.Running, entry)
	}
}

// allBound goes by the number of pods, since an override may have changed their
// requests. Only after a resize must they also add up.
func (u *bindingUsage) allBound(bound []*fleet.Running) bool {
	resized := len(u.included) > 0 && len(u.included) == len(u.wanted) && !u.included[0].Cost.Covers(u.wanted[0].Cost)
	return int64(len(bound)) >= u.wanted.pods() && (!resized || fleet.CostOf(bound...).Covers(u.wanted.cost()))
}
