package reservation

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// uploadAbove is the size of a report's JSON from which it is not compressed on the committer.
	uploadAbove = 1 << 20
	maxParts    = 64
	// uploadLeaseSeconds is how long the parts of an upload outlast a replica that has died.
	uploadLeaseSeconds = 10
)

// errUploadFirst is how the committer hands a request with a large report back to Update.
var errUploadFirst = errors.New("a large report must be uploaded first")

// upload is the slow part of storing large reports. It runs on the caller's goroutine,
// so that other writes go on meanwhile, and is not repeated after a conflict.
//
// etcd takes 1.5 MiB in a request. A report of 2.5 MiB, once compressed, is therefore put
// as three parts, one request each, under keys that no other upload has. They are on a
// lease, and nobody reads them yet. The write's own transaction then does three things at
// once: it deletes the parts of the report before, takes the lease off the new parts, and
// names them in the target's key. So a replica that dies halfway leaves the old report
// whole, and etcd deletes the stray parts when their lease runs out.
//
// Taking a lease off is a put, whose value etcd fills in. So the watch brings all the
// parts in one response with the key that names them.
type upload struct {
	// reports are ready to be written.
	reports []reportRecord
	// lease is zero until a report has to be split.
	lease clientv3.LeaseID
}

// submitWithUpload runs a request that the committer has handed back once more, with its reports prepared.
func (l *Ledger) submitWithUpload(ctx context.Context, first *request) (*request, error) {
	ctx, cancel := context.WithCancel(ctx) // this ends the lease's renewal
	defer cancel()
	u := &upload{}
	defer func() {
		if u.lease != clientv3.NoLease {
			l.revoke(ctx, u.lease) // this deletes the parts, unless the write was stored
		}
	}()
	for _, rec := range first.reports {
		if err := l.prepareReport(ctx, u, rec); err != nil {
			return nil, err
		}
	}
	r := newRequest(ctx, first.decide)
	r.upload = u
	return r, l.submit(ctx, r)
}

// prepareReport adds a report to an upload: compressed if it then fits one key, and otherwise put in parts.
func (l *Ledger) prepareReport(ctx context.Context, u *upload, rec reportRecord) error {
	plain, err := json.Marshal(rec.value)
	if err != nil {
		return err
	}
	value, err := compress(plain, maxParts*maxValueBytes)
	if err != nil {
		return err
	}
	if len(value) <= maxValueBytes {
		rec.encoded = value
	} else {
		rec.parts, err = l.putParts(ctx, u, rec.target, value)
	}
	if ctx.Err() != nil {
		return l.waitError(ctx.Err())
	}
	if err != nil {
		return err
	}
	u.reports = append(u.reports, rec)
	return nil
}

func (l *Ledger) putParts(ctx context.Context, u *upload, target string, value []byte) (partList, error) {
	if err := l.ensureLease(ctx, u); err != nil {
		return partList{}, err
	}
	pieces := slices.Collect(slices.Chunk(value, maxValueBytes))
	list := partList{upload: rand.Text(), count: len(pieces)}
	for i, part := range list.records(target) {
		put := clientv3.OpPut(string(l.keys)+part.path(), string(pieces[i]), clientv3.WithLease(u.lease))
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		_, err := l.transact(attempt, nil, []clientv3.Op{put}, nil)
		cancel()
		if err != nil {
			return partList{}, err
		}
	}
	return list, nil
}

// ensureLease gives an upload a lease, which is renewed until ctx ends.
func (l *Ledger) ensureLease(ctx context.Context, u *upload) error {
	if u.lease != clientv3.NoLease {
		return nil
	}
	attempt, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	lease, err := l.client.Grant(clientv3.WithRequireLeader(attempt), uploadLeaseSeconds)
	if err != nil {
		return storeError(err)
	}
	u.lease = lease.ID
	_, err = l.client.KeepAlive(ctx, lease.ID) // its answers may go unread
	return unavailable(err)
}
