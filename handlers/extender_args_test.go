package handlers

import (
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
)

func FuzzNodeNamesReadLikeAnyListOfStrings(f *testing.F) {
	for _, seed := range []string{`[]`, `["a", "", "bb"]`, `["\u00e9\n\"", "é"]`, `["a", 1]`, `["\\", null]`, `[ "a" , "]" ]`, `["a",`, `{}`, `"a"`, `["\ud800"]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var quick *nodeNames
		var plain *[]*string
		quickErr, plainErr := json.Unmarshal(data, &quick), json.Unmarshal(data, &plain)
		if valid := plainErr == nil && (plain == nil || !slices.Contains(*plain, nil)); valid != (quickErr == nil) {
			t.Fatalf("%q: got %v, want %v", data, quickErr, plainErr)
		}
		if quickErr == nil && plain != nil && !slices.EqualFunc(quick.names, *plain, func(a string, b *string) bool { return a == *b }) {
			t.Fatalf("%q: got %q", data, quick.names)
		}
	})
}
