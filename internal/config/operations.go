package config

import (
	"cmp"
	"net"
	"time"

	"github.com/sluice-run/sluice/internal/yamlfile"
)

// Monitoring is where a server or a worker reports on itself. The zero value is nowhere.
type Monitoring struct {
	Listen
	// Token guards the metrics. If it is nil, they are not served.
	Token *Secret
}

func (r reader) readMonitoring(n yamlfile.Node) {
	r.readListener(n, &r.Monitoring.Listen, yamlfile.Fields{
		"token": func(n yamlfile.Node) { r.Monitoring.Token = new(r.readSecret(n)) },
	})
}

func (r reader) readAPI(n yamlfile.Node) {
	var proxied bool
	r.readListener(n, &r.API, yamlfile.Fields{"behind_proxy": func(n yamlfile.Node) { proxied = n.Bool() }})
	if host, _, err := net.SplitHostPort(r.API.Address); err == nil && !IsLoopback(host) && r.API.Cert == "" && !proxied {
		n.Failf(`people's tokens would cross the network in the clear; add "cert" and "key", or "behind_proxy: true" if a proxy ends TLS`)
	}
}

// IsLoopback reports whether a host's name or address is sure to mean this machine.
func IsLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

const (
	day              = 24 * time.Hour
	defaultRetention = 365 * day
	maxRetention     = 100 * defaultRetention
)

// Retention is how long each store keeps what is no longer in use. What the operator
// has left out is zero.
type Retention struct {
	// Tasks is for an ended task's workflow history, journal, log and diff.
	Tasks time.Duration
	// Evidence is for bundles, which are otherwise kept for good.
	Evidence time.Duration
	// Mirrors is for the copies of repositories.
	Mirrors time.Duration
}

// OfTasks is Tasks, or its default.
func (r Retention) OfTasks() time.Duration { return cmp.Or(r.Tasks, defaultRetention) }

// OfMirrors is Mirrors, or its default.
func (r Retention) OfMirrors() time.Duration { return cmp.Or(r.Mirrors, r.OfTasks()) }

func (r reader) readRetention(n yamlfile.Node) {
	keep := &r.Retention
	into := func(d *time.Duration) func(yamlfile.Node) {
		return func(n yamlfile.Node) { *d = n.Duration(day, maxRetention) }
	}
	if !n.IsMap() {
		into(&keep.Tasks)(n)
		return
	}
	n.Fields(yamlfile.Fields{"tasks": into(&keep.Tasks), "evidence": into(&keep.Evidence), "mirrors": into(&keep.Mirrors)})
	if keep.Evidence != 0 && keep.Evidence < keep.OfTasks() {
		n.Failf("a task's evidence must outlive its history; raise retention.evidence, or lower retention.tasks, which is 365d by default")
	}
}
