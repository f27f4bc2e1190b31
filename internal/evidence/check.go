package evidence

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
)

// signingTime is how long a bundle may be claimed and not yet in the ledger.
const signingTime = 10 * time.Minute

// Report is the outcome of checking a ledger.
type Report struct {
	OK      bool  `json:"ok"`
	Entries int64 `json:"entries"`
	// Bundles counts those that hold, and Expired those that were removed for their age.
	Bundles int `json:"bundles"`
	Expired int `json:"expired"`
	// Vouched is the entry that the given head stands for, or 0. Without one, the
	// newest entries could have been removed with their bundles.
	Vouched int64    `json:"vouched"`
	Faults  []Fault  `json:"faults"`
	Notes   []string `json:"notes,omitempty"`
}

// Check reads every entry and every bundle. head is what Head once returned, or nil.
// What is wrong is an outcome, and not an error.
func (l Ledger) Check(ctx context.Context, head []byte) (Report, error) {
	c := checker{Ledger: l, report: Report{Faults: []Fault{}}, entryOf: map[string]int64{}, expired: map[int64]bool{}}
	if head != nil {
		var err error
		if c.head, err = parseEntry(head, l.Keys); err != nil {
			return Report{}, faultf(Unsigned, "the head does not hold: %v", err)
		}
	}
	// Claims come first, so that one which is made meanwhile is not missed in the ledger.
	claims, err := l.Objects.List(ctx, claimsDir, "")
	if err == nil {
		err = c.entries(ctx)
	}
	if err == nil {
		err = c.bundles(ctx)
	}
	if err == nil {
		c.unlisted(ctx, claims)
	}
	if c.head.Number > c.report.Entries {
		c.fault(CutOff, c.report.Entries+1, "the ledger ends at entry %d, and the head is entry %d, of %s", c.report.Entries, c.head.Number, c.head.Time.Format(time.RFC3339))
	}
	slices.SortStableFunc(c.report.Faults, func(a, b Fault) int { return int(a.Entry - b.Entry) })
	c.report.OK = len(c.report.Faults) == 0
	return c.report, err
}

type checker struct {
	Ledger
	head    link
	report  Report
	added   []Entry
	entryOf map[string]int64
	expired map[int64]bool
}

func (c *checker) fault(kind FaultKind, entry int64, format string, args ...any) {
	c.report.Faults = append(c.report.Faults, Fault{Kind: kind, Entry: entry, Message: fmt.Sprintf(format, args...)})
}

func (c *checker) entries(ctx context.Context) error {
	numbers, err := c.numbers(ctx, 0)
	if err != nil {
		return err
	}
	// chained says that the entry before this one held, so that its digest means something.
	prev, chained, newest := "", true, 0
	for _, number := range numbers {
		if missing := c.report.Entries + 1; number == missing+1 {
			c.fault(Dropped, missing, "entry %d was dropped", missing)
		} else if number > missing {
			c.fault(Dropped, missing, "entries %d to %d were dropped", missing, number-1)
		}
		chained, c.report.Entries = chained && number == c.report.Entries+1, number
		at, err := c.entry(ctx, number)
		if fault, ok := errors.AsType[*Fault](err); ok {
			c.report.Faults, chained = append(c.report.Faults, *fault), false
			continue
		} else if err != nil {
			return err
		}
		if chained && at.Prev != prev {
			c.fault(Changed, number-1, "entry %d is not the one that entry %d follows", number-1, number)
		}
		if number == c.head.Number && at.digest != c.head.digest {
			c.fault(Changed, number, "entry %d is not the head that was kept, so the ledger was written anew", number)
		} else if number == c.head.Number {
			c.report.Vouched = number
		}
		if replaced := c.rank(at) < newest; replaced && len(at.Expires) > 0 {
			c.fault(Unsigned, number, "entry %d expires bundles, and is signed by the key %s, which had been replaced", number, at.key)
			at.Expires = nil
		} else if replaced { // a machine may not have heard of the new one yet
			c.report.Notes = append(c.report.Notes, fmt.Sprintf("entry %d is signed by the key %s, which had been replaced", number, at.key))
		}
		prev, chained, newest = at.digest, true, max(newest, c.rank(at))
		c.take(at.Entry)
	}
	return nil
}

func (c *checker) take(entry Entry) {
	for _, number := range entry.Expires {
		c.expired[number] = true
	}
	if earlier := c.entryOf[entry.Task]; earlier > 0 {
		c.fault(Added, entry.Number, "task %s has a second bundle in entry %d, after that in entry %d", entry.Task, entry.Number, earlier)
	}
	if entry.Successions = nil; entry.Task != "" {
		c.added, c.entryOf[entry.Task] = append(c.added, entry), entry.Number
	}
}

func (c *checker) bundles(ctx context.Context) error {
	for _, entry := range c.added {
		if c.expired[entry.Number] {
			c.report.Expired++
			continue
		}
		_, err := c.Verify(ctx, entry, Visitor{})
		fault, ok := errors.AsType[*Fault](err)
		switch {
		case err == nil:
			c.report.Bundles++
			continue
		case !ok:
			return err
		case fault.Kind != Deleted:
			fault.Message = "task " + entry.Task + ": " + fault.Message
		}
		fault.Entry, fault.Task = entry.Number, entry.Task
		c.report.Faults = append(c.report.Faults, *fault)
	}
	return nil
}

// unlisted finds the tasks that were given a bundle, and have no entry.
func (c *checker) unlisted(ctx context.Context, claims []bucket.Entry) {
	for _, object := range claims {
		id := strings.TrimSuffix(path.Base(object.Key), ".json")
		if c.entryOf[id] > 0 {
			continue
		}
		made, _, err := bucket.ReadJSON[claim](ctx, c.Objects, object.Key)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err == nil && time.Since(made.Time) < signingTime:
			c.report.Notes = append(c.report.Notes, fmt.Sprintf("task %s has just been given a bundle, which is not in the ledger yet", id))
		default:
			c.report.Faults = append(c.report.Faults, Fault{Kind: Dropped, Entry: c.report.Entries + 1, Task: id,
				Message: fmt.Sprintf("task %s was given a bundle, and has no entry; unless a server that crashed has yet to start again, that was dropped", id)})
		}
	}
}
