package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// crashed matches a race report, or a panic whether or not it was recovered.
var crashed = regexp.MustCompile(`(?m)WARNING: DATA RACE|^panic: |^fatal error: |http: panic serving|Observed a panic|"level":"d?panic"|"msg":"[^"]*panic`)

// Berth is a `berth serve` process. Its methods that start and end the process
// belong on the test's goroutine.
type Berth struct {
	// Address is host:port, and URL is http://host:port, or https with [ServeTLS]. Both outlast a restart.
	Address, URL string
	// DataDir is the data directory, unless the flags named another store.
	DataDir string

	t      testing.TB
	binary string
	flags  []string
	runs   []*process
}

// PID returns the id of the latest process.
func (b *Berth) PID() int { return b.runs[len(b.runs)-1].cmd.Process.Pid }

// StartBerth runs `berth serve` on a free port and waits until it is ready. It
// gets a new data directory unless the flags have --data-dir or --etcd-endpoints.
// The test fails if berth panics, races or exits unasked.
func StartBerth(t testing.TB, flags ...string) *Berth {
	t.Helper()
	b := LaunchBerth(t, flags...)
	b.WaitReady()
	return b
}

// LaunchBerth is [StartBerth] that waits only until berth listens.
func LaunchBerth(t testing.TB, flags ...string) *Berth {
	t.Helper()
	return launchBerth(t, Binary(t), flags)
}

func launchBerth(t testing.TB, binary string, flags []string) *Berth {
	t.Helper()
	b := &Berth{t: t, binary: binary, flags: slices.Clone(flags)}
	if !slices.ContainsFunc(flags, namesStore) {
		b.DataDir = t.TempDir()
		b.flags = append(b.flags, "--data-dir", b.DataDir)
	}
	t.Cleanup(b.finish)
	b.Address = b.launch("127.0.0.1:0")
	if b.URL = "http://" + b.Address; slices.Contains(flags, "--tls-cert-file") {
		b.URL = "https://" + b.Address
	}
	return b
}

func namesStore(flag string) bool {
	name, _, _ := strings.Cut(flag, "=")
	return name == "--data-dir" || name == "--etcd-endpoints"
}

// launch returns the address that berth says it listens on.
func (b *Berth) launch(listen string) (address string) {
	b.t.Helper()
	p := spawn(b.t, b.binary, append([]string{"serve", "--listen", listen}, b.flags...), nil)
	b.runs = append(b.runs, p)
	must(b.t, p.await(func() error {
		for line := range strings.Lines(p.log.String()) {
			var entry struct{ Msg, Address string }
			if json.Unmarshal([]byte(line), &entry) == nil && entry.Msg == "listening" {
				address = entry.Address
				return nil
			}
		}
		return errors.New("berth has not logged its address")
	}))
	return address
}

func (b *Berth) current() *process { return b.runs[len(b.runs)-1] }

// WaitReady waits until /readyz answers 200.
func (b *Berth) WaitReady() {
	b.t.Helper()
	must(b.t, b.current().await(func() error {
		resp, err := Do(b.t.Context(), http.MethodGet, b.URL+"/readyz", nil)
		if err == nil && resp.Status != http.StatusOK {
			err = fmt.Errorf("/readyz: %v", resp)
		}
		return err
	}))
}

// Call is [Call] on one of berth's paths.
func (b *Berth) Call(t testing.TB, method, path string, body any) Response {
	t.Helper()
	return Call(t, method, b.URL+path, body)
}

// Kill ends berth with SIGKILL and waits until it is gone.
func (b *Berth) Kill() {
	b.current().kill()
	client.CloseIdleConnections()
}

// Stop sends SIGTERM, and fails the test unless berth exits with 0.
func (b *Berth) Stop() {
	b.t.Helper()
	p := b.current()
	// A server waits seconds for a connection that has yet to send a request.
	client.CloseIdleConnections()
	must(b.t, p.cmd.Process.Signal(syscall.SIGTERM))
	if p.wait(b.t) != 0 {
		b.t.Errorf("berth ended after SIGTERM with %v", p.cmd.ProcessState)
	}
}

// Restart kills berth if it still runs, starts it with the same address, flags
// and data, and waits until it is ready.
func (b *Berth) Restart() {
	b.t.Helper()
	b.Kill()
	b.launch(b.Address)
	b.WaitReady()
}

// RestartAs is [Berth.Restart] with another binary from now on: [Binary] to upgrade, or
// [ReleaseBinary] to roll back.
func (b *Berth) RestartAs(binary string) {
	b.t.Helper()
	b.binary = binary
	b.Restart()
}

// Logs returns all that berth has printed, across restarts.
func (b *Berth) Logs() string {
	var all strings.Builder
	for _, p := range b.runs {
		all.WriteString(p.log.String())
	}
	return all.String()
}

func (b *Berth) finish() {
	for _, p := range b.runs {
		p.kill()
		if p.cmd.ProcessState.ExitCode() > 0 {
			b.t.Errorf("berth ended with %v", p.cmd.ProcessState)
		}
		checkCrash(b.t, p)
	}
	for _, p := range b.runs {
		p.logOnFailure(b.t, 200)
	}
}

func checkCrash(t testing.TB, p *process) {
	t.Helper()
	log := p.log.String()
	if at := crashed.FindStringIndex(log); at != nil {
		t.Errorf("berth panicked or raced:\n%.8000s", log[at[0]:])
	}
}

// Exit is how a run of berth ended.
type Exit struct {
	Code int
	// Output is standard output and standard error together.
	Output string
}

// RunBerth runs berth with just these arguments, and waits for it to exit.
func RunBerth(t testing.TB, args ...string) Exit {
	t.Helper()
	return RunBerthEnv(t, nil, args...)
}

// RunBerthEnv is [RunBerth] with more variables, each as NAME=value.
func RunBerthEnv(t testing.TB, env []string, args ...string) Exit {
	t.Helper()
	p := spawn(t, Binary(t), args, env).supervise(t)
	code := p.wait(t)
	checkCrash(t, p)
	return Exit{Code: code, Output: p.log.String()}
}
