package app

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth/berth/openapi"
)

var taintEffects = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}

// addTolerations adds the values of --toleration to those that a workload has from its file.
func addTolerations(w *openapi.Workload, texts []string) error {
	for _, text := range texts {
		toleration, err := parseToleration(text)
		if err != nil {
			return err
		}
		w.Tolerations = append(slices.Clip(w.Tolerations), toleration)
		for i := range w.Components {
			// A component with tolerations of its own takes none from its workload.
			if c := &w.Components[i]; c.Tolerations != nil {
				c.Tolerations = append(slices.Clip(c.Tolerations), toleration)
			}
		}
	}
	return nil
}

// parseToleration reads KEY[=VALUE][:EFFECT], which is how kubectl writes a taint. A part that is left out matches any.
func parseToleration(text string) (corev1.Toleration, error) {
	pair, effect, hasEffect := strings.Cut(strings.TrimSpace(text), ":")
	key, value, hasValue := strings.Cut(pair, "=")
	toleration := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Value: value, Effect: corev1.TaintEffect(effect)}
	if hasValue {
		toleration.Operator = corev1.TolerationOpEqual
	}
	switch {
	case len(validation.IsQualifiedName(key)) > 0 || len(validation.IsValidLabelValue(value)) > 0:
		return toleration, fmt.Errorf("%.80q is not KEY[=VALUE][:EFFECT], such as nvidia.com/gpu:NoSchedule", text)
	case hasEffect && !slices.Contains(taintEffects, toleration.Effect):
		return toleration, fmt.Errorf("the effect %.80q is not one of NoSchedule, PreferNoSchedule, NoExecute", effect)
	}
	return toleration, nil
}
