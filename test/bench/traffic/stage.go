package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluice-run/sluice/test/bench/internal/rig"
)

const (
	// serverName leads to loopback: through `hosts` in Sluice, and /etc/hosts beside it.
	serverName = "bench.test"
	// token is the credential that each proxy adds.
	token = "made-up-0123456789abcdefghijklmnopqrstuv"

	// certificateFile is its own authority, and pairFile has its key too.
	certificateFile, pairFile = "certificate.pem", "pair.pem"
)

// stage is what one comparison has set up.
type stage struct {
	rig.Options
	dir      string
	cleanups []func() error
}

func staged(compare func(context.Context, *stage) ([]rig.Row, error)) func(context.Context, rig.Options) ([]rig.Row, error) {
	return func(ctx context.Context, o rig.Options) (rows []rig.Row, err error) {
		s := &stage{Options: o}
		if s.dir, err = os.MkdirTemp("", "sluice-traffic-"); err != nil {
			return nil, err
		}
		defer func() {
			for _, cleanup := range slices.Backward(s.cleanups) {
				err = errors.Join(err, cleanup())
			}
			err = errors.Join(err, os.RemoveAll(s.dir))
		}()
		if err := errors.Join(os.Mkdir(s.path("project"), 0o755), s.certify()); err != nil {
			return nil, err
		}
		return compare(ctx, s)
	}
}

func (s *stage) path(elem ...string) string { return filepath.Join(s.dir, filepath.Join(elem...)) }

func (s *stage) later(cleanup func() error) { s.cleanups = append(s.cleanups, cleanup) }

func (s *stage) samples() int {
	if s.Quick {
		return 3
	}
	return 5
}

func (s *stage) certify() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: serverName}, DNSNames: []string{serverName}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der, noCertificate := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, noKey := x509.MarshalPKCS8PrivateKey(key)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	return errors.Join(noCertificate, noKey,
		os.WriteFile(s.path(certificateFile), certificate, 0o644),
		os.WriteFile(s.path(pairFile), append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), certificate...), 0o600))
}

// serve returns the port of a new HTTPS server on loopback.
func (s *stage) serve(handler http.Handler, http2 bool) (port int, err error) {
	pair, err := tls.LoadX509KeyPair(s.path(pairFile), s.path(pairFile))
	if err != nil {
		return 0, err
	}
	server := httptest.NewUnstartedServer(handler)
	server.TLS, server.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS13}, http2
	if http2 {
		server.TLS.NextProtos = []string{"h2", "http/1.1"}
	}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	s.later(func() error {
		server.Close()
		return nil
	})
	return server.Listener.Addr().(*net.TCPAddr).Port, nil
}

func origin(port int) string { return fmt.Sprintf("https://%s:%d", serverName, port) }
