package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sluice-run/sluice/internal/task"
)

// bareRunsc is the folder of a bundle that runs one command in Sluice's default image.
type bareRunsc string

func newBareRunsc(dir string) (bareRunsc, error) {
	kit, err := loadKit()
	if err != nil {
		return "", err
	}
	config, err := json.Marshal(specs.Spec{
		Version: "1.0.2", Root: &specs.Root{Path: kit.Tree, Readonly: true}, Linux: &specs.Linux{},
		Process: &specs.Process{Args: []string{"/bin/sh", "-c", "echo first"}, Cwd: "/"},
	})
	return bareRunsc(dir), errors.Join(err, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
}

func (b bareRunsc) run(ctx context.Context) (float64, error) {
	args := []string{"--root", filepath.Join(string(b), "runsc"), "--network=none", "--ignore-cgroups"}
	if os.Geteuid() != 0 {
		args = append(args, "--rootless")
	}
	p, err := start(exec.CommandContext(ctx, "runsc", append(args, "run", "--bundle", string(b), "bare-"+task.NewID())...))
	if err != nil {
		return 0, err
	}
	at, err := p.await("first")
	return ms(at.Sub(p.began)), errors.Join(err, p.wait())
}
