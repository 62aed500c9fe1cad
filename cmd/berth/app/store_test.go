package app

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"go.uber.org/zap"
)

func TestStoreQuotaFlag(t *testing.T) {
	for _, tc := range []struct {
		args    string
		bytes   int64
		refusal string
	}{
		{args: ""},
		{args: "--store-quota-mib=64", bytes: 64 << 20},
		{args: "--store-quota-mib=8192", bytes: 8 << 30},
		{args: "--store-quota-mib=0", refusal: "from 64 to 8192"},
		{args: "--store-quota-mib=63", refusal: "from 64 to 8192"},
		{args: "--store-quota-mib=8193", refusal: "from 64 to 8192"},
		{args: "--store-quota-mib=64 --etcd-endpoints=http://127.0.0.1:0", refusal: "is for the embedded store"},
	} {
		var options storeOptions
		flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
		options.addFlags(flags)
		if err := flags.Parse(strings.Fields(tc.args)); err != nil {
			t.Fatal(err)
		}
		config, err := options.config(zap.NewNop())
		switch {
		case tc.refusal != "" && (err == nil || !strings.Contains(err.Error(), tc.refusal)):
			t.Errorf("%q gave %v, want a refusal with %q", tc.args, err, tc.refusal)
		case tc.refusal == "" && (err != nil || config.QuotaBytes != tc.bytes):
			t.Errorf("%q gave %d bytes and %v, want %d", tc.args, config.QuotaBytes, err, tc.bytes)
		}
	}
}
