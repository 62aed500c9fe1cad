package harness

import "testing"

// Program is a process that the harness knows nothing about.
type Program struct{ process *process }

// StartProgram runs a program until the test ends, and waits until ready accepts what it has printed.
func StartProgram(t testing.TB, ready func(log string) error, path string, args ...string) *Program {
	t.Helper()
	p := spawn(t, path, args, nil).supervise(t)
	must(t, p.await(func() error { return ready(p.log.String()) }))
	return &Program{p}
}

// Kill ends the program and waits until it is gone.
func (p *Program) Kill() { p.process.kill() }

// FreePort returns a port for a program that cannot pick one itself. Another program may take it first.
func FreePort(t testing.TB) int {
	t.Helper()
	return freePort(t)
}
