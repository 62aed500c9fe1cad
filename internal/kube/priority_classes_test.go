package kube

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheDefaultClassIsTheLowestAndThenTheFirstByName(t *testing.T) {
	classes := PriorityClasses{"lowest": {ObjectMeta: metav1.ObjectMeta{Name: "lowest"}}}
	if got := classes.Default(); got != nil {
		t.Errorf("the default is %s, although no class is a global default", got.Name)
	}
	for name, value := range map[string]int32{"a": 2, "b": 1, "c": 1} {
		class := *classes["lowest"]
		class.Name, class.Value, class.GlobalDefault = name, value, true
		classes[name] = &class
	}
	if got := classes.Default().Name; got != "b" {
		t.Errorf("the default is %s, want b", got)
	}
}
