package policy

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

const (
	kindHTTP   = "http"
	kindChange = "change"
)

// Action is one thing that a task tries to do. The zero value is always denied.
type Action struct {
	kind    string
	method  string
	url     URL
	path    string
	check   Check
	implied bool
	// provider and name are those of a model, or of a model's tool. For AWS they
	// are the service and the operation, and path is the resource.
	provider, name string
	// reaches holds the registries that a request may reach, and reads those that it only reads.
	reaches, reads ecosystems
	github         gitHubUse
	tool           toolCall
}

var methodName = regexp.MustCompile(`^[A-Z][A-Z_-]{0,31}$`)

// HTTP names a request. The method must be in upper case, since servers differ
// on what any other spelling means.
func HTTP(method string, u URL) (Action, error) {
	switch {
	case !methodName.MatchString(method):
		return Action{}, fmt.Errorf("%.40q is not an HTTP method; use one in upper case, such as GET", method)
	case method == "CONNECT":
		return Action{}, errors.New("CONNECT opens a tunnel, which no http rule covers; send the request itself, without a proxy")
	case u == URL{}:
		return Action{}, errors.New("the request has no URL; make one with ParseURL")
	}
	return Action{kind: kindHTTP, method: method, url: u}, nil
}

// Change names adding, changing or deleting the file at a slash-separated path
// from the root of the repository. A path outside it gives the zero Action.
func Change(name string) Action {
	name = path.Clean(name)
	if name == "." || path.IsAbs(name) || strings.HasPrefix(name+"/", "../") {
		return Action{}
	}
	return Action{kind: kindChange, path: name}
}

// ParseAction reads an action as a person types it: "GET https://example.com/a",
// "http: GET https://example.com/a" or "change: docs/a.md".
func ParseAction(text string) (Action, error) {
	kind, rest := kindHTTP, strings.TrimSpace(text)
	if before, after, ok := strings.Cut(rest, ":"); ok && !strings.ContainsFunc(before, unicode.IsSpace) && !strings.HasPrefix(after, "//") {
		kind, rest = before, strings.TrimSpace(after)
	}
	switch kind {
	case kindHTTP:
		method, target, err := splitRequest(rest)
		if err != nil {
			return Action{}, err
		}
		u, err := ParseURL(target)
		if err != nil {
			return Action{}, err
		}
		return HTTP(method, u)
	case kindChange:
		rest, check, err := cutCheck(rest)
		if err != nil {
			return Action{}, err
		}
		if name, err := strconv.Unquote(rest); err == nil && rest[0] == '"' {
			rest = name
		}
		if action := Change(rest); action != (Action{}) {
			return action.With(check), nil
		}
		return Action{}, errors.New("the change names no path inside the repository; write one such as change: docs/index.md")
	case kindModel, kindModelTool:
		return parseModelAction(kind, rest)
	case kindGitHub:
		return parseGitHubAction(rest)
	case kindTCP:
		return parseTCPAction(rest)
	case kindAWS:
		return parseAWSAction(rest)
	case kindTool:
		return parseToolAction(rest)
	case kindPackages:
		return Action{}, errors.New("packages names a rule, and no single action; write one of its requests, as in GET https://mirror.example.com/npm/left-pad")
	default:
		return Action{}, unknownKind(kind)
	}
}

// splitRequest cuts "GET https://…" in two, and puts the method in upper case.
func splitRequest(text string) (method, target string, err error) {
	fields := strings.Fields(text)
	if len(fields) != 2 {
		return "", "", errors.New("expected one method and one URL; write them as in GET https://example.com/path")
	}
	return strings.ToUpper(fields[0]), fields[1], nil
}

// Implied returns a copy of the action that no layer's Otherwise applies to.
// Deny and ask rules still do.
func (a Action) Implied() Action {
	a.implied = true
	return a
}

// Request returns the method and URL, if the action is an HTTP request.
func (a Action) Request() (method string, u URL, ok bool) {
	return a.method, a.url, a.kind == kindHTTP
}

// String returns one printable line that ParseAction reads: "GET https://…" or
// "change: a/b". A path with odd characters is quoted. A tool's arguments are only
// shown, and may be cut short. The zero Action gives "".
func (a Action) String() string {
	switch a.kind {
	case kindHTTP:
		return a.method + " " + a.url.String()
	case kindChange:
		if quoted := strconv.Quote(a.path); quoted != `"`+strings.TrimSpace(a.path)+`"` || withCheck.MatchString(a.path) || strings.HasSuffix(a.path, " with") {
			return "change: " + quoted + a.check.suffix()
		}
		return "change: " + a.path + a.check.suffix()
	case kindModel, kindModelTool:
		return strings.TrimSpace(a.kind + ": " + a.provider + " " + a.name)
	case kindGitHub:
		return a.github.String()
	case kindTCP:
		return "tcp: " + a.url.Authority()
	case kindAWS:
		return a.awsString()
	case kindTool:
		return a.tool.String()
	default:
		return ""
	}
}
