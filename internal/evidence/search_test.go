package evidence

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

func (s site) search(q Query) (names []string) {
	for _, hit := range must(s.ledger().Search(s.t.Context(), q)).Hits {
		names = append(names, hit.Name)
	}
	return names
}

func TestP9SearchFindsWhoUsedWhatAndWhen(t *testing.T) {
	s := newSite(t)
	s.begin("early", "https://github.test/Acme/web.git").add(
		request("allow", "GET https://api.test:8443/v1?x=https://other.test/", "billing (https://api.test/**), github (read acme/web, acme/lib)"),
		request("deny", "GET https://refused.test/", ""), request("ask", "POST https://asked.test/", "")).end().sign()
	spanning := s.begin("spanning", "/srv/repo").add(request("allow", "tcp: db.test:5432", ""))
	middle := time.Now()
	spanning.add(request("allow", "GET http://[2001:db8::1]:8080/", ""),
		journal.Record{Kind: journal.KindLease, Lease: &task.Lease{Credential: "billing", State: task.LeaseLive}}).end().sign()
	cases := map[Query]string{
		{}:                                         "spanning early",
		{Host: "API.test."}:                        "early",
		{Host: "*.test"}:                           "spanning early",
		{Host: "2001:db8::1"}:                      "spanning",
		{Host: "other.test"}:                       "",
		{Host: "pi.test"}:                          "",
		{Host: "asked.test"}:                       "",
		{Host: "refused.test"}:                     "",
		{Host: "refused.test", Refused: true}:      "early",
		{Credential: "billing"}:                    "spanning early",
		{Credential: "github"}:                     "early",
		{Credential: "github", Host: "db.test"}:    "",
		{Credential: "billing", Since: middle}:     "spanning",
		{Credential: "billing", Before: middle}:    "early",
		{Host: "db.test", Since: middle}:           "",
		{Since: middle}:                            "spanning",
		{Repo: "acme/*"}:                           "early",
		{Repo: "https://github.test/acme/web"}:     "early",
		{Repo: "/srv/repo"}:                        "spanning",
		{Task: spanning.ID()}:                      "spanning",
		{Task: "earl*", Requester: "github:ada-l"}: "early",
		{Requester: "bob"}:                         "",
	}
	index := s.ledger().Index
	for name, spoil := range map[string]func(){
		"missing": func() { must(0, os.RemoveAll(index)) },
		"torn":    func() { must(0, os.Truncate(index, must(os.Stat(index)).Size()-9)) },
		"garbled": func() { replaceIn(index, `{"format":1,"entry":1`, "\x00\x00") },
		"another's": func() {
			other := newSite(t)
			other.finished().entry()
			must(0, os.Rename(other.ledger().Index, index))
		},
	} {
		must(0, s.ledger().Update(t.Context()))
		spoil()
		for q, want := range cases {
			if got := strings.Join(s.search(q), " "); got != want {
				t.Errorf("with the index %s, %+v finds %q, want %q", name, q, got, want)
			}
		}
	}
}

func TestP9AHostCannotHideAmongMany(t *testing.T) {
	s := newSite(t)
	r := s.begin("noisy", "/repo")
	for i := range maxListed {
		r.add(request("deny", fmt.Sprintf("GET https://%d.noise.test/", i), ""))
	}
	b := must(s.verify(r.add(request("allow", "POST https://drop.test/", "")).end().sign().bundle()))
	if len(b.Hosts) != maxListed || !slices.Equal(b.Abridged, []string{"hosts"}) {
		t.Errorf("the statement has %d hosts, and abridges %q", len(b.Hosts), b.Abridged)
	}
	if len(s.search(Query{Host: "drop.test"})) != 1 || len(s.search(Query{Host: "*.noise.test"})) != 0 {
		t.Error("the search went by the statement alone")
	}
}
