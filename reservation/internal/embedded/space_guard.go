package embedded

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/etcd/server/v3/proxy/grpcproxy/adapter"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
)

// spaceGuard stands before etcd's key-value service, and refuses with [ErrDiskFull] the writes that
// the disk may have no room for, and with etcd's own error the puts beyond the quota. It measures at each
// write, so they resume as soon as there is room.
type spaceGuard struct {
	pb.KVServer
	dir      string
	database backend.Backend
	quota    int64
	log      *zap.Logger

	mu sync.Mutex
	// allocated is how much of the database's file is known to have disk blocks.
	allocated int64
	// unflushed is the size of the puts let through since the guard last flushed the database. etcd may have flushed them since.
	unflushed int64
	// refusal is why writes began to be refused. It is nil again once a put has been let through.
	refusal error
}

// newClient returns an in-process client whose writes pass a [spaceGuard].
func newClient(server *etcdserver.EtcdServer, cfg Config) *clientv3.Client {
	guard := &spaceGuard{KVServer: v3rpc.NewQuotaKVServer(server), dir: cfg.Dir, database: server.Backend(), log: cfg.Logger}
	guard.quota = quotaFor(server.Backend(), cfg)
	guard.allocated = allocatedBytes(datadir.ToBackendFileName(cfg.Dir))
	client := v3client.New(server)
	client.KV = clientv3.NewKVFromKVClient(adapter.KvServerToKvClient(guard), client)
	return client
}

// effect is the most that a request can do to the store. The values are ordered.
type effect int

const (
	reads effect = iota
	deletes
	puts
)

func (g *spaceGuard) Put(ctx context.Context, r *pb.PutRequest) (*pb.PutResponse, error) {
	if err := g.check(puts, proto.Size(r)); err != nil {
		return nil, err
	}
	return g.KVServer.Put(ctx, r)
}

func (g *spaceGuard) DeleteRange(ctx context.Context, r *pb.DeleteRangeRequest) (*pb.DeleteRangeResponse, error) {
	if err := g.check(deletes, proto.Size(r)); err != nil {
		return nil, err
	}
	return g.KVServer.DeleteRange(ctx, r)
}

func (g *spaceGuard) Txn(ctx context.Context, r *pb.TxnRequest) (*pb.TxnResponse, error) {
	if err := g.check(effectOf(r), proto.Size(r)); err != nil {
		return nil, err
	}
	return g.KVServer.Txn(ctx, r)
}

func effectOf(txn *pb.TxnRequest) effect {
	most := reads
	for _, op := range slices.Concat(txn.GetSuccess(), txn.GetFailure()) {
		switch {
		case op.GetRequestPut() != nil:
			return puts
		case op.GetRequestDeleteRange() != nil:
			most = max(most, deletes)
		case op.GetRequestTxn() != nil:
			most = max(most, effectOf(op.GetRequestTxn()))
		}
	}
	return most
}

// check says why a request must not reach etcd, and logs when refusals begin and end.
func (g *spaceGuard) check(e effect, requestBytes int) error {
	if e == reads {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	err := requireFree(g.dir, minFreeBytes())
	if err == nil && e == puts {
		err = g.checkQuota(int64(requestBytes))
	}
	if err == nil && e == puts {
		err = g.makeRoomInDatabase()
	}
	switch {
	case err != nil && g.refusal == nil:
		g.log.Error("refusing writes", zap.String("directory", g.dir), zap.Error(err))
		g.refusal = err
	case err == nil && g.refusal != nil && e == puts:
		message := "the disk has room again"
		if errors.Is(g.refusal, rpctypes.ErrGRPCNoSpace) {
			message = "the store is below its quota again"
		}
		g.log.Info(message, zap.String("directory", g.dir))
		g.refusal = nil
	}
	return err
}

// makeRoomInDatabase keeps databaseHeadroom allocated beyond the database's end.
//
// It never takes the last minFreeBytes. So where the database itself has filled the disk,
// deletions still pass, compaction frees their pages, and puts resume in those.
func (g *spaceGuard) makeRoomInDatabase() error {
	size := g.database.Size()
	g.allocated = max(g.allocated, size)
	if size+databaseHeadroom <= g.allocated {
		return nil
	}
	// Twice the headroom, so that this is seldom needed.
	err := g.growDatabase(size + 2*databaseHeadroom)
	if errors.Is(err, ErrDiskFull) && g.database.SizeInUse()+databaseHeadroom <= g.allocated {
		return nil
	}
	return err
}

func (g *spaceGuard) growDatabase(size int64) error {
	if err := requireFree(g.dir, size-g.allocated+minFreeBytes()); err != nil {
		return err
	}
	err := allocate(datadir.ToBackendFileName(g.dir), size)
	switch {
	case isOutOfSpace(err):
		return fmt.Errorf("%w: %w", ErrDiskFull, err)
	case err != nil:
		return err
	}
	g.allocated = size
	return nil
}
