package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sluice-run/sluice/test/toolchain"
)

// plain starts a shell under runc alone, with the driver's seccomp profile and the host's network.
func (s *stage) plain(ctx context.Context, image string) (*shell, error) {
	root, err := toolchain.Kept(filepath.Base(image)+"-unpacked", func(dir string) error {
		_, err := toolchain.OnHost(ctx, dir, "sh", "-ec", `for layer in "$0"/*.tar; do tar -xf "$layer" --no-same-owner --exclude='./dev/*'; done`, image)
		return err
	})
	if err != nil {
		return nil, err
	}
	bind := func(source, target string) specs.Mount {
		return specs.Mount{Destination: target, Type: "bind", Source: source, Options: []string{"bind"}}
	}
	inMemory := func(target string) specs.Mount {
		return specs.Mount{Destination: target, Type: "tmpfs", Source: "tmpfs"}
	}
	spec := &specs.Spec{
		Version: "1.0.2", Root: &specs.Root{Path: root, Readonly: true},
		Process: &specs.Process{
			Args: []string{"/bin/sh"}, Cwd: "/workspace", NoNewPrivileges: true, Capabilities: &specs.LinuxCapabilities{},
			Env: []string{"PATH=/usr/local/go/bin:/usr/bin:/bin", "HOME=/tmp", "CI=true", "GOTOOLCHAIN=local", "SSL_CERT_FILE=/etc/ca.pem", "NODE_EXTRA_CA_CERTS=/etc/ca.pem"},
		},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc"}, inMemory("/dev"), inMemory("/dev/shm"), inMemory("/tmp"),
			bind(s.path("project"), "/workspace"), bind(s.path("hosts"), "/etc/hosts"), bind(s.path(certificateFile), "/etc/ca.pem"),
		},
		Linux: &specs.Linux{
			Namespaces:  []specs.LinuxNamespace{{Type: specs.PIDNamespace}, {Type: specs.MountNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UserNamespace}},
			UIDMappings: []specs.LinuxIDMapping{{HostID: uint32(os.Geteuid()), Size: 1}},
			GIDMappings: []specs.LinuxIDMapping{{HostID: uint32(os.Getegid()), Size: 1}},
		},
	}
	if spec.Linux.Seccomp, err = seccomp.GetDefaultProfile(spec); err != nil {
		return nil, err
	}
	text, err := json.Marshal(spec)
	if err := errors.Join(err, os.WriteFile(s.path("config.json"), text, 0o600), os.WriteFile(s.path("hosts"), []byte("127.0.0.1 "+serverName+"\n"), 0o644)); err != nil {
		return nil, err
	}
	// Killing runc would leave its container.
	return s.startShell("plain", exec.CommandContext(context.WithoutCancel(ctx), "runc", "--root", s.path("runc"), "--rootless=true", "run", "--bundle", s.dir, filepath.Base(s.dir)))
}
