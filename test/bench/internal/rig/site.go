package rig

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
)

// Site is an installation of its own: a state folder on disk, `sluice serve`, and a
// repository with one commit.
type Site struct {
	// Dir holds the rest, and is the measurement's to use.
	Dir, Home, Repo string
	// Env is that of every command.
	Env []string

	program string
	server  *exec.Cmd
}

// NewSite returns once a server with this operator's file and these further variables answers.
func NewSite(ctx context.Context, o Options, config string, env ...string) (s *Site, err error) {
	// /tmp is often in memory, where a sync costs nothing.
	dir, err := os.MkdirTemp("/var/tmp", "sluice-bench-")
	if err != nil {
		return nil, err
	}
	s = &Site{Dir: dir, Home: filepath.Join(dir, "state"), Repo: filepath.Join(dir, "repo"), program: filepath.Join(o.Bin, "sluice")}
	path, err := s.Write("sluice.yml", config)
	s.Env = append(append(os.Environ(), "SLUICE_HOME="+s.Home, "SLUICE_CONFIG="+path, "SLUICE_SERVER="), env...)
	if err == nil {
		_, err = Output(exec.CommandContext(ctx, "sh", "-ec", `git init -q -b main "$0"; cd "$0"; echo hello >README; git add README
git -c user.name=bench -c user.email=bench@localhost -c commit.gpgsign=false commit -qm First`, s.Repo))
	}
	if err == nil {
		err = s.serve(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Site) serve(ctx context.Context) error {
	logFile, err := os.Create(filepath.Join(s.Dir, "serve.log"))
	if err != nil {
		return err
	}
	defer logFile.Close()
	// Close stops it, so that it parks its tasks.
	server := s.Command(context.WithoutCancel(ctx), "serve", "--json")
	server.Stderr = logFile
	ready, err := server.StdoutPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		return err
	}
	s.server = server
	if err := json.NewDecoder(ready).Decode(new(struct{})); err != nil {
		text, _ := os.ReadFile(logFile.Name()) // it only words the error
		return fmt.Errorf("the server did not start: %w\n%s", err, text)
	}
	return nil
}

// Close stops the server and removes the site. Its tasks must have ended.
func (s *Site) Close() (err error) {
	if s.server != nil {
		err = errors.Join(s.server.Process.Signal(syscall.SIGTERM), s.server.Wait())
	}
	return errors.Join(err, os.RemoveAll(s.Dir))
}

// PID is the server's.
func (s *Site) PID() int { return s.server.Process.Pid }

// Write makes a file in Dir, and returns its path.
func (s *Site) Write(name, text string) (string, error) {
	path := filepath.Join(s.Dir, name)
	return path, os.WriteFile(path, []byte(text), 0o600)
}

// Command returns a sluice command that runs in the repository.
func (s *Site) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.program, args...)
	cmd.Dir, cmd.Env = s.Repo, s.Env
	return cmd
}

// JSON runs a sluice command with --json, and returns what it printed.
func JSON[T any](ctx context.Context, s *Site, args ...string) (value T, err error) {
	out, err := Output(s.Command(ctx, append(args, "--json")...))
	if err == nil {
		err = json.Unmarshal(out, &value)
	}
	return value, err
}

// Output runs a command. Its error holds all that it printed.
func Output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return out, err
}

// TemporalFile returns the path of a file of the embedded server's, such as "address" or "ca.pem".
func (s *Site) TemporalFile(name string) string { return filepath.Join(s.Home, "temporal", name) }

// Temporal connects straight to the site's Temporal server.
func (s *Site) Temporal(ctx context.Context) (client.Client, error) {
	pair, noPair := tls.LoadX509KeyPair(s.TemporalFile("client.pem"), s.TemporalFile("client-key.pem"))
	ca, noCA := os.ReadFile(s.TemporalFile("ca.pem"))
	address, noAddress := os.ReadFile(s.TemporalFile("address"))
	if err := errors.Join(noPair, noCA, noAddress); err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	return client.DialContext(ctx, client.Options{
		HostPort: string(address), Namespace: "sluice", Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
		ConnectionOptions: client.ConnectionOptions{TLS: &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots, MinVersion: tls.VersionTLS13}},
	})
}

// Memory returns a field of a process's status, such as "VmRSS" or "VmHWM", in bytes.
func Memory(pid int, field string) (size int64, err error) {
	status, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), field+":")
	_, err = fmt.Sscan(rest, &size)
	return size << 10, err
}
