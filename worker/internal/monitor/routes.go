package monitor

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.temporal.io/api/serviceerror"

	"github.com/sluice-run/sluice/internal/store"
)

const (
	probeTime = 3 * time.Second
	// probeRest is how long a probe's answer stands, since anyone may ask for one.
	probeRest = time.Second
)

type readiness struct {
	working atomic.Bool

	mu      sync.Mutex
	checked time.Time
	// fault names what failed, and holds nothing that a stranger may not know.
	fault string
}

// SetWorking says whether the process takes work.
func (m *Monitor) SetWorking(working bool) { m.ready.working.Store(working) }

// Routes adds /readyz, and /metrics for whoever has the token. An empty token admits nobody.
func (m *Monitor) Routes(mux *http.ServeMux, token string) {
	metrics := promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(m.logger.Handler(), slog.LevelWarn), MaxRequestsInFlight: 4,
	})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		if token == "" || subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "Send monitoring.token of sluice.yml as a bearer token.", http.StatusUnauthorized)
			return
		}
		metrics.ServeHTTP(w, r)
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if fault := m.fault(context.WithoutCancel(r.Context())); fault != "" {
			http.Error(w, "not ready: "+fault, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
}

func (m *Monitor) fault(ctx context.Context) string {
	r := &m.ready
	if !r.working.Load() {
		return "starting or stopping"
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.checked) > probeRest {
		fault, err := m.probe(ctx)
		if fault != "" && fault != r.fault {
			m.logger.Error("not ready: "+fault, "error", err)
		}
		r.fault, r.checked = fault, time.Now()
	}
	return r.fault
}

func (m *Monitor) probe(ctx context.Context) (fault string, err error) {
	if err := store.WriteFile(m.home.Path("ready"), []byte("ok\n")); err != nil {
		return "the state folder cannot be written", err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	// This goes all the way to Temporal's database, which a health check does not.
	if _, err := m.temporal.DescribeWorkflowExecution(ctx, "readiness-probe", ""); err != nil && !errors.As(err, new(*serviceerror.NotFound)) {
		return "Temporal does not answer", err
	}
	return "", nil
}
