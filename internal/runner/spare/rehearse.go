package spare

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/sandbox"
)

// rehearse takes a new sandbox through a task's calls with made-up content, resets it and
// freezes it. Its pages are then in memory, and an emulator has translated its code.
func rehearse(ctx context.Context, box sandbox.Sandbox, spec sandbox.Spec) error {
	if err := box.Thaw(ctx); err != nil {
		return err
	}
	conn, err := box.Connect(ctx)
	if err != nil {
		return err
	}
	link, err := wire.Dial(ctx, conn)
	if err != nil {
		return err
	}
	defer link.Close()
	discard := func(r io.Reader) error {
		const most = 1 << 20
		_, err := io.Copy(io.Discard, io.LimitReader(r, most))
		return err
	}
	for _, call := range []func() error{
		func() error { return link.Sync(ctx) },
		func() error {
			return link.Prepare(ctx, wire.Prepare{Hostname: spec.Hostname, Memory: spec.Memory, Processes: spec.Processes}, sampleWorkspace)
		},
		func() (err error) {
			// The shell of any other image is a task's code, which runs only for that task.
			if spec.Image == (sandbox.Image{}) {
				_, err = link.Exec(ctx, wire.Exec{Script: "echo rehearsal; /bin/true"}, io.Discard)
			}
			return err
		},
		func() error { return link.Changes(ctx, wire.Changes{}, discard) },
		func() error { return link.Save(ctx, wire.Save{ID: 1}, discard) },
		func() error { return link.Reset(ctx) },
	} {
		if err := call(); err != nil {
			return err
		}
	}
	return box.Freeze(ctx)
}

func sampleWorkspace(w io.Writer) (err error) {
	const text = "sample\n"
	files := wire.NewFileWriter(w)
	for _, path := range []string{".git/HEAD", "sample"} {
		err = errors.Join(err, files.Write(wire.File{Path: path, Mode: wire.ModeRegular, Size: int64(len(text))}, strings.NewReader(text)))
	}
	return errors.Join(err, files.Close())
}
