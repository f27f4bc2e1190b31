package host

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/store"
)

// The release of Firecracker that setup downloads, and where its makers publish it.
const (
	FirecrackerRelease  = "v1.16.1"
	FirecrackerReleases = "https://github.com/firecracker-microvm/firecracker/releases/download"
)

// maxRelease bounds a release's archive, and each program in it.
const maxRelease = 256 << 20

// currentFirecracker is a symlink to the folder of the installed release. Older
// folders stay, because a parked VM is restored by the program that saved it.
func currentFirecracker(cache string) string { return filepath.Join(cache, "firecracker", "current") }

// findFirecracker prefers the one that setup installed to one on the PATH.
func findFirecracker(cache string, env config.Env) (string, error) {
	if program, err := filepath.EvalSymlinks(filepath.Join(currentFirecracker(cache), "firecracker")); err == nil {
		return program, nil
	}
	return find(env, "firecracker")
}

// jailerFor returns the jailer beside a Firecracker, named as in a release or
// plainly, or "".
func jailerFor(program string) string {
	dir, name := filepath.Split(program)
	for _, jailer := range []string{"jailer" + strings.TrimPrefix(name, "firecracker"), "jailer"} {
		if _, err := os.Stat(dir + jailer); err == nil {
			return dir + jailer
		}
	}
	return ""
}

// copyFirecracker installs the operator's own Firecracker, and its jailer.
func copyFirecracker(ctx context.Context, cache, program string) error {
	out, err := exec.CommandContext(ctx, program, "--version").Output()
	if err != nil || !bytes.HasPrefix(out, []byte("Firecracker v")) {
		return fmt.Errorf("%s does not run as Firecracker; name the program itself, not its archive or folder", program)
	}
	programs := map[string][]byte{}
	programs["firecracker"], err = os.ReadFile(program)
	if jailer := jailerFor(program); err == nil && jailer != "" {
		programs["jailer"], err = os.ReadFile(jailer)
	}
	if err != nil {
		return err
	}
	return installFirecracker(cache, programs)
}

// downloadFirecracker installs the pinned release, if it has the checksum that is
// published beside it.
func downloadFirecracker(ctx context.Context, cache, releases string) error {
	const suffix = "-" + FirecrackerRelease + "-x86_64"
	url := strings.TrimSuffix(releases, "/") + "/" + FirecrackerRelease + "/firecracker" + suffix + ".tgz"
	published, err := download(ctx, url+".sha256.txt", 4<<10)
	if err != nil {
		return err
	}
	archive, err := download(ctx, url, maxRelease)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(archive)
	if want, _, _ := strings.Cut(string(published), " "); !strings.EqualFold(want, hex.EncodeToString(sum[:])) {
		return fmt.Errorf("%s does not have its published checksum, and was not installed", url)
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return fmt.Errorf("unpack %s: %w", url, err)
	}
	programs := map[string][]byte{}
	for entries := tar.NewReader(unzipped); len(programs) < 2; {
		header, err := entries.Next()
		if err != nil {
			return fmt.Errorf("%s lacks firecracker or its jailer: %w", url, err)
		}
		if name, ok := strings.CutSuffix(path.Base(header.Name), suffix); ok && (name == "firecracker" || name == "jailer") {
			if programs[name], err = io.ReadAll(http.MaxBytesReader(nil, io.NopCloser(entries), maxRelease)); err != nil {
				return fmt.Errorf("unpack %s: %w", url, err)
			}
		}
	}
	return installFirecracker(cache, programs)
}

func download(ctx context.Context, url string, limit int64) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	reply, err := (&http.Client{Timeout: 10 * time.Minute}).Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", url, reply.Status)
	}
	content, err := io.ReadAll(io.LimitReader(reply.Body, limit+1))
	if int64(len(content)) > limit {
		return nil, fmt.Errorf("%s is larger than %d KiB", url, limit>>10)
	}
	return content, err
}

func installFirecracker(cache string, programs map[string][]byte) error {
	sum := sha256.Sum256(append(bytes.Clone(programs["firecracker"]), programs["jailer"]...))
	current, name := currentFirecracker(cache), hex.EncodeToString(sum[:])
	dir := filepath.Join(filepath.Dir(current), name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for program, content := range programs {
		path := filepath.Join(dir, program)
		if err := errors.Join(store.WriteFile(path, content), os.Chmod(path, 0o755)); err != nil {
			return err
		}
	}
	forgetProbes(cache)
	next := current + ".next"
	return errors.Join(os.RemoveAll(next), os.Symlink(name, next), os.Rename(next, current))
}
