package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/sluice-run/sluice/test/toolchain"
)

const (
	// proxyCommand makes this program the reverse proxy, which so has a process of its own.
	proxyCommand = "reverse-proxy"
	// mitmVersion is the last that runs on Debian 12's Python.
	mitmVersion = "11.0.2"
)

// serveProxy is httputil.ReverseProxy at its best: it keeps its connections and its buffers.
func serveProxy(dir, upstream string) error {
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, pairFile), filepath.Join(dir, pairFile))
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS13})
	if err != nil {
		return err
	}
	fmt.Println("listening at", listener.Addr())
	return (&http.Server{ReadHeaderTimeout: time.Minute, Handler: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "https", upstream
			r.Out.Header.Set("Authorization", "Bearer "+token)
		},
		Transport:  &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS13}, MaxIdleConnsPerHost: 32, DisableCompression: true},
		BufferPool: &buffers{sync.Pool{New: func() any { return new([32 << 10]byte) }}},
	}}).Serve(listener)
}

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte  { return b.pool.Get().(*[32 << 10]byte)[:] }
func (b *buffers) Put(p []byte) { b.pool.Put((*[32 << 10]byte)(p)) }

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func (s *stage) reverseProxy(ctx context.Context, upstream int) (port int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	return s.startPeer(exec.CommandContext(ctx, self, proxyCommand, s.dir, loopback(upstream)))
}

// mitmproxy would by default listen on every interface, keep keys in the home folder, and print each flow.
func (s *stage) mitmproxy(ctx context.Context, upstream int) (port int, err error) {
	venv, err := toolchain.Kept("mitmproxy-"+mitmVersion, func(dir string) error {
		fmt.Fprintln(os.Stderr, "installing mitmproxy", mitmVersion, "there, from PyPI")
		_, err := toolchain.OnHost(ctx, dir, "sh", "-ec", `python3 -m venv .; bin/python -m pip install --quiet --no-compile --only-binary=:all: --no-binary=pyperclip "mitmproxy==$0"`, mitmVersion)
		return err
	})
	if err != nil {
		return 0, err
	}
	// The folder has been renamed, so its scripts name an interpreter that is gone.
	return s.startPeer(exec.CommandContext(ctx, filepath.Join(venv, "bin", "python"), "-uc", "from mitmproxy.tools.main import mitmdump; mitmdump()",
		"--mode", "reverse:https://"+loopback(upstream)+"@"+loopback(0), "--certs", s.path(pairFile), "--modify-headers", "/~q/Authorization/Bearer "+token,
		"--set", "confdir="+s.path("mitmproxy"), "--set", "ssl_verify_upstream_trusted_ca="+s.path(certificateFile), "--set", "flow_detail=0"))
}

var listening = regexp.MustCompile(`listening at 127\.0\.0\.1:(\d+)`)

// startPeer returns the port that a proxy says it has.
func (s *stage) startPeer(cmd *exec.Cmd) (port int, err error) {
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	if err := errors.Join(err, cmd.Start()); err != nil {
		return 0, err
	}
	s.later(func() error {
		_, _ = cmd.Process.Kill(), cmd.Wait() // it has no other end
		return nil
	})
	lines, said := bufio.NewScanner(out), ""
	for lines.Scan() {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			go func() {
				for lines.Scan() { // it must not wait to be read
				}
			}()
			return strconv.Atoi(match[1])
		}
		said += lines.Text() + "\n"
	}
	return 0, fmt.Errorf("%s did not start:\n%s", cmd, said)
}
