package config

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Docker's libraries read the process's own environment, and run helpers in it,
// so they cannot serve a task that another shell started.

// Login is what a registry is told. The zero value is anonymous.
type Login struct {
	Username      string `json:"username"`
	Password      string `json:"password"`
	IdentityToken string `json:"identitytoken"`
	RegistryToken string `json:"registrytoken"`
}

type dockerFile struct {
	path  string
	Auths map[string]struct {
		Login
		Auth string `json:"auth"`
	} `json:"auths"`
	Store   string            `json:"credsStore"`
	Helpers map[string]string `json:"credHelpers"`
}

// Docker Hub's host, and the key that Docker keeps its login under.
const (
	dockerHub    = "index.docker.io"
	dockerHubKey = "https://" + dockerHub + "/v1/"
)

func readDockerFile(env Env) (dockerFile, error) {
	file := dockerFile{path: filepath.Join(cmp.Or(env.Get("DOCKER_CONFIG"), filepath.Join(env.Get("HOME"), ".docker")), "config.json")}
	if !filepath.IsAbs(file.path) {
		if env.Get("DOCKER_CONFIG") != "" {
			return file, errors.New("DOCKER_CONFIG is a relative path; make it absolute")
		}
		return file, nil
	}
	text, err := readFile(file.path, env)
	if errors.Is(err, fs.ErrNotExist) || err == nil && strings.TrimSpace(text) == "" {
		return file, nil
	}
	if err == nil && (len(text) > maxSecret || json.Unmarshal([]byte(text), &file) != nil) {
		err = fmt.Errorf("%s is not a Docker configuration of up to %d KiB; mend it, or set DOCKER_CONFIG to another folder", file.path, maxSecret>>10)
	}
	return file, err
}

// UsesDockerHelper reports whether a login may come from a credential helper.
func UsesDockerHelper(env Env) bool {
	file, _ := readDockerFile(env) // the pull reports a fault
	return file.Store != "" || len(file.Helpers) > 0
}

// DockerLogin returns what Docker, run in env, would tell a registry. No error
// holds any of it.
func DockerLogin(ctx context.Context, env Env, registry string) (Login, error) {
	file, err := readDockerFile(env)
	if err != nil {
		return Login{}, err
	}
	key := registry
	if registry == dockerHub {
		key = dockerHubKey
	}
	helper, named := file.Helpers[key]
	if !named {
		helper = file.Store
	}
	if helper != "" {
		return askHelper(ctx, env, "docker-credential-"+helper, key)
	}
	// Old entries are keyed by a URL.
	for _, name := range append([]string{key}, slices.Sorted(maps.Keys(file.Auths))...) {
		entry, ok := file.Auths[name]
		if host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(name, "https://"), "http://"), "/"); !ok || host != registry {
			continue
		}
		if entry.Auth != "" {
			pair, err := base64.StdEncoding.DecodeString(entry.Auth)
			if entry.Username, entry.Password, ok = strings.Cut(string(pair), ":"); err != nil || !ok {
				return Login{}, fmt.Errorf("the entry for %s in %s is damaged; run `docker login %s`", registry, file.path, registry)
			}
		}
		return entry.Login, nil
	}
	return Login{}, nil
}

func askHelper(ctx context.Context, env Env, name, server string) (Login, error) {
	program, err := env.LookPath(name)
	if err != nil {
		return Login{}, fmt.Errorf("the Docker configuration names a credential helper: %w", err)
	}
	ctx, stop := context.WithTimeout(ctx, commandTimeout)
	defer stop()
	out := &boundedOutput{overflow: stop}
	cmd := exec.CommandContext(ctx, program, "get")
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Env = "/", strings.NewReader(server), out, append([]string{}, env...)
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err = cmd.Run()
	var reply struct{ Username, Secret string }
	switch {
	case strings.HasPrefix(string(out.data), "credentials not found"):
		return Login{}, nil
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return Login{}, fmt.Errorf("%s failed (%w); run `echo %s | %s get` to see why", name, err, server, name)
	case json.Unmarshal(out.data, &reply) != nil:
		return Login{}, fmt.Errorf("%s did not answer as a credential helper does; check the Docker configuration", name)
	case reply.Username == "<token>":
		return Login{IdentityToken: reply.Secret}, nil
	default:
		return Login{Username: reply.Username, Password: reply.Secret}, nil
	}
}
