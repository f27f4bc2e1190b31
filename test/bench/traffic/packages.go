package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/sluice-run/sluice/test/bench/internal/rig"
	"github.com/sluice-run/sluice/test/toolchain"
)

// mirror serves a folder as a registry.
type mirror struct {
	url      string
	requests atomic.Int64
}

func (s *stage) mirror(dir string) (*mirror, error) {
	m, files := new(mirror), http.FileServer(http.Dir(dir))
	port, err := s.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.requests.Add(1)
		files.ServeHTTP(w, r)
	}), true)
	m.url = origin(port)
	return m, err
}

// install compares a command on both sides. Each time, it gets a new copy of the
// project, and an empty home. Both are in memory, so that no difference in disks counts.
func (s *stage) install(ctx context.Context, ecosystem string, from *mirror, work, command string) ([]rig.Row, error) {
	sandboxed, plain, err := s.both(ctx, ecosystem, fmt.Sprintf("packages: {%s: [%q]}", ecosystem, from.url), "scope: {allow: [packages: "+ecosystem+"]}")
	if err != nil {
		return nil, err
	}
	var requests int64
	seconds := func(sh *shell) func() (float64, error) {
		return func() (float64, error) {
			if _, _, err := sh.run("rm -rf /dev/shm/work && mkdir -p /dev/shm/work/home && cp /workspace/* /dev/shm/work"); err != nil {
				return 0, err
			}
			_, took, err := sh.run("cd /dev/shm/work && HOME=$PWD/home " + command)
			made := from.requests.Swap(0)
			if err == nil && (made == 0 || requests != 0 && made != requests) {
				err = fmt.Errorf("%s made %d requests, and %d the time before", work, made, requests)
			}
			requests = made
			return took.Seconds(), err
		}
	}
	got, err := rig.SideBySide(s.samples(), seconds(sandboxed), seconds(plain))
	if err != nil {
		return nil, err
	}
	return []rig.Row{{
		Work: fmt.Sprintf("%s from a local mirror, %d requests", work, requests), Beside: "runc with a plain network",
		Unit: "s", Ours: got[0], Theirs: got[1], AtMost: 1.2,
	}}, nil
}

func (s *stage) copyToProject(dir string, names ...string) error {
	for _, name := range names {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err := errors.Join(err, os.WriteFile(s.path("project", name), text, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

func goDownload(ctx context.Context, s *stage) ([]rig.Row, error) {
	stock, err := toolchain.Kept("bench-go-1", func(dir string) error {
		_, err := toolchain.OnHost(ctx, dir, "sh", "-ec", `export GOMODCACHE="$PWD/modules" GOFLAGS=-modcacherw GOWORK=off
mkdir project; cd project; go mod init example.com/project
echo 'package project; import (_ "github.com/go-git/go-git/v5"; _ "google.golang.org/grpc")' >project.go
go get github.com/go-git/go-git/v5@v5.19.4 google.golang.org/grpc@v1.83.2; go mod download
cd ..; mv modules/cache/download mirror; rm -r modules`)
		return err
	})
	if err != nil {
		return nil, err
	}
	m, err := s.mirror(filepath.Join(stock, "mirror"))
	if err := errors.Join(err, s.copyToProject(filepath.Join(stock, "project"), "go.mod", "go.sum")); err != nil {
		return nil, err
	}
	return s.install(ctx, "go", m, "`go mod download`", "GOPROXY="+m.url+" GOSUMDB=off GOMODCACHE=$PWD/modules go mod download -modcacherw")
}

// mirrorMark stands for the mirror's address in the stock's lock file.
const mirrorMark = "https://mirror.invalid"

func npmInstall(ctx context.Context, s *stage) ([]rig.Row, error) {
	stock, err := toolchain.Kept("bench-npm-1", func(dir string) error { return stockNpm(ctx, dir) })
	if err != nil {
		return nil, err
	}
	m, err := s.mirror(filepath.Join(stock, "mirror"))
	if err != nil {
		return nil, err
	}
	lock, err := os.ReadFile(filepath.Join(stock, "package-lock.json"))
	lock = bytes.ReplaceAll(lock, []byte(mirrorMark), []byte(m.url))
	if err := errors.Join(err, os.WriteFile(s.path("project", "package-lock.json"), lock, 0o644), s.copyToProject(stock, "package.json")); err != nil {
		return nil, err
	}
	return s.install(ctx, "npm", m, "`npm ci`", "npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier --cache $PWD/cache --registry "+m.url)
}

// stockNpm installs a project on the host, and lays out the tarballs in npm's cache as a registry does.
func stockNpm(ctx context.Context, dir string) error {
	if _, err := toolchain.OnHost(ctx, dir, "sh", "-ec", `echo '{"name": "project", "private": true}' >package.json
npm install --ignore-scripts --no-audit --no-fund --no-update-notifier --cache cache --save-exact eslint@8.57.1 express@4.21.2`); err != nil {
		return err
	}
	text, err := os.ReadFile(filepath.Join(dir, "package-lock.json"))
	var lock struct {
		Version  int                                   `json:"lockfileVersion"`
		Packages map[string]map[string]json.RawMessage `json:"packages"`
	}
	if err := errors.Join(err, json.Unmarshal(text, &lock)); err != nil {
		return err
	}
	for place, entry := range lock.Packages {
		if place == "" {
			continue
		}
		field := func(name string) string { return strings.Trim(string(entry[name]), `"`) }
		name := place[strings.LastIndex(place, "node_modules/")+len("node_modules/"):]
		file := fmt.Sprintf("/%s/-/%s-%s.tgz", name, path.Base(name), field("version"))
		entry["resolved"] = fmt.Appendf(nil, "%q", mirrorMark+file)
		algorithm, encoded, _ := strings.Cut(field("integrity"), "-")
		digest, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || len(digest) < 3 {
			return fmt.Errorf("the lock file has no digest for %s", place)
		}
		sum, target := hex.EncodeToString(digest), filepath.Join(dir, "mirror", file)
		tarball, err := os.ReadFile(filepath.Join(dir, "cache/_cacache/content-v2", algorithm, sum[:2], sum[2:4], sum[4:]))
		if err := errors.Join(err, os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, tarball, 0o644)); err != nil {
			return err
		}
	}
	text, err = json.Marshal(lock)
	return errors.Join(err, os.WriteFile(filepath.Join(dir, "package-lock.json"), text, 0o644),
		os.RemoveAll(filepath.Join(dir, "cache")), os.RemoveAll(filepath.Join(dir, "node_modules")))
}
