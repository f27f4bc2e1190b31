//go:build integration

package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// imageRegistry is a registry at api.test:5000 that wants a token, which it gives
// for a password. Like the large ones, it redirects to another host for blobs.
type imageRegistry struct {
	s               *shell
	front, back     *httptest.Server
	password, token string
	// realm and blobs are the origins that it sends clients to.
	realm, blobs        atomic.Value
	requests, blobsSent atomic.Int32
}

const (
	registryHost = "api.test:5000"
	storageHost  = "other.test:5000"
)

func (s *shell) startRegistry() *imageRegistry {
	s.t.Helper()
	r := &imageRegistry{s: s, password: rand.Text(), token: rand.Text()}
	r.realm.Store(registryHost)
	r.blobs.Store(storageHost)
	// Tests push at the back.
	r.back = httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	r.front = httptest.NewUnstartedServer(http.HandlerFunc(r.serve))
	r.front.TLS = &tls.Config{Certificates: s.service.secure.TLS.Certificates, MinVersion: tls.VersionTLS12}
	r.front.StartTLS()
	s.t.Cleanup(r.back.Close)
	s.t.Cleanup(r.front.Close)
	r.configure("")
	return r
}

// configure is the shell's, with the registry's hosts.
func (r *imageRegistry) configure(more string) {
	r.s.configure(more)
	path, entries := r.s.env["SLUICE_CONFIG"], "\nhosts:\n"
	for _, host := range []string{registryHost, storageHost} {
		entries += fmt.Sprintf("  %q: {address: %q, ca: %q}\n", host, r.front.Listener.Addr(), r.s.service.ca)
	}
	writeFile(r.s.t, path, strings.Replace(readFile(r.s.t, path), "\nhosts:\n", entries, 1), 0o644)
}

func (r *imageRegistry) serve(w http.ResponseWriter, request *http.Request) {
	r.requests.Add(1)
	authorization := request.Header.Get("Authorization")
	switch _, password, _ := request.BasicAuth(); {
	case request.Host == storageHost && authorization != "":
		http.Error(w, "the registry's token reached another host", http.StatusBadRequest)
	case request.Host == storageHost && request.URL.RawQuery != "signature="+r.token+"%7e":
		http.Error(w, "the signature was changed", http.StatusForbidden)
	case request.Host == storageHost:
		r.blobsSent.Add(1)
		r.back.Config.Handler.ServeHTTP(w, request)
	case request.URL.Path == "/token" && password == r.password:
		_, _ = fmt.Fprintf(w, `{"token": %q}`, r.token)
	case authorization != "Bearer "+r.token:
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="https://%s/token",service="test"`, r.realm.Load()))
		w.WriteHeader(http.StatusUnauthorized)
	case strings.Contains(request.URL.Path, "/blobs/"):
		http.Redirect(w, request, fmt.Sprintf("https://%s%s?signature=%s%%7e", r.blobs.Load(), request.URL.Path, r.token), http.StatusTemporaryRedirect)
	default:
		r.back.Config.Handler.ServeHTTP(w, request)
	}
}

// push returns the reference of what it pushed.
func (r *imageRegistry) push(tag string, content remote.Taggable) string {
	r.s.t.Helper()
	ref, err := name.ParseReference(r.back.Listener.Addr().String() + "/" + tag)
	must(r.s.t, err)
	must(r.s.t, remote.Push(ref, content, remote.WithContext(r.s.t.Context())))
	return registryHost + "/" + tag
}

// unlisted is the registry's own address, under a name that has no entry in `hosts`.
func (r *imageRegistry) unlisted() string {
	return fmt.Sprint("localhost:", r.front.Listener.Addr().(*net.TCPAddr).Port)
}

// logIn does what `docker login` does.
func (r *imageRegistry) logIn() {
	r.s.env["DOCKER_CONFIG"] = filepath.Join(r.s.dir, "docker")
	pair := base64.StdEncoding.EncodeToString([]byte("user:" + r.password))
	writeFile(r.s.t, filepath.Join(r.s.env["DOCKER_CONFIG"], "config.json"), fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registryHost, pair), 0o600)
}

// useHelper has the password come from a helper, which has it from the shell.
func (r *imageRegistry) useHelper() {
	s := r.s
	writeFile(s.t, filepath.Join(s.dir, ".docker/config.json"), fmt.Sprintf(`{"credHelpers": {%q: "test"}}`, registryHost), 0o600)
	writeFile(s.t, filepath.Join(s.dir, "bin/docker-credential-test"), "#!/bin/sh\nprintf '{\"Username\": \"user\", \"Secret\": \"%s\"}' \"$REGISTRY_PASSWORD\"\n", 0o755)
	s.env["PATH"] += ":" + filepath.Join(s.dir, "bin")
	s.env["REGISTRY_PASSWORD"] = r.password
}
