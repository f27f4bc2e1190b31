package config_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/config"
)

func TestFind(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	local := write(t, dir+"/sluice.yml", "")
	named := write(t, dir+"/named.yml", "")
	xdg := write(t, dir+"/xdg/sluice/sluice.yml", "")
	home := write(t, dir+"/home/.config/sluice/sluice.yml", "")
	write(t, dir+"/yaml/sluice/sluice.yaml", "")
	write(t, dir+"/broken/sluice/other", "")
	if err := os.Symlink("gone", dir+"/broken/sluice/sluice.yml"); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SLUICE_CONFIG", named)
	t.Setenv("HOME", dir+"/home")

	for _, c := range []struct {
		flag        string
		env         config.Env
		want, fault string
	}{
		{"sluice.yml", config.Env{"SLUICE_CONFIG=" + named}, local, ""},
		{"", config.Env{"SLUICE_CONFIG=" + named, "XDG_CONFIG_HOME=" + dir + "/xdg"}, named, ""},
		{"", config.Env{"XDG_CONFIG_HOME=" + dir + "/xdg", "HOME=" + dir + "/home"}, xdg, ""},
		{"", config.Env{"XDG_CONFIG_HOME=xdg", "HOME=" + dir + "/home"}, home, ""},
		{"", config.Env{"HOME=home"}, "", ""},
		{"", config.Env{"HOME=" + dir}, "", ""},
		{"", nil, "", ""},
		{"gone.yml", nil, "", "correct --config"},
		{"xdg", nil, "", "not a regular file"},
		{"", config.Env{"SLUICE_CONFIG=gone.yml"}, "", "correct SLUICE_CONFIG"},
		{"", config.Env{"XDG_CONFIG_HOME=" + dir + "/yaml"}, "", "rename it"},
		{"", config.Env{"XDG_CONFIG_HOME=" + dir + "/broken"}, "", "cannot be used"},
	} {
		got, err := config.Find(c.flag, c.env)
		if got != c.want || (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("Find(%q, %q) = %q, %v", c.flag, c.env, got, err)
		}
	}
}

func TestGet(t *testing.T) {
	env := config.Env{"A=1", "A=2=3", "AB=4"}
	if env.Get("A") != "2=3" || env.Get("B") != "" {
		t.Errorf("A is %q, B is %q", env.Get("A"), env.Get("B"))
	}
}

func TestLookPath(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	write(t, dir+"/tool", "")
	if err := os.Chmod(write(t, dir+"/data/tool", ""), 0o600); err != nil {
		t.Fatal(err)
	}
	want := write(t, filepath.Join(dir, "bin", "tool"), "")
	env := config.Env{"PATH=:.:bin:" + dir + "/data:" + dir + "/bin"}
	if got, err := env.LookPath("tool"); got != want || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	for _, program := range []string{"sh", "./tool", ""} {
		if got, err := env.LookPath(program); !errors.Is(err, exec.ErrNotFound) {
			t.Errorf("%q: %q, %v", program, got, err)
		}
	}
}
