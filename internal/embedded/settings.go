package embedded

import (
	"time"

	clustermeta "go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	dc "go.temporal.io/server/common/dynamicconfig"
)

// clusterName is stored in the database, and so can never change.
const clusterName = "active"

// staticConfig names no port for pprof, metrics or the HTTP API, so none of
// them listens. Temporal stores the frontend's address anew at each start.
func staticConfig(db *database, frontend string) *config.Config {
	const store = "sqlite"
	cfg := &config.Config{
		Persistence: config.Persistence{
			DefaultStore:     store,
			VisibilityStore:  store,
			NumHistoryShards: 1,
			DataStores:       map[string]config.DataStore{store: {SQL: db.config}},
		},
		ClusterMetadata: &clustermeta.Config{
			FailoverVersionIncrement: 10,
			MasterClusterName:        clusterName,
			CurrentClusterName:       clusterName,
			ClusterInformation: map[string]clustermeta.ClusterInformation{
				clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: frontend},
			},
		},
		PublicClient: config.PublicClient{HostPort: frontend},
		Services:     map[string]config.Service{},
	}
	for _, s := range services {
		cfg.Services[string(s.name)] = config.Service{RPC: config.RPC{BindOnIP: loopback}}
	}
	return cfg
}

// settings fits Temporal, whose defaults are for a fleet, to one process.
var settings = dc.StaticClient{
	// The version check is Temporal's only call to the outside.
	dc.EnableServerVersionCheck.Key(): false,

	// With one partition a task never waits to be forwarded to its poller.
	dc.MatchingNumTaskqueueReadPartitions.Key():  1,
	dc.MatchingNumTaskqueueWritePartitions.Key(): 1,

	// A queue is read when it is told of a task, so these cost nothing at rest.
	// At the default of 20, each hop of a workflow waits up to 50 ms.
	dc.TransferProcessorMaxPollRPS.Key():   2000,
	dc.TimerProcessorMaxPollRPS.Key():      2000,
	dc.VisibilityProcessorMaxPollRPS.Key(): 2000,

	// A timer shorter than this may be stretched to it.
	dc.TimerProcessorMaxTimeShift.Key(): 100 * time.Millisecond,

	// The default refuses the eleventh listing in a second.
	dc.FrontendMaxNamespaceVisibilityRPSPerInstance.Key(): 2000,

	// One database connection cannot keep 512 goroutines per queue busy.
	dc.TransferProcessorSchedulerWorkerCount.Key():    64,
	dc.TimerProcessorSchedulerWorkerCount.Key():       16,
	dc.VisibilityProcessorSchedulerWorkerCount.Key():  16,
	dc.MemoryTimerProcessorSchedulerWorkerCount.Key(): 16,

	// A task that waits is read from the database again when it moves. The default
	// keeps 128,000 of them in memory. One that is in use cannot be evicted, so the
	// size must be above the number of calls that are under way at once.
	dc.HistoryCacheHostLevelMaxSize.Key(): 512,
	dc.HistoryCacheTTL.Key():              time.Minute,
	dc.HistoryCacheBackgroundEvict.Key():  dc.CacheBackgroundEvictSettings{Enabled: true, LoopInterval: 15 * time.Second, MaxEntryPerCall: 512},
	// This cache serves only replication, of which there is none.
	dc.XDCCacheMaxSizeBytes.Key(): 64 << 10,

	// Each service rereads the namespaces at this interval, and ours never changes.
	dc.NamespaceCacheRefreshInterval.Key(): time.Minute,

	// This kind of Schedule lives in the history service, and costs nothing at rest.
	// The other kind needs the system worker.
	dc.EnableCHASMSchedulerCreation.Key():         true,
	dc.CHASMSchedulerCreationRolloutPercent.Key(): 100,

	// Closing many children would otherwise be left to the system worker.
	dc.EnableParentClosePolicyWorker.Key(): false,
}
