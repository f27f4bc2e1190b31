package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"go.temporal.io/sdk/client"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/external"
	"github.com/sluice-run/sluice/internal/store"
)

// reachTemporal starts the embedded server, or connects to the service that the
// operator's file names. It also returns the tasks' namespace.
func reachTemporal(ctx context.Context, opts Options) (Temporal, string, error) {
	cfg, err := config.Load(opts.Config)
	if err != nil {
		return nil, "", err
	}
	if (opts.OnlyTasks || opts.NoTasks) && cfg.Storage == nil {
		return nil, "", control.Errorf(control.Invalid, "a machine can leave work to others only in a cluster; add `temporal` and `storage` to sluice.yml")
	}
	var where *store.External
	if cfg.Temporal != nil {
		where = &store.External{Cluster: cfg.Storage != nil, Config: opts.Config}
	}
	if err := opts.Home.Settle(where); err != nil {
		return nil, "", err
	}
	if where == nil {
		temporal, err := opts.Backend.StartTemporal(ctx, opts.Home.Path("temporal"), opts.Logger)
		if err != nil {
			err = fmt.Errorf("start Temporal: %w", err)
		}
		return temporal, opts.Backend.Namespace, err
	}
	c, err := external.Dial(ctx, *cfg.Temporal, opts.Env, opts.Logger)
	if err != nil {
		return nil, "", err
	}
	if err := control.RegisterAttributes(ctx, c, cfg.Temporal.Namespace); err != nil {
		return nil, "", errors.Join(err, service{c}.Close())
	}
	return service{c}, cfg.Temporal.Namespace, nil
}

// service is a Temporal that runs elsewhere, as does its UI.
type service struct{ client client.Client }

func (s service) Client() client.Client   { return s.client }
func (service) UI() (http.Handler, error) { return nil, nil }

func (s service) Close() error {
	s.client.Close()
	return nil
}
