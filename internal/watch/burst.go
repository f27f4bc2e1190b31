package watch

import (
	"slices"
	"time"
)

const window = 60 // seconds

// burst finds the most events that fell within a minute.
type burst struct {
	seconds [window]struct{ at, events int64 }
	worst   int64
	// latest names the last few different ones.
	latest []string
}

func (b *burst) add(now time.Time, text string) {
	at := max(now.Unix(), 0)
	second := &b.seconds[at%window]
	if second.at != at {
		second.at, second.events = at, 0
	}
	second.events++
	var events int64
	for _, s := range b.seconds {
		if s.at > at-window {
			events += s.events
		}
	}
	b.worst = max(b.worst, events)
	if !slices.Contains(b.latest, text) {
		b.latest = append(b.latest[max(0, len(b.latest)-maxNotes+1):], text)
	}
}
