//go:build integration && full

// Temporal is Temporal's own server on PostgreSQL, for the test of a cluster. It makes
// its databases and a namespace, prints "ready", and runs until a signal. Its frontend
// wants both a client's certificate and an API key, as Temporal Cloud wants either.
package main

import (
	"context"
	"crypto/subtle"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	dc "go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	"go.temporal.io/server/common/persistence/sql/sqlplugin/postgresql"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/common/resolver"
	"go.temporal.io/server/schema"
	versions "go.temporal.io/server/schema/postgresql/v12"
	"go.temporal.io/server/temporal"
	"google.golang.org/protobuf/types/known/durationpb"
)

var (
	addresses = flag.String("listen", "", "five free `ADDRESSES` on loopback, with commas: the frontend's, and then the other services'")
	database  = flag.String("postgres", "", "a PostgreSQL server, as `USER:PASSWORD@ADDRESS`")
	namespace = flag.String("namespace", "", "the `NAME` of the namespace to make")
	cert      = flag.String("cert", "", "the PEM `FILE` of the frontend's certificate, which must also be a client's")
	key       = flag.String("key", "", "the PEM `FILE` of its key")
)

var services = []primitives.ServiceName{
	primitives.FrontendService, primitives.InternalFrontendService, primitives.HistoryService, primitives.MatchingService, primitives.WorkerService,
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, strings.Split(*addresses, ","))
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, listen []string) error {
	if len(listen) != len(services) {
		return errors.New("-listen needs five addresses")
	}
	cfg := &config.Config{
		Persistence: config.Persistence{DefaultStore: "temporal", VisibilityStore: "visibility", NumHistoryShards: 4, DataStores: map[string]config.DataStore{}},
		ClusterMetadata: &cluster.Config{FailoverVersionIncrement: 10, MasterClusterName: "active", CurrentClusterName: "active",
			ClusterInformation: map[string]cluster.ClusterInformation{"active": {Enabled: true, InitialFailoverVersion: 1, RPCAddress: listen[0]}}},
		Services: map[string]config.Service{},
	}
	cfg.Global.TLS.Frontend.Server = config.ServerTLS{CertFile: *cert, KeyFile: *key, ClientCAFiles: []string{*cert}, RequireClientAuth: true}
	for name, version := range map[string]string{"temporal": versions.Version, "visibility": versions.VisibilityVersion} {
		if err := create(name, version); err != nil {
			return fmt.Errorf("create the database %s: %w", name, err)
		}
		cfg.Persistence.DataStores[name] = config.DataStore{SQL: connection(name)}
	}
	hosts, names := map[primitives.ServiceName]static.Hosts{}, []string{}
	for i, name := range services {
		ip, portText, err := net.SplitHostPort(listen[i])
		if err != nil {
			return err
		}
		port, _ := strconv.Atoi(portText)
		cfg.Services[string(name)] = config.Service{RPC: config.RPC{BindOnIP: ip, GRPCPort: port}}
		hosts[name], names = static.SingleLocalHost(listen[i]), append(names, string(name))
	}
	server, err := temporal.NewServer(
		temporal.WithConfig(cfg), temporal.ForServices(names), temporal.WithStaticHosts(hosts),
		temporal.WithDynamicConfigClient(dc.StaticClient{
			dc.EnableServerVersionCheck.Key():                false, // it would call out
			dc.ForceSearchAttributesCacheRefreshOnRead.Key(): true,
			dc.NamespaceCacheRefreshInterval.Key():           time.Second,
		}),
		temporal.WithAuthorizer(authorization.NewDefaultAuthorizer()),
		temporal.WithClaimMapper(func(*config.Config) authorization.ClaimMapper { return apiKey(os.Getenv("API_KEY")) }),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithLogger(log.NewZapLogger(log.BuildZapLogger(log.Config{Level: "error"}))),
	)
	if err != nil {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}
	if err := register(ctx, listen[1]); err != nil {
		return err
	}
	fmt.Println("ready")
	<-ctx.Done()
	return nil
}

func connection(name string) *config.SQL {
	login, address, _ := strings.Cut(*database, "@")
	user, password, _ := strings.Cut(login, ":")
	return &config.SQL{PluginName: postgresql.PluginName, DatabaseName: name, ConnectAddr: address, ConnectProtocol: "tcp", User: user, Password: password, MaxConns: 8}
}

func admin(name string, work func(sqlplugin.AdminDB) error) error {
	db, err := sql.NewSQLAdminDB(sqlplugin.DbKindUnknown, connection(name), resolver.NewNoopResolver(), log.NewNoopLogger(), metrics.NoopMetricsHandler)
	if err != nil {
		return err
	}
	return errors.Join(work(db), db.Close())
}

func create(name, version string) error {
	tables, err := fs.ReadFile(schema.Assets(), "postgresql/v12/"+name+"/schema.sql")
	if err != nil {
		return err
	}
	if err := admin("postgres", func(db sqlplugin.AdminDB) error { return db.CreateDatabase(name) }); err != nil {
		return err
	}
	return admin(name, func(db sqlplugin.AdminDB) error {
		return errors.Join(db.Exec(string(tables)), db.CreateSchemaVersionTables(), db.UpdateSchemaVersion(name, version, version))
	})
}

// register makes the namespace, and returns once workflows can be looked for in it.
func register(ctx context.Context, address string) error {
	c, err := client.DialContext(ctx, client.Options{HostPort: address, Namespace: *namespace})
	if err != nil {
		return err
	}
	defer c.Close()
	request := &workflowservice.RegisterNamespaceRequest{Namespace: *namespace, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour)}
	if _, err := c.WorkflowService().RegisterNamespace(ctx, request); err != nil {
		return err
	}
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if _, err := c.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{}); err == nil {
			break
		}
	}
	return ctx.Err()
}

// apiKey lets whoever has it do anything.
type apiKey string

func (k apiKey) GetClaims(info *authorization.AuthInfo) (*authorization.Claims, error) {
	if subtle.ConstantTimeCompare([]byte(info.AuthToken), []byte("Bearer "+k)) != 1 {
		return &authorization.Claims{}, nil
	}
	return &authorization.Claims{System: authorization.RoleAdmin}, nil
}
