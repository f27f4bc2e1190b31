package door

import (
	"strings"
	"testing"
	"time"
)

func TestTicketsRunOut(t *testing.T) {
	d := NewTickets("http://127.0.0.1:1", nil, nil)
	works := func(link string) bool {
		_, secret, _ := strings.Cut(link, "ticket=")
		_, ok := d.redeem(secret)
		return ok
	}
	expired := d.Invite("/")
	d.tickets[0].expires = time.Now().Add(-time.Second)
	if works(expired) {
		t.Error("an expired ticket works")
	}
	links := make([]string, maxTickets+1)
	for i := range links {
		links[i] = d.Invite("/")
	}
	if works(links[0]) || !works(links[1]) {
		t.Error("past the limit, the oldest ticket and no other must stop working")
	}
}
