package cli_test

import (
	"crypto/sha256"
	"debug/buildinfo"
	"debug/elf"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/berth/berth/test/internal/harness"
)

func succeedIn(t *testing.T, dir string, variables []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, environWith(variables...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return string(out)
}

// wantServing runs a binary in an empty directory, and has it be its own client.
func wantServing(t *testing.T, binary, fleet string) {
	t.Helper()
	var url string
	dir, listening := t.TempDir(), regexp.MustCompile(`"listening","address":"([^"]+)"`)
	harness.StartProgram(t, func(log string) error {
		found := listening.FindStringSubmatch(log)
		if found == nil {
			return errors.New("berth has not logged its address")
		}
		url = "http://" + found[1]
		return nil
	}, "sh", "-c", `cd "$0" && exec "$@"`, dir, binary, "serve", "--listen", "127.0.0.1:0", "--load", fleet)
	out := succeedIn(t, dir, nil, binary, "reserve", "train", "--requests", "nvidia.com/gpu=8", "--server", url)
	wantMention(t, out, "reserved: 1 on gpu-east")
	for _, embedded := range []string{"/", "/openapi.yaml"} {
		harness.Call(t, http.MethodGet, url+embedded, nil).Want(t, http.StatusOK)
	}
}

// This tests the last commit, not the working tree.
func TestGoInstallFromACloneServes(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	root, clone, bin := harness.RepoPath(t, "."), t.TempDir(), t.TempDir()
	if _, err := os.Stat(filepath.Join(root, ".git")); err != nil {
		t.Skip("this is not a git checkout")
	}
	succeedIn(t, root, nil, "git", "clone", "--quiet", "--depth=1", "file://"+root, clone)
	// With the race detector exactly if berth has it here, the dependencies come from the build cache.
	built, err := buildinfo.ReadFile(harness.Binary(t))
	noError(t, err)
	race := slices.Contains(built.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	succeedIn(t, clone, []string{"GOBIN=" + bin}, "go", "install", fmt.Sprint("-race=", race), "-ldflags=-s -w", "./cmd/berth")
	noError(t, os.RemoveAll(clone))
	wantServing(t, filepath.Join(bin, "berth"), harness.RepoPath(t, "examples/fleet.yaml"))
}

func TestTheArchiveServes(t *testing.T) {
	harness.Long(t)
	t.Parallel()
	dist, platform := t.TempDir(), runtime.GOOS+"/"+runtime.GOARCH
	succeedIn(t, harness.RepoPath(t, "."), nil, "make", "dist", "PLATFORMS="+platform, "VERSION=v1.2.3", "DIST="+dist)

	name := "berth_v1.2.3_" + runtime.GOOS + "_" + runtime.GOARCH
	archive, err := os.ReadFile(filepath.Join(dist, name+".tar.gz"))
	noError(t, err)
	sums, err := os.ReadFile(filepath.Join(dist, "SHA256SUMS"))
	noError(t, err)
	wantSame(t, string(sums), fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name))
	wantMention(t, succeedIn(t, dist, nil, "tar", "-xvzf", name+".tar.gz"), "/README.md", "/LICENSE", "/docs/cli.md", "/deploy/chart/Chart.yaml")

	binary := filepath.Join(dist, name, "berth")
	if runtime.GOOS == "linux" {
		file, err := elf.Open(binary)
		noError(t, err)
		defer file.Close()
		if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Error("the binary is linked dynamically")
		}
	}
	wantMention(t, succeedIn(t, dist, nil, binary, "version"), "berth v1.2.3 go", platform)
	wantMention(t, succeedIn(t, dist, nil, binary, "version", "-o", "yaml"), "version: v1.2.3\n")
	wantServing(t, binary, filepath.Join(dist, name, "examples/fleet.yaml"))
}
