package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"net/http"
	"strconv"

	"github.com/sluice-run/sluice/test/bench/internal/rig"
	"github.com/sluice-run/sluice/test/toolchain"
)

const reverseProxyName = "`httputil.ReverseProxy`"

// service serves a block so many times over, at every path. Under /private/ it wants the token.
func service(block []byte, times int) http.Handler {
	var sum uint32
	for range times {
		sum = crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), block)
	}
	length, checksum := strconv.Itoa(times*len(block)), strconv.FormatUint(uint64(sum), 10)
	mux := http.NewServeMux()
	serve := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Length", length)
		w.Header().Set("Checksum", checksum)
		for range times {
			if _, err := w.Write(block); err != nil {
				return
			}
		}
	}
	mux.HandleFunc("GET /public/", serve)
	mux.HandleFunc("GET /private/", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		serve(w, r)
	})
	return mux
}

// clients is a service, with the client on both sides of the comparison.
type clients struct {
	sandboxed, plain *shell
	// port is the service's, and proxy the reverse proxy's.
	port, proxy int
	// size is that of a body.
	size int
}

func (s *stage) clients(ctx context.Context, block []byte, times int) (c clients, err error) {
	c.size = len(block) * times
	if c.port, err = s.serve(service(block, times), false); err != nil {
		return c, err
	}
	if c.proxy, err = s.reverseProxy(ctx, c.port); err != nil {
		return c, err
	}
	if _, err = toolchain.OnHost(ctx, "", "env", "CGO_ENABLED=0", "go", "build", "-ldflags=-s -w", "-o", s.path("project"), "github.com/sluice-run/sluice/test/bench/traffic/client"); err != nil {
		return c, err
	}
	c.sandboxed, c.plain, err = s.both(ctx, "go",
		fmt.Sprintf(`credentials: {service: {from: {env: BENCH_TOKEN}, for: ["%s/private/**"]}}
ceiling: {deny: [http: "DELETE %[1]s/**"]}`, origin(c.port)),
		fmt.Sprintf(`credentials: [service]
scope: {allow: [http: "GET %s/public/**", http: "GET %[1]s/private/**"], ask: [http: "POST %[1]s/**"]}`, origin(c.port)))
	return c, err
}

// rate measures how many requests a second the client makes, times scale.
func (c clients) rate(sh *shell, url string, requests, atOnce int, scale float64) func() (float64, error) {
	return func() (float64, error) {
		output, took, err := sh.run(fmt.Sprintf("./client %s %d %d", url, requests, atOnce))
		if err == nil && output != strconv.Itoa(requests*c.size) {
			err = fmt.Errorf("the client got %s bytes, and not %d", output, requests*c.size)
		}
		return scale * float64(requests) / took.Seconds(), err
	}
}

func download(ctx context.Context, s *stage) ([]rig.Row, error) {
	block, megabytes := make([]byte, 1e6), 1000
	_, _ = rand.Read(block) // never fails
	if s.Quick {
		megabytes = 300
	}
	c, err := s.clients(ctx, block, megabytes)
	if err != nil {
		return nil, err
	}
	rate := func(sh *shell, url string) func() (float64, error) { return c.rate(sh, url, 1, 1, float64(megabytes)) }
	got, err := rig.SideBySide(s.samples(),
		rate(c.plain, origin(c.proxy)+"/private/"), rate(c.sandboxed, origin(c.port)+"/public/"), rate(c.sandboxed, origin(c.port)+"/private/"))
	if err != nil {
		return nil, err
	}
	return []rig.Row{
		{Work: fmt.Sprintf("A %g GB HTTPS download from the guest", float64(megabytes)/1000), Beside: reverseProxyName, Unit: "MB/s", Ours: got[1], Theirs: got[0], AtLeast: 0.5},
		{Work: "The same with a credential, which is looked for in the reply", Beside: reverseProxyName, Unit: "MB/s", Ours: got[2], Theirs: got[0], AtLeast: 0.5},
	}, nil
}

func requests(ctx context.Context, s *stage) ([]rig.Row, error) {
	const atOnce, work = 16, "Small requests, 16 at once, with policy and credential"
	c, err := s.clients(ctx, bytes.Repeat([]byte(`{"id": 12345678, "state": "up"},`), 32), 1)
	if err != nil {
		return nil, err
	}
	mitm, err := s.mitmproxy(ctx, c.port)
	if err != nil {
		return nil, err
	}
	n := 10_000
	if s.Quick {
		n = 4000
	}
	got, err := rig.SideBySide(s.samples(),
		c.rate(c.sandboxed, origin(c.port)+"/private/", n, atOnce, 1),
		c.rate(c.plain, origin(c.proxy)+"/private/", n, atOnce, 1),
		c.rate(c.plain, origin(mitm)+"/private/", n/10, atOnce, 1))
	if err != nil {
		return nil, err
	}
	return []rig.Row{
		{Work: work, Beside: reverseProxyName, Unit: "a second", Ours: got[0], Theirs: got[1], AtLeast: 0.5},
		{Work: work, Beside: "mitmproxy " + mitmVersion + ", adding one header", Unit: "a second", Ours: got[0], Theirs: got[2], AtLeast: 10},
	}, nil
}
