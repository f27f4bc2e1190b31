package main

import (
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
)

const newRates = `{
  "version": "42",
  "per_euro": {
    "CHF": "0.94",
    "GBP": "0.84",
    "JPY": "163.75",
    "USD": "1.10"
  }
}
`

// service plays rates.example.com, on loopback. It answers only to its token.
type service struct {
	*httptest.Server
	token string

	mu       sync.Mutex
	requests []string
}

func startService() *service {
	s := &service{token: rand.Text()}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /v1/rates", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, newRates) })
	routes.HandleFunc("POST /v1/pins", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(io.LimitReader(r.Body, 1<<10))
		fmt.Fprintf(w, "{\"pinned\": %s}\n", body)
	})
	s.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+s.token {
			s.note(r, "without the token")
			http.Error(w, "a token is needed", http.StatusUnauthorized)
			return
		}
		s.note(r, "with the token")
		routes.ServeHTTP(w, r)
	}))
	return s
}

func (s *service) note(r *http.Request, how string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, fmt.Sprintf("%s %s %s", r.Method, r.URL.Path, how))
}

// saw returns a line for each request so far.
func (s *service) saw() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *service) authority() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})
}

// config returns the operator's file that leads to the service.
func (s *service) config() []byte {
	return fmt.Appendf(nil, `hosts:
  rates.example.com: {address: %q, ca: ca.pem}
credentials:
  rates:
    from: {env: RATES_TOKEN}
    for: ["https://rates.example.com/v1/**"]
`, s.Listener.Addr())
}
