package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
)

func TestExportIsACloneOfTheBaseAlone(t *testing.T) {
	t.Parallel()
	dir := newRepo(t, `
		printf '\0\377' >binary; echo run >run; chmod +x run; ln -s dir/kept link; : >empty
		echo x >"$(printf 'new\nline \377')"; echo x >./-rf; echo '* export-ignore' >.gitattributes
		git add .; git update-index --add --cacheinfo 160000,1111111111111111111111111111111111111111,sub
		git commit -qm Third; git tag light HEAD~2; git tag -am One v1 HEAD~1
		git switch -qc other; echo private >private; git add private; git commit -qm Private; git tag -am Two v2
		git switch -qc 'fix/"it"' main`)
	m := open(t, dir)
	base := pin(t, m, "one", false)
	commit(t, m, "two", pin(t, m, "two", false), "theirs", "another task's")

	const origin = `https://git.test/a"b\c.git`
	clone := checkout(t, m, base, origin)
	equal(t, "branch", sh(t, clone, "git status -sb"), `## fix/"it"...origin/fix/"it"`)
	equal(t, "origin", sh(t, clone, "git remote get-url origin; git rev-parse origin"), origin+"\n"+base.Commit)
	equal(t, "tags", sh(t, clone, "git tag; git describe --abbrev=0"), "light\nv1\nv1")
	equal(t, "objects", sh(t, clone, "git cat-file --batch-all-objects --batch-check='%(objectname)'"),
		sh(t, dir, "git rev-list --objects --no-object-names main v1 | sort"))

	if err := m.Export(t.Context(), base, "", failingWriter{}); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a failing writer gave %v", err)
	}
	equal(t, "scratch files", fingerprint(t, filepath.Join(m.dir, scratchDir)), "")
}

type failingWriter struct{}

func (failingWriter) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func TestP1ExportRefusesUnsafeTrees(t *testing.T) {
	t.Parallel()
	for name, entries := range map[string]string{
		"git":    `040000 tree $tree\t.GIT\n`,
		"parent": `040000 tree $tree\t..\n`,
		"twice":  `120000 blob $blob\tx\n100644 blob $blob\tx.c\n040000 tree $tree\tx\n`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := open(t, newRepo(t, `tree=$(git rev-parse HEAD:dir) blob=$(git rev-parse HEAD:file)
				git clone -q --bare . bare; cd bare
				git update-ref HEAD $(git commit-tree -m Bad $(printf "`+entries+`" | git mktree))`)+"/bare")
			var b bytes.Buffer
			wantPermanent(t, m.Export(t.Context(), pin(t, m, "one", false), "", &b), "cannot be checked out safely")
			equal(t, "bytes written", b.Len(), 0)
		})
	}
}

func TestPinOfADirtyWorkTree(t *testing.T) {
	t.Parallel()
	dir := newRepo(t, `
		echo old >was.log; echo x >untracked-now; echo x >becomes-dir; git add -f .; git commit -qm Third
		echo edited >file; rm dir/kept; echo staged >staged; git add staged; echo x >'new name'; echo x >ignored.log
		echo x >forced.log; git add -f forced.log; git rm -q --cached was.log untracked-now; echo secret >was.log
		rm becomes-dir; mkdir becomes-dir; echo x >becomes-dir/x; git init -q nested
		echo 'crlf text' >.gitattributes; printf 'a\r\n' >crlf; git config core.splitIndex true`)
	head, before := sh(t, dir, "git rev-parse HEAD"), fingerprint(t, dir)
	m := open(t, dir)

	clean := pin(t, m, "clean", false)
	const listed = "[.gitattributes becomes-dir becomes-dir/x crlf dir/kept file forced.log new name staged untracked-now was.log]"
	equal(t, "base", fmt.Sprint(clean), fmt.Sprintf("{%s main %s false true}", head, listed))

	dirty := pin(t, m, "dirty", true)
	equal(t, "dirty", dirty.Dirty, true)
	clone := checkout(t, m, dirty, "https://git.test/web")
	equal(t, "files", sh(t, clone, "git ls-files | tr '\n' ,; cat crlf file"),
		".gitattributes,.gitignore,becomes-dir/x,crlf,file,forced.log,new name,staged,untracked-now,a\nedited")
	equal(t, "parent", sh(t, clone, "git rev-parse HEAD^ origin/main"), head+"\n"+head)
	equal(t, "the user's files", fingerprint(t, dir), before)

	sh(t, dir, "git commit -qm Later")
	equal(t, "a retry", fmt.Sprint(pin(t, m, "dirty", true)), fmt.Sprint(dirty))
}

func TestPinOfASparseLinkedWorkTree(t *testing.T) {
	t.Parallel()
	dir := newRepo(t, "git worktree add -q linked; cd linked; git sparse-checkout set --sparse-index other; echo edited >file")
	m := open(t, dir+"/linked")
	base := pin(t, m, "one", true)
	equal(t, "branch", base.Branch, "linked")
	equal(t, "files", sh(t, checkout(t, m, base, ""), "cat file dir/kept"), "edited\nkept")
	check(t, m.Push(t.Context(), Remote{Location: dir + "/linked"}, commit(t, m, "one", base, "new", "x"), "sluice/one", ""))
	equal(t, "pushed", sh(t, dir, "git fsck; git show sluice/one:file sluice/one:new"), "edited\nx")
}

func TestShallowDetachedClone(t *testing.T) {
	t.Parallel()
	dir := newRepo(t, `git clone -q --depth 1 "file://$PWD" shallow; cd shallow
		git switch -q --detach; git branch -qD main; git remote set-head origin -d; git branch -qrD origin/main`) + "/shallow"
	m := open(t, dir)
	base := pin(t, m, "one", true)
	equal(t, "base", fmt.Sprint(base), "{"+sh(t, dir, "git rev-parse HEAD")+"  [] false false}")
	equal(t, "history", sh(t, checkout(t, m, base, ""), "git rev-list --count HEAD; git branch --show-current; git remote"), "1")

	id := commit(t, m, "one", base, "file", "three")
	check(t, m.Push(t.Context(), Remote{Location: dir}, id, "sluice/one", ""))
	equal(t, "pushed", sh(t, dir, "git fsck --strict; git rev-parse sluice/one"), id)

	sh(t, dir, "git fetch -q --unshallow")
	equal(t, "deepened", sh(t, checkout(t, m, pin(t, m, "two", false), ""), "git rev-list --count HEAD"), "2")
}

func TestP1PublishingLocallyRunsNothing(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	dir := newRepo(t, `mkdir .git/hooks; git config receive.denyCurrentBranch updateInstead
		for hook in pre-receive update post-receive post-update reference-transaction push-to-checkout pre-push post-index-change; do
			printf '#!/bin/sh\ntouch "`+home+`/ran"\n' >.git/hooks/$hook; chmod +x .git/hooks/$hook
		done`)
	sh(t, home, `printf '[core]\nhooksPath = %s/.git/hooks\n' "$1" >.gitconfig`, dir)
	m := open(t, dir, "HOME="+home)
	base := pin(t, m, "one", false)
	id, other := commit(t, m, "one", base, "file", "three"), commit(t, m, "one", base, "file", "four")
	r := Remote{Location: dir}
	check(t, m.Push(t.Context(), r, id, "sluice/one", ""))
	check(t, m.Push(t.Context(), r, id, "sluice/one", ""))
	check(t, m.Push(t.Context(), Remote{Location: "file://" + dir}, id, "by-url", ""))
	wantPermanent(t, m.Push(t.Context(), r, other, "sluice/one", ""), "left alone")
	wantPermanent(t, m.Push(t.Context(), r, id, "main", ""), "left alone")
	wantPermanent(t, m.Push(t.Context(), r, id, "main/below", ""), "in the way")
	wantPermanent(t, m.Push(t.Context(), r, id, "a:b", ""), "not a valid name")
	wantPermanent(t, m.Push(t.Context(), r, "", "main", ""), "not a full commit ID")
	if _, err := os.Stat(home + "/ran"); err == nil {
		t.Error("a hook ran")
	}
	equal(t, "the repository", sh(t, dir, "git status --porcelain; cat file; git rev-parse HEAD sluice/one"), "two\n"+base.Commit+"\n"+id)
}

func TestP1DiffIgnoresAttributesAndApplies(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	sh(t, home, `printf '[diff]\nnoprefix = true\nexternal = false\n[core]\nquotePath = false\n' >.gitconfig
		mkdir -p .config/git; echo '* -diff' >.config/git/attributes`)
	dir := newRepo(t, "")
	m := open(t, dir, "HOME="+home, "GIT_EXTERNAL_DIFF=false")
	base := pin(t, m, "one", false)
	id := commit(t, m, "one", base, ".gitattributes", "* -diff\n", "file", "hidden\n", "é", "x", "binary", "\x00\x01")
	var patch bytes.Buffer
	check(t, m.Diff(t.Context(), base.Commit, id, &patch))
	for _, want := range []string{"\n+hidden\n", `"b/\303\251"`, "GIT binary patch"} {
		if !strings.Contains(patch.String(), want) {
			t.Errorf("the patch lacks %q:\n%s", want, &patch)
		}
	}
	check(t, os.WriteFile(home+"/patch", patch.Bytes(), 0o600))
	equal(t, "the patched tree", sh(t, dir, `git apply --index "$1"; git write-tree`, home+"/patch"), sh(t, m.dir, `git rev-parse "$1^{tree}"`, id))
}

func TestCommitAndRelease(t *testing.T) {
	t.Parallel()
	m := open(t, newRepo(t, ""))
	base := pin(t, m, "one", false)
	pin(t, m, "one-more", false)
	if change, err := m.Commit(t.Context(), "one", base.Commit, changes(t, "file", "two\n"), message); change != nil || err != nil {
		t.Errorf("no change gave %v, %v", change, err)
	}
	_, err := m.Commit(t.Context(), "one", base.Commit, changes(t, ".git/config", "x"), message)
	equal(t, "refused", errors.Is(err, ErrRefused) && Permanent(err), true)
	_, err = m.Commit(t.Context(), "one", base.Commit, iotest.ErrReader(io.ErrClosedPipe), message)
	equal(t, "a broken reader may pass", err != nil && !Permanent(err), true)
	_, err = m.Commit(t.Context(), "one", strings.Repeat("1", 40), changes(t), message)
	wantPermanent(t, err, "has no commit")

	change, err := m.Commit(t.Context(), "one", base.Commit, changes(t, "z", "z", "file", "two\n", "dir/new", "x"), message)
	check(t, err)
	equal(t, "paths", fmt.Sprint(change.Paths), "[dir/new z]")
	equal(t, "kept", sh(t, m.dir, `git gc -q --prune=now; git cat-file blob "$1:z"`, change.Commit), "z")

	check(t, m.Release(t.Context(), "one"))
	check(t, m.Release(t.Context(), "one"))
	wantPermanent(t, m.Release(t.Context(), "../.."), "task ID")
	equal(t, "refs", sh(t, m.dir, "git for-each-ref --format='%(refname)' refs/sluice/tasks"), "refs/sluice/tasks/one-more/base")
}

func TestFetchKeepsEachTasksBase(t *testing.T) {
	t.Parallel()
	dir := newRepo(t, "git branch -m trunk; git tag old")
	r := Remote{Location: "file://" + dir}
	m := open(t, r.Location)
	fetch := func(id string) Base {
		t.Helper()
		base, err := m.Fetch(t.Context(), id, r)
		check(t, err)
		return base
	}
	first := fetch("one")
	equal(t, "base", first.Commit+" "+first.Branch, sh(t, dir, "git rev-parse HEAD")+" trunk")

	// A killed git left its lock, and the history has been rewritten since.
	check(t, os.WriteFile(filepath.Join(m.dir, tipRef+".lock"), nil, 0o600))
	moved := sh(t, dir, "git commit -q --amend -m Rewritten; git tag -d old >/dev/null; git rev-parse HEAD")
	equal(t, "a retry", fetch("one").Commit, first.Commit)
	equal(t, "the next task", fetch("two").Commit, moved)
	equal(t, "tags", sh(t, checkout(t, m, first, ""), "git tag"), "")
	check(t, os.WriteFile(filepath.Join(m.dir, taskRefs("one"), "base.lock"), nil, 0o600))
	check(t, m.Release(t.Context(), "one"))
	equal(t, "after release", fetch("one").Commit, moved)
}

func TestUnusableRepositories(t *testing.T) {
	t.Parallel()
	dir := newRepo(t, `git init -q empty; git init -q --object-format=sha256 modern; git -C modern commit -q --allow-empty -m First
		git config uploadpack.allowFilter true; git clone -q --filter=blob:none "file://$PWD" partial`)
	for name, says := range map[string]string{"empty": "first commit", "modern": "SHA-256", "missing": "git repository"} {
		path := filepath.Join(dir, name)
		_, err := open(t, path).Pin(t.Context(), "one", false)
		wantPermanent(t, err, says)
		_, err = open(t, path).Fetch(t.Context(), "one", Remote{Location: "file://" + path})
		wantPermanent(t, err, says)
	}
	_, err := open(t, dir+"/dir").Pin(t.Context(), "one", false)
	wantPermanent(t, err, "not the top")
	_, err = open(t, dir+"/partial").Pin(t.Context(), "one", false)
	wantPermanent(t, err, "partial clone")
}

func TestTasksShareAMirror(t *testing.T) {
	t.Parallel()
	dir := newRepo(t, "")
	opts := Options{Dir: t.TempDir(), Env: testEnv()}
	task := func(ctx context.Context, id string, in io.Reader) error {
		m, err := Open(ctx, opts, dir)
		if err != nil {
			return err
		}
		base, err := m.Pin(ctx, id, false)
		if err != nil {
			return err
		}
		change, err := m.Commit(ctx, id, base.Commit, in, message)
		if err != nil {
			return err
		}
		return errors.Join(m.Export(ctx, base, "", io.Discard), m.Push(ctx, Remote{Location: dir}, change.Commit, "sluice/"+id, ""), m.Release(ctx, id))
	}
	var wg sync.WaitGroup
	for _, id := range strings.Fields("a b c d e f") {
		in := changes(t, "file", id)
		wg.Go(func() {
			if err := task(t.Context(), id, in); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	equal(t, "branches", sh(t, dir, "git fsck; for id in a b c d e f; do git show sluice/$id:file; done"), "abcdef")
	equal(t, "mirrors", sh(t, opts.Dir, "ls | wc -l"), "1")
}

func TestP3ErrorsAndRemotesHideTheToken(t *testing.T) {
	t.Parallel()
	r := Remote{Location: "https://git.test/web", Token: "ghs_SECRET"}
	git, _, err := open(t, r.Location).reach(r)
	check(t, err)
	said := "remote: ghs_SECRET eC1hY2Nlc3MtdG9rZW46Z2hzX1NFQ1JFVA== https://me:SECRET@git.test \x1b[2J" + strings.Repeat("x", 10_000)
	text := fmt.Sprintf("%v %+v %#v", git.explain(t.Context(), "fetch", io.EOF, said), r, r)
	if strings.Contains(text, "SECRET") || strings.Contains(text, "eC1h") || strings.Contains(text, "\x1b") || len(text) > 2*maxMessage {
		t.Errorf("got %q", text)
	}
	_, _, err = open(t, r.Location).reach(Remote{Location: "http://git.test/web", Token: r.Token})
	wantPermanent(t, err, "only to an https URL")
}

func TestCancellingStopsAFetchOverSSH(t *testing.T) {
	t.Parallel()
	dir := newRepo(t, "mkfifo started")
	r := Remote{Location: "git@git.test:" + dir}
	// In place of ssh, these run the remote command here, or hang.
	m := open(t, r.Location, "GIT_SSH_VARIANT=simple", `GIT_SSH_COMMAND=f() { sh -c "git ${2#git-}"; }; f`)
	base, err := m.Fetch(t.Context(), "one", r)
	check(t, err)
	equal(t, "branch", base.Branch, "main")

	m = open(t, r.Location, "GIT_SSH_VARIANT=simple", "GIT_SSH_COMMAND=exec 3>'"+dir+"/started'; sleep 3600; :")
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		_, err := m.Fetch(ctx, "one", r)
		done <- err
	}()
	started, err := os.Open(dir + "/started")
	cancel()
	check(t, err)
	// The pipe ends only once ssh has gone too.
	_, err = io.ReadAll(started)
	check(t, errors.Join(err, started.Close()))
	if err := <-done; !errors.Is(err, context.Canceled) || Permanent(err) {
		t.Errorf("got %v", err)
	}
	check(t, m.Release(t.Context(), "one"))
}
