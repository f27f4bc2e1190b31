package qemu

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/jail"
	"github.com/sluice-run/sluice/sandbox/internal/cgroup"
	"github.com/sluice-run/sluice/sandbox/internal/hostfs"
	"github.com/sluice-run/sluice/sandbox/internal/microvm"
	"github.com/sluice-run/sluice/sandbox/internal/proc"
)

// overhead is the memory that QEMU may take beyond its guest's.
const overhead = 768 << 20

// launch starts QEMU. inputs are further files of the folder that it reads.
func launch(ctx context.Context, v microvm.VM, m microvm.Manifest, inputs []string, more ...string) error {
	if err := v.Kill(); err != nil {
		return err
	}
	command := proc.Command{
		Jail:   v.Tools.Jail,
		Limits: cgroup.Limits{CPUs: float64(m.CPUs) + 0.5, Memory: m.Memory + overhead, Processes: m.CPUs + 256},
	}
	// QEMU gets its sockets ready made, so it needs no folder to write in.
	for _, name := range []string{channelSocket, monitorSocket} {
		socket, err := hostfs.Listen(v.Path(name))
		if err != nil {
			return err
		}
		defer socket.Close()
		command.Files = append(command.Files, socket)
	}
	plan := jail.Plan{Argv: slices.Concat([]string{m.Program}, m.Machine, more), MaxFile: uint64(max(m.Memory, m.Disk))}
	command.Plan = func(int) (jail.Plan, error) { return plan, nil }
	if m.Jailed {
		own, err := ownFiles(ctx, m.Program)
		if err != nil {
			return err
		}
		command.Namespaces = proc.Isolated
		command.Plan = func(user int) (jail.Plan, error) { return confine(plan, v, m, own, inputs, user) }
	}
	return v.Start(command)
}

// confine leaves QEMU its own program, and this VM's files. Root's QEMU also
// gets a user of its own.
func confine(plan jail.Plan, v microvm.VM, m microvm.Manifest, own, inputs []string, user int) (jail.Plan, error) {
	plan.Root, plan.Mounts = proc.Stage, []jail.Mount{{Kind: jail.Tmpfs, Target: proc.Stage}}
	put := func(kind jail.Kind, source, target string) {
		plan.Mounts = append(plan.Mounts, jail.Mount{Kind: kind, Source: source, Target: filepath.Join(proc.Stage, target), Owner: user})
	}
	readable, writable := append(m.Images(), m.Kernel), []string(nil)
	for _, path := range slices.Concat(own, readable) {
		put(jail.ReadOnly, path, path)
	}
	for _, name := range inputs {
		put(jail.ReadOnly, v.Path(name), name)
		readable = append(readable, v.Path(name))
	}
	for _, name := range []string{microvm.MemoryFile, microvm.DiskFile} {
		put(jail.Bind, v.Path(name), name)
		writable = append(writable, v.Path(name))
	}
	devices, kind := []string{"/dev/null", "/dev/urandom"}, jail.Bind
	if m.KVM {
		devices = append(devices, "/dev/kvm")
	}
	if proc.Root() {
		kind = jail.Device
	}
	for _, device := range devices {
		put(kind, device, device)
	}
	if !proc.Root() {
		return plan, nil
	}
	plan.User = user
	return plan, v.Lend(user, writable, readable)
}

const loaderCache = "/etc/ld.so.cache"

// traced has the last list of libraries, and the state of the files that it was made from.
var traced struct {
	sync.Mutex
	libraries []string
	state     string
}

// libraries asks the loader again whenever a file has changed, because an upgrade may
// come between parking and restoring.
func libraries(ctx context.Context, program string) ([]string, error) {
	traced.Lock()
	defer traced.Unlock()
	if traced.state == stateOf(program, traced.libraries) {
		return traced.libraries, nil
	}
	// The loader lists what it would load, and ends. A static QEMU gives its version.
	trace := exec.CommandContext(ctx, program, "--version")
	trace.Env = []string{"LD_TRACE_LOADED_OBJECTS=1"}
	out, err := trace.Output()
	if err != nil {
		return nil, fmt.Errorf("list the libraries of %s: %w", program, err)
	}
	traced.libraries = slices.DeleteFunc(strings.Fields(string(out)), func(word string) bool { return !filepath.IsAbs(word) })
	traced.state = stateOf(program, traced.libraries)
	return traced.libraries, nil
}

func stateOf(program string, libraries []string) string {
	var state strings.Builder
	for _, path := range append([]string{program, loaderCache}, libraries...) {
		var st unix.Stat_t
		_ = unix.Stat(path, &st) // a missing file is a state too
		fmt.Fprintln(&state, path, st.Ino, st.Ctim)
	}
	return state.String()
}

// ownFiles lists QEMU's program, libraries, modules and firmware.
func ownFiles(ctx context.Context, program string) ([]string, error) {
	paths, err := libraries(ctx, program)
	if err != nil {
		return nil, err
	}
	paths = append([]string{program, loaderCache}, paths...)
	resolved, err := filepath.EvalSymlinks(program)
	if err != nil {
		return nil, err
	}
	prefix := filepath.Dir(filepath.Dir(resolved))
	for _, pattern := range []string{"lib*/qemu", "lib/*-linux-gnu/qemu", "share/qemu", "share/seabios"} {
		matches, _ := filepath.Glob(filepath.Join(prefix, pattern)) // the patterns are valid
		paths = append(paths, matches...)
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	}), nil
}
