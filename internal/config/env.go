package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Env is the environment of the shell that started a task, as KEY=value.
type Env []string

// Get returns a variable's value, or "". The last of several wins.
func (e Env) Get(name string) string {
	for _, entry := range slices.Backward(e) {
		if key, value, _ := strings.Cut(entry, "="); key == name {
			return value
		}
	}
	return ""
}

// LookPath returns the absolute path of a program, by e's PATH. It passes over
// relative folders, which could lead into a task's repository. The error wraps
// exec.ErrNotFound.
func (e Env) LookPath(program string) (string, error) {
	if strings.Contains(program, "/") {
		if filepath.IsAbs(program) && executable(program) {
			return program, nil
		}
		return "", notFoundError(program + " is not the full path of a program; check the path, and that the file is executable")
	}
	for _, dir := range filepath.SplitList(e.Get("PATH")) {
		if path := filepath.Join(dir, program); filepath.IsAbs(dir) && executable(path) {
			return path, nil
		}
	}
	return "", notFoundError(program + " was not found; install it, or add its folder to PATH")
}

// executable reads no environment: exec.LookPath searches only for a bare name.
func executable(path string) bool {
	_, err := exec.LookPath(path)
	return err == nil
}

type notFoundError string

func (e notFoundError) Error() string { return string(e) }

func (notFoundError) Unwrap() error { return exec.ErrNotFound }

// Find returns the absolute path of the operator's file: flag if it is set,
// else SLUICE_CONFIG, else sluice/sluice.yml in the user's configuration
// folder. Only that last one may be absent, which gives "".
func Find(flag string, env Env) (string, error) {
	if flag != "" {
		return named(flag, "--config")
	}
	if path := env.Get("SLUICE_CONFIG"); path != "" {
		return named(path, "SLUICE_CONFIG")
	}
	path := UsualPath(env)
	if path == "" {
		return "", nil
	}
	// Running without a file that is there would drop its ceiling. So a broken
	// link, a folder that cannot be read and the other extension are errors.
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return named(path, "the configuration folder")
	}
	other := filepath.Join(filepath.Dir(path), "sluice.yaml")
	if _, err := os.Lstat(other); err == nil {
		return "", fmt.Errorf("%s is not read under that name; rename it to sluice.yml", other)
	}
	return "", nil
}

func named(path, source string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", fmt.Errorf("find the configuration file: %w", err)
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", fmt.Errorf("the configuration file cannot be used (%w); create it, or correct %s", err, source)
	}
	// A pipe would be empty when the task resumes and reads it again.
	if !info.Mode().IsRegular() && path != os.DevNull {
		return "", fmt.Errorf("the configuration file %s is not a regular file; correct %s", path, source)
	}
	return path, nil
}
