// Package certs keeps TLS material up to date with its files, which a secret's renewal replaces.
package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
)

// recheckAfter bounds how often the files are read.
const recheckAfter = time.Second

// Reloading is a value that is parsed from files, and again whenever they change.
type Reloading[T any] struct {
	paths []string
	parse func(contents [][]byte) (T, error)
	log   *zap.Logger

	mu       sync.Mutex
	value    T
	contents [][]byte
	checked  time.Time
	failing  bool
}

// Load reads files for the first time, which must succeed.
func Load[T any](log *zap.Logger, parse func(contents [][]byte) (T, error), paths ...string) (*Reloading[T], error) {
	r := &Reloading[T]{paths: paths, parse: parse, log: log, checked: time.Now()}
	return r, r.reload()
}

// Get returns the current value. While the files cannot be used, as in the middle of a renewal, it is the last good one.
func (r *Reloading[T]) Get() T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.checked) >= recheckAfter {
		err := r.reload()
		if err != nil && !r.failing {
			r.log.Warn("cannot reload, and keeps what it has", zap.Strings("files", r.paths), zap.Error(err))
		}
		r.checked, r.failing = time.Now(), err != nil
	}
	return r.value
}

func (r *Reloading[T]) reload() error {
	contents := make([][]byte, len(r.paths))
	for i, path := range r.paths {
		var err error
		contents[i], err = os.ReadFile(path)
		if err != nil {
			return err
		}
		// A file that is rewritten in place is empty at first.
		if len(contents[i]) == 0 && r.contents != nil && len(r.contents[i]) > 0 {
			return fmt.Errorf("%s is empty", path)
		}
	}
	if slices.EqualFunc(contents, r.contents, bytes.Equal) {
		return nil
	}
	value, err := r.parse(contents)
	if err != nil {
		return fmt.Errorf("%s: %w", r.paths[0], err)
	}
	r.value, r.contents = value, contents
	return nil
}

// KeyPair loads a certificate and its key.
func KeyPair(log *zap.Logger, certFile, keyFile string) (*Reloading[*tls.Certificate], error) {
	return Load(log, func(contents [][]byte) (*tls.Certificate, error) {
		if _, err := parseCertificates(contents[0]); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(contents[0], contents[1])
		return &pair, err
	}, certFile, keyFile)
}

// Authorities are the certificates that are trusted to sign others.
type Authorities struct {
	Pool         *x509.CertPool
	certificates []*x509.Certificate
}

// LoadAuthorities loads a bundle.
func LoadAuthorities(log *zap.Logger, file string) (*Reloading[Authorities], error) {
	return Load(log, func(contents [][]byte) (Authorities, error) {
		certificates, err := parseCertificates(contents[0])
		pool := x509.NewCertPool()
		for _, certificate := range certificates {
			pool.AddCert(certificate)
		}
		return Authorities{pool, certificates}, err
	}, file)
}

// StillTrust reports whether a chain that was verified once has neither expired nor lost its authority.
func (a Authorities) StillTrust(chain []*x509.Certificate) bool {
	expired := func(c *x509.Certificate) bool { return time.Now().After(c.NotAfter) }
	return slices.ContainsFunc(a.certificates, chain[len(chain)-1].Equal) && !slices.ContainsFunc(chain, expired)
}

// parseCertificates refuses a truncated file. The standard library would accept the certificates before the cut.
func parseCertificates(content []byte) (certificates []*x509.Certificate, err error) {
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		content = rest
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		certificates = append(certificates, certificate)
	}
	switch {
	case len(certificates) == 0:
		return nil, errors.New("it holds no PEM certificate")
	case bytes.HasPrefix(bytes.TrimSpace(content), []byte("-")) || bytes.Contains(content, []byte("-----BEGIN")):
		return nil, errors.New("its last PEM block breaks off")
	}
	return certificates, nil
}

// Client names the files of a TLS client. All are optional.
type Client struct {
	CAFile, CertFile, KeyFile string
	// ServerName is the name to expect in the server's certificate, if that is not the one that is dialled.
	ServerName string
}

// Config returns nil if nothing is set. The client's own certificate is reloaded when it changes.
func (c Client) Config(log *zap.Logger) (config *tls.Config, err error) {
	if c == (Client{}) {
		return config, nil
	}
	if (c.CertFile == "") != (c.KeyFile == "") {
		return nil, errors.New("a certificate and its key go together")
	}
	config = &tls.Config{MinVersion: tls.VersionTLS12, ServerName: c.ServerName}
	if c.CAFile != "" {
		authorities, err := LoadAuthorities(log, c.CAFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = authorities.Get().Pool
	}
	if c.CertFile != "" {
		pair, err := KeyPair(log, c.CertFile, c.KeyFile)
		if err != nil {
			return nil, err
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair.Get(), nil }
	}
	return config, nil
}
