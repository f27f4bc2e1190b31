package runner

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/sluice-run/sluice/integrations/git"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/publish"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/sandbox"
)

// Plan checks a start's signature, opens the task's journal with it, and
// describes the task.
func (r *Runner) Plan(ctx context.Context, id string, signed task.Signed[task.Start]) (task.Plan, error) {
	if err := r.adopt(id, signed); err != nil {
		return task.Plan{}, err
	}
	if err := r.Arrive(ctx, id); err != nil { // a sub-task was not there to be taken until now
		return task.Plan{}, err
	}
	return exclusively(ctx, r, id, func(ctx context.Context, s *session) (task.Plan, error) {
		if err := s.begin(ctx, signed); err != nil {
			return task.Plan{}, err
		}
		if err := s.inherit(); err != nil {
			return task.Plan{}, err
		}
		c, err := s.setting()
		if err != nil {
			return task.Plan{}, err
		}
		if err := c.config.Packages.Missing(s.file.Ecosystems()); err != nil {
			return task.Plan{}, task.Permanent(err)
		}
		if err := publish.CheckOnto(s.start.Onto); err != nil {
			return task.Plan{}, err
		}
		plan := task.Plan{Time: s.file.Limits.Time, PullRequest: c.forge != nil || c.giteaRepo() != "", Key: r.home.PublicKey(), Image: s.imageName(), Services: s.serviceNames(), Setup: len(s.file.SetupSteps()) > 0}
		for _, step := range s.file.Steps {
			plan.Steps = append(plan.Steps, task.Step{Name: step.Name, Command: firstLine(step.Text())})
		}
		if plan.Agents, err = c.planAgents(); err != nil {
			return task.Plan{}, err
		}
		if plan.First = len(plan.Steps); s.course().next != nil {
			plan.First = s.course().next.Step
		}
		for _, source := range c.sources() {
			plan.Credentials = append(plan.Credentials, source.Name)
		}
		if c.forge == nil && c.findForge() != nil && !s.start.Delegated() {
			plan.Warning = "there is no GitHub token, so no pull request will be opened; set GH_TOKEN, run `gh auth login`, or name an App in sluice.yml"
			s.warn(plan.Warning)
		}
		if s.file.ApproveStart {
			err = c.askOnce(task.Ask{
				Kind: task.AskStart, Action: fmt.Sprintf("start %s on %s", s.start.Name, s.start.Repo.Location),
				Reason: "the task has `approve: [start]`", Layers: []string{"task"}, Credential: strings.Join(plan.Credentials, ", "),
				Body: s.start.File, Notes: startNotes(s.start), Digest: startDigest(s.start),
			})
		}
		plan.Asks, plan.Journal = s.waitingAsks(), s.book.head()
		return plan, err
	})
}

func (s *session) begin(ctx context.Context, signed task.Signed[task.Start]) error {
	if err := s.book.open(); err != nil {
		return err
	}
	if p := s.book.progress(); p.start != nil || p.ending != nil {
		if err := s.planned(); err != nil {
			return err
		}
		return s.load(signed) // only to check it
	}
	if err := s.load(signed); err != nil {
		return err
	}
	c, err := s.setting()
	if err != nil {
		return err
	}
	s.stage("plan", fmt.Sprintf("Plan %s: %s on %s", s.start.Name, count(len(s.file.Steps), "step"), s.start.Repo.Location))
	record := journal.Record{Kind: journal.KindStart, Start: &signed}
	if forge := c.findForge(); forge != nil && forge.signedIn(ctx) {
		record.GitHub = forge.repo.String()
	}
	return s.book.record(record)
}

func startDigest(start task.Start) string {
	return digestOf(append([]string{"start", start.ID, start.File.SHA256, start.Repo.Location, start.Repo.Base.Commit}, startNotes(start)...)...)
}

// Place takes a task onto this host, if it can run a sandbox.
func (r *Runner) Place(ctx context.Context, id string) (task.Placement, error) {
	return exclusively(ctx, r, id, func(ctx context.Context, s *session) (task.Placement, error) {
		if err := s.admitted(); err != nil {
			return task.Placement{}, err
		}
		if earlier := s.book.progress().placement; earlier != nil {
			return *earlier, nil
		}
		s.stage("place", "Place the task on this host")
		driver, err := s.driver(ctx)
		if err != nil {
			return task.Placement{}, err
		}
		isolation := driver.Isolation()
		placement := task.Placement{
			Host: r.Name(), Queue: r.Queue(), Epoch: 1, Isolation: isolation.Name, Warning: isolation.Warning,
			Snapshots: isolation.Snapshots, ParkAtOnce: isolation.Snapshots && !isolation.FreezeStopsClocks,
		}
		if placement.Warning != "" {
			s.warn(placement.Warning)
		}
		return placement, s.book.record(journal.Record{Kind: journal.KindPlace, Placement: &placement})
	})
}

func (s *session) driver(ctx context.Context) (sandbox.Driver, error) {
	cfg, env, err := s.configuration()
	if err != nil {
		return nil, err
	}
	least := cfg.LeastIsolation(s.start, s.file.Isolation)
	driver, err := s.runner.sandboxes.Driver(ctx, cfg, env, least)
	if err != nil && least != s.file.Isolation && ctx.Err() == nil {
		err = fmt.Errorf("a task from a trigger needs a VM with KVM, unless the operator names sandbox.driver in sluice.yml: %w", err)
	}
	return driver, err
}

// Mint gets a lease on each credential that the task holds while it runs.
func (r *Runner) Mint(ctx context.Context, ref task.Ref) (task.Leases, error) {
	return placed(ctx, r, ref, func(ctx context.Context, s *session) (task.Leases, error) {
		c, err := s.setting()
		if err != nil {
			return task.Leases{}, err
		}
		var names []string
		for _, source := range c.sources() {
			names = append(names, source.Name)
		}
		s.stage("mint", "Mint credentials: "+cmp.Or(strings.Join(names, ", "), "none needed"))
		err = c.mint(ctx)
		return task.Leases{Leases: c.keeper.Summary(), Journal: s.book.head()}, err
	})
}

// Fetch fixes the commit that the task starts from.
func (r *Runner) Fetch(ctx context.Context, ref task.Ref) (task.Base, error) {
	return placed(ctx, r, ref, func(ctx context.Context, s *session) (task.Base, error) {
		if earlier := s.book.progress().base; earlier != nil {
			return *earlier, nil
		}
		c, err := s.setting()
		if err != nil {
			return task.Base{}, err
		}
		s.stage("fetch", "Fetch "+s.start.Repo.Location)
		if err := s.book.record(journal.Record{Kind: journal.KindFetch, Action: s.start.Repo.Location}); err != nil {
			return task.Base{}, err
		}
		mirror, err := s.mirror(ctx, c.env)
		if err != nil {
			return task.Base{}, err
		}
		remote, err := c.remote(ctx, (*forge).reader)
		if err != nil {
			return task.Base{}, err
		}
		var fetched git.Base
		head := s.start.Repo.Base
		switch {
		case head.Commit != "":
			fetched, err = mirror.FetchCommit(ctx, ref.ID, remote, head.Commit, head.Branch)
		case s.start.Onto.Follows():
			fetched, err = mirror.FetchBranch(ctx, ref.ID, remote, s.start.Onto.Branch)
		default:
			fetched, err = mirror.Fetch(ctx, ref.ID, remote)
		}
		if err != nil {
			return task.Base{}, gitError(err)
		}
		base := task.Base{Commit: fetched.Commit, Branch: fetched.Branch, Default: head.Commit == "" && !s.start.Onto.Follows()}
		return base, s.book.record(journal.Record{Kind: journal.KindFetch, Base: &base})
	})
}

// base is zero until a repository at a URL has been fetched.
func (s *session) base() task.Base {
	if fetched := s.book.progress().base; fetched != nil {
		return *fetched
	}
	return s.start.Repo.Base
}

// Boot starts a sandbox with the repository and all that the task has saved, unless
// it has one that is fit for its next turn.
func (r *Runner) Boot(ctx context.Context, ref task.Ref) (task.Prepared, error) {
	return placed(ctx, r, ref, func(ctx context.Context, s *session) (task.Prepared, error) {
		if s.book.progress().destroyed {
			return task.Prepared{}, errEnded
		}
		err := s.regain(ctx)
		if err == nil {
			err = s.rebuild(ctx)
		}
		return s.prepared(), err
	})
}

func (s *session) boot(ctx context.Context, isolation string) error {
	c, err := s.setting()
	if err != nil {
		return err
	}
	driver, err := s.driver(ctx)
	if err != nil {
		return err
	}
	if now := driver.Isolation().Name; now != isolation {
		return task.Permanent(fmt.Errorf("the task was placed under %s and this host now offers %s; run it again", isolation, now))
	}
	mirror, err := s.mirror(ctx, c.env)
	if err != nil {
		return err
	}
	root, err := c.root()
	if err != nil {
		return err
	}
	base, limits := s.base(), s.file.Limits
	s.stage("boot", fmt.Sprintf("Boot the sandbox: %s, %s, %s, at %.12s", isolation, count(limits.CPUs, "CPU"), size(limits.Memory), base.Commit))
	if err := c.recordBoot(); err != nil {
		return err
	}
	s.disconnect()
	spec := sandbox.Spec{CPUs: limits.CPUs, Memory: limits.Memory, Disk: limits.Disk, Processes: limits.Processes, Hostname: "sluice-" + s.store.ID()}
	spec.Image = root.Image()
	if spec.Services, _, err = c.services(); err != nil {
		return err
	}
	if spec.Mounts, err = c.agentMounts(ctx); err != nil {
		return err
	}
	workspace, stop := c.exportAhead(ctx, mirror)
	defer stop()
	if err := s.runner.spares.Start(ctx, driver, s.sandboxDir(), spec); err != nil {
		return err
	}
	if err := s.wake(ctx, nil); err != nil {
		return err
	}
	err = s.link.Prepare(ctx, wire.Prepare{
		Hostname: spec.Hostname, Env: root.Env, Memory: spec.Memory, Processes: spec.Processes,
		Files: c.tools().Files, Tunnels: c.file.Policy(nil, -1).Tunnels(),
	}, workspace)
	if err != nil {
		return s.explain(ctx, err)
	}
	if err := s.refill(ctx); err != nil {
		return err
	}
	// A spare must not be what fills the disk.
	if freeSpace(s.sandboxDir()) > limits.Memory+limits.Disk {
		s.runner.spares.Order(driver, spec)
	}
	return s.book.recordSandbox(journal.SandboxReady)
}
