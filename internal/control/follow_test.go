package control

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

func TestAFollowerHearsOfOutputWithoutPolling(t *testing.T) {
	home, err := store.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	record, err := home.Task(task.NewID())
	if err == nil {
		err = record.Create(task.Origin{})
	}
	if err != nil {
		t.Fatal(err)
	}
	grown, stop := record.WatchLog()
	defer stop()
	say := func(text string) error { return record.Log().Append(task.Event{Text: text}) }
	if err := say("first"); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	heard, enough := "", errors.New("enough")
	_, err = relayLog(ctx, record, 0, grown, time.Hour, func(update Update) error {
		for _, event := range update.Events {
			heard += event.Text
		}
		if heard == "first" {
			return say(", second")
		}
		return enough
	})
	if !errors.Is(err, enough) || heard != "first, second" {
		t.Errorf("heard %q: %v", heard, err)
	}
}
