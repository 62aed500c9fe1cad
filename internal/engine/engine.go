// Package engine carries out berth's operations. It takes each one through the
// policy, which decides, and the ledger, which remembers. The REST API and the
// sources only translate to and from it.
//
// Start with plan.go, which decides on a snapshot, and commit.go, which rechecks a plan
// and has it stored. slots.go is about advance reservations, and borrow.go, book.go and gather.go are about
// promised room. background.go lists the work that goes on between requests.
package engine

import (
	"cmp"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/berth/berth/fleet"
	"github.com/berth/berth/internal/searchpool"
	"github.com/berth/berth/internal/waiting"
	"github.com/berth/berth/policy"
	"github.com/berth/berth/reservation"
)

const (
	// DefaultProfile is the profile of a request that names none.
	DefaultProfile = "default"
	// KarmadaProfile is that of a binding.
	KarmadaProfile = "karmada"
)

// DefaultTTL is how long a hold lasts unless the request says otherwise.
const DefaultTTL = 5 * time.Minute

// DefaultRecordLimit is the most reservations, and the most pushed targets, that are kept.
const DefaultRecordLimit = 200_000

// DefaultProtectionCeiling is the priority of the class system-cluster-critical.
const DefaultProtectionCeiling = 2_000_000_000

// Config is what an engine is made of. Only Ledger and Profiles are required.
type Config struct {
	Ledger   *reservation.Ledger
	Profiles map[string]*policy.Profile
	Logger   *zap.Logger
	Metrics  prometheus.Registerer
	Now      func() time.Time
	// QueueLimit defaults to [DefaultQueueLimit].
	QueueLimit int
	// RecordLimit bounds the reservations, and the pushed targets. It defaults to [DefaultRecordLimit].
	RecordLimit int
	// ProtectionCeiling is the priority from which the protections that workloads declare give way
	// to a preemptor. It defaults to [DefaultProtectionCeiling].
	ProtectionCeiling *int32
	// GatherTimeout is how long room is gathered without progress. It defaults to [DefaultGatherTimeout].
	GatherTimeout time.Duration
	// Ignored are left out of every request.
	Ignored IgnoredResources
	// Counter may be nil. A source that is one takes its place.
	Counter RequestCounter
	// Stopping is closed when the process begins to shut down. Long searches then end.
	Stopping <-chan struct{}
}

// Engine is safe for concurrent use.
type Engine struct {
	ledger            *reservation.Ledger
	profiles          map[string]*policy.Profile
	log               *zap.Logger
	metrics           *metrics
	now               func() time.Time
	queueLimit        int
	recordLimit       int
	protectionCeiling int32
	ignored           IgnoredResources
	counter           RequestCounter
	history           history
	searches          *searchpool.Pool
	// replanning is held by the one request that is planning again. See [Engine.replan].
	replanning chan struct{}
	// queueOrder belongs to the committer.
	queueOrder queueList
	// gatherers are those of the waiting loop. It is nil until that has made a pass as the leader.
	gatherers     atomic.Pointer[gathererList]
	gatherTimeout time.Duration
	// neverEvicts says that preemption is off.
	neverEvicts bool
	// leading is set while this replica does the work that one does for all.
	leading atomic.Bool
	// addedJobs come from [Engine.AddElectedJob].
	addedJobs []waiting.Job
	// source is nil where reports are pushed.
	source Source
	// controller is nil there too.
	controller Controller
}

// New returns an engine for pushed reports. See [Engine.Attach] for watched ones.
func New(config Config) *Engine {
	searches := searchpool.New(runtime.GOMAXPROCS(0), config.Stopping, time.Now)
	e := &Engine{
		ledger:            config.Ledger,
		profiles:          config.Profiles,
		log:               cmp.Or(config.Logger, zap.NewNop()),
		metrics:           newMetrics(config.Metrics, config.Ledger, searches),
		now:               config.Now,
		recordLimit:       cmp.Or(config.RecordLimit, DefaultRecordLimit),
		queueLimit:        cmp.Or(config.QueueLimit, DefaultQueueLimit),
		protectionCeiling: *cmp.Or(config.ProtectionCeiling, new(int32(DefaultProtectionCeiling))),
		gatherTimeout:     cmp.Or(config.GatherTimeout, DefaultGatherTimeout),
		ignored:           config.Ignored,
		counter:           config.Counter,
		searches:          searches,
		replanning:        make(chan struct{}, 1),
	}
	if profile := e.profiles[DefaultProfile]; profile != nil {
		e.neverEvicts = !profile.HasPostFilter()
	}
	if e.now == nil {
		e.now = func() time.Time { return time.Now().UTC() }
	}
	if config.Metrics != nil {
		config.Metrics.MustRegister(newSlotCollector(e))
	}
	return e
}

// Now returns the time by the engine's clock.
func (e *Engine) Now() time.Time { return e.now() }

// Request is a question about one workload.
type Request struct {
	Workload *fleet.Workload
	// Targets narrows the candidates. Nil means all.
	Targets []string
	Profile string
	DryRun  bool
	// TTL is how long a hold lasts. 0 means [DefaultTTL].
	TTL time.Duration
	// Advance reserves slots for the workloads that will claim them.
	Advance bool
	// StartsAt makes the slots a booking, if it has not come yet. TTL counts from it.
	StartsAt time.Time
	// Lend lets others use the slots while they are idle.
	Lend bool
	// Gather keeps room for a queued workload as it comes free.
	Gather bool
	// Wait queues a workload that cannot be granted now.
	Wait     bool
	Eviction policy.Eviction
	// WithinTerm keeps the workload to the ordered affinity that it names.
	WithinTerm bool
	// Unsteered lets a claimant go outside its slots, as when its scheduler has refused their nodes.
	Unsteered bool
	// Object is set where a Reservation object asks.
	Object *ObjectRequest

	// repairs says that it asks for slots that its reservation has lost, and relocates that it keeps none of those that it has.
	repairs, relocates bool
	// expiresAt is set where the slots have an expiry already, which is then zero if they have none.
	expiresAt *time.Time
	// freeOnly leaves out the room that is promised to others.
	freeOnly bool
	// at takes the place of the present time, on a view of the future.
	at time.Time
	// checkpoint can stop or pause the request's cycle. It may be nil.
	checkpoint func() error
}

func (r Request) lifetime() time.Duration { return cmp.Or(r.TTL, DefaultTTL) }

// expiry returns when what is granted at some time would end, or zero.
func (r Request) expiry(now time.Time) time.Time {
	switch {
	case r.expiresAt != nil:
		return *r.expiresAt
	case r.Object != nil:
		return r.Object.ExpiresAt
	}
	return cmp.Or(r.StartsAt, now).Add(r.lifetime())
}

func lifetimeOf(terms *fleet.Terms) time.Duration {
	if terms == nil {
		return DefaultTTL
	}
	return Request{TTL: time.Duration(terms.TTLSeconds) * time.Second}.lifetime()
}
