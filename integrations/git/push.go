package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

const heads = "refs/heads/"

// Branches returns the commit of each of the named branches that r has, and the
// name of its default branch.
func (m *Mirror) Branches(ctx context.Context, r Remote, names ...string) (tips map[string]string, main string, err error) {
	git, target, err := m.reach(r)
	if err != nil {
		return nil, "", err
	}
	args := []string{"ls-remote", "--symref", "--", target, "HEAD"}
	for _, name := range names {
		if err := checkBranch(name); err != nil {
			return nil, "", err
		}
		args = append(args, heads+name)
	}
	out, err := git.output(ctx, args...)
	if err != nil {
		return nil, "", fmt.Errorf("reach %s: %w", r, err)
	}
	tips = map[string]string{}
	for line := range strings.SplitSeq(out, "\n") {
		value, ref, _ := strings.Cut(line, "\t")
		if name, ok := strings.CutPrefix(value, "ref: "+heads); ok && ref == "HEAD" {
			main = name
		} else if name, ok := strings.CutPrefix(ref, heads); ok && objectID.MatchString(value) {
			tips[name] = value
		}
	}
	return tips, main, nil
}

// Obtain copies a commit from r unless the mirror has it, and keeps it until the
// task id is released.
func (m *Mirror) Obtain(ctx context.Context, id string, r Remote, commit string) error {
	if err := errors.Join(checkID(id), checkCommits(commit)); err != nil {
		return err
	}
	git, target, err := m.reach(r)
	if err != nil {
		return err
	}
	unlock, err := m.lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	return obtain(ctx, git, target, id, commit)
}

// obtain needs the mirror's lock. Git asks the server nothing about a commit that it has.
func obtain(ctx context.Context, git program, target, id, commit string) error {
	return git.run(ctx, nil, nil, "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--update-shallow",
		"--", target, "+"+commit+":"+taskRefs(id)+commit)
}

// FetchBranch is Fetch for a branch other than the default.
func (m *Mirror) FetchBranch(ctx context.Context, id string, r Remote, branch string) (Base, error) {
	git, target, err := m.reach(r)
	if err != nil {
		return Base{}, err
	}
	return m.settle(ctx, id, func() (Base, error) {
		tips, _, err := m.Branches(ctx, r, branch)
		if err != nil {
			return Base{}, err
		}
		if tips[branch] == "" {
			return Base{}, permanent("%s has no branch %s; it may have been merged and deleted, so start a new task", r, branch)
		}
		return Base{Commit: tips[branch], Branch: branch}, obtain(ctx, git, target, id, tips[branch])
	})
}

// localReceiver is the receiving end of a push on this host. Git does not pass
// its settings on to that process, so they are repeated here.
const localReceiver = "git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c receive.autogc=false " +
	"-c receive.denyCurrentBranch=refuse receive-pack"

// ErrMoved is wrapped by the error of a push that found its branch at another commit.
var ErrMoved = errors.New("it was left alone")

// Push makes branch in r point at commit, if it is now at from, which is empty for
// a new branch. It succeeds if the branch is at commit already, and never moves one
// that is anywhere else. In a repository on this host no hook runs, and the work
// tree, the index and HEAD stay as they are.
func (m *Mirror) Push(ctx context.Context, r Remote, commit, branch, from string) error {
	if err := errors.Join(checkCommits(commit, cmp.Or(from, commit)), checkBranch(branch)); err != nil {
		return err
	}
	// The server itself compares the ref with the lease.
	err := m.push(ctx, r, commit, heads+branch, "--force-with-lease="+heads+branch+":"+from)
	if err == nil {
		return nil
	}
	// The reply may have been lost, or another attempt may have got there first.
	switch tips, _, unknown := m.Branches(ctx, r, branch); {
	case tips[branch] == commit:
		return nil
	case unknown == nil && tips[branch] != from:
		return permanent("the branch %s exists in %s at another commit, or no longer, and %w", branch, r, ErrMoved)
	case strings.Contains(err.Error(), "exists; cannot create"):
		return permanent("another branch in %s is in the way of %s; rename it: %w", r, branch, err)
	}
	return fmt.Errorf("push %s to %s: %w", branch, r, err)
}

// Stage puts a commit in r under a ref of the task id that is no branch, so that
// the server has its tree. An empty commit removes that ref.
func (m *Mirror) Stage(ctx context.Context, id string, r Remote, commit string) error {
	if err := checkID(id); err != nil {
		return err
	}
	if commit != "" && !objectID.MatchString(commit) {
		return checkCommits(commit)
	}
	return m.push(ctx, r, commit, "refs/sluice/"+id, "--force")
}

func (m *Mirror) push(ctx context.Context, r Remote, commit, ref, force string) error {
	git, target, err := m.reach(r)
	if err != nil {
		return err
	}
	args := []string{"push", "--quiet", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no", force}
	if filepath.IsAbs(target) || strings.HasPrefix(target, "file://") {
		args = append(args, "--receive-pack="+localReceiver)
	}
	// Without this, git sends the whole history to a server all of whose branches have just moved.
	git = git.set("push.negotiate", strconv.FormatBool(commit != ""))
	return git.run(ctx, nil, nil, append(args, "--", target, commit+":"+ref)...)
}

var (
	aboutWorkflows  = regexp.MustCompile(`(?i)create or update (a )?workflow|workflow can be created or updated`)
	aboutLimits     = regexp.MustCompile(`(?i)returned error: 429|rate limit`)
	aboutSignatures = regexp.MustCompile(`(?i)must have (verified|valid) signatures|unverified commit`)
)

// RefusedWorkflows reports whether a push failed as the token may not write CI workflows.
func RefusedWorkflows(err error) bool { return err != nil && aboutWorkflows.MatchString(err.Error()) }

// RefusedUnsigned reports whether a push failed as the branch takes only signed commits.
func RefusedUnsigned(err error) bool { return err != nil && aboutSignatures.MatchString(err.Error()) }

// RefusedCredentials reports whether the server did not take the credentials.
func RefusedCredentials(err error) bool { return err != nil && unauthorised.MatchString(err.Error()) }

// Limited reports whether the server has said to slow down.
func Limited(err error) bool { return err != nil && aboutLimits.MatchString(err.Error()) }
