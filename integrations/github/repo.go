package github

import (
	"net/url"
	"regexp"
	"strings"
)

// Repo names a repository.
type Repo struct{ Owner, Name string }

// String returns "owner/name".
func (r Repo) String() string { return r.Owner + "/" + r.Name }

var (
	validOwner = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,99}$`)
	validName  = regexp.MustCompile(`^[\w.-]{1,100}$`)
	scpLike    = regexp.MustCompile(`^(?:[^@/:]+@)?([^@/:]+):(.*)$`)
)

// check refuses a name that would change the meaning of a URL's path.
func (r Repo) check() error {
	if !validOwner.MatchString(r.Owner) || !validName.MatchString(r.Name) || r.Name == "." || r.Name == ".." {
		return permanent("%.200q is not the name of a GitHub repository", r.String())
	}
	return nil
}

// ParseRepo returns the repository that a clone URL names, if it is one on the
// GitHub at webURL. It takes the https, ssh and scp-like forms.
func ParseRepo(webURL, location string) (Repo, bool) {
	web, err := parseBase(webURL)
	if err != nil {
		return Repo{}, false
	}
	var host, path string
	if strings.Contains(location, "://") {
		u, err := url.Parse(location)
		if err != nil || strings.ContainsAny(location, "?#") {
			return Repo{}, false
		}
		host, path = u.Hostname(), u.EscapedPath()
		if u.Scheme != "ssh" {
			var ok bool
			if path, ok = strings.CutPrefix(path, web.Path+"/"); !ok || u.Scheme != web.Scheme || port(u) != port(web) {
				return Repo{}, false
			}
		}
	} else if m := scpLike.FindStringSubmatch(location); m != nil {
		host, path = m[1], m[2]
	}
	owner, name, _ := strings.Cut(strings.Trim(path, "/"), "/")
	repo := Repo{owner, strings.TrimSuffix(name, ".git")}
	if strings.TrimPrefix(lower(host), "www.") != strings.TrimPrefix(lower(web.Hostname()), "www.") || repo.check() != nil {
		return Repo{}, false
	}
	return repo, true
}

func port(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Port()
	case u.Scheme == "http":
		return "80"
	}
	return "443"
}

// lower folds ASCII only. Unicode folding would take the Kelvin sign for a k.
func lower(text string) string {
	b := []byte(text)
	for i, c := range b {
		if 'A' <= c && c <= 'Z' {
			b[i] = c + 'a' - 'A'
		}
	}
	return string(b)
}
