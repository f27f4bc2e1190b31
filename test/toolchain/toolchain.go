// Package toolchain makes images of real toolchains for tests and benchmarks, and
// keeps them in ~/.cache/sluice-test.
package toolchain

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// Kept returns a folder in ~/.cache/sluice-test, which fill makes if it is not there.
func Kept(name string, fill func(dir string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "sluice-test", name)
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	fmt.Fprintln(os.Stderr, "making", dir)
	if err := errors.Join(os.RemoveAll(dir+".new"), os.Mkdir(dir+".new", 0o755)); err != nil {
		return "", err
	}
	if err := fill(dir + ".new"); err != nil {
		return "", err
	}
	return dir, os.Rename(dir+".new", dir)
}

// OnHost runs one of the host's tools with the host's own settings, and so its own mirrors.
func OnHost(ctx context.Context, dir string, argv ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%q: %w\n%s", argv, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

// Image returns the path of an image, in the form that `docker save` gives, of a shell
// and Debian's packages. With "go" it has the host's Go in their place, laid out as in
// the official image.
func Image(ctx context.Context, packages string) (string, error) {
	name, include, env := "image-"+packages, "dash,coreutils,base-files,"+packages, []string{"PATH=/usr/local/bin:/usr/bin:/bin"}
	if packages == "go" {
		name, include, env = "image-"+runtime.Version(), "dash,coreutils,base-files", []string{"PATH=/usr/local/go/bin:/usr/bin:/bin", "GOPATH=/go", "GOTOOLCHAIN=local"}
	}
	return Kept(name, func(dir string) error {
		layers := []string{"debian.tar"}
		_, err := OnHost(ctx, dir, "mmdebstrap", "--quiet", "--variant=extract", "--architectures=amd64", "--include="+include, "bookworm", layers[0])
		if err == nil && packages == "go" {
			layers = append(layers, "go.tar", "gopath.tar")
			_, err = OnHost(ctx, dir, "sh", "-ec", `
tar -chf go.tar --owner=0 --group=0 --exclude=testdata --exclude='*_test.go' --transform='s,^,usr/local/go/,' -C "$(go env GOROOT)" bin pkg src lib go.env VERSION
tar -cf gopath.tar --owner=0 --group=0 --mode=1777 --no-recursion --transform='s,.*,go,' .`)
		}
		if err != nil {
			return err
		}
		return Describe(dir, env, layers...)
	})
}

// Describe makes an image of the layers in a folder.
func Describe(dir string, env []string, layers ...string) error {
	var digests []string
	for _, layer := range layers {
		f, err := os.Open(filepath.Join(dir, layer))
		if err != nil {
			return err
		}
		sum := sha256.New()
		_, err = io.Copy(sum, f)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
		digests = append(digests, fmt.Sprintf("sha256:%x", sum.Sum(nil)))
	}
	list := func(values []string) []byte {
		text, _ := json.Marshal(values) // strings always can be
		return text
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "config.json"), fmt.Appendf(nil,
			`{"os": "linux", "architecture": "amd64", "config": {"Env": %s}, "rootfs": {"type": "layers", "diff_ids": %s}}`, list(env), list(digests)), 0o644),
		os.WriteFile(filepath.Join(dir, "manifest.json"), fmt.Appendf(nil, `[{"Config": "config.json", "Layers": %s}]`, list(layers)), 0o644))
}
