package config_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice-run/sluice/internal/config"
)

func shell(script string) config.Secret {
	return config.Secret{Command: []string{"/bin/sh", "-c", script}}
}

func TestResolve(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/token", "\ufeffhunter2\r\n")
	write(t, dir+"/bin/show", "#!/bin/sh\necho \"$1\"\n")
	env := config.Env{"TOKEN= hunter2\n", "HOME=" + dir, "PATH=" + dir + "/bin"}
	for _, secret := range []config.Secret{
		{Env: "TOKEN"},
		{File: dir + "/token"},
		{File: "~/token"},
		{Command: []string{"show", "hunter2"}},
		{Command: []string{"./bin/show", "hunter2"}, Dir: dir},
		{Command: []string{"/bin/sh", "-c", "bin/show hunter2"}, Dir: dir},
		shell(`echo noise >&2; test "$(pwd)" = / && echo "$TOKEN"`),
	} {
		if got, err := secret.Resolve(t.Context(), env); got != "hunter2" || err != nil {
			t.Errorf("%+v: %q, %v", secret, got, err)
		}
	}
}

func TestResolveFaults(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mkfifo(dir+"/pipe", 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("OWN", "hunter2")
	for _, c := range []struct {
		secret config.Secret
		want   string
	}{
		{config.Secret{}, "no source"},
		{config.Secret{Env: "OWN"}, "OWN is not set, or is empty; export it"},
		{config.Secret{File: dir + "/gone"}, "no such file"},
		{config.Secret{File: dir + "/pipe"}, "not a regular file"},
		{config.Secret{File: "~/token"}, "HOME is not set"},
		{config.Secret{File: write(t, dir+"/blank", " \n")}, "is empty"},
		{config.Secret{File: write(t, dir+"/wide", "h\x00i\x00")}, "not UTF-8"},
		{config.Secret{File: write(t, dir+"/large", strings.Repeat("hunter2", 10_000))}, "larger than 64 KiB"},
		{config.Secret{Command: []string{"sh"}}, "not found"},
		{shell(`echo "$OWN"`), "is empty"},
		{shell("echo hunter2; echo hunter2 >&2; exit 3"), "exit status 3"},
		{shell("while :; do echo hunter2; done"), "larger than 64 KiB"},
	} {
		got, err := c.secret.Resolve(t.Context(), nil)
		if got != "" || err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: %.20q, %v; want an error with %q", c.secret, got, err, c.want)
		}
	}
}

func TestCancelEndsTheCommandAndItsChildren(t *testing.T) {
	pipe := t.TempDir() + "/pipe"
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() {
		_, err := shell(`sleep 3600 >"$PIPE" & wait`).Resolve(ctx, config.Env{"PIPE=" + pipe, "PATH=" + os.Getenv("PATH")})
		result <- err
	}()
	// The pipe opens once the child runs, and ends only once the child is gone.
	f, err := os.Open(pipe)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if n, err := f.Read(make([]byte, 1)); n != 0 || err == nil {
		t.Errorf("read %d bytes, %v", n, err)
	}
}
