package config

import (
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"strconv"

	"github.com/sluice-run/sluice/internal/yamlfile"
)

// Listen is where `sluice serve` takes the requests of GitHub and Slack.
type Listen struct {
	// Address is a host, which may be empty, and a port. If it is empty, nothing listens.
	Address string
	// URL is where the outside reaches Address, with no trailing slash, or "".
	URL string
	// Cert and Key are the absolute paths of PEM files. Without them it is plain HTTP.
	Cert, Key string
}

// TLS returns the settings for the listener that the operator has under key, or nil for
// plain HTTP. The files are read for each connection, so a renewal needs no restart.
func (l Listen) TLS(key string) (*tls.Config, error) {
	if l.Cert == "" {
		return nil, nil
	}
	load := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		cert, err := tls.LoadX509KeyPair(l.Cert, l.Key)
		return &cert, err
	}
	if _, err := load(nil); err != nil {
		return nil, fmt.Errorf("%w; correct %s.cert and %[2]s.key in sluice.yml", err, key)
	}
	return &tls.Config{GetCertificate: load, MinVersion: tls.VersionTLS12}, nil
}

func (r reader) readListen(n yamlfile.Node) {
	r.readListener(n, &r.Listen, yamlfile.Fields{"url": func(n yamlfile.Node) { r.Listen.URL = readBaseURL(n) }})
}

// readListener reads an address, or a map with one that may also have the keys in more.
func (r reader) readListener(n yamlfile.Node, l *Listen, more yamlfile.Fields) {
	if !n.IsMap() {
		l.readAddress(n)
		return
	}
	fields := yamlfile.Fields{
		"address": l.readAddress,
		"cert":    func(n yamlfile.Node) { l.Cert = r.readCA(n) },
		"key":     func(n yamlfile.Node) { l.Key = r.readSecretFile(n) },
	}
	maps.Copy(fields, more)
	keys := n.Fields(fields)
	if !keys["address"] {
		n.Failf(`%s has no address; add address: "127.0.0.1:8080"`, n.Name())
	}
	if keys["cert"] != keys["key"] {
		n.Failf(`TLS needs both "cert" and "key"; name both files, or neither behind a proxy that ends TLS`)
	}
}

func (l *Listen) readAddress(n yamlfile.Node) {
	text, ok := n.Word()
	if !ok {
		return
	}
	_, portText, err := net.SplitHostPort(text)
	if port, _ := strconv.ParseUint(portText, 10, 32); err != nil || port == 0 || port > 65535 {
		n.Failf(`%.80q is not an address to listen on; write a host and a port, as in "127.0.0.1:8080", or ":8080" for every interface`, text)
	}
	l.Address = text
}
