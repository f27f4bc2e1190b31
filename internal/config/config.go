// Package config reads the operator's file, sluice.yml, and the secrets that it
// points to. docs/configuration.md describes the format.
//
// A server runs tasks from many shells, so the package never reads the
// process's own environment: callers pass the Env that applies.
package config

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/packages"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/yamlfile"
	"github.com/sluice-run/sluice/internal/yamlfile/schema"
	"github.com/sluice-run/sluice/policy"
)

// Config is a checked operator's file, with its defaults filled in. It holds no secret.
type Config struct {
	// Driver is one of Drivers.
	Driver     string
	Sandbox    Sandbox
	Gitea      Gitea
	GitHub     GitHub
	Listen     Listen
	Pages      Pages
	Triggers   Triggers
	Monitoring Monitoring
	Retention  Retention
	// API is where people call the server with their tokens.
	API Listen
	// Expire is how long an approval waits for its answer.
	Expire time.Duration
	// Approvers answer for the operator. What is left out has its default.
	Approvers policy.Approvers
	// Self lets a requester approve their own task.
	Self   bool
	People People
	// Slack is nil if it is not set up.
	Slack *Slack
	// Hosts is keyed by a host as policy.ParseHost gives it, or by such a host
	// and a port as net.JoinHostPort joins them.
	Hosts       map[string]Host
	Credentials map[string]Credential
	// Marks say what is sensitive.
	Marks []Mark
	Vault Vault
	// Images maps a name to a registry reference or an absolute path.
	Images map[string]string
	// Mirrors maps a registry to where its images are pulled from, as HOST[/PATH].
	Mirrors map[string]string
	// CacheSize is what the cache is pruned to, in bytes.
	CacheSize int64
	// Ceiling is nil if the operator set none.
	Ceiling *policy.Scope
	// Packages also has a key for an ecosystem that was written with no address.
	Packages packages.Registries
	// Proxy is nil if the shell's applies.
	Proxy *Proxy
	// CA is the absolute path of a PEM file to trust beside the usual roots, or "".
	CA      string
	Budgets Budgets
	// Temporal is nil for the embedded server, and Storage for a machine on its own.
	Temporal *Temporal
	Storage  *Storage
	Cluster  Cluster
	// Watch is the most of each symptom that any task may show before a person is asked.
	Watch task.Watch

	models map[string]modelEntry
}

func defaults() *Config {
	return &Config{
		Driver:      DriverAuto,
		Sandbox:     Sandbox{Spares: defaultSpares},
		GitHub:      GitHub{URL: publicGitHub, API: publicGitHubAPI},
		Triggers:    defaultTriggers(),
		CacheSize:   defaultCacheSize,
		Expire:      72 * time.Hour,
		Budgets:     defaultBudgets,
		Hosts:       map[string]Host{},
		Credentials: map[string]Credential{},
	}
}

// Load reads the file at path. An empty path gives the defaults.
func Load(path string) (*Config, error) {
	cfg, _, err := LoadWithDigest(path)
	return cfg, err
}

// Parse checks an operator's file, without opening the files that it names.
// Their paths are taken from the folder of filename. The faults of the file
// come as a yamlfile.Errors.
func Parse(filename string, data []byte) (*Config, error) {
	dir, err := filepath.Abs(filepath.Dir(filename))
	if err != nil {
		return nil, fmt.Errorf("find the folder of %s: %w", filename, err)
	}
	r := reader{Config: defaults(), dir: dir}
	err = yamlfile.Decode(filename, data, func(root yamlfile.Node) {
		root.Fields(r.fields())
		r.checkPeople(root)
		r.checkCluster(root)
	})
	if err != nil {
		return nil, err
	}
	return r.Config, nil
}

// LooksLikeConfig reports whether a file is meant as an operator's file rather
// than as a task. Its keys decide, and if they cannot, its name.
func LooksLikeConfig(filename string, data []byte) bool {
	var task, config bool
	// A file with faults is still one or the other, and Parse reports them.
	_ = yamlfile.Decode(filename, data, func(root yamlfile.Node) {
		for _, entry := range root.Entries() {
			switch _, known := (reader{}).fields()[entry.Name]; entry.Name {
			case "steps":
				task = true
			case "credentials":
				config = config || entry.Value.IsMap()
			default:
				config = config || known
			}
		}
	})
	name := filepath.Base(filename)
	return !task && (config || strings.TrimSuffix(name, filepath.Ext(name)) == "sluice")
}

// reader fills a Config from a file in dir.
type reader struct {
	*Config
	dir string
}

func (r reader) fields() yamlfile.Fields {
	return yamlfile.Fields{
		"sandbox":     r.readSandbox,
		"github":      r.readGitHub,
		"temporal":    r.readTemporal,
		"storage":     r.readStorage,
		"cluster":     r.readCluster,
		"gitea":       r.readGitea,
		"listen":      r.readListen,
		"pages":       r.readPages,
		"api":         r.readAPI,
		"retention":   r.readRetention,
		"monitoring":  r.readMonitoring,
		"triggers":    func(n yamlfile.Node) { r.Triggers.read(n) },
		"approvals":   r.readApprovals,
		"people":      r.readPeople,
		"slack":       r.readSlack,
		"images":      r.readImages,
		"registries":  r.readRegistries,
		"cache":       r.readCache,
		"hosts":       r.readHosts,
		"credentials": r.readCredentials,
		"models":      r.readModels,
		"watch":       func(n yamlfile.Node) { r.Watch = schema.Watch(n) },
		"budgets":     r.readBudgets,
		"vault":       r.readVault,
		"sensitive":   r.readSensitive,
		"packages":    r.readPackages,
		"proxy":       r.readProxy,
		"ca":          func(n yamlfile.Node) { r.CA = r.readCA(n) },
		"ceiling":     func(n yamlfile.Node) { r.Ceiling = schema.Scope(n) },
	}
}

// resolve takes a relative path from the folder dir.
func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
