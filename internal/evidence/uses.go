package evidence

import (
	"cmp"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// uses counts what a task did with each credential, host and model.
type uses struct {
	credentials, hosts, models tally
	// asked has the credentials of each ask, which the record of sending leaves out.
	asked map[string]string
	// behind has the real host behind each that is made up, for the same reason.
	behind map[string]string
}

// tally holds up to maxListed names.
type tally struct {
	// only, unless nil, chooses the names.
	only   func(name string) bool
	byName map[string]*Use
	full   bool
}

func setIn[V any](m map[string]V, key string, value V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	m[key] = value
	return m
}

func (t *tally) add(name string, r journal.Record, requests, refused int) {
	if name == "" || t.only != nil && !t.only(name) {
		return
	}
	use := t.byName[name]
	if use == nil {
		if t.full = len(t.byName) >= maxListed; t.full {
			return
		}
		use = &Use{Name: strings.Clone(name), First: r.Time}
		t.byName = setIn(t.byName, use.Name, use)
	}
	use.Requests, use.Refused, use.Last = use.Requests+requests, use.Refused+refused, r.Time
}

func (t *tally) list() (all []Use) {
	for _, name := range slices.Sorted(maps.Keys(t.byName)) {
		all = append(all, *t.byName[name])
	}
	return all
}

// credentialName finds each name in "NAME (SCOPE), NAME (SCOPE)".
var credentialName = regexp.MustCompile(`(?:^|\), )([^\s(),]+) \(`)

func (u *uses) apply(r journal.Record) {
	host := hostOf(r.Action)
	if r.Upstream != "" && r.Verdict == policy.Ask.String() {
		u.behind = setIn(u.behind, host, r.Upstream)
	}
	sent := func(host, credentials string) {
		u.hosts.add(host, r, 1, 0)
		for _, m := range credentialName.FindAllStringSubmatch(credentials, -1) {
			u.credentials.add(m[1], r, 1, 0)
		}
	}
	switch {
	case r.Kind == journal.KindRequest && r.Verdict == policy.Allow.String():
		sent(cmp.Or(r.Upstream, host), r.Credential)
	case r.Kind == journal.KindRequest && r.Verdict == policy.Deny.String():
		u.hosts.add(host, r, 0, 1)
	case r.Kind == journal.KindSending:
		sent(cmp.Or(u.behind[host], host), u.asked[r.Approval])
	case r.Ask != nil:
		u.asked = setIn(u.asked, r.Ask.ID, r.Ask.Credential)
	case r.Lease != nil && r.Lease.State == task.LeaseLive:
		u.credentials.add(r.Lease.Credential, r, 0, 0)
	case r.Kind == journal.KindModel:
		u.models.add(r.Action[:min(len(r.Action), maxText)], r, 1, 0)
	}
}

// hostOf returns the host in "METHOD URL" or "tcp: HOST:PORT", and otherwise "".
func hostOf(action string) string {
	verb, server, _ := strings.Cut(action, " ")
	if verb != "tcp:" {
		scheme, rest, _ := strings.Cut(server, "://")
		if scheme != "http" && scheme != "https" {
			return ""
		}
		server, _, _ = strings.Cut(rest, "/")
		server, _, _ = strings.Cut(server, "?")
	}
	host, _, _ := net.SplitHostPort(server)
	host = cmp.Or(host, strings.Trim(server, "[]"))
	return host[:min(len(host), maxText)]
}
