package embedded

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"go.temporal.io/server/common/rpc/encryption"
)

const caFile = "ca.pem"

// role is one end of a connection. Its files are NAME.pem and NAME-key.pem.
type role struct {
	name  string
	usage x509.ExtKeyUsage
}

var (
	serverRole = role{"server", x509.ExtKeyUsageServerAuth}
	clientRole = role{"client", x509.ExtKeyUsageClientAuth}
)

func (r role) files(dir string) (cert, key string) {
	return filepath.Join(dir, r.name+".pem"), filepath.Join(dir, r.name+"-key.pem")
}

// keys holds one installation's certificates for mutual TLS.
type keys struct {
	authority      *x509.CertPool
	server, client tls.Certificate
}

// openKeys loads the certificates in dir. If any is missing or does not fit the
// others it replaces them all, which loses nothing, since no stored data depends
// on them. That mends an interrupted first start, and is how to rotate them.
func openKeys(dir string) (*keys, error) {
	if k, err := loadKeys(dir); err == nil {
		return k, nil
	}
	if err := createKeys(dir); err != nil {
		return nil, fmt.Errorf("create certificates: %w", err)
	}
	return loadKeys(dir)
}

func loadKeys(dir string) (*keys, error) {
	ca, err := os.ReadFile(filepath.Join(dir, caFile))
	if err != nil {
		return nil, err
	}
	k := &keys{authority: x509.NewCertPool()}
	if !k.authority.AppendCertsFromPEM(ca) {
		return nil, fmt.Errorf("%s holds no certificate", caFile)
	}
	if k.server, err = serverRole.load(dir, k.authority); err != nil {
		return nil, err
	}
	if k.client, err = clientRole.load(dir, k.authority); err != nil {
		return nil, err
	}
	return k, nil
}

func (r role) load(dir string, authority *x509.CertPool) (tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(r.files(dir))
	if err == nil {
		_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: authority, DNSName: loopback, KeyUsages: []x509.ExtKeyUsage{r.usage}})
	}
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("load the %s certificate: %w", r.name, err)
	}
	return pair, nil
}

// createKeys makes an authority and a certificate for each role. The
// authority's key is never stored, so it can sign nothing more.
func createKeys(dir string) error {
	caKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := certificateTemplate("authority")
	template.IsCA, template.MaxPathLenZero = true, true
	template.KeyUsage = x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, template, template, caKey.Public(), caKey)
	if err != nil {
		return err
	}
	ca, err := x509.ParseCertificate(der)
	if err != nil {
		return err
	}
	for _, r := range []role{serverRole, clientRole} {
		if err := r.issue(dir, ca, caKey); err != nil {
			return err
		}
	}
	return writePEM(filepath.Join(dir, caFile), "CERTIFICATE", der)
}

func (r role) issue(dir string, ca *x509.Certificate, caKey *ecdsa.PrivateKey) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := certificateTemplate(r.name)
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.ExtKeyUsage = []x509.ExtKeyUsage{r.usage}
	template.IPAddresses = []net.IP{net.ParseIP(loopback)}
	template.DNSNames = []string{"localhost"}
	certDER, err := x509.CreateCertificate(rand.Reader, template, ca, key.Public(), caKey)
	if err != nil {
		return err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	certPath, keyPath := r.files(dir)
	if err := writePEM(keyPath, "PRIVATE KEY", keyDER); err != nil {
		return err
	}
	return writePEM(certPath, "CERTIFICATE", certDER)
}

// certificateTemplate is valid whatever the clock says. The end date is the one
// that RFC 5280 reserves for "no expiry".
func certificateTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Sluice Temporal " + name},
		NotBefore:             time.Unix(0, 0),
		NotAfter:              time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
		BasicConstraintsValid: true,
	}
}

func writePEM(path, kind string, der []byte) error {
	return writeFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func (k *keys) serverConfig() *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{k.server},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    k.authority,
	}
}

func (k *keys) clientConfig() *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{k.client},
		RootCAs:      k.authority,
		ServerName:   loopback,
	}
}

// tlsProvider gives Temporal the same mutual TLS for the frontend and between
// its services.
type tlsProvider struct{ keys *keys }

func (p tlsProvider) GetFrontendServerConfig() (*tls.Config, error) {
	return p.keys.serverConfig(), nil
}

func (p tlsProvider) GetFrontendClientConfig() (*tls.Config, error) {
	return p.keys.clientConfig(), nil
}

func (p tlsProvider) GetInternodeServerConfig() (*tls.Config, error) {
	return p.keys.serverConfig(), nil
}

func (p tlsProvider) GetInternodeClientConfig() (*tls.Config, error) {
	return p.keys.clientConfig(), nil
}

// GetRemoteClusterClientConfig serves the calls that Temporal makes to its own
// cluster by name. No other cluster has a certificate that it accepts.
func (p tlsProvider) GetRemoteClusterClientConfig(string) (*tls.Config, error) {
	return p.keys.clientConfig(), nil
}

func (tlsProvider) GetExpiringCerts(time.Duration) (expiring, expired encryption.CertExpirationMap, err error) {
	return nil, nil, nil
}
