package config

import (
	"io/fs"
	"net"
	"regexp"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/yamlfile"
)

// Temporal is a Temporal service that Sluice does not run itself.
type Temporal struct {
	Address, Namespace string
	// APIKey is nil if there is none.
	APIKey *Secret
	// Plain says that the connection has no TLS.
	Plain bool
	// Cert, Key and CA are the absolute paths of PEM files, or "".
	Cert, Key, CA string
	ServerName    string
}

// Storage is the bucket that the machines of a cluster share.
type Storage struct {
	// URL is empty for AWS.
	URL                    string
	Region, Bucket, Prefix string
	// AccessKey and SecretKey are both nil if the AWS SDK is to find credentials.
	AccessKey, SecretKey *Secret
	// Keys encrypt the objects: the first those that are written.
	Keys []Secret
}

// Cluster is how the machines of a cluster treat each other. What is zero has its default.
type Cluster struct {
	// Timeout is how long a machine may be silent before others take over its tasks.
	Timeout time.Duration
	// Drain is how long a machine that is told to stop lets its steps run on.
	Drain time.Duration
}

// The defaults of a Cluster.
const (
	DefaultTimeout = 30 * time.Second
	DefaultDrain   = 5 * time.Minute
)

var bucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)

func (r reader) readTemporal(n yamlfile.Node) {
	t := &Temporal{Namespace: "sluice"}
	r.Temporal = t
	keys := n.Fields(yamlfile.Fields{
		"address": func(n yamlfile.Node) {
			var ok bool
			t.Address, ok = n.Word()
			if host, port, err := net.SplitHostPort(t.Address); ok && (err != nil || host == "" || port == "" || strings.Contains(t.Address, "/")) {
				n.Failf(`%.80q is not Temporal's address; write a host and a port, as in "temporal.example.com:7233"`, t.Address)
			}
		},
		"namespace": func(n yamlfile.Node) { t.Namespace, _ = n.Word() },
		"api_key":   func(n yamlfile.Node) { t.APIKey = new(r.readSecret(n)) },
		"tls":       func(n yamlfile.Node) { r.readTemporalTLS(n, t) },
	})
	switch {
	case !keys["address"]:
		n.Failf(`"temporal" has no address; add address: "temporal.example.com:7233", or remove the key to use the embedded server`)
	case t.Plain && t.APIKey != nil:
		n.Failf(`an API key is sent only over TLS; remove "tls: false"`)
	}
}

func (r reader) readTemporalTLS(n yamlfile.Node, t *Temporal) {
	if !n.IsMap() {
		t.Plain = !n.Bool()
		return
	}
	keys := n.Fields(yamlfile.Fields{
		"cert":        func(n yamlfile.Node) { t.Cert = r.readCA(n) },
		"key":         func(n yamlfile.Node) { t.Key = r.readSecretFile(n) },
		"ca":          func(n yamlfile.Node) { t.CA = r.readCA(n) },
		"server_name": func(n yamlfile.Node) { t.ServerName, _ = n.Word() },
	})
	if keys["cert"] != keys["key"] {
		n.Failf(`a client's certificate needs both "cert" and "key"; name both files, or neither`)
	}
}

func (r reader) readStorage(n yamlfile.Node) {
	s := &Storage{Region: "us-east-1"}
	r.Storage = s
	keys := n.Fields(yamlfile.Fields{
		"url":    func(n yamlfile.Node) { s.URL = readBaseURL(n) },
		"region": func(n yamlfile.Node) { s.Region, _ = n.Word() },
		"bucket": func(n yamlfile.Node) {
			var ok bool
			if s.Bucket, ok = n.Word(); ok && !bucketName.MatchString(s.Bucket) {
				n.Failf(`%.80q is not a bucket's name; write only the name, and any folder as "prefix"`, s.Bucket)
			}
		},
		"prefix": func(n yamlfile.Node) {
			text, ok := n.Word()
			if s.Prefix = strings.Trim(text, "/"); ok && (!fs.ValidPath(s.Prefix) || s.Prefix == "." || len(s.Prefix) > 200) {
				n.Failf(`%.80q is not a folder in a bucket; write up to 200 characters, as in "sluice/prod"`, text)
			}
		},
		"access_key": func(n yamlfile.Node) { s.AccessKey = new(r.readSecret(n)) },
		"secret_key": func(n yamlfile.Node) { s.SecretKey = new(r.readSecret(n)) },
		"key":        func(n yamlfile.Node) { s.Keys = append([]Secret{r.readSecret(n)}, s.Keys...) },
		"other_keys": func(n yamlfile.Node) {
			for _, item := range n.List() {
				s.Keys = append(s.Keys, r.readSecret(item))
			}
		},
	})
	switch {
	case !keys["bucket"]:
		n.Failf(`"storage" has no bucket; add "bucket:" with its name`)
	case !keys["key"]:
		n.Failf("\"storage\" has no key to encrypt with; make one with `openssl rand -hex 32`, and add \"key: {env: SLUICE_STORAGE_KEY}\"")
	case keys["access_key"] != keys["secret_key"]:
		n.Failf(`name both "access_key" and "secret_key", or neither to use this machine's AWS credentials`)
	}
}

func (r reader) readCluster(n yamlfile.Node) {
	n.Fields(yamlfile.Fields{
		"timeout": func(n yamlfile.Node) { r.Cluster.Timeout = n.Duration(5*time.Second, time.Hour) },
		"drain":   func(n yamlfile.Node) { r.Cluster.Drain = n.Duration(time.Second, 24*time.Hour) },
	})
}

// checkCluster refuses a key that would have no effect without another.
func (r reader) checkCluster(root yamlfile.Node) {
	for _, entry := range root.Entries() {
		switch {
		case entry.Name == "storage" && r.Temporal == nil:
			entry.Key.Failf(`machines that share "storage" must share a Temporal service too; add "temporal:" with its address`)
		case entry.Name == "cluster" && r.Storage == nil:
			entry.Key.Failf(`a cluster needs a bucket; add "storage:", or remove "cluster"`)
		}
	}
}
