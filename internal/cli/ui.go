package cli

import (
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/cli/internal/view"
)

func (a *app) uiCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "ui [ID]",
		Short: "Open the task pages in a browser",
		Long: `Print a link to a task's page or to the list of tasks, and open a browser if there
is a display. The pages are read-only, and lead to each task's history in the
Temporal UI. The link is a secret that works once, within five minutes.
With a background server, this runs until Ctrl-C to keep that up.`,
		Example: `  sluice ui
  sluice ui k3vq7xw2ma`,
		Args:              takes("[ID]"),
		ValidArgsFunction: a.completeTaskID,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.ui(cmd.Context(), args) },
	}
}

func (a *app) ui(ctx context.Context, args []string) (err error) {
	var s *session
	var id string
	if len(args) == 0 {
		s, err = a.connect(ctx)
	} else {
		id = args[0]
		s, err = a.connectFor(ctx, id)
	}
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	info, err := s.Info(ctx)
	if err != nil {
		return err
	}
	url, hold, err := s.UI(ctx, id)
	if err != nil {
		return err
	}
	defer hold.Close()
	if err := emit(a, map[string]string{"url": url}, func() { a.stdout.Printf("%s\n", a.stdout.Paint(view.Plain, url)) }); err != nil {
		return err
	}
	if a.env.Get("DISPLAY") != "" || a.env.Get("WAYLAND_DISPLAY") != "" {
		if err := a.openBrowser(ctx, s, id); err != nil {
			a.stderr.Warn(fmt.Sprintf("no browser was opened (%v); open the link yourself", err))
		}
	}
	if !info.Background {
		return nil
	}
	a.stderr.Printf("The link works once. The pages stay up until you press Ctrl-C.\n")
	// However this ends, the hold is over.
	_, _ = io.Copy(io.Discard, hold)
	if ctx.Err() == nil {
		return errors.New("the server has stopped, and the pages with it; `sluice ui` starts it again")
	}
	return nil
}

// openBrowser gives the browser a link of its own, so that the printed one stays
// good. The link travels in a private file: any user can read a command line.
func (a *app) openBrowser(ctx context.Context, s *session, id string) error {
	opener, err := a.env.LookPath("xdg-open")
	if err != nil {
		return err
	}
	url, hold, err := s.UI(ctx, id)
	if err != nil {
		return err
	}
	defer hold.Close()
	path := s.home.Path("ui.html")
	page := `<!doctype html><title>Sluice</title><meta http-equiv="refresh" content="0;url=` + html.EscapeString(url) + `">`
	if err := os.WriteFile(path, []byte(page), 0o600); err != nil {
		return err
	}
	// The browser outlives this command, and Ctrl-C must not reach it.
	cmd := exec.CommandContext(context.WithoutCancel(ctx), opener, path)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	return cmd.Process.Release()
}
