package git

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestLocateFindsTheTop(t *testing.T) {
	t.Parallel()
	dir := newRepo(t, `git worktree add -q linked; git clone -q --bare . bare.git; ln -s dir link; git init -q ./a:b`)
	for repo, want := range map[string]string{
		"": "", ".": "", "dir": "", "link": "", dir + "/dir/": "", ".git/objects": "",
		"linked/dir": "linked", "bare.git/refs": "bare.git", "./a:b": "a:b",
	} {
		got, local, err := Locate(t.Context(), testEnv("GIT_DIR=/nowhere", "GIT_WORK_TREE=/nowhere"), repo, dir)
		if want = filepath.Join(dir, want); got != want || !local || err != nil {
			t.Errorf("%q: got %q, %v, %v; want %q", repo, got, local, err, want)
		}
	}
}

func TestLocatePassesURLs(t *testing.T) {
	t.Parallel()
	for _, url := range []string{
		"https://git.test/acme/web.git", "http://git.test:8080/web", "https://acme@git.test/acme/web", "ssh://git@git.test:2222/acme/web",
		"git@git.test:acme/web.git", "work:web", "git@[::1]:/srv/web", "git://git.test/web", "file:///srv/web.git",
	} {
		if got, local, err := Locate(t.Context(), nil, url, "/"); got != url || local || err != nil {
			t.Errorf("%q: got %q, %v, %v", url, got, local, err)
		}
	}
}

func TestLocateRefuses(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	sh(t, dir, "mkdir plain; git init -q --object-format=sha256 modern")
	for says, repos := range map[string][]string{
		"password or a token": {
			"https://me:SECRET@git.test/web", "https://ghp_SECRET@git.test/web", "https://" + strings.Repeat("SECRET", 7) + "@git.test/web",
			"ssh://me:SECRET@git.test/web", "me:SECRET@git.test:web", "https://git.test/web?token=SECRET",
		},
		"malformed":            {"https://me:SECRET%@git.test/web", "https://me:SECRET/x@git.test/web"},
		"remote helpers":       {"ext::true", "fd::0", "::SECRET"},
		"option":               {"--upload-pack=true", "-oOption:x"},
		"no valid host":        {"ssh://-oOption/web", "https:///web"},
		"neither":              {"git@-oOption:web", "git.test:-x", ":"},
		"must use":             {"ftp://git.test/web"},
		"control":              {"https://git.test/web\n"},
		"over 4096":            {strings.Repeat("x", 5000)},
		"not a folder":         {"missing"},
		"not a git repository": {"plain"},
		"SHA-256":              {"modern"},
	} {
		for _, repo := range repos {
			_, _, err := Locate(t.Context(), testEnv(), repo, dir)
			wantPermanent(t, err, says)
			if strings.Contains(fmt.Sprint(err), "SECRET") {
				t.Errorf("the error repeats the secret: %v", err)
			}
		}
	}
}

func TestGitIsTakenFromTheGivenPath(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, err := Open(t.Context(), Options{Dir: dir, Env: []string{"PATH=" + dir}}, dir)
	wantPermanent(t, err, "install git")
	sh(t, dir, `printf '#!/bin/sh\necho git version 2.25.1\n' >git; chmod +x git`)
	_, err = Open(t.Context(), Options{Dir: dir, Env: []string{"PATH=" + dir}}, dir)
	wantPermanent(t, err, "2.25.1")
}
