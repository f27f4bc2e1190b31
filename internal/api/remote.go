package api

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/control"
)

// NewRemoteClient returns a client for the team's server at address.
func NewRemoteClient(address, token string) (*Client, error) {
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Scheme != "https" && u.Scheme != "http":
		return nil, control.Errorf(control.Invalid, "SLUICE_SERVER is not a server's URL; write it like https://sluice.example.com")
	case u.Scheme == "http" && !config.IsLoopback(u.Hostname()):
		return nil, control.Errorf(control.Invalid, "SLUICE_SERVER would get your token in the clear; use https://")
	case token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, control.Errorf(control.Invalid, "SLUICE_SERVER needs a token in SLUICE_TOKEN; its operator makes one with `sluice tokens create`")
	}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: 30 * time.Second}).DialContext(ctx, network, address)
		if err != nil {
			return nil, control.Errorf(control.Unavailable, "no server answers at %s (%v); check SLUICE_SERVER, or try again", u.Host, errors.Unwrap(err))
		}
		return conn, nil
	}
	return &Client{base: strings.TrimSuffix(u.String(), "/"), token: func() string { return token }, http: &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: dial, DisableKeepAlives: true,
			TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12}, TLSHandshakeTimeout: 30 * time.Second,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Order starts a task on a team's server.
func (c *Client) Order(ctx context.Context, order control.Order) (control.Started, error) {
	return post[control.Started](ctx, c, "/tasks", order)
}
