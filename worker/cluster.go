package worker

import (
	"cmp"
	"errors"
	"reflect"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/external"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

func (o Options) role() external.Role { return external.Role{Server: !o.OnlyTasks, Worker: !o.NoTasks} }

// open opens the state folder, and joins the cluster that the operator's file names, if any.
func (o Options) open() (*store.Home, error) {
	cfg, err := config.Load(o.Config)
	if err != nil {
		return nil, err
	}
	home, err := store.Open(o.Home)
	switch {
	case err != nil:
		return nil, err
	case cfg.Storage != nil:
		return home, external.Join(home, cfg, task.Origin{Config: o.Config, Env: o.Env}, o.role())
	case o.OnlyTasks || o.NoTasks:
		return nil, errors.New("a machine can leave work to others only in a cluster; add `temporal` and `storage` to sluice.yml")
	}
	return home, nil
}

// Store returns the worker's state folder, which has joined any cluster. It is for the
// rest of this module.
func (w *Worker) Store() *store.Home { return w.home }

// clerk returns what writes votes in a task's journal, wherever that is.
func (w *Worker) clerk() control.Clerk {
	if w.fleet != nil {
		return w.fleet
	}
	return w.runner
}

// drain lets the tasks of a cluster come to a point from which others can go on.
func (w *Worker) drain() {
	if w.role.Worker {
		w.fleet.Drain(cmp.Or(w.services.config.Cluster.Drain, config.DefaultDrain))
	}
}

// sameCluster refuses a reload that would need the machine to join anew.
func sameCluster(old, next *config.Config) error {
	if !reflect.DeepEqual(old.Temporal, next.Temporal) || !reflect.DeepEqual(old.Storage, next.Storage) || old.Cluster.Timeout != next.Cluster.Timeout {
		return errors.New("`temporal`, `storage` and cluster.timeout are read only at the start; restart the server to change them")
	}
	return nil
}
