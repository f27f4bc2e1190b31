package control

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/cluster"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// fit returns a request as this installation will run it, with a warning if that differs.
func (c *Control) fit(ctx context.Context, r Request) (fitted Request, warnings []string, err error) {
	origin, clustered := c.home.ClusterOrigin()
	if !clustered {
		if cfg, err := config.Load(r.Config); err == nil && cfg.Temporal != nil && c.home.External() == nil {
			return r, nil, Errorf(Invalid, "%s names a Temporal service, and this server has its own; run `sluice stop`, and then `sluice serve` with that file", r.Config)
		}
		return r, nil, nil
	}
	if r.Shell != nil {
		return r, nil, Errorf(Invalid, "a cluster has no shells; for one, use another SLUICE_HOME and an operator's file without `temporal`")
	}
	if r.Config != "" && r.Config != origin.Config {
		warnings = []string{"in a cluster each machine goes by its own operator's file, so " + r.Config + " is not used"}
	}
	r.Config, r.Env = origin.Config, origin.Env
	return r, warnings, c.home.Follow(ctx)
}

// reachable refuses a repository that only this machine of a cluster has.
func (c *Control) reachable(repo task.Repo) error {
	if repo.Local && c.home.Member() != nil {
		return Errorf(Invalid, "any machine of the cluster may run the task, and %s is only on this one; give the repository's URL with --repo", repo.Location)
	}
	return nil
}

// vouchedAsks remembers what journals say of asks, which never changes.
type vouchedAsks struct {
	mu   sync.Mutex
	byID map[string]task.Ask
}

// resetNote is the one thing that a workflow adds to an ask.
var resetNote = regexp.MustCompile(`^other requests that could not finish before the pause, and will fail: \d+$`)

// vouch returns asks as their journals have them. Whoever can write to an external
// Temporal service can make a task's state say anything, and so could show a person
// other words beside a real ask's digest, or another task's ask (P5).
func (c *Control) vouch(state task.State) (asks []task.Ask, err error) {
	if len(state.Approvals) == 0 || c.home.External() == nil {
		return state.Approvals, nil
	}
	for _, claim := range state.Approvals {
		ask, err := c.recordedAsk(claim.ID)
		if err != nil {
			return nil, err
		}
		if ask.ID != "" && ask.Task == state.ID {
			ask.Notes = slices.Concat(ask.Notes, slices.DeleteFunc(slices.Clone(claim.Notes), func(note string) bool { return !resetNote.MatchString(note) }))
			asks = append(asks, ask)
		}
	}
	return asks, nil
}

// recordedAsk returns the zero Ask if there is none.
func (c *Control) recordedAsk(askID string) (task.Ask, error) {
	const most = 4096
	known := c.vouched
	known.mu.Lock()
	ask, found := known.byID[askID]
	known.mu.Unlock()
	id, ok := task.TaskOfAsk(askID)
	if found || !ok {
		return ask, nil
	}
	record, err := c.record(id)
	if err != nil {
		return ask, err
	}
	// What cannot be read vouches for nothing.
	_, _ = journal.Read(record.JournalDir(), func(r journal.Record, _ task.Head) error {
		if r.Ask != nil && r.Ask.ID == askID {
			ask = *r.Ask
		}
		return nil
	})
	if ask.ID != "" {
		known.mu.Lock()
		defer known.mu.Unlock()
		if known.byID == nil || len(known.byID) >= most {
			known.byID = map[string]task.Ask{}
		}
		known.byID[askID] = ask
	}
	return ask, nil
}

// Machine is one of a cluster's.
type Machine = cluster.Machine

// Machines lists those of the cluster that home has joined, by name.
func Machines(ctx context.Context, home *store.Home) ([]Machine, error) {
	if home.Member() == nil {
		return nil, Errorf(Invalid, "this state folder is in no cluster; add `temporal` and `storage` to sluice.yml, and run `sluice serve` or `sluice worker`")
	}
	all, err := home.Member().Machines(ctx)
	slices.SortStableFunc(all, func(a, b Machine) int { return strings.Compare(a.Name, b.Name) })
	return all, err
}

// awaitHalt returns once each worker that lives has said that it knows of the halt.
// One that is silent has closed its gates by the time that it is declared gone.
func awaitHalt(ctx context.Context, home *store.Home) error {
	for began := time.Now(); home.Member() != nil; {
		all, err := Machines(ctx, home)
		i := slices.IndexFunc(all, func(m Machine) bool { return m.Worker && m.State.Lives() && !m.Halted })
		if err != nil || i < 0 {
			return err
		}
		if time.Since(began) > 2*all[i].Timeout {
			return fmt.Errorf("the halt is in force, but the machine %s has not confirmed it; check that it is off", all[i].Name)
		}
		if err := sleep(ctx, pollQuiet); err != nil {
			return err
		}
	}
	return nil
}
