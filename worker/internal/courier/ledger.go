package courier

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

const (
	ledgerFormat = 1
	ledgerName   = "ledger.json"
)

// ledger is what each place has been told of one task. What is about to be posted
// is written down first, so that a crash leaves a doubt and never a lost card.
type ledger struct {
	Format int `json:"format"`
	// Threads is keyed by the place's name.
	Threads map[string]*thread `json:"threads"`

	record *store.Task
	// write stores it.
	write func() error
	// stored says that it is on disk.
	stored bool
}

type thread struct {
	posting
	// Shown stands for the last progress that was told.
	Shown string `json:"shown,omitempty"`
	// Cards holds those that do not show their outcome yet, by the ask's ID.
	Cards map[string]*card `json:"cards"`
	Ended bool             `json:"ended,omitempty"`
	// Failing says that the task's log knows of the place's trouble.
	Failing bool `json:"failing,omitempty"`
}

type card struct {
	posting
	Ask task.Ask `json:"ask"`
	// Shown is the digest of what it shows.
	Shown    string    `json:"shown,omitempty"`
	Reminded time.Time `json:"reminded,omitzero"`
}

// posting is a message that has been tried. Until it is Done, it may or may not exist.
type posting struct {
	Tried bool   `json:"tried,omitempty"`
	Done  bool   `json:"done,omitempty"`
	Ref   string `json:"ref,omitempty"`
}

// readLedger returns a ledger that can be saved for as long as ctx holds the task's lock.
func readLedger(ctx context.Context, home *store.Home, record *store.Task) (*ledger, error) {
	key := record.OutboxKey(ledgerName)
	l, err := store.Load[ledger](ctx, home, key)
	switch l.stored = err == nil; {
	case errors.Is(err, fs.ErrNotExist):
		l = ledger{Format: ledgerFormat, Threads: map[string]*thread{}}
	case err != nil:
		return nil, err
	case l.Format > ledgerFormat:
		return nil, fmt.Errorf("the outbox has format %d and this Sluice reads %d; upgrade Sluice", l.Format, ledgerFormat)
	}
	l.record, l.write = record, func() error { return store.Save(ctx, home, key, &l) }
	return &l, nil
}

func (l *ledger) save() error {
	if err := l.record.OpenOutbox(); err != nil {
		return err
	}
	l.stored = true
	return l.write()
}

// post makes a message once, or tells send that it may have been made.
func (l *ledger) post(p *posting, send func(unsure bool) (string, error)) error {
	unsure := p.Tried
	if p.Tried = true; !unsure {
		if err := l.save(); err != nil {
			return err
		}
	}
	ref, err := send(unsure)
	if err != nil {
		return err
	}
	p.Done, p.Ref = true, ref
	return l.save()
}
