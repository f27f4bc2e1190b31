package cli

import (
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/control"
)

// logFlags say how a server writes its log.
type logFlags struct{ format, level string }

func (f *logFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.format, "log-format", "text", "write the log as `FORMAT`: text or json")
	cmd.Flags().StringVar(&f.level, "log-level", "info", "leave out what is below `LEVEL`: debug, info, warn or error")
}

func (f logFlags) logger() (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(f.level)) != nil {
		return nil, control.Errorf(control.Invalid, "--log-level %.40q is not a level; use debug, info, warn or error", f.level)
	}
	options := &slog.HandlerOptions{Level: level}
	switch f.format {
	case "text":
		return slog.New(slog.NewTextHandler(os.Stderr, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(os.Stderr, options)), nil
	}
	return nil, control.Errorf(control.Invalid, "--log-format %.40q is not a format; use text or json", f.format)
}
