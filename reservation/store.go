package reservation

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/berth/berth/reservation/internal/embedded"
)

// formatVersion is the version of the keys and values in the store.
const formatVersion = 1

// DefaultPrefix starts every key, unless the configuration names another.
const DefaultPrefix = "/berth/"

// Config says where the ledger is stored. Exactly one of DataDir and Endpoints is set.
type Config struct {
	// DataDir is the directory of an embedded etcd, which opens no port.
	DataDir string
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
		server, err := embedded.Start(ctx, embedded.Config{Dir: config.DataDir, Logger: config.Logger, Check: check})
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

// ensureFormat stamps an empty store with this build's format, and checks any other.
func (l *Ledger) ensureFormat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	key := l.keys.format()
	// A read waits for the cluster to come up, and works on one that is full.
	stamp, err := l.client.Get(ctx, key)
	if err != nil {
		return unavailable(err)
	}
	if len(stamp.Kvs) > 0 {
		return checkFormat(stamp.Kvs[0].Value)
	}
	_, err = l.client.Txn(ctx).
		If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0)).
		Then(clientv3.OpPut(key, strconv.Itoa(formatVersion)), clientv3.OpPut(l.keys.version(), "")).
		Commit()
	return unavailable(err)
}

func checkFormat(stamp []byte) error {
	version, err := strconv.Atoi(string(stamp))
	switch {
	case string(stamp) == restoring:
		return fmt.Errorf("%w: a restore is under way, or was interrupted and must be run again", ErrFormat)
	case err != nil || version < 1:
		return fmt.Errorf("%w: %.40q is not a format version", ErrFormat, stamp)
	case version > formatVersion:
		return fmt.Errorf("%w: it has format version %d, which is newer than this berth's %d; upgrade berth", ErrFormat, version, formatVersion)
	}
	return nil
}
