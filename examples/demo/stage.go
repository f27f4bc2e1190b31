package main

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

//go:embed all:sample
var sample embed.FS

// stage is the demo's temporary folder, and the service beside it.
type stage struct {
	program         string
	dir, repo, home string
	env             []string
	service         *service
}

// task is the part of `sluice ls --json` that the demo reads.
type task struct {
	ID        string `json:"id"`
	Status    string `json:"status"`
	Parked    bool   `json:"parked"`
	Branch    string `json:"branch"`
	Approvals []struct {
		ID string `json:"id"`
	} `json:"approvals"`
}

func newStage(ctx context.Context, program string, service *service) (*stage, error) {
	program, err := exec.LookPath(program)
	if err == nil {
		program, err = filepath.Abs(program)
	}
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "sluice-demo-")
	if err != nil {
		return nil, err
	}
	s := &stage{program: program, dir: dir, repo: filepath.Join(dir, "shop"), home: filepath.Join(dir, "state"), service: service}
	config := filepath.Join(dir, "sluice.yml")
	// The user's git settings could sign the sample's commit, or name another repository.
	s.env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_") }),
		"GIT_CONFIG_GLOBAL="+os.DevNull, "SLUICE_HOME="+s.home, "SLUICE_CONFIG="+config, "RATES_TOKEN="+service.token)
	files, err := fs.Sub(sample, "sample")
	if err != nil {
		return nil, err
	}
	return s, errors.Join(
		os.WriteFile(config, service.config(), 0o600),
		os.WriteFile(filepath.Join(dir, "ca.pem"), service.authority(), 0o600),
		os.CopyFS(s.repo, files),
		s.git(ctx, "init", "--quiet", "--initial-branch=main").Run(),
		s.git(ctx, "add", ".").Run(),
		s.git(ctx, "-c", "user.name=Sluice demo", "-c", "user.email=demo@example.com", "commit", "--quiet", "--message=Start the shop").Run(),
	)
}

func (s *stage) command(ctx context.Context, program string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.repo, s.env, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // lets it restore the terminal
	return cmd
}

func (s *stage) git(ctx context.Context, args ...string) *exec.Cmd {
	return s.command(ctx, "git", args)
}

func (s *stage) sluice(ctx context.Context, args ...string) *exec.Cmd {
	return s.command(ctx, s.program, args)
}

// shown prints a command as if it were typed, and lets it print too.
func shown(cmd *exec.Cmd) *exec.Cmd {
	fmt.Printf("\n$ %s %s\n", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "))
	cmd.Stdout = os.Stdout
	return cmd
}

// quietly returns a command's output. What else it prints is only in the error.
func quietly(cmd *exec.Cmd) ([]byte, error) {
	var complaint strings.Builder
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", cmd, err, strings.TrimSpace(complaint.String()))
	}
	return out, nil
}

// task returns the state folder's one task, or the zero task before it starts.
func (s *stage) task(ctx context.Context) (task, error) {
	out, err := quietly(s.sluice(ctx, "ls", "--json"))
	if err != nil {
		return task{}, err
	}
	var tasks []task
	if err := json.Unmarshal(out, &tasks); err != nil || len(tasks) == 0 {
		return task{}, err
	}
	return tasks[0], nil
}

// cancel ends the task if it is under way, and waits for its teardown.
func (s *stage) cancel(ctx context.Context) error {
	t, err := s.task(ctx)
	if slices.Contains([]string{"queued", "running", "waiting"}, t.Status) {
		_, err = quietly(s.sluice(ctx, "cancel", t.ID))
	}
	return err
}

// stop leaves no VM or server running.
func (s *stage) stop(ctx context.Context) error {
	err := s.cancel(ctx)
	_, unstopped := quietly(s.sluice(ctx, "stop"))
	return errors.Join(err, unstopped)
}
