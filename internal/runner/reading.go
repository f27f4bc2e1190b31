package runner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

const (
	// maxSources bounds the sources that are told apart, and shownSources those on a card.
	maxSources   = 10_000
	shownSources = 20

	withCredential = ", with the credential "
)

// source is where a task has had data from.
type source struct{ origin, credential string }

// readings is what a task has had from outside, for a person who judges what it sends.
type readings struct {
	replies map[source]int
	// credentials has those of the requests that have no reply yet.
	credentials map[uint64]string
	// others has the lines of its parent and its sub-tasks.
	others []string
	// otherRepos says that it has had a reply on a token for another repository than its own.
	otherRepos bool
}

func (r *readings) apply(record journal.Record) {
	if r.replies == nil {
		r.replies, r.credentials = map[source]int{}, map[uint64]string{}
	}
	if record.Kind == journal.KindRequest && record.Verdict != policy.Deny.String() {
		if record.Credential != "" {
			r.credentials[record.Exchange], _, _ = strings.Cut(record.Credential, " (")
		}
		return
	}
	from := source{origin: originOf(record.Action), credential: r.credentials[record.Exchange]}
	delete(r.credentials, record.Exchange)
	if record.Kind != journal.KindReply || record.Status == 0 {
		return
	}
	if r.replies[from] == 0 && len(r.replies) >= maxSources {
		from.origin = "other hosts"
	}
	r.replies[from]++
	r.otherRepos = r.otherRepos || from.credential == task.GitHubAccess
}

// originOf cuts "GET https://example.com/a" down to its scheme and host.
func originOf(action string) string {
	_, target, _ := strings.Cut(action, " ")
	parts := strings.SplitN(target, "/", 4)
	return strings.Join(parts[:min(3, len(parts))], "/")
}

// lines puts first what took a credential, so that a flood of other hosts cannot hide it.
func (r *readings) lines() []string {
	sources := slices.SortedFunc(maps.Keys(r.replies), func(a, b source) int {
		return cmp.Or(cmp.Compare(b.credential, a.credential), cmp.Compare(r.replies[b], r.replies[a]), cmp.Compare(a.origin, b.origin))
	})
	var lines []string
	for _, from := range sources[:min(len(sources), shownSources)] {
		line := fmt.Sprintf("%s: %s", from.origin, count(r.replies[from], "request"))
		if from.credential != "" {
			line += withCredential + from.credential
		}
		lines = append(lines, line)
	}
	if more := len(sources) - shownSources; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more, which the journal names", more))
	}
	others := slices.Clone(r.others)
	slices.SortStableFunc(others, func(a, b string) int {
		return cmp.Compare(strings.Count(b, withCredential), strings.Count(a, withCredential))
	})
	return append(lines, firstFew(others, shownSources)...)
}
