package surface_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/test/internal/harness"
)

const appFolder = "cmd/berth/app"

// successors has the facts of the release that have given way to one which serves the same command lines.
// reserve takes several files now. The release read only the last, and dropped the others in silence.
var successors = map[string]string{
	"berth reserve --filename has the type string": "berth reserve --filename has the type stringArray",
	`berth reserve --filename has the default ""`:  `berth reserve --filename has the default "[]"`,
}

func TestCommandLineKeepsTheRelease(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	release := harness.ReleaseSource(t)
	released := describeCommandLine(t, release, nil)
	wantBreaks(t, lostFacts(released, describeCommandLine(t, harness.RepoPath(t, "."), nil)), "")

	// Each build takes seconds, so one has all the breaks.
	t.Run("breaks are found", func(t *testing.T) {
		source, err := os.ReadFile(filepath.Join(release, appFolder, "app.go"))
		must(t, err)
		broken := replace(t, string(source), `"BERTH_" +`, `"OTHER_" +`)
		broken = replace(t, broken, "\treturn root\n", `
			serve, _, _ := root.Find([]string{"serve"})
			serve.Flags().Lookup("etcd-prefix").Name = "prefix"
			serve.Flags().Lookup("max-requests").DefValue = "1"
			serve.Flags().Lookup("data-dir").Value = serve.Flags().Lookup("max-requests").Value
			_ = serve.MarkFlagRequired("listen")
			simulate, _, _ := root.Find([]string{"simulate"})
			simulate.Flags().VisitAll(func(flag *pflag.Flag) { flag.Shorthand = "" })
			restore, _, _ := root.Find([]string{"restore"})
			restore.Args = cobra.NoArgs
			demo, _, _ := root.Find([]string{"demo"})
			root.RemoveCommand(demo)
			return root
		`)
		breaks := lostFacts(released, describeCommandLine(t, release, map[string]string{"app.go": broken}))
		for _, want := range []string{
			"berth serve --listen is read from BERTH_LISTEN",
			"berth serve --etcd-prefix has the type",
			`berth serve --max-requests has the default "1024"`,
			"berth serve --data-dir has the type string",
			"berth serve requires the flags []",
			"has the shorthand f",
			"berth restore takes 1 arguments",
			"berth demo is a command",
		} {
			wantBreaks(t, breaks, want)
		}
	})
}

// describeCommandLine returns what testdata/describe.go prints for the source at root.
// files replace those of the same name in cmd/berth/app.
func describeCommandLine(t *testing.T, root string, files map[string]string) []string {
	t.Helper()
	dir := t.TempDir()
	overlay := struct{ Replace map[string]string }{map[string]string{
		filepath.Join(appFolder, "zz_describe.go"): harness.RepoPath(t, "test/compat/surface/testdata/describe.go"),
	}}
	for name, content := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		overlay.Replace[filepath.Join(appFolder, name)] = filepath.Join(dir, name)
	}
	encoded, err := json.Marshal(overlay)
	must(t, err)
	overlayFile := filepath.Join(dir, "overlay.json")
	must(t, os.WriteFile(overlayFile, encoded, 0o600))
	facts := runGo(t, root, "run", "-overlay", overlayFile, "./cmd/berth")
	return strings.Split(strings.TrimSpace(string(facts)), "\n")
}

func lostFacts(released, current []string) (breaks []string) {
	for _, fact := range released {
		successor, hasOne := successors[fact]
		if !slices.Contains(current, fact) && (!hasOne || !slices.Contains(current, successor)) {
			breaks = append(breaks, "no longer true: "+fact)
		}
	}
	return breaks
}
