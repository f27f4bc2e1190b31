// Package external connects to the Temporal service and the bucket that the operator
// names, which Sluice does not run itself.
package external

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"

	"github.com/sluice-run/sluice/internal/config"
)

const dialTime = 30 * time.Second

// Dial returns a client of a namespace that exists. The caller closes it.
func Dial(ctx context.Context, at config.Temporal, env config.Env, logger *slog.Logger) (client.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	options := client.Options{HostPort: at.Address, Namespace: at.Namespace, Logger: sdklog.NewStructuredLogger(logger)}
	if at.APIKey != nil {
		key, err := at.APIKey.Resolve(ctx, env)
		if err != nil {
			return nil, fmt.Errorf("temporal.api_key: %w", err)
		}
		options.Credentials = client.NewAPIKeyStaticCredentials(key)
	}
	var err error
	if options.ConnectionOptions.TLS, err = secure(at); err != nil {
		return nil, fmt.Errorf("temporal.tls: %w", err)
	}
	c, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("reach Temporal at %s: %w; check `temporal` in sluice.yml, which needs \"tls: false\" for a server without TLS", at.Address, err)
	}
	if _, err = c.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: at.Namespace}); err == nil {
		return c, nil
	}
	c.Close()
	if errors.As(err, new(*serviceerror.NamespaceNotFound)) {
		return nil, fmt.Errorf("there is no namespace %q at %s; create it, with a retention as long as you want histories kept, or correct temporal.namespace", at.Namespace, at.Address)
	}
	return nil, fmt.Errorf("use the namespace %q at %s: %w; check the API key or the certificate, and what it may do", at.Namespace, at.Address, err)
}

func secure(at config.Temporal) (*tls.Config, error) {
	if at.Plain {
		return nil, nil
	}
	settings := &tls.Config{ServerName: at.ServerName, MinVersion: tls.VersionTLS12}
	if at.CA != "" {
		pem, err := os.ReadFile(at.CA)
		if err != nil {
			return nil, err
		}
		if settings.RootCAs = x509.NewCertPool(); !settings.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no certificate in PEM form", at.CA)
		}
	}
	if at.Cert == "" {
		return settings, nil
	}
	// The files are read for each connection, so a renewal needs no restart.
	settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		cert, err := tls.LoadX509KeyPair(at.Cert, at.Key)
		return &cert, err
	}
	_, err := settings.GetClientCertificate(nil)
	return settings, err
}
