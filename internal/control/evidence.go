package control

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/sluice-run/sluice/internal/evidence"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// Witness signs the bundle of a task whose journal is complete (P9). It first holds
// the journal against the workflow history, so that a signature hides no change.
func (c *Control) Witness(ctx context.Context, record *store.Task) error {
	var known evidence.History
	state, closed, err := c.describe(ctx, record.ID())
	if err != nil && KindOf(err) != NotFound {
		return err
	}
	if err == nil {
		past, err := c.readHistory(ctx, record.ID())
		if err != nil {
			return err
		}
		known.Heads = slices.Collect(maps.Keys(past.heads))
		if start, err := c.signedStart(ctx, record); err == nil {
			known.Start = &start
		} else if KindOf(err) != NotFound {
			return err
		}
		if closed {
			known.Ending = task.Ending{Status: state.Status, Error: state.Error}
		}
	}
	return evidence.Sign(ctx, c.home, record, known)
}

// Unsigned lists the finished tasks that this machine has not seen into the ledger:
// those of an earlier Sluice, and those whose bundles could not be written at the time.
func Unsigned(ctx context.Context, home *store.Home) (unsigned []*store.Task, err error) {
	entries, err := os.ReadDir(home.Path("tasks"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		record, err := home.Task(entry.Name())
		if err != nil || evidence.Bundled(record) || !record.Finished(ctx) {
			continue
		}
		// Without a journal it never began, unless another machine has that.
		if segments, _ := os.ReadDir(record.JournalDir()); len(segments) > 0 || home.Member() != nil {
			unsigned = append(unsigned, record)
		}
	}
	return unsigned, err
}

// WitnessAll signs the bundles of the Unsigned tasks. One that fails does not hold up the rest.
func (c *Control) WitnessAll(ctx context.Context) error {
	unsigned, err := Unsigned(ctx, c.home)
	if err != nil {
		return err
	}
	var first error
	failures := 0
	for i, record := range unsigned {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if i%10 == 9 {
			_ = evidence.Open(c.home).Update(ctx) // it only makes the ledger's end quicker to find
		}
		err := record.Refresh(ctx)
		if segments, _ := os.ReadDir(record.JournalDir()); err == nil && len(segments) > 0 {
			err = c.Witness(ctx, record)
		}
		if err != nil {
			if failures++; first == nil {
				first = fmt.Errorf("task %s: %w", record.ID(), err)
			}
		}
	}
	if first != nil {
		return fmt.Errorf("%d of the finished tasks could not be given a bundle; %w", failures, first)
	}
	return nil
}

// FindBundle is evidence.Ledger.Find, which also misses an entry that the task's record knows of.
func FindBundle(ctx context.Context, home *store.Home, id string) (evidence.Entry, error) {
	if err := CheckTaskID(id); err != nil {
		return evidence.Entry{}, err
	}
	record, err := home.Task(id)
	if err != nil {
		return evidence.Entry{}, err
	}
	bundled := evidence.Bundled(record) // first, since the task may end meanwhile
	entry, err := evidence.Open(home).Find(ctx, id)
	if errors.As(err, new(evidence.ExpiredError)) {
		return entry, Errorf(NotFound, "%v", err)
	}
	if errors.Is(err, evidence.ErrNoBundle) && bundled {
		err = &evidence.Fault{Kind: evidence.Dropped, Task: id, Message: "the entry of task " + id + " was dropped from the ledger, or changed; `sluice audit ledger` says more"}
	}
	return entry, err
}

// VerifyBundle checks a task's bundle against the ledger, and its journal, if that is
// still kept, against the bundle. The error is evidence.ErrNoBundle if it has none yet.
func VerifyBundle(ctx context.Context, home *store.Home, id string) (Verification, error) {
	var b *evidence.Bundle
	entry, err := FindBundle(ctx, home, id)
	if err == nil {
		b, err = evidence.Open(home).Verify(ctx, entry, evidence.Visitor{})
	}
	var dir string
	if record, unnamed := home.Task(id); err == nil && unnamed == nil && evidence.Bundled(record) {
		dir = record.JournalDir()
		if err = b.Compare(dir); errors.Is(err, fs.ErrNotExist) {
			err = &evidence.Fault{Kind: evidence.Deleted, Message: "the journal is missing"}
		}
	}
	v, err := outcome(b, err)
	v.Task, v.Entry, v.JournalDir = id, entry.Number, dir
	return v, err
}

// VerifyFile checks a bundle with nothing but public keys.
func VerifyFile(bundle io.Reader, trusted []ed25519.PublicKey) (Verification, error) {
	return outcome(evidence.Verify(bundle, trusted, evidence.Visitor{}))
}

func outcome(b *evidence.Bundle, err error) (Verification, error) {
	v := Verification{OK: err == nil}
	if b != nil {
		v.Task, v.Key, v.Torn = b.Task, b.Key, b.Journal.Torn
		v.Head, v.Heads, v.Vouched = b.Journal.Head, b.Journal.Heads, b.Journal.Head.Seq
	}
	if fault, ok := errors.AsType[*evidence.Fault](err); ok {
		v.Error, v.Fault, v.Record, err = fault.Message, fault.Kind, fault.Record, nil
	}
	return v, err
}
