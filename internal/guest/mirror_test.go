//go:build integration

package guest

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/packages"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/policy"
)

// mirror is a registry behind the guest's proxy and a real gate, whose scope allows
// one ecosystem and nothing else. Clients run on this host, with a guest's settings.
type mirror struct {
	*http.ServeMux
	t *testing.T
	// index and downloads are the ecosystem's addresses, on two origins.
	index, downloads string
	home, work       string
	env              []string

	mu      sync.Mutex
	refused []string
}

func newMirror(t *testing.T, ecosystem string) *mirror {
	t.Parallel()
	dir := t.TempDir()
	m := &mirror{ServeMux: http.NewServeMux(), t: t, home: t.TempDir(), work: t.TempDir()}
	server := httptest.NewTLSServer(m)
	t.Cleanup(server.Close)
	put(dir, "mirror.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})), wire.ModeRegular)

	p, ca, registries := newProxy(newLinks()), must(newAuthority()), packages.Registries{}
	p.authority.Store(ca)
	for _, address := range []struct {
		url  *string
		path string
	}{{&m.index, "/index"}, {&m.downloads, "/files"}} {
		listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
		t.Cleanup(func() { _ = listener.Close() })
		go p.serve(listener)
		*address.url = "https://" + listener.Addr().String() + address.path
		m.check(registries.Add(ecosystem, *address.url))
	}
	host, guest := net.Pipe()
	go func() { _ = wire.Listen(guest, p.links.set) }()
	g := must(gate.New(gate.Options{
		Spool: filepath.Join(dir, "spool"), Desk: emptyDesk{}, Record: func(journal.Record) error { return nil },
		Refused: func(action, _ string) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.refused = append(m.refused, action)
		},
	}, must(wire.Dial(t.Context(), host)), &gate.Rules{
		Policy:     policy.New(policy.Scope{Allow: []policy.Rule{must(policy.ParseRule("packages", ecosystem))}, Otherwise: new(policy.Deny)}),
		Registries: registries,
		Network:    gate.NewNetwork(gate.Route{Hosts: map[string]gate.Host{"127.0.0.1": {Address: server.Listener.Addr().String(), CA: dir + "/mirror.pem"}}}),
	}))
	t.Cleanup(func() {
		g.Shut()
		must(g.Drain(context.Background()))
	})

	settings := registries.Settings([]string{ecosystem}, m.home)
	m.check(fillHome(m.home, os.Getuid(), settings.Files, ca))
	put(m.home, "ca.pem", string(ca.pem), wire.ModeRegular)
	for _, entry := range baseEnv {
		m.env = append(m.env, strings.NewReplacer(wire.CABundle, m.home+"/ca.pem", wire.UserHome, m.home).Replace(entry))
	}
	for name, value := range settings.Env {
		m.env = append(m.env, name+"="+value)
	}
	m.env = append(m.env, "PATH="+os.Getenv("PATH"))
	return m
}

func (m *mirror) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *mirror) serve(pattern, kind, content string) {
	m.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", kind)
		_, _ = io.WriteString(w, content)
	})
}

func (m *mirror) file(name, content string) { put(m.work, name, content, wire.ModeRegular) }

// run wants the script to succeed, and the gate to have refused just that much.
func (m *mirror) run(script string, refused ...string) {
	m.t.Helper()
	cmd := exec.CommandContext(m.t.Context(), "/bin/sh", "-exc", script)
	cmd.Dir, cmd.Env = m.work, m.env
	out, err := cmd.CombinedOutput()
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil || strings.Join(m.refused, "\n") != strings.Join(refused, "\n") {
		m.t.Fatalf("%v, and the gate refused %q:\n%s", err, m.refused, out)
	}
}

func zipOf(files map[string]string) string {
	var data bytes.Buffer
	w := zip.NewWriter(&data)
	for name, content := range files {
		must(io.WriteString(must(w.Create(name)), content))
	}
	must(0, w.Close())
	return data.String()
}

func tarOf(files map[string]string) string {
	var data bytes.Buffer
	packed := gzip.NewWriter(&data)
	w := tar.NewWriter(packed)
	for name, content := range files {
		must(0, w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
		must(io.WriteString(w, content))
	}
	must(0, errors.Join(w.Close(), packed.Close()))
	return data.String()
}
