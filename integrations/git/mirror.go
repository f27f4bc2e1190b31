// Package git keeps a bare mirror of each repository that tasks work on. It
// pins a task's base there, streams the workspace out of it, builds the task's
// commit in it and pushes that.
//
// The git program fetches, packs and pushes, and go-git builds the commit.
// What a task wrote is only ever objects in the mirror: it is never checked
// out, and never read as configuration or attributes.
package git

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/flock"
)

// Options says where mirrors live and how git is run.
type Options struct {
	// Dir is the folder that holds all mirrors.
	Dir string
	// Env is the environment of the shell that started the task: PATH, HOME,
	// SSH_AUTH_SOCK and so on. GIT_DIR and its like are dropped. The process's
	// own environment is never used.
	Env []string
}

// Base is the commit that a task starts from.
type Base struct {
	// Commit is its ID. Branch is the branch that it was on, or empty.
	Commit, Branch string
	// Uncommitted lists the files of a local work tree that differ from HEAD.
	Uncommitted []string
	// Dirty says that Commit is a child of HEAD that holds those files.
	Dirty bool
	// Default says that Commit is the tip of the default branch. Only Pin sets it.
	Default bool
}

// Mirror is the worker's copy of one repository. Any number of goroutines and
// processes may use the same one at once. It holds nothing open.
type Mirror struct {
	location, dir string
	// user runs with the user's configuration, and own in the mirror without.
	user, own program
}

// Folders of a mirror that are ours, not git's.
const (
	basesDir   = "sluice-bases"
	scratchDir = "sluice-scratch"
)

// Open returns the mirror of a location from Locate, and makes it if need be.
// It does not reach the repository itself.
func Open(ctx context.Context, opts Options, location string) (*Mirror, error) {
	if err := checkLocation(location); err != nil {
		return nil, err
	}
	if opts.Dir == "" {
		return nil, permanent("no folder is set for git mirrors")
	}
	root, err := filepath.Abs(opts.Dir)
	if err != nil {
		return nil, err
	}
	user, err := findProgram(ctx, opts.Env)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256([]byte(location))
	m := &Mirror{location: location, dir: filepath.Join(root, fmt.Sprintf("%x.git", sum[:16])), user: user}
	m.own = m.inside(user.isolated())
	if err := errors.Join(m.create(ctx), m.touch()); err != nil {
		return nil, fmt.Errorf("make the mirror of %s: %w", location, err)
	}
	m.sweep()
	return m, nil
}

func (m *Mirror) inside(git program) program { return git.in(m.dir).with("GIT_DIR=" + m.dir) }

// create makes the mirror under another name first, so that it appears whole.
func (m *Mirror) create(ctx context.Context) error {
	if _, err := os.Stat(m.dir); err == nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(m.dir), 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(filepath.Dir(m.dir), "new-")
	if err != nil {
		return err
	}
	defer discard(dir)
	// HEAD stays unborn, as some versions of git read attributes from it.
	if err := m.user.isolated().run(ctx, nil, nil, "init", "--bare", "--template=", "--object-format=sha1", "--initial-branch=unborn", dir); err != nil {
		return err
	}
	for _, name := range []string{basesDir, scratchDir} {
		if err := os.Mkdir(filepath.Join(dir, name), 0o700); err != nil {
			return err
		}
	}
	if err := os.Rename(dir, m.dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (m *Mirror) scratch() (string, error) { return os.MkdirTemp(filepath.Join(m.dir, scratchDir), "") }

// discard removes a scratch folder. If that fails, sweep tries again.
func discard(dir string) { _ = os.RemoveAll(dir) }

// sweep removes the scratch folders of processes that were killed.
func (m *Mirror) sweep() {
	entries, _ := os.ReadDir(filepath.Join(m.dir, scratchDir))
	for _, e := range entries {
		if info, err := e.Info(); err == nil && time.Since(info.ModTime()) > 24*time.Hour {
			discard(filepath.Join(m.dir, scratchDir, e.Name()))
		}
	}
}

// lock waits for the sole right to change the mirror's own refs, and those of the
// task id if that is not empty. The kernel takes it back from a process that dies.
func (m *Mirror) lock(ctx context.Context, id string) (unlock func(), err error) {
	held, err := flock.Folder(ctx, m.dir, flock.Exclusive)
	if err != nil {
		return nil, fmt.Errorf("lock the mirror of %s: %w", m.location, err)
	}
	m.removeStaleLocks(id)
	return func() { _ = held.Close() }, nil
}

// removeStaleLocks removes the lock files of a git that was killed. One that
// stays is named by the next git that trips on it. Those of other tasks, of which
// there may be thousands, are in nobody's way but theirs.
func (m *Mirror) removeStaleLocks(id string) {
	visit := func(path string, _ fs.DirEntry, _ error) error {
		switch name, _ := filepath.Rel(m.dir, path); {
		case name == "objects", name == scratchDir, name == basesDir, name == tasksRefs:
			return filepath.SkipDir
		case strings.HasSuffix(name, ".lock"):
			_ = os.Remove(path)
		}
		return nil
	}
	_ = filepath.WalkDir(m.dir, visit)
	if id != "" {
		_ = filepath.WalkDir(filepath.Join(m.dir, taskRefs(id)), visit)
		_ = os.Remove(filepath.Join(m.dir, basesDir, id+".lock"))
	}
}

// settle returns the base that id has, and calls find only if it has none.
func (m *Mirror) settle(ctx context.Context, id string, find func() (Base, error)) (Base, error) {
	if err := checkID(id); err != nil {
		return Base{}, err
	}
	unlock, err := m.lock(ctx, id)
	if err != nil {
		return Base{}, err
	}
	defer unlock()

	// The record is a gob because paths need not be UTF-8.
	var base Base
	record := filepath.Join(m.dir, basesDir, id)
	if data, err := os.ReadFile(record); err == nil {
		if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&base); err != nil {
			return Base{}, permanent("the record %s is damaged: %w", record, err)
		}
		return base, nil
	} else if !errors.Is(err, fs.ErrNotExist) {
		return Base{}, err
	}
	if base, err = find(); err != nil {
		return Base{}, err
	}
	if err := m.own.run(ctx, nil, nil, "update-ref", taskRefs(id)+"base", base.Commit); err != nil {
		return Base{}, err
	}
	f, err := os.Create(record + ".lock")
	if err != nil {
		return Base{}, err
	}
	if err := errors.Join(gob.NewEncoder(f).Encode(base), f.Sync(), f.Close()); err != nil {
		return Base{}, err
	}
	return base, os.Rename(f.Name(), record)
}

// Release drops the refs that keep id's base and commits. Releasing an id that
// has none is no error.
func (m *Mirror) Release(ctx context.Context, id string) error {
	if err := checkID(id); err != nil {
		return err
	}
	unlock, err := m.lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	if err := os.Remove(filepath.Join(m.dir, basesDir, id)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	script, err := m.own.output(ctx, "for-each-ref", "--format=delete %(refname)", taskRefs(id))
	if err != nil || script == "" {
		return err
	}
	if err := m.own.run(ctx, strings.NewReader(script+"\n"), nil, "update-ref", "--stdin"); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(m.dir, taskRefs(id)))
}

const tasksRefs = "refs/sluice/tasks"

func taskRefs(id string) string { return tasksRefs + "/" + id + "/" }

var (
	validID  = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,127}$`)
	objectID = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

func checkID(id string) error {
	if !validID.MatchString(id) {
		return permanent("the task ID %.80q must be 1 to 128 letters, digits, hyphens or underscores", id)
	}
	return nil
}

func checkCommits(ids ...string) error {
	for _, id := range ids {
		if !objectID.MatchString(id) {
			return permanent("%.80q is not a full commit ID", id)
		}
	}
	return nil
}

// badBranch matches what git-check-ref-format(1) forbids.
var badBranch = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-/]|[./]$|^(@|HEAD)?$`)

func checkBranch(name string) error {
	if len(name) > 1024 || badBranch.MatchString(name) {
		return permanent("%.80q is not a valid name for a branch", name)
	}
	return nil
}
