package oci

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/sandbox"
	"github.com/sluice-run/sluice/sandbox/internal/proc"
)

// manifestFormat is the version of a sandbox's folder.
const manifestFormat = 1

// The files in a sandbox's folder.
const (
	manifestFile = "manifest.json"
	bundleDir    = "bundle"
	emptyDir     = "empty"
	stateDir     = "state"
	diskFile     = "disk"
	inPipe       = "in"
	outPipe      = "out"
	errPipe      = "err"
	parkedFile   = "parked"
)

type manifest struct {
	Format int    `json:"format"`
	Driver string `json:"driver"`
	ID     string `json:"id"`
	// Delete is the command that ends a sandbox which would outlive its runtime.
	Delete []string `json:"delete,omitempty"`
}

// container is the folder of one sandbox. Its process is the runtime's.
type container struct{ proc.Dir }

// At returns the sandbox in a folder.
func At(dir string) sandbox.Sandbox { return container{proc.Dir(dir)} }

func (c container) path(elem ...string) string {
	return filepath.Join(string(c.Dir), filepath.Join(elem...))
}

func (c container) Phase() sandbox.Phase {
	if !c.Alive() {
		return sandbox.Gone
	}
	if _, err := os.Stat(c.path(parkedFile)); err == nil {
		return sandbox.Parked
	}
	return sandbox.Live
}

func (c container) Connect(context.Context) (io.ReadWriteCloser, error) {
	if !c.Alive() {
		return nil, errors.New(c.Cause())
	}
	// Each is opened one way only, so that the sandbox's end shows as the pipe's.
	from, err := os.OpenFile(c.path(outPipe), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	to, err := os.OpenFile(c.path(inPipe), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, errors.Join(err, from.Close())
	}
	return pipes{from, to}, nil
}

type pipes struct{ from, to *os.File }

func (p pipes) Read(b []byte) (int, error)  { return p.from.Read(b) }
func (p pipes) Write(b []byte) (int, error) { return p.to.Write(b) }
func (p pipes) Close() error                { return errors.Join(p.from.Close(), p.to.Close()) }

// Freeze needs a control group. Without one, only the guest holds its steps still.
func (c container) Freeze(ctx context.Context) error {
	if !c.Alive() {
		return errors.New(c.Cause())
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return c.Group().Freeze(ctx)
}

func (c container) Thaw(context.Context) error { return c.Group().Thaw() }

func (c container) Park(ctx context.Context) error {
	if err := c.Freeze(ctx); err != nil {
		return err
	}
	return store.WriteFile(c.path(parkedFile), nil)
}

func (c container) Restore(context.Context) error {
	if err := os.Remove(c.path(parkedFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (c container) Exceeded() sandbox.Limit { return c.Group().Exceeded() }

func (c container) DiskUse() int64 { return store.DiskUse(string(c.Dir)) }

func (c container) Cause() string {
	if cause := c.Dir.Cause(); cause != "" {
		return "the runtime ended: " + cause
	}
	return "the runtime is gone; it was killed, or the host was restarted"
}

func (c container) Destroy() error {
	if m, err := store.ReadJSON[manifest](c.path(manifestFile)); err == nil && len(m.Delete) > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		if i := slices.Index(m.Delete[:len(m.Delete)-1], stateFlag); i >= 0 {
			m.Delete[i+1] = c.path(stateDir) // the folder may have been moved
		}
		cmd := exec.CommandContext(ctx, m.Delete[0], m.Delete[1:]...)
		cmd.Env = runtimeEnv
		_ = cmd.Run() // fails if the sandbox has ended by itself
	}
	return c.Dir.Destroy()
}
