package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/integrations/git"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/evidence"
)

func (a *app) searchCommand() *cobra.Command {
	var q evidence.Query
	var since, until, in string
	var rebuild bool
	cmd := &cobra.Command{
		Use:   "search",
		Short: "Find the finished tasks that used a credential or called a host",
		Long: `List the finished tasks for which every flag holds, newest first. In a name, * stands
for anything but a slash. A DATE is 2026, 2026-03 or 2026-03-14 in UTC, or a time
as in 2026-03-14T09:00:00+01:00.`,
		Example: `  sluice audit search --credential billing --in 2026-03
  sluice audit search --host '*.example.com' --repo 'acme/*' --since 2026-03-14`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if in != "" {
				since, until = in, in
			}
			if q.Since, _, err = period(since); err == nil {
				_, q.Before, err = period(until)
			}
			if err != nil {
				return err
			}
			return a.search(cmd.Context(), q, rebuild)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&q.Credential, "credential", "", "tasks that held the credential of this `NAME`")
	flags.StringVar(&q.Host, "host", "", "tasks that sent a request to `HOST`, on any port")
	flags.BoolVar(&q.Refused, "refused", false, "with --host, also tasks whose requests were all refused")
	flags.StringVar(&q.Repo, "repo", "", "tasks on `REPO`: owner/name, a URL or a path")
	flags.StringVar(&q.Task, "task", "", "tasks with this `NAME` or ID")
	flags.StringVar(&q.Requester, "requester", "", "tasks that `WHO` asked for")
	flags.StringVar(&since, "since", "", "from the start of `DATE`")
	flags.StringVar(&until, "until", "", "to the end of `DATE`")
	flags.StringVar(&in, "in", "", "within `DATE`")
	flags.BoolVar(&rebuild, "rebuild", false, "first make the index anew from the bundles")
	cmd.MarkFlagsMutuallyExclusive("in", "since")
	cmd.MarkFlagsMutuallyExclusive("in", "until")
	return cmd
}

// period returns the first moment of a date, and the first after it. Both are zero for "".
func period(text string) (from, before time.Time, err error) {
	if text == "" {
		return from, before, nil
	}
	for layout, length := range map[string][3]int{"2006": {1, 0, 0}, "2006-01": {0, 1, 0}, time.DateOnly: {0, 0, 1}} {
		if from, err = time.Parse(layout, text); err == nil {
			return from, from.AddDate(length[0], length[1], length[2]), nil
		}
	}
	if from, err = time.Parse(time.RFC3339, text); err != nil {
		return from, before, control.Errorf(control.Invalid, "%.40q is not a date; write one as 2026-03, 2026-03-14 or 2026-03-14T09:00:00Z", text)
	}
	return from, from.Add(time.Second), nil
}

func (a *app) search(ctx context.Context, q evidence.Query, rebuild bool) (err error) {
	switch colons := strings.Count(q.Host, ":"); {
	case !q.Before.IsZero() && !q.Since.Before(q.Before):
		return control.Errorf(control.Invalid, "--since is after --until, so nothing could be found")
	case strings.ContainsAny(q.Host, "/[ ") || colons == 1:
		return control.Errorf(control.Invalid, "--host takes a name or an address alone, as in api.example.com")
	case q.Refused && q.Host == "":
		return control.Errorf(control.Invalid, "--refused needs --host; '*' stands for any")
	}
	if strings.HasPrefix(q.Repo, ".") || filepath.IsAbs(q.Repo) {
		if q.Repo, err = filepath.Abs(q.Repo); err != nil {
			return err
		}
		if top, _, err := git.Locate(ctx, a.env, q.Repo, "/"); err == nil { // it may be long gone
			q.Repo = top
		}
	}
	home, err := a.openEvidence(ctx)
	if err != nil {
		return err
	}
	l := evidence.Open(home)
	if rebuild {
		if err := l.Rebuild(ctx); err != nil {
			return err
		}
	}
	found, err := l.Search(ctx, q)
	if err != nil {
		return err
	}
	if found.Unread > 0 {
		a.stderr.Warn(fmt.Sprintf("%d of the ledger's entries could not be searched; `sluice audit ledger` says why", found.Unread))
	}
	return emit(a, found.Hits, func() {
		if a.stdout.Hits(found.Hits); len(found.Hits) == 0 {
			a.stderr.Printf("No finished task matches.\n")
		}
	})
}

func (a *app) commitCommand() *cobra.Command {
	var repo string
	cmd := &cobra.Command{
		Use:   "commit SHA",
		Short: "Say who asked for a commit, who approved it and what it could reach",
		Long: `Find the tasks that a commit comes from, and say how sure that is. In a clone that
has the commit, SHA may be any revision, and one that was squashed, rebased or merged
is found by its change. Anyone can write a Sluice-Task trailer, so that proves nothing.
The exit code is 1 unless signed bundles account for all of the commit.`,
		Example: `  sluice audit commit HEAD
  sluice audit commit 4f2a9c1 --repo ~/src/web`,
		Args: takes("SHA"),
		RunE: func(cmd *cobra.Command, args []string) error {
			commit, note, err := a.readCommit(cmd.Context(), repo, args[0])
			if err != nil {
				return err
			}
			home, err := a.openEvidence(cmd.Context())
			if err != nil {
				return err
			}
			p, err := evidence.Open(home).Trace(cmd.Context(), commit)
			if err != nil {
				return err
			}
			if note != "" && !p.OK {
				p.Notes = append(p.Notes, note)
			}
			return checked(p.OK, emit(a, p, func() { a.stdout.Provenance(p) }))
		},
	}
	cmd.Flags().StringVar(&repo, "repo", ".", "the `PATH` of a clone that has the commit")
	_ = cmd.MarkFlagDirname("repo") // it exists
	return cmd
}

var commitPrefix = regexp.MustCompile(`^[0-9a-fA-F]{7,40}$`)

// readCommit also says what could not be learned of the commit.
func (a *app) readCommit(ctx context.Context, repo, revision string) (c evidence.Commit, note string, err error) {
	dir, err := filepath.Abs(repo)
	if info, missing := os.Stat(dir); err != nil || missing != nil || !info.IsDir() {
		return c, "", control.Errorf(control.Invalid, "%.200q is not a folder; give --repo the path of a clone", repo)
	}
	patch, err := git.ReadPatch(ctx, a.env, dir, revision)
	switch {
	case errors.Is(err, git.ErrNoCommit) && commitPrefix.MatchString(revision):
		return evidence.Commit{ID: strings.ToLower(revision)}, "only its ID was looked for; in a clone that has it, its change is too", nil
	case errors.Is(err, git.ErrNoCommit):
		return c, "", control.Errorf(control.Invalid, "%.80q is no commit in %s; give 7 or more digits of an ID, or name a clone with --repo", revision, dir)
	case err == nil && patch.Diff == nil:
		note = "its change was not compared, as that is over 64 MiB or this clone lacks its parent"
	}
	return evidence.Commit{ID: patch.Commit, Log: patch.Log, Patch: patch.Diff}, note, err
}
