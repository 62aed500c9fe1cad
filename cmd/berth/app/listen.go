package app

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"golang.org/x/net/netutil"

	"github.com/berth/berth/internal/auth"
	"github.com/berth/berth/internal/certs"
)

const (
	// drainTimeout is how long requests may take to finish after a signal.
	drainTimeout   = 20 * time.Second
	maxConnections = 10_000
	maxHeaderBytes = 64 << 10
	// maxAnswerTime covers the longest long poll, 60 s, with time to send its answer.
	maxAnswerTime = 90 * time.Second
)

type listenOptions struct {
	address                 string
	tlsCert, tlsKey         string
	clientCA, tokenFile     string
	clientRoles             []string
	insecure                bool
	readTimeout, drainDelay time.Duration
}

func (o *listenOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.address, "listen", "127.0.0.1:8888", "`address` to serve on")
	flags.StringVar(&o.tlsCert, "tls-cert-file", "", "PEM `file` of the certificate to serve; like the next three, it is reloaded when it changes")
	flags.StringVar(&o.tlsKey, "tls-key-file", "", "PEM `file` of its key")
	flags.StringVar(&o.clientCA, "client-ca-file", "", "PEM `file` of the authorities that sign client certificates")
	flags.StringVar(&o.tokenFile, "token-file", "", "`file` of bearer tokens, each line TOKEN,NAME,ROLE")
	flags.StringSliceVar(&o.clientRoles, "client-role", nil, "`NAME=ROLE` for the client certificates with that common name; the roles are read, schedule and admin")
	flags.BoolVar(&o.insecure, "insecure", false, "serve beyond loopback without TLS or authentication")
	flags.DurationVar(&o.readTimeout, "read-timeout", 30*time.Second, "how long a client may take to send a request")
	flags.DurationVar(&o.drainDelay, "drain-delay", 0, "how long to go on serving, unready, after SIGTERM, so that a Service stops sending")
}

// listener is an open socket, with how its callers are checked.
type listener struct {
	net.Listener
	options listenOptions
	tls     *tls.Config
	auth    *auth.Authenticator
	// clientCAs is nil without --client-ca-file.
	clientCAs *certs.Reloading[certs.Authorities]
	// loopbackHosts refuses any Host header but a loopback one. Without TLS, that is the only defence against DNS rebinding.
	loopbackHosts bool
}

func (o *listenOptions) open(ctx context.Context, log *zap.Logger) (l *listener, err error) {
	l = &listener{options: *o}
	err = l.loadTLS(log)
	if err != nil {
		return nil, err
	}
	l.auth, err = o.authenticator(log)
	if err != nil {
		return nil, err
	}
	address, err := net.ResolveTCPAddr("tcp", o.address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	if err := l.checkExposure(address.IP, log); err != nil {
		return nil, err
	}
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", address.String())
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	l.Listener, l.loopbackHosts = netutil.LimitListener(socket, maxConnections), l.tls == nil && !o.insecure
	return l, nil
}

// checkExposure refuses an address that others can reach, unless callers are checked. No IP means all of them.
func (l *listener) checkExposure(ip net.IP, log *zap.Logger) error {
	switch {
	case ip.IsLoopback(), l.auth != nil && l.tls != nil:
	case l.options.insecure:
		log.Warn("serving beyond loopback without TLS or authentication")
	default:
		return fmt.Errorf("--listen %s reaches beyond loopback, so it needs --tls-cert-file and authentication "+
			"(--client-ca-file or --token-file); or say --insecure", l.options.address)
	}
	return nil
}

func (l *listener) loadTLS(log *zap.Logger) error {
	o := l.options
	switch {
	case (o.tlsCert == "") != (o.tlsKey == ""):
		return errors.New("--tls-cert-file and --tls-key-file go together")
	case o.tlsCert == "" && o.clientCA != "":
		return errors.New("--client-ca-file needs --tls-cert-file")
	case o.tlsCert == "":
		return nil
	}
	pair, err := certs.KeyPair(log, o.tlsCert, o.tlsKey)
	if err != nil {
		return fmt.Errorf("--tls-cert-file: %w", err)
	}
	l.tls = &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair.Get(), nil },
	}
	if o.clientCA == "" {
		return nil
	}
	l.clientCAs, err = certs.LoadAuthorities(log, o.clientCA)
	if err != nil {
		return fmt.Errorf("--client-ca-file: %w", err)
	}
	base := l.tls.Clone()
	l.tls.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		current := base.Clone()
		// A certificate is optional, since probes and callers with a token have none.
		current.ClientAuth, current.ClientCAs = tls.VerifyClientCertIfGiven, l.clientCAs.Get().Pool
		return current, nil
	}
	return nil
}

// recheckCertificates disregards a certificate that has expired or lost its authority
// since the handshake. A busy connection may otherwise go on using it for ever.
func (l *listener) recheckCertificates(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 && !slices.ContainsFunc(r.TLS.VerifiedChains, l.clientCAs.Get().StillTrust) {
			w.Header().Set("Connection", "close") // the client may have a new one to show
			r = r.WithContext(r.Context())
			r.TLS = nil
		}
		next.ServeHTTP(w, r)
	}
}

// authenticator returns nil if no credentials are configured.
func (o *listenOptions) authenticator(log *zap.Logger) (a *auth.Authenticator, err error) {
	if len(o.clientRoles) > 0 && o.clientCA == "" {
		return nil, errors.New("--client-role needs --client-ca-file")
	}
	if o.clientCA == "" && o.tokenFile == "" {
		return a, nil
	}
	a = &auth.Authenticator{Roles: map[string]auth.Role{}}
	for _, grant := range o.clientRoles {
		i := strings.LastIndex(grant, "=")
		if i < 1 {
			return nil, fmt.Errorf("--client-role: %q is not NAME=ROLE", grant)
		}
		a.Roles[grant[:i]], err = auth.ParseRole(grant[i+1:])
		if err != nil {
			return nil, fmt.Errorf("--client-role %s: %w", grant, err)
		}
	}
	if o.tokenFile != "" {
		tokens, err := certs.Load(log, func(contents [][]byte) (auth.Tokens, error) { return auth.ParseTokens(contents[0]) }, o.tokenFile)
		if err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
		a.Tokens = tokens.Get
	}
	return a, nil
}

// serve answers requests until ctx ends, and then lets those that are under way finish.
func (l *listener) serve(ctx context.Context, handler http.Handler, log *zap.Logger) error {
	server := &http.Server{
		Handler: l.recheckCertificates(handler), TLSConfig: l.tls, ErrorLog: zap.NewStdLog(log), MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: min(10*time.Second, l.options.readTimeout), ReadTimeout: l.options.readTimeout,
		WriteTimeout: l.options.readTimeout + maxAnswerTime, IdleTimeout: 2 * time.Minute,
	}
	failed := make(chan error, 1)
	go func() {
		if l.tls != nil {
			failed <- server.ServeTLS(l, "", "")
		} else {
			failed <- server.Serve(l)
		}
	}()
	log.Info("listening", zap.Stringer("address", l.Addr()))
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	log.Info("draining")
	// Closing each connection after its answer moves its client to another replica.
	server.SetKeepAlivesEnabled(l.options.drainDelay == 0)
	time.Sleep(l.options.drainDelay)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if err := server.Shutdown(ctx); err != nil {
		log.Warn("some requests did not finish", zap.Error(err))
		return server.Close()
	}
	return nil
}
