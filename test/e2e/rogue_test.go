//go:build integration

package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/sandbox/image"
)

// rogueBin is an installation whose sluice-guest is test/rogue.
var rogueBin = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(scratch, "rogue")
	// Not symlinks: sluice looks beside its real self.
	err := errors.Join(os.Mkdir(dir, 0o755), install(binDir+"/sluice", dir+"/sluice"), install(binDir+"/sluice-jail", dir+"/sluice-jail"))
	if built := os.Getenv("SLUICE_TEST_ROGUE"); built != "" || err != nil {
		return dir, errors.Join(err, install(built, dir+"/sluice-guest"))
	}
	build := exec.CommandContext(context.Background(), "go", "build", "-ldflags=-s -w", "-o", dir+"/sluice-guest", "../rogue")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the rogue guest, or name one in SLUICE_TEST_ROGUE: %w\n%s", err, out)
	}
	return dir, nil
})

func install(from, to string) error {
	if resolved, err := filepath.EvalSymlinks(from); err != nil || os.Link(resolved, to) == nil {
		return err
	}
	src, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = src.Close() }()
	dst, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(dst, src)
	return errors.Join(err, dst.Close())
}

func withRogueGuest(s *shell) {
	var err error
	s.bin, err = rogueBin()
	must(s.t, err)
	ownServer(s)
}

func TestConformanceARogueGuestGetsNowhere(t *testing.T) {
	eachDriver(t, func(t *testing.T, s *shell) {
		s.checkPrying()
		server := s.serverPID()
		peak := func() int { return decode[int](t, strings.TrimSuffix(status(server, "VmHWM"), " kB")) << 10 }
		before := peak()
		limited := small(fmt.Sprintf("time: %ds", 4*slowness))
		silent := s.start(limited + oneStep("silence"))

		id := s.start(oneStep("shout"))
		s.printed(id, "shouted")
		if kept := store.DiskUse(filepath.Join(s.live(id), "sandbox", "output")); kept > 1<<20 {
			t.Errorf("the host keeps %d bytes of the guest's console", kept)
		}
		s.out("cancel", id)
		s.tornDown(id)

		for _, c := range []struct{ mischief, cause string }{
			{"die", "the sandbox died"},
			{"complain", "in the sandbox: .*a complaint"},
			{"noise", "broke its channel"},
			{"huge-frame", "broke its channel.*a frame of 4294967295 bytes"},
			{"huge-packet", "broke its channel"},
			{"climb", `refused.*"\.\." component`},
			{"hook", `refused.*names \.git`},
			{"symlink", "refused.*link"},
			{"huge-file", "refused.*limit for a file"},
			{"endless", "refused.*over 20000 paths"},
			{"streams", "broke its channel|time limit"},
		} {
			text := oneStep(c.mischief)
			if c.mischief == "streams" {
				text += limited
			}
			cause := s.run(1, text).Error
			if !regexp.MustCompile(c.cause).MatchString(cause) || strings.Contains(cause, "\x1b") {
				t.Errorf("%s: the cause is %q, want %s and no control character", c.mischief, cause, c.cause)
			}
		}
		contains(t, s.wait(1, silent).Error, "time limit", "stopped answering")

		equal(t, "the server", s.serverPID(), server)
		t.Logf("the server's peak memory went from %d to %d MiB", before>>20, peak()>>20)
		equal(t, "that is within bounds", peak()-before < 768<<20, true)
		equal(t, "branches", s.git("branch", "--list", "sluice/*"), "")
		s.service.never(t, "")
	}, withRogueGuest)
}

// checkPrying checks what root in the sandbox can change and find.
func (s *shell) checkPrying() {
	s.t.Helper()
	canary := filepath.Join(scratch, rand.Text())
	writeFile(s.t, canary, "", 0o644)
	report := s.out("logs", s.run(0, oneStep("pry "+canary)).ID)
	contains(s.t, report, "user 0\n", "wrote the image: false\n", "device ")
	lacks(s.t, report, "found")
	if s.driver.sharesKernel() {
		contains(s.t, report, "made a device: false\n")
	}

	const disk, serialPort, vsock = "virtio-0x0002", "virtio-0x0003", "virtio-0x0013"
	allowed := map[driver][]string{qemu: {disk, serialPort}, firecracker: {disk, vsock}}[s.driver]
	if !s.driver.isVM() {
		allowed = []string{"null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts/ptmx", "net/tun"}
	}
	if s.driver == gvisor {
		allowed = append(allowed, "fuse") // its own, not the host's
	}
	for line := range strings.SplitSeq(report, "\n") {
		if device, ok := strings.CutPrefix(line, "device "); ok && !slices.Contains(allowed, device) {
			s.t.Errorf("the sandbox has the device %s", device)
		}
	}

	kit, err := image.Load(cacheDir)
	must(s.t, err)
	equal(s.t, "the unpacked image was written to", exists(filepath.Join(kit.Tree, "pried")), false)
	f, err := os.Open(kit.Image)
	must(s.t, err)
	defer func() { _ = f.Close() }()
	start, err := io.ReadAll(io.LimitReader(f, 512))
	must(s.t, err)
	lacks(s.t, string(start), "pried")
}
