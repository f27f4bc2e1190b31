package evidence

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/integrations/git"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

func TestP9ACommitIsTracedByItsChangeAndNotByItsTrailer(t *testing.T) {
	s, dir := newSite(t), t.TempDir()
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
	run := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "git", append([]string{"-C", dir, "-c", "user.name=Test", "-c", "user.email=test@localhost"}, args...)...)
		cmd.Env = env
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("git %q: %v\n%s", args, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	commit := func(message string) string {
		run("add", "-A")
		run("commit", "-qm", message)
		return run("rev-parse", "HEAD")
	}
	write := func(name, text string) { must(0, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644)) }
	change := func(old, text string) { replaceIn(filepath.Join(dir, "code"), old, text) }
	publish := func() (id, sha string) {
		r := s.begin("fix", dir)
		sha = commit("Fix\n\nSluice-Task: " + r.ID())
		diff := r.blob(string(must(git.ReadPatch(t.Context(), env, dir, sha)).Diff))
		r.add(journal.Record{Kind: journal.KindChange, Change: &task.Change{Commit: sha, Diff: diff}, Review: &task.Review{Shown: diff}}).end().sign()
		return r.ID(), sha
	}
	expect := func(what string, c Commit, want string) {
		t.Helper()
		p := must(s.ledger().Trace(t.Context(), c))
		got := fmt.Sprint(p.OK, " ", p.Unexplained)
		for _, m := range p.Matches {
			got += fmt.Sprintf(", %s %s", m.Certainty, m.Bundle.Task)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", what, got, want)
		}
	}
	head := func() Commit {
		p := must(git.ReadPatch(t.Context(), env, dir, "HEAD"))
		return Commit{ID: p.Commit, Log: p.Log, Patch: p.Diff}
	}

	run("init", "-q")
	write("code", "a\nb\nc\nd\ne\nf\ng\nh\ni\nj\nk\n")
	base := commit("Base")
	change("g\n", "fixed\n")
	write("picture", "\x00\x01")
	first, sha := publish()
	expect("its own", head(), "true 0, exact "+first)
	expect("its ID alone", Commit{ID: sha[:7]}, "true 0, exact "+first)
	change("fixed\n", "fixed better\n")
	second, both := publish()

	from := func(old, text string) {
		run("checkout", "-q", "--detach", base)
		change(old, text)
		commit("Somebody's work")
	}
	from("a\n", "a\nabove\n")
	run("cherry-pick", "-n", sha)
	commit("Squashed, with no trailer")
	expect("squashed", head(), "true 0, same patch "+first)
	from("e\n", "near\n")
	run("cherry-pick", sha)
	expect("rebased", head(), "true 0, same lines "+first)
	change("fixed", " fixed")
	run("commit", "-qa", "--amend", "--no-edit")
	expect("amended in its white space", head(), "false 1, part "+first)
	change(" fixed", "g")
	run("commit", "-qa", "--amend", "--no-edit")
	expect("with a part left out", head(), "false 0, part "+first)
	from("a\n", "z\n")
	run("merge", "-q", "--no-ff", "-m", "Merge", both)
	expect("two merged", head(), "true 0, part "+first+", part "+second)
	from("a\n", "y\n")
	run("merge", "-q", "--squash", both)
	write("picture", "\x00\x02")
	run("commit", "-qa", "--no-edit")
	expect("two squashed, with another picture", head(), "false 1, part "+first+", part "+second)
	write("backdoor", "open\n")
	commit("Trust me\n\nSluice-Task: " + first + "\nSluice-Task: aaaaaaaaaa")
	expect("forged", head(), "false 2, claimed "+first)

	entry := must(s.ledger().Find(t.Context(), first))
	replaceIn(s.home.Path(bundleKey(first, entry.Statement)), "succeeded", "failed")
	expect("with a changed bundle", Commit{ID: sha}, "false 0")
}

func TestP9ACommitShowsItsSubTasks(t *testing.T) {
	s := newSite(t)
	parent := s.begin("fix", "/repo")
	delegate := func(from string, spoil func(*task.Head)) string {
		child := s.begin("part", "/repo", task.Delegation{Task: from, Step: "fix"}).end().sign()
		head := child.journal.Head()
		spoil(&head)
		parent.add(journal.Record{Kind: journal.KindResult, SubTask: &task.SubTask{ID: child.ID(), Result: &task.Result{Journal: head}}})
		return child.ID()
	}
	own := delegate(parent.ID(), func(*task.Head) {})
	delegate(parent.ID(), func(head *task.Head) { head.Hash = "another" })
	delegate("aaaaaaaaaa", func(*task.Head) {})
	parent.add(journal.Record{Kind: journal.KindPublish, Published: &task.Published{Commit: publishedCommit}}).end().sign()
	p := must(s.ledger().Trace(t.Context(), Commit{ID: publishedCommit}))
	children := p.Matches[0].SubTasks
	if len(children) != 1 || children[0].Task != own || len(p.Notes) != 2 {
		t.Fatalf("got %+v", p)
	}
	if scopes := fmt.Sprint(children[0].Scopes); !strings.Contains(scopes, `step "fix"`) || !strings.Contains(scopes, "http: GET https://api.test/private") {
		t.Errorf("the sub-task's scopes are %s", scopes)
	}
}
