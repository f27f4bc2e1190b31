package evidence

import (
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// Query selects tasks. Every field that is set must hold. In a text, * stands for
// anything but a slash, and only the case of a credential's name counts.
type Query struct {
	// Credential is one that the task held, and Host one that it sent a request to.
	Credential, Host string
	// Refused also counts a request to Host that was not let through.
	Refused bool
	// Repo is as task.RepoName has it. Task is a task's name or its ID.
	Repo, Task, Requester string
	// Since and Before bound when the task ran or, with Credential or Host, when it used that.
	Since, Before time.Time
}

// Hit is a task that a query selects, with the uses that it was selected for.
type Hit struct {
	Outline
	Credentials []Use `json:"credentials,omitempty"`
	Hosts       []Use `json:"hosts,omitempty"`
}

// Found is the outcome of a search.
type Found struct {
	// Hits has the task that ended last first.
	Hits []Hit
	// Unread counts the entries whose bundles could not be searched, other than expired ones.
	Unread int
}

// Search finds tasks through the index.
func (l Ledger) Search(ctx context.Context, q Query) (Found, error) {
	q.Host, q.Repo = strings.ToLower(strings.TrimSuffix(q.Host, ".")), strings.ToLower(task.RepoName(q.Repo))
	found := Found{Hits: []Hit{}}
	take := func(r row) {
		hit := Hit{Outline: *r.Outline, Credentials: q.uses(q.Credential, r.Credentials, true), Hosts: q.uses(q.Host, r.Hosts, false)}
		if (q.Credential == "" || len(hit.Credentials) > 0) && (q.Host == "" || len(hit.Hosts) > 0) {
			found.Hits = append(found.Hits, hit)
		}
	}
	var abridged []row
	err := l.rows(ctx, q.needles(), func(r row) {
		switch {
		case r.Unread:
			found.Unread++
		case r.Outline == nil || !q.selects(*r.Outline):
		case r.Abridged && q.Credential+q.Host != "":
			abridged = append(abridged, row{Entry: r.Entry, Outline: r.Outline})
		default:
			take(r)
		}
	})
	if err != nil {
		return Found{}, err
	}
	for _, r := range abridged {
		if r.Credentials, r.Hosts, err = l.usesIn(ctx, r.Entry, q); err != nil && !spoiltObject(err) {
			return Found{}, err
		} else if err != nil {
			found.Unread++
		}
		take(r)
	}
	slices.SortStableFunc(found.Hits, func(a, b Hit) int { return b.Ended.Compare(a.Ended) })
	return found, nil
}

// needles returns texts of which every row that matters has one, or none if there are no such.
func (q Query) needles() []string {
	for _, pattern := range []string{q.Host, q.Credential} {
		longest := slices.MaxFunc(strings.Split(pattern, "*"), func(a, b string) int { return len(a) - len(b) })
		if quoted, _ := json.Marshal(longest); longest != "" { // a string cannot fail
			return []string{string(quoted[1 : len(quoted)-1]), `"abridged"`, `"unread"`}
		}
	}
	return nil
}

var literal = strings.NewReplacer(`\`, `\\`, `?`, `\?`, `[`, `\[`)

func matches(pattern, text string) bool {
	if !strings.Contains(pattern, "*") {
		return pattern == text
	}
	matched, _ := path.Match(literal.Replace(pattern), text) // nothing is left that could be malformed
	return matched
}

func (q Query) selects(o Outline) bool {
	holds := func(pattern string, texts ...string) bool {
		return pattern == "" || slices.ContainsFunc(texts, func(text string) bool { return matches(strings.ToLower(pattern), strings.ToLower(text)) })
	}
	return q.overlaps(o.Started, o.Ended) && holds(q.Task, o.Name, o.Task) && holds(q.Requester, o.Requester) && (q.Repo == "" || holds(q.Repo, task.RepoName(o.Repo)))
}

func (q Query) overlaps(first, last time.Time) bool {
	return !last.Before(q.Since) && (q.Before.IsZero() || first.Before(q.Before))
}

// uses returns those that the query is about. With held, one needs no request.
func (q Query) uses(pattern string, all []Use, held bool) (chosen []Use) {
	for _, use := range all {
		if pattern != "" && matches(pattern, use.Name) && (held || q.Refused || use.Requests > 0) && q.overlaps(use.First, use.Last) {
			chosen = append(chosen, use)
		}
	}
	return chosen
}

// usesIn reads a whole journal, so that a task cannot hide a host among many others.
func (l Ledger) usesIn(ctx context.Context, number int64, q Query) (credentials, hosts []Use, err error) {
	at, err := l.entry(ctx, number)
	if err != nil {
		return nil, nil, err
	}
	var u uses
	u.credentials.only = func(name string) bool { return matches(q.Credential, name) }
	u.hosts.only = func(name string) bool { return matches(q.Host, name) }
	_, err = l.Verify(ctx, at.Entry, Visitor{Record: func(line []byte, _ int64) error {
		var r journal.Record
		err := json.Unmarshal(line, &r)
		refused := r.Kind == journal.KindRequest && r.Verdict == policy.Deny.String()
		if r.Ask != nil || r.Verdict == policy.Ask.String() || q.overlaps(r.Time, r.Time) && (q.Refused || !refused) {
			u.apply(r)
		}
		return err
	}})
	return u.credentials.list(), u.hosts.list(), err
}
