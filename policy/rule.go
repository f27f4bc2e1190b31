package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/policy/internal/pathmatch"
	"github.com/sluice-run/sluice/policy/internal/toolcall"
	"github.com/sluice-run/sluice/policy/internal/urlmatch"
)

// Rule describes a set of actions. The zero value fails closed: it allows
// nothing, and among deny or ask rules it matches everything.
type Rule struct {
	kind   string
	method string
	urls   urlmatch.Pattern
	paths  pathmatch.Glob
	check  Check
	// ecosystem is one of Ecosystems.
	ecosystem string
	models    modelSet
	aws       awsSet
	github    gitHubUse
	tools     toolSet
	// approvers is nil if those of the rule's layer answer it.
	approvers *Approvers
}

// ruleMethods is a closed list, because a misspelt method would leave a deny
// rule without effect.
var ruleMethods = strings.Fields(`* GET HEAD POST PUT PATCH DELETE OPTIONS TRACE QUERY PURGE
	PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK REPORT SEARCH LIST`)

// ParseRule reads the rule that a file writes as "kind: text". An "http" rule
// has a method or *, then a pattern as for ParsePattern. A "change" rule has a
// glob for paths, and may end in "with" and a Check.
// A "packages" rule has one of Ecosystems.
// A "model" or "model-tool" rule has a provider or *, then any number of names
// with wildcards, which "except" may precede.
// An "aws" rule has an IAM action, then an ARN unless it is for every resource.
// A "github" rule has an operation or *, a repository, and for a push any refs.
// A "tcp" rule has a host and a port, with wildcards as in a pattern.
// A "tool" rule has a name with wildcards, then a pattern for a command or for any
// argument, conditions such as path=*.env, or "except" and names.
func ParseRule(kind, text string) (Rule, error) {
	switch kind {
	case kindHTTP:
		method, target, err := splitRequest(text)
		if err != nil {
			return Rule{}, err
		}
		if !slices.Contains(ruleMethods, method) {
			return Rule{}, fmt.Errorf("%.40q is not a known HTTP method; use one such as GET, POST, PUT, PATCH or DELETE, or * for all", method)
		}
		urls, err := urlmatch.Parse(target)
		if err != nil {
			return Rule{}, err
		}
		return Rule{kind: kind, method: method, urls: urls}, nil
	case kindChange:
		text, check, err := cutCheck(strings.TrimSpace(text))
		if err != nil {
			return Rule{}, err
		}
		paths, err := pathmatch.Parse(text)
		if err != nil {
			return Rule{}, err
		}
		return Rule{kind: kind, paths: paths, check: check}, nil
	case kindPackages:
		return parsePackages(text)
	case kindModel, kindModelTool:
		return parseModelRule(kind, text)
	case kindGitHub:
		return parseGitHubRule(text)
	case kindTCP:
		return parseTCPRule(text)
	case kindAWS:
		return parseAWSRule(text)
	case kindTool:
		return parseToolRule(text)
	default:
		return Rule{}, unknownKind(kind)
	}
}

func unknownKind(kind string) error {
	return fmt.Errorf("%.40q is not a kind of rule or action; use http, github, aws, change, packages, model, model-tool, tcp or tool", kind)
}

// String returns the rule in canonical form, as in "http: GET https://example.com/**".
func (r Rule) String() string {
	switch r.kind {
	case kindHTTP:
		return "http: " + r.method + " " + r.urls.String()
	case kindChange:
		return "change: " + string(r.paths) + r.check.suffix()
	case kindPackages:
		return "packages: " + r.ecosystem
	case kindModel, kindModelTool:
		return r.kind + ": " + r.models.String()
	case kindGitHub:
		return r.github.String()
	case kindTCP:
		return "tcp: " + r.server()
	case kindAWS:
		return "aws: " + r.aws.String()
	case kindTool:
		return r.tools.String()
	default:
		return ""
	}
}

// subject is an action while it is being judged.
type subject struct {
	Action
	target *urlmatch.Target
	uses   []toolcall.Use
}

func newSubject(a Action) subject {
	s := subject{Action: a, target: urlmatch.NewTarget(a.url.parts)}
	if a.kind == kindTool {
		s.uses = a.tool.uses()
	}
	return s
}

// surely is how an allow rule matches: under every reading of the action.
func (r Rule) surely(a subject) bool {
	switch {
	case r.kind == kindPackages:
		return a.reads&ecosystemNamed(r.ecosystem) != 0
	case r.kind != a.kind:
		return false
	case r.kind == kindHTTP:
		return r.hasMethod(a.method) && r.urls.Surely(a.target)
	case r.kind == kindModel, r.kind == kindModelTool:
		return r.models.has(a.Action, true)
	case r.kind == kindGitHub:
		return r.github.surely(a.github)
	case r.kind == kindTCP:
		return r.hasTunnel(a.Action)
	case r.kind == kindAWS:
		return r.aws.has(a.Action, false)
	case r.kind == kindTool:
		return r.tools.surely(a.uses)
	default:
		return r.hasCheck(a) && r.paths.Surely(a.path)
	}
}

// possibly is how a deny or ask rule matches: under any reading of the action.
func (r Rule) possibly(a subject) bool {
	switch {
	case r.kind == kindPackages:
		return a.reaches&ecosystemNamed(r.ecosystem) != 0
	case r.kind != a.kind:
		return r.kind == ""
	case r.kind == kindHTTP:
		return r.hasMethod(a.method) && r.urls.Possibly(a.target)
	case r.kind == kindModel, r.kind == kindModelTool:
		return r.models.has(a.Action, false)
	case r.kind == kindGitHub:
		return r.github.possibly(a.github)
	case r.kind == kindTCP:
		return r.hasTunnel(a.Action)
	case r.kind == kindAWS:
		return r.aws.has(a.Action, true)
	case r.kind == kindTool:
		return r.tools.possibly(a.uses)
	default:
		return r.hasCheck(a) && r.paths.Possibly(a.path)
	}
}

func (r Rule) hasMethod(method string) bool {
	return r.method == "*" || r.method == method || r.method == "GET" && method == "HEAD"
}
