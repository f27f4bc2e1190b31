package listener

import (
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/config"
)

func TestItServesItsRoutesOverTLSAndNothingElse(t *testing.T) {
	// This lends its address, and a certificate that its client trusts.
	other := httptest.NewTLSServer(nil)
	defer other.Close()
	key, err := x509.MarshalPKCS8PrivateKey(other.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "both.pem")
	at := config.Listen{Address: other.Listener.Addr().String(), Cert: file, Key: file}
	start := func() (*Listener, error) {
		return Start(t.Context(), "listen", at, http.NewServeMux(), slog.New(slog.DiscardHandler))
	}
	if _, err := start(); err == nil || !strings.Contains(err.Error(), "listen.cert") {
		t.Errorf("with no certificate: %v", err)
	}
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: other.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := os.WriteFile(file, both, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := start(); err == nil || !strings.Contains(err.Error(), "free that address") {
		t.Errorf("at an address in use: %v", err)
	}
	other.Close()
	l, err := start()
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/v1/tasks": http.StatusNotFound} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, other.URL+path, nil)
		if err != nil {
			t.Fatal(err)
		}
		reply, err := other.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if err := reply.Body.Close(); err != nil || reply.StatusCode != want {
			t.Errorf("%s: %d, %v", path, reply.StatusCode, err)
		}
	}
}
