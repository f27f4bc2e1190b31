package web

import (
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/web/internal/door"
)

const (
	// A page that keeps itself up to date is logged once in visitWindow.
	visitWindow = 10 * time.Minute
	maxVisits   = 10_000
)

// visits logs what the people whom the proxy names have read.
type visits struct {
	logger *slog.Logger

	mu    sync.Mutex
	since time.Time
	seen  map[visit]bool
}

type visit struct{ visitor, path string }

func (v *visits) note(r *http.Request) {
	this := visit{door.Visitor(r.Context()), fmt.Sprintf("%.200s", r.URL.Path)}
	if this.visitor == "" {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if time.Since(v.since) > visitWindow || len(v.seen) >= maxVisits {
		v.since, v.seen = time.Now(), map[visit]bool{}
	}
	if !v.seen[this] {
		v.seen[this] = true
		v.logger.Info("a page was read", "visitor", this.visitor, "path", this.path)
	}
}
