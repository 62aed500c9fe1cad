package app

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/berth/berth/openapi"
)

// The exit codes, which scripts depend on.
const (
	exitOK = iota
	exitFailed
	exitUsage
	exitRefused
	exitNotFound
)

var (
	// errRefused says that the request was sound, and that the answer is no.
	errRefused  = errors.New("refused")
	errNotFound = errors.New("not found")
)

// usageError is a fault in the command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func exitCode(err error) int {
	_, misused := errors.AsType[usageError](err)
	switch {
	case err == nil:
		return exitOK
	case misused:
		return exitUsage
	case errors.Is(err, errRefused):
		return exitRefused
	case errors.Is(err, errNotFound), answeredNotFound(err):
		return exitNotFound
	default:
		return exitFailed
	}
}

func answeredNotFound(err error) bool {
	problem, ok := errors.AsType[*openapi.Problem](err)
	return ok && problem.Status == http.StatusNotFound
}

// printError says why a command failed, and what to try.
func printError(w io.Writer, command string, err error) {
	text := err.Error()
	if problem, ok := errors.AsType[*openapi.Problem](err); ok && strings.HasPrefix(problem.Detail, strings.ToLower(problem.Title)) {
		text = strings.Replace(text, problem.Error(), problem.Detail, 1) // it says the status already
	}
	for line := range strings.SplitSeq("berth: "+strings.TrimSpace(text), "\n") {
		fmt.Fprintln(w, printable(strings.ReplaceAll(line, "\t", "  ")))
	}
	_, calling := errors.AsType[*url.Error](err)
	network, _ := errors.AsType[*net.OpError](err)
	wrongName, _ := errors.AsType[x509.HostnameError](err)
	switch {
	case exitCode(err) == exitUsage:
		fmt.Fprintf(w, "See '%s --help'.\n", command)
	case calling && network != nil && network.Op == "dial":
		fmt.Fprintln(w, "Is berth running there? --server or BERTH_SERVER names another address.")
	case calling && wrongName.Certificate != nil && len(wrongName.Certificate.DNSNames) > 0:
		fmt.Fprintf(w, "If you reach that server through a port forward, add --tls-server-name %s.\n", printable(wrongName.Certificate.DNSNames[0]))
	}
}
