package firecracker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// programsVariable names a folder with the programs, where a parent has built them.
const programsVariable = "SLUICE_TEST_STAND_INS"

// programs has sluice-jail, and the stand-in under each of its names.
var programs = os.Getenv(programsVariable)

func TestMain(m *testing.M) {
	if programs != "" {
		os.Exit(m.Run())
	}
	code := 1
	err := build()
	if err == nil {
		code = m.Run()
	}
	if err = errors.Join(err, os.RemoveAll(programs)); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

func build() (err error) {
	if programs, err = os.MkdirTemp("", "sluice-firecracker-"); err != nil {
		return err
	}
	cmd := exec.CommandContext(context.Background(), "go", "build", "-ldflags=-s -w", "-o", programs, "../../cmd/sluice-jail", "../../test/fakefirecracker")
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return cmp.Or(cmd.Run(), os.Chmod(programs, 0o755), os.Link(program("fakefirecracker"), program("jailer")))
}

func program(name string) string { return filepath.Join(programs, name) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// alsoUnjailed runs the test once more as an ordinary user, if this one is root.
func alsoUnjailed(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		return
	}
	const nobody = 65534
	self, err := os.ReadFile("/proc/self/exe")
	must(t, err)
	must(t, os.WriteFile(program(t.Name()), self, 0o755))
	cmd := exec.CommandContext(t.Context(), program(t.Name()), "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Dir, cmd.Env = "/", []string{programsVariable + "=" + programs}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatalf("as an ordinary user: %v\n%s", err, output)
	}
}
