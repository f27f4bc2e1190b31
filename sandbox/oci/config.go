package oci

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sluice-run/sluice/internal/overlay"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/sandbox"
	"github.com/sluice-run/sluice/sandbox/internal/proc"
)

// guestCapabilities are sluice-guest's, within the sandbox's user namespace: to
// catch the steps' connections, and those that it gives to root steps and services.
var guestCapabilities = []string{
	"CAP_NET_ADMIN", "CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID",
	"CAP_KILL", "CAP_NET_BIND_SERVICE", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT",
}

func (d *Driver) writeConfig(path string, spec sandbox.Spec, at layout) error {
	capabilities := guestCapabilities
	// The guest gives this one up before it hears of any task.
	if at.inParts || len(spec.Services) > 0 {
		capabilities = append(slices.Clone(capabilities), "CAP_SYS_ADMIN")
	}
	config := &specs.Spec{
		Version:  "1.0.2",
		Hostname: spec.Hostname,
		Root:     &specs.Root{Path: at.root, Readonly: at.inParts},
		Mounts:   append(kernelMounts(spec), at.mounts...),
		Process: &specs.Process{
			Args: []string{wire.GuestPath}, Env: d.guestEnv(spec, at), Cwd: "/",
			NoNewPrivileges: true,
			Capabilities:    &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
		},
		Linux: &specs.Linux{},
	}
	namespaces := []specs.LinuxNamespaceType{specs.PIDNamespace, specs.MountNamespace, specs.NetworkNamespace, specs.IPCNamespace, specs.UTSNamespace}
	// An ordinary user's gVisor makes its own.
	if d.runtime != runsc || proc.Root() {
		namespaces = append(namespaces, specs.UserNamespace)
		config.Linux.UIDMappings, config.Linux.GIDMappings = at.users, at.groups
	}
	for _, namespace := range namespaces {
		config.Linux.Namespaces = append(config.Linux.Namespaces, specs.LinuxNamespace{Type: namespace})
	}
	// gVisor's kernel dies if the host refuses it a thread, so it must refuse first.
	if d.runtime == runsc || proc.GroupTrouble() != nil {
		most := uint64(spec.Processes + processOverhead)
		config.Process.Rlimits = []specs.POSIXRlimit{{Type: "RLIMIT_NPROC", Soft: most, Hard: most}}
	}
	if d.runtime == runsc {
		config.Process.Env = append(config.Process.Env, wire.MemoryVariable+"="+wire.MemoryByKernel)
	} else if err := shareKernel(config, at.tun); err != nil {
		return err
	}
	text, err := json.Marshal(config)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}

func (d *Driver) guestEnv(spec sandbox.Spec, at layout) []string {
	env := []string{wire.ChannelVariable + "=" + wire.ChannelPipes, wire.MountsVariable + "=" + names(spec.Mounts), wire.ServicesVariable + "=" + names(spec.Services)}
	if d.passes() {
		env = append(env, wire.PassedVariable+"=1")
	}
	switch {
	case !at.inParts:
		return env
	case d.runtime == runsc:
		return append(env, wire.PartsVariable+"=")
	}
	// In a user namespace, an overlay cannot keep its marks in trusted attributes.
	return append(env, wire.PartsVariable+"=,userxattr")
}

func names(mounts []sandbox.Mount) string {
	var all []string
	for _, m := range mounts {
		all = append(all, m.Name)
	}
	return strings.Join(all, ",")
}

// shareKernel adds what a sandbox needs that has no kernel of its own.
func shareKernel(config *specs.Spec, tun string) (err error) {
	linux := config.Linux
	linux.Namespaces = append(linux.Namespaces, specs.LinuxNamespace{Type: specs.CgroupNamespace})
	linux.MaskedPaths = []string{
		"/proc/acpi", "/proc/asound", "/proc/cmdline", "/proc/interrupts", "/proc/kallsyms", "/proc/kcore", "/proc/keys",
		"/proc/latency_stats", "/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/sys/firmware", "/sys/devices/virtual/powercap",
	}
	linux.ReadonlyPaths = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
	linux.Sysctl = map[string]string{"net.ipv4.ip_unprivileged_port_start": "0"}
	config.Mounts = append(config.Mounts, specs.Mount{Destination: wire.TunPath, Type: "bind", Source: tun, Options: []string{"bind", "nosuid", "noexec"}})
	if proc.GroupTrouble() != nil {
		config.Process.Env = append(config.Process.Env, wire.MemoryVariable+"="+wire.MemoryByProcess)
	}
	linux.Seccomp, err = seccomp.GetDefaultProfile(config)
	return err
}

func kernelMounts(spec sandbox.Spec) []specs.Mount {
	return []specs.Mount{
		{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"nosuid", "nodev", "noexec"}},
		{Destination: "/sys", Type: "sysfs", Source: "sysfs", Options: []string{"nosuid", "nodev", "noexec", "ro"}},
		{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "mode=755", "size=1m"}},
		{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"}},
		inMemory("/dev/shm", spec.Memory/2, "1777"),
	}
}

type ids struct{ user, group int }

// subordinateIDs returns the first of the IDs that the host lends this user.
func subordinateIDs() (ids, error) {
	names := []string{strconv.Itoa(os.Geteuid())}
	if account, err := user.LookupId(names[0]); err == nil {
		names = append(names, account.Username)
	}
	first := func(file string) (int, error) {
		text, _ := os.ReadFile(file) // a missing file lends nothing
		for line := range strings.Lines(string(text)) {
			name, rest, _ := strings.Cut(line, ":")
			start, count, _ := strings.Cut(strings.TrimSpace(rest), ":")
			if n, _ := strconv.Atoi(count); n >= overlay.IDs-1 && (name == names[0] || name == names[len(names)-1]) {
				return strconv.Atoi(start)
			}
		}
		return 0, fmt.Errorf("a container needs 65,535 further users, and %s lends this one no such range; add one with `usermod --add-subuids` and `--add-subgids`", file)
	}
	uid, err := first("/etc/subuid")
	if err != nil {
		return ids{}, err
	}
	gid, err := first("/etc/subgid")
	if _, missing := os.Stat("/usr/bin/newuidmap"); missing != nil {
		err = errors.Join(err, errors.New("a container needs newuidmap; run `sluice setup --driver container`"))
	}
	return ids{uid, gid}, err
}
