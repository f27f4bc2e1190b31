//go:build integration && full

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// The demo checks its own claims, and fails if one does not hold.
func TestTheDemosTaskAsksOnce(t *testing.T) {
	parallel(t)
	dir, err := os.MkdirTemp(scratch, "demo-")
	must(t, err)
	demo := exec.CommandContext(t.Context(), "go", "run", "../../examples/demo", filepath.Join(binDir, "sluice"))
	demo.Env = append(os.Environ(), "TMPDIR="+dir)
	output, err := demo.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	contains(t, string(output), "yes  The task asked once.")
}
