package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/cli/internal/inert"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/evidence"
	"github.com/sluice-run/sluice/internal/store"
)

func (a *app) eventsCommand() *cobra.Command {
	var follow bool
	var cursor string
	cmd := &cobra.Command{
		Use:   "events",
		Short: "Stream every task's records as JSON lines, for a log collector",
		Long: `Print an event for each record of every task, and for each entry of the ledger.
With --cursor, the next run goes on where this one stopped. After a crash it may
repeat some events, with the same id. With --json the lines make one array.`,
		Example: `  sluice audit events --follow --cursor /var/lib/collector/sluice.json`,
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return a.events(ctx, cursor, follow)
		},
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "wait for more, until interrupted")
	cmd.Flags().StringVar(&cursor, "cursor", "", "start after the place in `FILE`, and keep that up to date")
	_ = cmd.MarkFlagFilename("cursor") // it exists
	return cmd
}

func (a *app) events(ctx context.Context, cursorFile string, follow bool) error {
	const pause = 500 * time.Millisecond
	home, err := a.openEvidence(ctx)
	if err != nil {
		return err
	}
	out := a.jsonLines()
	stream := &evidence.Stream{Home: home, Emit: func(event evidence.Event) error {
		line, err := json.Marshal(event)
		return errors.Join(err, out.write(line))
	}}
	if cursorFile != "" {
		if stream.Cursor, err = evidence.ReadCursor(cursorFile); err != nil {
			return control.Errorf(control.Invalid, "%v", err)
		}
	}
	var saved []byte
	var savedAt time.Time
	save := func() error {
		now, err := json.Marshal(stream.Cursor)
		if err = errors.Join(err, out.Flush()); err != nil || cursorFile == "" || bytes.Equal(now, saved) {
			return err
		}
		saved, savedAt = now, time.Now()
		return store.WriteFile(cursorFile, append(now, '\n'))
	}
	if err := save(); err != nil {
		return control.Errorf(control.Invalid, "the cursor cannot be kept: %v", err)
	}
	stream.Checkpoint = func() error {
		if time.Since(savedAt) < pause {
			return nil
		}
		return save()
	}
	for {
		stream.Ledger = evidence.Open(home) // its keys may have been rotated
		if err = stream.Poll(ctx); ctx.Err() != nil {
			err = nil
		}
		if err = errors.Join(err, save()); err != nil || !follow || ctx.Err() != nil {
			return errors.Join(err, out.close())
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// jsonLines writes one value a line. With --json, they make one array.
type jsonLines struct {
	*bufio.Writer
	app     *app
	written bool
}

func (a *app) jsonLines() *jsonLines {
	return &jsonLines{Writer: bufio.NewWriterSize(a.stdout, 64<<10), app: a}
}

func (l *jsonLines) write(line []byte) error {
	if l.app.stdout.Terminal {
		line = inert.JSON(line)
	}
	// A Writer keeps its first error, so the last call reports it.
	if !l.app.json {
		_, _ = l.Write(line)
		return l.WriteByte('\n')
	}
	_, _ = l.WriteString(map[bool]string{false: "[\n", true: ",\n"}[l.written])
	l.written, l.app.wroteJSON = true, true
	_, err := l.Write(line)
	return err
}

func (l *jsonLines) close() error {
	if l.app.json {
		l.app.wroteJSON = true
		_, _ = l.WriteString(map[bool]string{false: "[]\n", true: "\n]\n"}[l.written]) // Flush reports it
	}
	return l.Flush()
}

// copyLines prints JSON lines as they are, except to a terminal.
func (a *app) copyLines(r io.Reader) error {
	out, lines := a.jsonLines(), bufio.NewReader(r)
	for {
		line, err := lines.ReadBytes('\n')
		if len(line) > 0 {
			if err := out.write(bytes.TrimSuffix(line, []byte("\n"))); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return out.close()
		} else if err != nil {
			return err
		}
	}
}
