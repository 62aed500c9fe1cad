package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/berth/berth/test/internal/harness"
)

var (
	timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`)
	timeSpan  = regexp.MustCompile(`\b(\d+[smhd])+\b`)
)

// linesOf returns the lines of text without their padding, and without what depends on the clock.
func linesOf(text string) (lines []string) {
	for line := range strings.Lines(timeSpan.ReplaceAllString(timestamp.ReplaceAllString(text, "TIME"), "SPAN")) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return lines
}

// example is a command of the manual. One from a console block comes with its output.
type example struct {
	command, output string
	showsOutput     bool
}

func examplesOf(blocks []harness.Block) (examples []example) {
	for _, block := range blocks {
		for line := range strings.Lines(block.Text) {
			if command, prompted := strings.CutPrefix(line, "$ "); prompted || !block.Console {
				examples = append(examples, example{command: strings.TrimSpace(command), showsOutput: block.Console})
			} else {
				examples[len(examples)-1].output += line
			}
		}
	}
	return examples
}

func TestTheManualsCommandsDoWhatItShows(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"README.md", "docs/api.md", "docs/cli.md", "docs/explain.md", "docs/page.md", "docs/policy.md", "docs/preemption.md"} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			runManual(t, page)
		})
	}
}

// runManual runs a page's commands in order, from the repository's root. Those after a `berth serve` reach that server.
func runManual(t *testing.T, page string) {
	t.Helper()
	examples := examplesOf(harness.Blocks(t, page))
	if len(examples) == 0 {
		t.Fatalf("%s has no commands", page)
	}
	bin := t.TempDir()
	noError(t, os.Symlink(harness.Binary(t), filepath.Join(bin, "berth")))
	// Until the page starts a server, the address is one that nobody can listen on.
	address, code := "127.0.0.1:0", 0
	for _, e := range examples {
		if flags, serves := strings.CutPrefix(strings.TrimPrefix(e.command, "go run ./cmd/"), "berth serve"); serves {
			flags = strings.ReplaceAll(flags, "examples/", harness.RepoPath(t, "examples")+"/")
			address = harness.StartBerth(t, strings.Fields(flags)...).Address
			continue
		}
		// A bare curl reports nothing by its exit code, so where no output is shown it must fail on an error status.
		command := strings.ReplaceAll(e.command, "localhost:8888", address)
		if !e.showsOutput {
			command = strings.ReplaceAll(command, "curl ", "curl --fail-with-body ")
		}
		shell := exec.CommandContext(t.Context(), "bash", "-o", "pipefail", "-c", fmt.Sprintf("(exit %d); %s", code, command))
		shell.Dir = harness.RepoPath(t, ".")
		shell.Env = environWith("PATH="+bin+":"+os.Getenv("PATH"), "BERTH_EXIT=true", "BERTH_SERVER="+address)
		output, err := shell.CombinedOutput()
		if code = shell.ProcessState.ExitCode(); (err != nil) != strings.Contains(e.output, "berth: ") {
			t.Fatalf("%s: %v\n%s", e.command, err, output)
		}
		if e.showsOutput {
			wantSame(t, linesOf("$ "+e.command+"\n"+string(output)), linesOf("$ "+e.command+"\n"+e.output))
		}
	}
}
