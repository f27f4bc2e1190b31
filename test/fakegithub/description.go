package fakegithub

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
)

// GitHub's published description, as npm has it.
const (
	descriptionVersion   = "24.0.0"
	descriptionPackage   = "@octokit/openapi@" + descriptionVersion
	descriptionIntegrity = "KIpEIm6oND1tyTT3m/xyJZVJuduifs9BKLevaIjm+MBheg4ossTzLrx2leNgJoXccoIx5SjGGH/Esu/yecjirg=="
	descriptionFile      = "package/generated/api.github.com.json"
)

// description is the part of GitHub's description that covers the routes served.
var description = sync.OnceValues(func() (*openapi3.T, error) {
	data, err := install(slices.Sorted(maps.Keys(restRoutes)))
	if err != nil {
		return nil, fmt.Errorf("install %s: %w", descriptionPackage, err)
	}
	return openapi3.NewLoader().LoadFromData(data)
})

// install returns the description of routes from the user's cache folder. Of
// the processes that find it missing, one fetches it while the others wait.
func install(routes []Route) ([]byte, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(cache, "sluice-test", "github-openapi-"+descriptionVersion)
	sum := sha256.Sum256(fmt.Append(nil, routes))
	path := filepath.Join(dir, fmt.Sprintf("routes-%x.json", sum[:8]))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return nil, err
	}
	if data, err := os.ReadFile(path); err == nil {
		return data, nil
	}
	whole, err := download(dir)
	if err != nil {
		return nil, err
	}
	data, err := cut(whole, routes)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(path+".new", data, 0o644); err != nil {
		return nil, err
	}
	return data, os.Rename(path+".new", path)
}

// download returns the whole description. Nothing in the package is run.
func download(dir string) ([]byte, error) {
	fmt.Fprintf(os.Stderr, "fakegithub: installing GitHub's API description (npm %s, 30 MB) into %s\n", descriptionPackage, dir)
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	npm := exec.CommandContext(ctx, "npm", "pack", "--ignore-scripts", "--prefer-offline", "--loglevel=error", descriptionPackage)
	npm.Dir = dir
	if out, err := npm.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("this test needs npm, and a registry for it: %w\n%s", err, out)
	}
	path := filepath.Join(dir, "octokit-openapi-"+descriptionVersion+".tgz")
	packed, err := os.ReadFile(path)
	if err := errors.Join(err, os.Remove(path)); err != nil {
		return nil, err
	}
	if sum := sha512.Sum512(packed); base64.StdEncoding.EncodeToString(sum[:]) != descriptionIntegrity {
		return nil, errors.New("the package does not have the pinned checksum")
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	for files := tar.NewReader(unpacked); ; {
		head, err := files.Next()
		if err != nil {
			return nil, fmt.Errorf("find %s: %w", descriptionFile, err)
		}
		if head.Name == descriptionFile {
			return io.ReadAll(files)
		}
	}
}

// document is an OpenAPI document, parsed only as far as cut needs.
type document struct {
	OpenAPI    string          `json:"openapi"`
	Info       json.RawMessage `json:"info"`
	Paths      sections        `json:"paths"`
	Components sections        `json:"components"`
}

type sections map[string]map[string]json.RawMessage

var reference = regexp.MustCompile(`"\$ref":\s*"#/components/([^/"]+)/([^/"]+)"`)

// cut keeps routes and the components that they refer to, unchanged.
func cut(whole []byte, routes []Route) ([]byte, error) {
	var all document
	if err := json.Unmarshal(whole, &all); err != nil {
		return nil, err
	}
	kept := document{all.OpenAPI, all.Info, sections{}, sections{}}
	var keep func(to, from sections, section, name string)
	keep = func(to, from sections, section, name string) {
		if to[section][name] != nil {
			return
		}
		if to[section] == nil {
			to[section] = map[string]json.RawMessage{}
		}
		to[section][name] = from[section][name]
		for _, ref := range reference.FindAllSubmatch(from[section][name], -1) {
			keep(kept.Components, all.Components, string(ref[1]), string(ref[2]))
		}
	}
	for _, route := range routes {
		method, path, _ := strings.Cut(string(route), " ")
		if all.Paths[path][strings.ToLower(method)] == nil {
			return nil, fmt.Errorf("GitHub has no route %s", route)
		}
		keep(kept.Paths, all.Paths, path, strings.ToLower(method))
	}
	return json.Marshal(kept)
}
