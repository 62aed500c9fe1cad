// Package auth says who a caller is, by client certificate or bearer token, and which role that gives.
package auth

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Role is what a caller may do. Each includes those before it.
type Role int

// The roles.
const (
	// Anyone needs no credentials.
	Anyone Role = iota
	// Read may look and ask, and changes nothing.
	Read
	// Schedule may reserve, release and preempt.
	Schedule
	// Admin may also write targets, and take a backup.
	Admin
)

var roleNames = []string{"anyone", "read", "schedule", "admin"}

func (r Role) String() string { return roleNames[r] }

// ParseRole reads the name of a role. Its error does not repeat the text, which may be a misplaced secret.
func ParseRole(name string) (Role, error) {
	if i := slices.Index(roleNames, name); i > int(Anyone) {
		return Role(i), nil
	}
	return Anyone, errors.New("the role must be one of read, schedule, admin")
}

// Caller is an authenticated client.
type Caller struct {
	Name string
	Role Role
}

// errUnknown means that a request has no credentials, or a token that is not known.
var errUnknown = errors.New("a client certificate or a known bearer token is required")

// Authenticator identifies callers.
type Authenticator struct {
	// Tokens returns the current tokens. It may be nil.
	Tokens func() Tokens
	// Roles gives roles to certificates by common name, beside those that they carry.
	Roles map[string]Role
}

// Identify returns the caller of a request. A token, if there is one, comes before the certificate.
func (a *Authenticator) Identify(r *http.Request) (Caller, error) {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") && a.Tokens != nil {
		if caller, known := a.Tokens()[sha256.Sum256([]byte(strings.TrimSpace(token)))]; known {
			return caller, nil
		}
		return Caller{}, errUnknown
	}
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		return a.holderOf(r.TLS.VerifiedChains[0][0]), nil
	}
	return Caller{}, errUnknown
}

// holderOf reads roles from organisations such as "berth:read", as Kubernetes reads groups.
func (a *Authenticator) holderOf(certificate *x509.Certificate) Caller {
	caller := Caller{certificate.Subject.CommonName, a.Roles[certificate.Subject.CommonName]}
	for _, organisation := range certificate.Subject.Organization {
		if name, ours := strings.CutPrefix(organisation, "berth:"); ours {
			role, _ := ParseRole(name) // an unknown one gives nothing
			caller.Role = max(caller.Role, role)
		}
	}
	return caller
}

// Tokens are kept by digest, so that the time of a look-up says nothing about them.
type Tokens map[[sha256.Size]byte]Caller

// minTokenLength rules out tokens that could be guessed.
const minTokenLength = 16

// ParseTokens reads lines of TOKEN,NAME,ROLE. Its errors never quote the file.
func ParseTokens(content []byte) (Tokens, error) {
	tokens := Tokens{}
	for i, line := range strings.Split(string(bytes.TrimPrefix(content, []byte("\uFEFF"))), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if err := tokens.add(strings.Split(line, ",")); err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return tokens, nil
}

func (t Tokens) add(fields []string) error {
	for i := range fields {
		fields[i] = strings.Trim(strings.TrimSpace(fields[i]), `"`)
	}
	if len(fields) != 3 || fields[1] == "" {
		return errors.New("expected TOKEN,NAME,ROLE")
	}
	role, err := ParseRole(fields[2])
	digest := sha256.Sum256([]byte(fields[0]))
	switch _, repeated := t[digest]; {
	case err != nil:
		return err
	case len(fields[0]) < minTokenLength:
		return fmt.Errorf("a token has at least %d characters; try `openssl rand -hex 24`", minTokenLength)
	case repeated:
		return errors.New("the token is given twice")
	}
	t[digest] = Caller{fields[1], role}
	return nil
}
