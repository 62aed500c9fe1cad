package reservation

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/berth/berth/reservation/internal/embedded"
)

// DefaultPrefix starts every key, unless the configuration names another.
const DefaultPrefix = "/berth/"

// Config says where the ledger is stored. Exactly one of DataDir and Endpoints is set.
type Config struct {
	// DataDir is the directory of an embedded etcd, which opens no port.
	DataDir string
	// QuotaBytes bounds the embedded etcd's database, from 64 MiB to 8 GiB. Zero means 8 GiB.
	// A database that is larger already keeps the space that it has.
	QuotaBytes int64
	// Endpoints are the client URLs of an etcd cluster.
	Endpoints []string
	// TLS secures the connection to Endpoints.
	TLS *tls.Config
	// Prefix starts every key, so that several fleets can share a cluster.
	Prefix string
	Logger *zap.Logger
}

func (c *Config) setDefaults() {
	c.Prefix = strings.TrimSuffix(cmp.Or(c.Prefix, DefaultPrefix), "/") + "/"
	c.Logger = cmp.Or(c.Logger, zap.NewNop())
}

func (c *Config) location() string {
	if c.DataDir != "" {
		return "data directory " + c.DataDir
	}
	return "etcd at " + strings.Join(c.Endpoints, ",")
}

func connect(ctx context.Context, config Config, check func(key string, value []byte) error) (client *clientv3.Client, closeStore func(), err error) {
	if (config.DataDir == "") == (len(config.Endpoints) == 0) {
		return nil, nil, errors.New("the ledger needs either a data directory or etcd endpoints")
	}
	if config.DataDir != "" {
		server, err := embedded.Start(ctx, embedded.Config{Dir: config.DataDir, QuotaBytes: config.QuotaBytes, Logger: config.Logger, Check: check})
		if err != nil {
			return nil, nil, err
		}
		return server.Client(), server.Close, nil
	}
	// gRPC's default waits up to two minutes between attempts, and scheduling would wait with it.
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 100*time.Millisecond, time.Second
	client, err = clientv3.New(clientv3.Config{
		Endpoints:            config.Endpoints,
		TLS:                  config.TLS,
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: requestTimeout,
		DialOptions:          []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: requestTimeout})},
		Logger:               zap.NewNop(), // it reports every retry; the ledger reports the outcome
	})
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", config.location(), err)
	}
	return client, func() { _ = client.Close() }, nil
}
