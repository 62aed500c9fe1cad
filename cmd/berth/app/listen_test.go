package app

import (
	"crypto/tls"
	"net"
	"testing"

	"go.uber.org/zap"

	"github.com/berth/berth/internal/auth"
)

func TestBeyondLoopbackNeedsTLSAndAuthenticationOrInsecure(t *testing.T) {
	secure, checked := &tls.Config{MinVersion: tls.VersionTLS12}, &auth.Authenticator{}
	for name, test := range map[string]struct {
		listener listener
		exposed  bool
	}{
		"nothing":        {listener{}, false},
		"TLS":            {listener{tls: secure}, false},
		"authentication": {listener{auth: checked}, false},
		"both":           {listener{tls: secure, auth: checked}, true},
		"insecure":       {listener{options: listenOptions{insecure: true}}, true},
	} {
		for ip, want := range map[string]bool{
			"127.0.0.1": true, "::1": true, "": test.exposed, "0.0.0.0": test.exposed, "::": test.exposed, "192.0.2.1": test.exposed,
		} {
			if err := test.listener.checkExposure(net.ParseIP(ip), zap.NewNop()); (err == nil) != want {
				t.Errorf("with %s on %q: got %v, want allowed to be %t", name, ip, err, want)
			}
		}
	}
}
