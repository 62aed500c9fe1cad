package engine

import (
	"strings"
	"testing"
)

func TestIgnoredResourcesAreNamesAndGroups(t *testing.T) {
	var ignored IgnoredResources
	if err := ignored.Set("a.io/dongle, example.com/*"); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{
		"a.io/dongle": true, "a.io/dongles": false, "example.com/x": true, "sub.example.com/x": false, "example.community/x": false, "cpu": false,
	} {
		if ignored.Has(name) != want {
			t.Errorf("Has(%q) = %t", name, !want)
		}
	}
	for _, bad := range []string{"*", "/*", "*.com/*", "a.io/gpu*", "a.io/", "a.io/x/*", "a b", "example.com", "pods", ""} {
		if err := ignored.Set("a.io/x," + bad); err == nil || !strings.Contains(err.Error(), bad) {
			t.Errorf("Set(%q) = %v", bad, err)
		}
	}
}
