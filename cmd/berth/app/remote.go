package app

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"k8s.io/client-go/transport"

	"github.com/berth/berth/internal/certs"
	"github.com/berth/berth/openapi"
)

// remoteOptions say how to reach a server. The flags are kubectl's.
type remoteOptions struct {
	server, token string
	tls           certs.Client
	timeout       time.Duration
}

func (o *remoteOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVarP(&o.server, "server", "s", "http://127.0.0.1:8888", "`URL` of the server")
	flags.StringVar(&o.token, "token", "", "bearer token; BERTH_TOKEN keeps it out of the process list")
	flags.StringVar(&o.tls.CAFile, "certificate-authority", "", "PEM `file` of the authority that signed the server's certificate")
	flags.StringVar(&o.tls.CertFile, "client-certificate", "", "PEM `file` of a client certificate")
	flags.StringVar(&o.tls.KeyFile, "client-key", "", "PEM `file` of its key")
	flags.StringVar(&o.tls.ServerName, "tls-server-name", "", "`name` to expect in the server's certificate, as behind a port forward")
	flags.DurationVar(&o.timeout, "request-timeout", 2*time.Minute, "how long to wait for an answer")
}

func (o *remoteOptions) client() (*openapi.Client, error) {
	server := o.server
	switch wantsTLS := o.tls != (certs.Client{}); {
	case wantsTLS && isPlainHTTP(server):
		return nil, usageError{errors.New("--server: an http:// URL would ignore the certificates; write https://")}
	case strings.Contains(server, "://"):
	case wantsTLS:
		server = "https://" + server
	default:
		server = "http://" + server
	}
	if parsed, err := url.Parse(server); err != nil || parsed.Host == "" {
		return nil, usageError{fmt.Errorf("--server: %q is not a URL such as https://berth.example:8888", o.server)}
	}
	tlsConfig, err := o.tls.Config(zap.NewNop())
	if err != nil {
		return nil, fmt.Errorf("--certificate-authority, --client-certificate or --client-key: %w", err)
	}
	var roundTripper http.RoundTripper = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsConfig}
	if o.token != "" {
		roundTripper = transport.NewBearerAuthRoundTripper(o.token, roundTripper)
	}
	// berth never redirects, and following one would take the token elsewhere.
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return openapi.NewClient(server, &http.Client{Transport: roundTripper, Timeout: o.timeout, CheckRedirect: noRedirects}), nil
}
