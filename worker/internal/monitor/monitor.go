// Package monitor tells an operator how a server is doing: metrics for Prometheus,
// health and readiness for a supervisor, and a line in the log for each turn in a
// task's life. No metric holds a name or any other text of a task.
package monitor

import (
	"context"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// Monitor watches one process. It is safe for concurrent use.
type Monitor struct {
	home     *store.Home
	temporal client.Client
	logger   *slog.Logger
	registry *prometheus.Registry
	ready    readiness

	ended, requests, decisions, leases, bytes, tokens, reloads *prometheus.CounterVec
	started, asks, cost, lost                                  prometheus.Counter
	stages                                                     *prometheus.HistogramVec
}

// New returns a monitor that is not ready.
func New(home *store.Home, temporal client.Client, logger *slog.Logger) *Monitor {
	m := &Monitor{home: home, temporal: temporal, logger: logger, registry: prometheus.NewRegistry()}
	m.started = m.counter("tasks_started_total", "Tasks that were planned here.")
	m.ended = m.counters("tasks_ended_total", "Tasks that ended here.", "status", "succeeded", "failed", "denied", "cancelled")
	m.requests = m.counters("requests_total", "Requests that the gate judged.", "verdict", "allow", "ask", "deny")
	m.bytes = m.counters("gate_bytes_total", "Bytes that requests sent, and that tunnels and streams received.", "direction", "sent", "received")
	m.asks = m.counter("approvals_asked_total", "Times that a person was asked.")
	m.decisions = m.counters("approvals_closed_total", "Asks that were closed.", "outcome", "approved", "denied", "expired")
	m.leases = m.counters("lease_changes_total", "Leases that reached a state.", "state",
		"live", "revoked", "withdrawn", "expired", "lost", "refused")
	m.tokens = m.counters("model_tokens_total", "Tokens that model calls used.", "kind", "input", "cache_read", "cache_write", "output")
	m.cost = m.counter("model_cost_dollars_total", "What model calls cost, by the price list.")
	m.lost = m.counter("sandboxes_lost_total", "Sandboxes that ended, or were found missing, while their task needed them.")
	m.reloads = m.counters("reloads_total", "Reloads of the operator's file.", "outcome", "ok", "failed")
	m.stages = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Namespace: namespace, Name: "stage_seconds", Help: "How long the stages of tasks took here.",
		Buckets: prometheus.ExponentialBuckets(0.01, 4, 10),
	}, []string{"stage", "outcome"})
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Namespace: namespace, Name: "build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version()},
	})
	build.Set(1)
	m.registry.MustRegister(m.stages, build, gauges{m}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

const namespace = "sluice"

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return ""
}

func (m *Monitor) counter(name, help string) prometheus.Counter {
	c := prometheus.NewCounter(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help})
	m.registry.MustRegister(c)
	return c
}

// counters starts each value at zero, so that a rate sees the first event.
func (m *Monitor) counters(name, help, label string, values ...string) *prometheus.CounterVec {
	c := prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, []string{label})
	for _, value := range values {
		c.WithLabelValues(value)
	}
	m.registry.MustRegister(c)
	return c
}

// Observe takes note of a record that was just added to a task's journal.
func (m *Monitor) Observe(id string, r journal.Record) {
	switch r.Kind {
	case journal.KindStart:
		m.started.Inc()
		start, _ := r.Start.Unverified() // it was verified before it was written
		m.logger.Info("task started", "task", id, "name", start.Name, "repo", start.Repo.Location, "requester", start.Requester)
	case journal.KindEnd:
		m.ended.WithLabelValues(string(r.Ending.Status)).Inc()
		m.logger.Info("task ended", "task", id, "status", r.Ending.Status)
	case journal.KindRequest:
		m.requests.WithLabelValues(r.Verdict).Inc()
	case journal.KindReply, journal.KindClosed:
		m.bytes.WithLabelValues("sent").Add(float64(r.Sent))
		m.bytes.WithLabelValues("received").Add(float64(r.Received))
	case journal.KindAsk:
		if r.Ask != nil {
			m.asks.Inc()
			m.logger.Info("approval asked", "task", id, "approval", r.Approval, "kind", r.Ask.Kind)
		}
	case journal.KindDecision:
		m.decided(id, r)
	case journal.KindLease:
		if r.Lease.State != task.LeaseIntended {
			m.leases.WithLabelValues(string(r.Lease.State)).Inc()
		}
	case journal.KindUsage:
		m.used(r.Usage)
	case journal.KindSandbox:
		if r.Action == journal.SandboxLost || r.Action == journal.SandboxMissing {
			m.lost.Inc()
			m.logger.Warn("sandbox lost", "task", id)
		}
	default:
	}
}

func (m *Monitor) decided(id string, r journal.Record) {
	outcome, by := "expired", ""
	if r.Decision != nil {
		decision, _ := r.Decision.Unverified() // it was verified before it was written
		outcome, by = "denied", decision.By
	}
	if r.Verdict == policy.Allow.String() {
		outcome = "approved"
	}
	m.decisions.WithLabelValues(outcome).Inc()
	m.logger.Info("approval closed", "task", id, "approval", r.Approval, "outcome", outcome, "by", by)
}

func (m *Monitor) used(u *task.Usage) {
	if u == nil {
		return
	}
	for kind, n := range map[string]int64{"input": u.Input, "cache_read": u.CacheRead, "cache_write": u.CacheWrite, "output": u.Output} {
		m.tokens.WithLabelValues(kind).Add(float64(max(n, 0)))
	}
	m.cost.Add(float64(max(u.Cost, 0)) / float64(task.Dollar))
}

// Reloaded counts a reload of the operator's file.
func (m *Monitor) Reloaded(err error) { m.reloads.WithLabelValues(outcomeOf(err)).Inc() }

func outcomeOf(err error) string {
	if err != nil {
		return "failed"
	}
	return "ok"
}

// Interceptor times the stages.
func (m *Monitor) Interceptor() interceptor.WorkerInterceptor { return &timing{monitor: m} }

type timing struct {
	interceptor.WorkerInterceptorBase
	monitor *Monitor
}

func (t *timing) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &timedStage{interceptor.ActivityInboundInterceptorBase{Next: next}, t.monitor}
}

type timedStage struct {
	interceptor.ActivityInboundInterceptorBase
	monitor *Monitor
}

func (s *timedStage) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	began, info := time.Now(), activity.GetInfo(ctx)
	result, err := s.Next.ExecuteActivity(ctx, in)
	took := time.Since(began).Seconds()
	s.monitor.stages.WithLabelValues(info.ActivityType.Name, outcomeOf(err)).Observe(took)
	s.monitor.logger.Debug("stage ended", "task", info.WorkflowExecution.ID, "stage", info.ActivityType.Name, "outcome", outcomeOf(err), "seconds", took)
	return result, err
}
