package embedded

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"

	"go.temporal.io/server/common/log/tag"
	"go.temporal.io/server/service/history/shard"
)

// serverLog passes Temporal's errors to a slog.Logger and drops the rest.
type serverLog struct {
	logger *slog.Logger
	// stopping silences the log: services that stop one by one report each
	// other's absence.
	stopping atomic.Bool
}

func (*serverLog) Debug(string, ...tag.Tag) {}
func (*serverLog) Info(string, ...tag.Tag)  {}
func (*serverLog) Warn(string, ...tag.Tag)  {}

func (l *serverLog) Error(msg string, tags ...tag.Tag) {
	if !l.stopping.Load() && !slices.ContainsFunc(tags, isHarmless) {
		l.write(msg, tags)
	}
}

// isHarmless recognises two errors that are no fault: a caller hung up, or a
// queue was read just before its shard was ready, and will be read again. Only
// their text survives Temporal's layers.
func isHarmless(t tag.Tag) bool {
	text, _ := t.Value().(string)
	return t.Key() == "error" &&
		(strings.HasSuffix(text, context.Canceled.Error()) || text == shard.ErrShardStatusUnknown.Error())
}

func (l *serverLog) DPanic(msg string, tags ...tag.Tag) { l.Error(msg, tags...) }

func (l *serverLog) Panic(msg string, tags ...tag.Tag) {
	l.write(msg, tags)
	panic("temporal: " + msg)
}

// Fatal must not return, as Temporal does not expect to go on. The exception is
// a service that is stopped before it began to serve, and calls that fatal.
func (l *serverLog) Fatal(msg string, tags ...tag.Tag) {
	if !l.stopping.Load() {
		l.Panic(msg, tags...)
	}
}

func (l *serverLog) write(msg string, tags []tag.Tag) {
	attrs := make([]slog.Attr, len(tags))
	for i, t := range tags {
		attrs[i] = slog.Any(t.Key(), t.Value())
	}
	l.logger.LogAttrs(context.Background(), slog.LevelError, "temporal: "+msg, attrs...)
}
