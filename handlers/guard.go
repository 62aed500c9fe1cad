package handlers

import (
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/berth/berth/internal/auth"
	"github.com/berth/berth/internal/engine"
)

// guard decides whether a request may reach its route. It reads no body.
type guard struct {
	// auth is nil where every caller is trusted.
	auth          *auth.Authenticator
	loopbackHosts bool
	origins       *http.CrossOriginProtection
}

// authorize returns the request with its caller named for the log.
func (g *guard) authorize(r *http.Request, needs auth.Role) (*http.Request, error) {
	// A page on another site can make its own name resolve to loopback, and would then count as same-origin.
	if g.loopbackHosts && !isLoopbackHost(r.Host) {
		return nil, &statusError{http.StatusForbidden, "Host: this server answers only to localhost and loopback addresses"}
	}
	// A browser sends a client certificate, and reaches loopback, for any page that asks.
	if g.origins.Check(r) != nil {
		return nil, &statusError{http.StatusForbidden, "Origin: a page of another origin may not call this server"}
	}
	name := r.RemoteAddr
	if g.auth != nil && needs != auth.Anyone {
		caller, err := g.auth.Identify(r)
		if err != nil {
			return nil, &statusError{http.StatusUnauthorized, err.Error()}
		}
		if caller.Role < needs {
			return nil, &statusError{http.StatusForbidden, fmt.Sprintf("%.80q does not have the role %s, which this route needs", caller.Name, needs)}
		}
		name = caller.Name + "@" + name
	}
	return r.WithContext(engine.WithCaller(r.Context(), name)), nil
}

func isLoopbackHost(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
	return host == "localhost" || strings.HasSuffix(host, ".localhost") || net.ParseIP(host).IsLoopback()
}
