//go:build integration && full

package e2e

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sluice-run/sluice/test/testimage"
)

// The image is laid out as Alpine is. It needs Debian's musl-tools and busybox-static.
func TestAMuslImageWorks(t *testing.T) {
	eachDriver(t, func(t *testing.T, s *shell) {
		s.ownCache()
		busybox, err := exec.LookPath("busybox")
		must(t, err)
		source, program := filepath.Join(s.dir, "lookup.c"), filepath.Join(s.dir, "lookup")
		writeFile(t, source, `#include <netdb.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>
int main(void) {
	struct addrinfo *found;
	printf("lookup %d as %s\n", getaddrinfo("api.test", "80", 0, &found), getpwuid(getuid())->pw_name);
}
`, 0o644)
		s.spawn(s.command("musl-gcc", "-o", program, source)).exits(0)
		const loader = "/lib/ld-musl-x86_64.so.1"
		own := testimage.New(t, "amd64", nil, []testimage.Entry{
			testimage.File("bin/busybox", readFile(t, busybox)), testimage.Symlink("bin/sh", "/bin/busybox"),
			testimage.File(loader, readFile(t, loader)), testimage.File("usr/bin/lookup", readFile(t, program)),
			testimage.Symlink("etc/ssl/cert.pem", "certs/ca-certificates.crt"),
		})
		state := s.run(0, oneStep("lookup; busybox head -1 /etc/ssl/cert.pem"), "--image", testimage.Layout(t, own))
		contains(t, s.out("logs", state.ID), "lookup 0 as sluice", "BEGIN CERTIFICATE")
	})
}
