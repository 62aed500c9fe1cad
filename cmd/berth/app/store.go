package app

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/berth/berth/internal/certs"
	"github.com/berth/berth/reservation"
)

const (
	defaultDataDir = "berth-data"
	// minQuotaMiB and maxQuotaMiB are the bounds of [reservation.Config.QuotaBytes].
	minQuotaMiB, maxQuotaMiB = 64, 8192
)

// collections are the folders that a ledger keeps below its prefix.
var collections = []string{"reservations", "nominations", "queue", "spending", "targets", "watermarks"}

type storeOptions struct {
	reservation.Config
	quotaMiB int64
	// quotaFlag tells a quota of 0 from none.
	quotaFlag *pflag.Flag
	tls       certs.Client
}

func (o *storeOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.DataDir, "data-dir", "", "`directory` of the embedded store (default \""+defaultDataDir+"\")")
	flags.Int64Var(&o.quotaMiB, "store-quota-mib", 0, fmt.Sprintf("the most `MiB` in the embedded store's database (default %d)", maxQuotaMiB))
	o.quotaFlag = flags.Lookup("store-quota-mib")
	flags.StringSliceVar(&o.Endpoints, "etcd-endpoints", nil, "`URLs` of an etcd cluster, in place of the embedded store")
	flags.StringVar(&o.Prefix, "etcd-prefix", "", "`prefix` of the keys in that cluster (default \""+reservation.DefaultPrefix+"\")")
	flags.StringVar(&o.tls.CAFile, "etcd-ca-file", "", "PEM `file` of the authorities that sign etcd's certificates")
	flags.StringVar(&o.tls.CertFile, "etcd-cert-file", "", "PEM `file` of the certificate to show to etcd")
	flags.StringVar(&o.tls.KeyFile, "etcd-key-file", "", "PEM `file` of its key")
}

func (o *storeOptions) config(log *zap.Logger) (config reservation.Config, err error) {
	config = o.Config
	config.QuotaBytes = o.quotaMiB << 20
	hasQuota := o.quotaFlag != nil && o.quotaFlag.Changed
	switch {
	case o.DataDir != "" && len(o.Endpoints) > 0:
		return config, errors.New("--data-dir and --etcd-endpoints exclude each other")
	case hasQuota && len(o.Endpoints) > 0:
		return config, errors.New("--store-quota-mib is for the embedded store; an etcd cluster has its own --quota-backend-bytes")
	case hasQuota && (o.quotaMiB < minQuotaMiB || o.quotaMiB > maxQuotaMiB):
		return config, fmt.Errorf("--store-quota-mib must be from %d to %d", minQuotaMiB, maxQuotaMiB)
	case len(o.Endpoints) == 0 && (o.Prefix != "" || o.tls != certs.Client{}):
		return config, errors.New("--etcd-prefix, --etcd-ca-file, --etcd-cert-file and --etcd-key-file need --etcd-endpoints")
	case o.tls != certs.Client{} && slices.ContainsFunc(o.Endpoints, isPlainHTTP):
		return config, errors.New("--etcd-endpoints: an http:// URL would ignore --etcd-ca-file and --etcd-cert-file; write https://")
	case len(o.Endpoints) == 0 && o.DataDir == "":
		config.DataDir = defaultDataDir
	}
	for _, segment := range strings.Split(o.Prefix, "/")[1:] {
		if slices.Contains(collections, segment) {
			return config, fmt.Errorf("--etcd-prefix: a fleet with a shorter prefix would take the keys below %q for its own", segment)
		}
	}
	config.TLS, err = o.tls.Config(log)
	if err != nil {
		return config, fmt.Errorf("--etcd-ca-file, --etcd-cert-file or --etcd-key-file: %w", err)
	}
	config.Logger = log
	return config, nil
}

func isPlainHTTP(endpoint string) bool {
	return strings.HasPrefix(strings.ToLower(endpoint), "http://")
}
