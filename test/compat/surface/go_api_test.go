package surface_test

import (
	"go/types"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"

	"github.com/berth/berth/test/internal/harness"
)

func TestGoAPIKeepsTheRelease(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	released := loadPublicPackages(t, harness.ReleaseSource(t))
	wantBreaks(t, goBreaks(released, loadPublicPackages(t, harness.RepoPath(t, "."))), "")
}

func TestGoBreaksAreFound(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	const source = `package api
import "example.com/m/internal/engine"
type Config struct {
	Engine *engine.Engine
	Limit int
}
type Plugin interface{ Name() string }
func Open(Config) {}
`
	load := func(t *testing.T, folder, source string) map[string]*types.Package {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, fstest.MapFS{
			"go.mod":                    {Data: []byte("module example.com/m\ngo 1.26\n")},
			"internal/engine/engine.go": {Data: []byte("package engine\ntype Engine struct{}\ntype Core struct{}\n")},
			folder + "/api.go":          {Data: []byte(source)},
		}))
		return loadPublicPackages(t, dir)
	}
	released := load(t, "api", source)
	for _, tc := range []struct{ name, from, to, want string }{
		{"a new function", "func Open", "func New() {}\nfunc Open", ""},
		{"another internal type", "engine.Engine", "engine.Core", ""},
		{"a removed function", "func Open", "func open", "Open: removed"},
		{"a new parameter", "Open(Config)", "Open(Config, int)", "Open: changed"},
		{"a field of another type", "Limit int", "Limit int64", "Config.Limit: changed"},
		{"a new method to implement", "Name() string", "Name() string; Close()", "Plugin.Close: added"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			wantBreaks(t, goBreaks(released, load(t, "api", replace(t, source, tc.from, tc.to))), tc.want)
		})
	}
	t.Run("a moved package", func(t *testing.T) {
		wantBreaks(t, goBreaks(released, load(t, "api/v2", source)), "example.com/m/api: removed")
	})
}

// loadPublicPackages returns the packages of a module that another module can import, by path.
func loadPublicPackages(t *testing.T, dir string) map[string]*types.Package {
	t.Helper()
	var paths []string
	listed := runGo(t, dir, "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...")
	for path := range strings.FieldsSeq(string(listed)) {
		if !strings.Contains(path+"/", "/internal/") {
			paths = append(paths, path)
		}
	}
	loaded, err := packages.Load(&packages.Config{Context: t.Context(), Dir: dir, Mode: packages.NeedName | packages.NeedTypes}, paths...)
	must(t, err)
	if packages.PrintErrors(loaded) > 0 {
		t.Fatalf("the packages in %s do not compile", dir)
	}
	byPath := map[string]*types.Package{}
	for _, p := range loaded {
		byPath[p.PkgPath] = p.Types
	}
	return byPath
}

func goBreaks(released, current map[string]*types.Package) (breaks []string) {
	for _, path := range slices.Sorted(maps.Keys(released)) {
		if current[path] == nil {
			breaks = append(breaks, path+": removed")
			continue
		}
		exempt := fieldsOfInternalType(released[path])
		for _, change := range apidiff.Changes(released[path], current[path]).Changes {
			subject, _, _ := strings.Cut(change.Message, ":")
			if !change.Compatible && !slices.Contains(exempt, subject) {
				breaks = append(breaks, path+": "+change.Message)
			}
		}
	}
	return breaks
}

// fieldsOfInternalType lists fields such as handlers' "Config.Engine". No other module can fill them, so they are not API.
func fieldsOfInternalType(pkg *types.Package) (fields []string) {
	for _, name := range pkg.Scope().Names() {
		structure, ok := pkg.Scope().Lookup(name).Type().Underlying().(*types.Struct)
		if !ok {
			continue
		}
		for field := range structure.Fields() {
			if strings.Contains(field.Type().String(), "/internal/") {
				fields = append(fields, name+"."+field.Name())
			}
		}
	}
	return fields
}
