package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/sluice-run/sluice/integrations/git"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

const (
	maxPath = 4096
	// startWait bounds the call that starts a workflow, and listWait the wait
	// until it is listed.
	startWait = 30 * time.Second
	listWait  = 10 * time.Second
)

// Request asks for a task to be run.
type Request struct {
	Files
	// Repo is a URL or a path, which may be relative to Cwd.
	Repo string `json:"repo"`
	Cwd  string `json:"cwd"`
	// Dirty includes a local repository's uncommitted files.
	Dirty  bool              `json:"dirty,omitempty"`
	Inputs map[string]string `json:"inputs,omitempty"`
	// Image takes the place of the task's. It may be a path, which may be relative to Cwd.
	Image string `json:"image,omitempty"`
	// NoCache runs the setup steps even if the cache has their result.
	NoCache bool `json:"no_cache,omitempty"`
	// Onto names a branch of Sluice's to publish to, in place of a new one.
	Onto task.Onto `json:"onto,omitzero"`
	// Issue is the number or the URL of an issue or a pull request, or empty.
	Issue string `json:"issue,omitempty"`
	// Shell asks for a shell in place of the steps.
	Shell *task.Shell `json:"shell,omitempty"`
	// Env is the environment of the requester's shell. It holds secrets.
	Env []string `json:"env"`
}

// Started is a task that has just been started.
type Started struct {
	State task.State `json:"state"`
	// Warnings are for the requester alone, and are not kept.
	Warnings []string `json:"warnings,omitempty"`
}

// Check returns the error that Start would give for a bad request. It changes
// nothing, and needs no server.
func (r Request) Check(ctx context.Context) error {
	_, _, err := r.resolve(ctx)
	return err
}

func (r Request) resolve(ctx context.Context) (repo task.Repo, origin task.Origin, err error) {
	if !filepath.IsAbs(r.Cwd) || r.Config != "" && !filepath.IsAbs(r.Config) {
		return repo, origin, Errorf(Invalid, "the working folder and the configuration need absolute paths")
	}
	if r.FileName == "" || len(r.FileName) > maxPath {
		return repo, origin, Errorf(Invalid, "the task file needs a name of up to %d bytes", maxPath)
	}
	file, cfg, err := r.load()
	if err != nil {
		return repo, origin, err
	}
	image, err := r.image()
	if err != nil {
		return repo, origin, err
	}
	file.Image = cmp.Or(image, file.Image)
	if err := checkInputs(r.Inputs); err != nil {
		return repo, origin, err
	}
	if repo.Location, repo.Local, err = git.Locate(ctx, r.Env, r.Repo, r.Cwd); err != nil {
		return repo, origin, Errorf(Invalid, "%v", err)
	}
	if !utf8.ValidString(repo.Location) || len(repo.Location) > maxPath {
		return repo, origin, Errorf(Invalid, "the repository's location must be UTF-8 of up to %d bytes; move or rename it", maxPath)
	}
	if r.Onto != (task.Onto{}) && (repo.Local || r.Onto.Branch == "") {
		return repo, origin, Errorf(Invalid, "--onto needs a repository's URL, and --replace needs --onto")
	}
	if r.Dirty && !repo.Local {
		return repo, origin, Errorf(Invalid, "--dirty needs a repository on this machine, and %s is a URL", repo.Location)
	}
	if r.Issue != "" {
		if _, _, err := r.findIssue(ctx, cfg, repo); err != nil {
			return repo, origin, err
		}
	}
	return repo, task.Origin{Config: r.Config, Env: originEnv(r.Env, repo.Local && r.Issue == "", file, cfg)}, nil
}

func (r Request) image() (string, error) {
	if r.Image == "" {
		return "", nil
	}
	image, err := config.ParseImage(r.Image, r.Cwd)
	if err != nil {
		return "", Errorf(Invalid, "--image: %v", err)
	}
	return image, nil
}

// Start starts a task, and returns once List has it. If it fails, nothing is left.
func (c *Control) Start(ctx context.Context, r Request) (started Started, err error) {
	if r, started.Warnings, err = c.fit(ctx, r); err != nil {
		return Started{}, err
	}
	if err := c.home.Halted(); err != nil {
		return Started{}, Errorf(Conflict, "%v", err)
	}
	repo, origin, err := r.resolve(ctx)
	if err == nil {
		err = c.reachable(repo)
	}
	if err != nil {
		return Started{}, err
	}
	subject, err := r.subject(ctx, repo)
	if err != nil {
		return Started{}, err
	}
	repo.Base = subject.Head
	record, err := c.home.Task(task.NewID())
	if err != nil {
		return Started{}, err
	}
	var mirror *git.Mirror
	defer func() {
		if err != nil && mirror != nil {
			err = errors.Join(err, mirror.Release(context.WithoutCancel(ctx), record.ID()))
		}
		if err != nil {
			err = errors.Join(err, record.Discard())
		}
	}()
	if err := record.Create(origin); err != nil {
		return Started{}, fmt.Errorf("store the task: %w", err)
	}
	defer keepFresh(record)()
	if r.Shell != nil {
		if err := record.TieTo(r.Shell.Terminal); err != nil {
			return Started{}, err
		}
	}

	if repo.Local {
		var base git.Base
		// The whole environment, since what counts as ignored depends on it.
		if mirror, err = git.Open(ctx, git.Options{Dir: c.home.Path("mirrors"), Env: r.Env}, repo.Location); err == nil {
			base, err = mirror.Pin(ctx, record.ID(), r.Dirty)
		}
		if git.Permanent(err) {
			return Started{}, Errorf(Invalid, "%v", err)
		}
		if err != nil {
			return Started{}, err
		}
		repo.Base = task.Base{Commit: base.Commit, Branch: base.Branch, Dirty: base.Dirty, Default: base.Default}
		if !r.Dirty && len(base.Uncommitted) > 0 {
			started.Warnings = []string{uncommittedWarning(base.Uncommitted)}
		}
	}

	start := task.Start{Format: task.Format, ID: record.ID(), Name: TaskName(r.FileName), Requester: c.operator,
		At: time.Now().UTC(), FileName: r.FileName, Repo: repo, Inputs: r.Inputs, Shell: r.Shell, NoCache: r.NoCache, Onto: r.Onto}
	if start.Image, err = r.image(); err != nil {
		return Started{}, err
	}
	start.Issue, start.Trigger.Fork = subject.Issue, subject.Fork
	if err := putFiles(record, &start, r.File, subject.Context); err != nil {
		return Started{}, err
	}
	if err := c.launchAlone(ctx, start); err != nil {
		return Started{}, err
	}
	started.State = start.State()
	return started, nil
}

// keepFresh touches a live folder until stop is called. The janitor takes an old
// one with no workflow for abandoned, and pinning a large repository is slow.
func keepFresh(record *store.Task) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for sleep(ctx, 10*time.Second) == nil {
			// If the folder is lost after all, the task fails and says so.
			_ = os.Chtimes(record.LivePath(), time.Time{}, time.Now())
		}
	}()
	return stop
}

// launch starts the workflow. Once it has begun to, it sees that through even if
// the caller leaves, so that it knows whether there is a task.
func (c *Control) launch(ctx context.Context, start task.Start) error {
	start.Cluster = c.home.Member() != nil
	signed, err := task.Sign(c.home.SigningKey(), start)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	starting, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	_, err = c.temporal.ExecuteWorkflow(starting, client.StartWorkflowOptions{
		ID:                                       start.ID,
		TaskQueue:                                task.Queue,
		WorkflowIDReusePolicy:                    enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		EnableEagerStart:                         !start.Cluster,
		StaticSummary:                            task.Code(start.Name, 150) + " on " + task.Code(task.RepoName(start.Repo.Location), 200),
		StaticDetails:                            staticDetails(start),
		TypedSearchAttributes:                    searchAttributes(start.State()),
		Memo:                                     map[string]any{task.MemoState: start.State()},
	}, task.Workflow, signed)

	listing, cancel := context.WithTimeout(ctx, listWait)
	defer cancel()
	if err != nil {
		// Only the reply may have been lost.
		if _, missing := c.Get(listing, start.ID); missing != nil {
			return fmt.Errorf("start the workflow: %w", err)
		}
	}
	// The task runs whether or not visibility catches up in time.
	request := &workflowservice.ListWorkflowExecutionsRequest{PageSize: 1, Query: "WorkflowId = '" + start.ID + "'"}
	for pause := 5 * time.Millisecond; sleep(listing, pause) == nil; pause = min(2*pause, 100*time.Millisecond) {
		if page, err := c.temporal.ListWorkflow(listing, request); err == nil && len(page.GetExecutions()) > 0 {
			break
		}
	}
	return nil
}

// TaskName returns the name of the task in a file: the file's, without its folder
// and extension.
func TaskName(fileName string) string {
	name := filepath.Base(fileName)
	if ext := filepath.Ext(name); ext != name && (ext == ".yml" || ext == ".yaml") {
		return strings.TrimSuffix(name, ext)
	}
	return name
}

func uncommittedWarning(paths []string) string {
	const named = 5
	var names []string
	for _, path := range paths[:min(named, len(paths))] {
		if quoted := strconv.Quote(path); quoted[1:len(quoted)-1] != path {
			path = quoted
		}
		names = append(names, path)
	}
	list := strings.Join(names, ", ")
	if len(paths) > named {
		list += fmt.Sprintf(" and %d more", len(paths)-named)
	}
	return "the task runs on HEAD, without your uncommitted changes to " + list + "; --dirty includes them"
}
