package git

import (
	"context"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
)

const maxLocation = 4096

var (
	helperURL = regexp.MustCompile(`^[A-Za-z0-9+.-]*::`)
	scpLike   = regexp.MustCompile(`^(\w[\w.+-]*@)?(\w[\w.-]*|\[[0-9A-Fa-f:.]+\]):[^-]`)
	// Some forges put an account's name in their clone URLs, and most take a
	// token in the same place.
	tokenLike = regexp.MustCompile(`^(gh[a-z]_|github_pat_|gl[a-z]+-)|^.{32,}$|^[A-Za-z0-9_-]{20}$`)
)

// Locate turns what a user gave as a repository into a location for Open.
//
// A path, which may be relative to cwd, names any folder of a work tree or of a
// bare repository, and gives that repository's absolute top. A URL is returned
// as it is, unless it holds a secret or would make git run a command.
func Locate(ctx context.Context, env []string, repo, cwd string) (location string, local bool, err error) {
	if len(repo) > maxLocation || strings.HasPrefix(repo, "-") || isURL(repo) {
		if err := checkLocation(repo); err != nil {
			return "", false, err
		}
		return repo, false, nil
	}
	dir := repo
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(cwd, dir)
	}
	if !filepath.IsAbs(dir) {
		return "", false, permanent("the working directory %q is not an absolute path", cwd)
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", false, permanent("%q is not a folder; give the path or the URL of a git repository", dir)
	}
	git, err := findProgram(ctx, env)
	if err != nil {
		return "", false, err
	}
	location, err = top(ctx, git.in(dir))
	return location, err == nil, err
}

func top(ctx context.Context, git program) (string, error) {
	// One question is enough in a work tree, and anywhere else it fails.
	if out, err := git.output(ctx, "rev-parse", "--show-object-format", "--is-inside-work-tree", "--show-toplevel"); err == nil {
		if dir, ok := strings.CutPrefix(out, "sha1\ntrue\n"); ok {
			return dir, nil
		}
	}
	out, err := git.output(ctx, "rev-parse", "--show-object-format", "--is-inside-work-tree", "--is-bare-repository", "--absolute-git-dir")
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if err != nil {
		return "", permanent("cannot use %q as a git repository: %w", git.dir, err)
	}
	lines := strings.SplitN(out, "\n", 4)
	if len(lines) < 4 || lines[0] != "sha1" {
		return "", errSHA256
	}
	inWorkTree, bare, gitDir := lines[1] == "true", lines[2] == "true", lines[3]
	switch {
	case inWorkTree:
		return git.output(ctx, "rev-parse", "--show-toplevel")
	case !bare && filepath.Base(gitDir) == ".git":
		return filepath.Dir(gitDir), nil
	}
	return gitDir, nil
}

var errSHA256 = permanent("the repository uses SHA-256 object IDs; only SHA-1 repositories are supported")

// isURL follows git: a colon before the first slash makes text a URL.
func isURL(text string) bool {
	first, _, _ := strings.Cut(text, "/")
	return strings.Contains(first, ":")
}

// checkLocation accepts an absolute path or a plain URL. Its errors never
// repeat the text, which may hold a secret.
func checkLocation(location string) error {
	const noSecret = "the repository's URL seems to hold a password or a token; " +
		"give it without, and use a credential helper, an SSH key or GH_TOKEN"
	switch {
	case len(location) > maxLocation:
		return permanent("the repository's location is over %d bytes", maxLocation)
	case filepath.IsAbs(location):
		return nil
	case strings.HasPrefix(location, "-"):
		return permanent(`the repository's location looks like an option; start a path with "./"`)
	case helperURL.MatchString(location):
		return permanent("remote helpers such as ext:: are not supported; use an https, ssh, git or file URL")
	case strings.ContainsFunc(location, unicode.IsControl):
		return permanent("the repository's URL has a control character")
	case !strings.Contains(location, "://"):
		first, _, _ := strings.Cut(location, "/")
		if user, _, ok := strings.Cut(first, "@"); ok && strings.Contains(user, ":") {
			return permanent(noSecret)
		}
		if !scpLike.MatchString(location) {
			return permanent("the repository's location is neither an absolute path nor a URL")
		}
		return nil
	}
	u, err := url.Parse(location)
	if err != nil {
		return permanent("the repository's URL is malformed")
	}
	_, hasPassword := u.User.Password()
	if hasPassword || strings.ContainsAny(location, "?#") || u.Scheme != "ssh" && tokenLike.MatchString(u.User.Username()) {
		return permanent(noSecret)
	}
	switch u.Scheme {
	case "https", "http", "ssh", "git":
		if u.Hostname() == "" || strings.HasPrefix(u.Host, "-") || strings.HasPrefix(u.User.Username(), "-") {
			return permanent("the repository's URL has no valid host")
		}
	case "file":
	default:
		return permanent("the repository's URL must use https, http, ssh, git or file")
	}
	if !strings.HasPrefix(location, u.Scheme) {
		return permanent("write the scheme of the repository's URL in lower case")
	}
	return nil
}
