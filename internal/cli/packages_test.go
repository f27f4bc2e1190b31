package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/config"
)

func TestSetupAddsOnlyWhatItFindsAndOnlyOnce(t *testing.T) {
	dir := t.TempDir()
	out, err := os.Create(filepath.Join(dir, "out"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	env := config.Env{"HOME=" + dir, "PATH=" + dir}
	a := &app{env: env, stderr: newScreen(out, env)}
	for _, registry := range []string{"https://me:hunter2@first.test/", "https://second.test/"} {
		if err := os.WriteFile(filepath.Join(dir, "npm"), []byte("#!/bin/sh\necho "+registry), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := a.setupPackages(t.Context(), "", true); err != nil {
			t.Fatal(err)
		}
	}
	for _, path := range []string{config.UsualPath(env), out.Name()} {
		data, _ := os.ReadFile(path)
		if text := string(data); !strings.Contains(text, `npm: ["https://first.test"]`) || strings.Contains(text, "hunter2") || strings.Contains(text, "second") || strings.Contains(text, "go:") {
			t.Errorf("%s holds %s", path, text)
		}
	}
}
