package kube

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth/berth/fleet"
)

// A pod declares its protections with these labels or annotations.
const (
	preemptibleKey = "berth.dev/preemptible"
	minRuntimeKey  = "berth.dev/min-runtime"
	gangKey        = "berth.dev/gang"
	minReplicasKey = "berth.dev/min-replicas"
)

func protectionOf(p *corev1.Pod) fleet.Protection {
	protection := DeclaredProtection(p.Labels, p.Annotations)
	if _, mirror := p.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
		protection.NeverEvict, protection.Static = true, true
	}
	protection.Pinned = controllerOf(p).Kind == "DaemonSet"
	if protection.Gang == "" {
		protection.MinReplicas = nil // a pod alone cannot shrink
	} else {
		protection.Gang += lwsGroupOf(p)
	}
	return protection
}

// DeclaredProtection reads what an object declares. A value that cannot be read opts
// it out, and where a label and an annotation differ, the more protective counts.
func DeclaredProtection(labels, annotations map[string]string) fleet.Protection {
	protection := fleet.Protection{Gang: cmp.Or(labels[gangKey], annotations[gangKey])}
	for _, declared := range []map[string]string{labels, annotations} {
		if text, found := declared[preemptibleKey]; found && text != "true" {
			protection.NeverEvict = true
		}
		if text, found := declared[minRuntimeKey]; found {
			seconds, ok := parseSeconds(text)
			protection.NeverEvict = protection.NeverEvict || !ok
			protection.MinRuntimeSeconds = max(protection.MinRuntimeSeconds, seconds)
		}
		if text, found := declared[minReplicasKey]; found {
			switch n, ok := parseCount(text); {
			case !ok:
				protection.NeverEvict = true
			case protection.MinReplicas == nil || n > *protection.MinReplicas:
				protection.MinReplicas = &n
			}
		}
	}
	return protection
}

func parseCount(text string) (n int32, ok bool) {
	parsed, err := strconv.ParseInt(text, 10, 32)
	if err != nil || parsed < 0 {
		return 0, false
	}
	return int32(parsed), true
}

// parseSeconds reads a number of seconds, or a duration such as "1h30m".
func parseSeconds(text string) (seconds int32, ok bool) {
	if seconds, ok := parseCount(text); ok {
		return seconds, true
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, false
	}
	return wholeSeconds(d), true
}

func wholeSeconds(d time.Duration) int32 {
	return int32(max(0, min(math.Ceil(d.Seconds()), math.MaxInt32)))
}

// optOutOf says which key has opted a pod out, since one that cannot be read does so too.
func optOutOf(p *corev1.Pod) string {
	for _, declared := range []map[string]string{p.Labels, p.Annotations} {
		for _, key := range []string{preemptibleKey, minRuntimeKey, minReplicasKey} {
			text, found := declared[key]
			switch {
			case !found || !DeclaredProtection(map[string]string{key: text}, nil).NeverEvict:
			case key == preemptibleKey && text == "false":
				return preemptibleKey + ` is "false"`
			default:
				return fmt.Sprintf("%s is %.63q, which cannot be read", key, text)
			}
		}
	}
	return ""
}
