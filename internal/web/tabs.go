package web

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/inert"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/web/internal/patch"
	"github.com/sluice-run/sluice/internal/web/internal/timeline"
)

const (
	// tailBytes is how much of a log's end is read. The log is a third larger than the output in it.
	tailBytes = 256 << 10
	// recordBytes bounds each part of a record's page.
	recordBytes = 256 << 10
)

type outputDetail struct {
	Whole bool
	Parts []outputPart
}

// outputPart is either Sluice's remark or a stretch of a step's output.
type outputPart struct {
	Kind task.EventKind
	Text string
}

func (s *pages) output(r *http.Request, b *taskBody) error {
	events, whole, err := s.control.LogTail(r.Context(), b.ID, tailBytes)
	d := outputDetail{Whole: whole}
	var filter inert.Output
	var printed strings.Builder
	flush := func() {
		if printed.WriteString(filter.Flush()); printed.Len() > 0 {
			d.Parts = append(d.Parts, outputPart{task.EventOutput, printed.String()})
			printed.Reset()
		}
	}
	for _, event := range events {
		if event.Kind == task.EventOutput {
			printed.WriteString(filter.Next(event.Data))
			continue
		}
		flush()
		d.Parts = append(d.Parts, outputPart{event.Kind, event.Text})
	}
	flush()
	b.Detail = d
	return err
}

type changeDetail struct {
	patch.Page
	Masked bool
	Pager  pager
}

// change shows the diff as an approval does: without the secrets that were found in it.
func (s *pages) change(r *http.Request, b *taskBody) error {
	n, err := number("page", r.URL.Query().Get("page"))
	if err != nil {
		return err
	}
	n = max(n, 1)
	shown := b.Summary.Review.Shown
	diff, err := s.control.Blob(r.Context(), b.ID, shown)
	if err != nil {
		return err
	}
	defer diff.Close()
	d := changeDetail{Masked: shown.Size > 0 && b.Change.Diff.Size > 0 && shown != b.Change.Diff}
	if d.Page, err = patch.Read(diff, n); err != nil {
		return err
	}
	if n > 1 && len(d.Files) == 0 {
		return control.Errorf(control.NotFound, "the change has no page %d", n)
	}
	to := func(n int) string { return link(b.Path+"/change", "page", strconv.Itoa(n)) }
	if n > 1 {
		d.Pager.First, d.Pager.Earlier = to(1), to(n-1)
	}
	if d.More {
		d.Pager.Later = to(n + 1)
	}
	if d.Pager != (pager{}) {
		d.Pager.Text = "Page " + strconv.Itoa(n)
	}
	b.Detail = d
	return nil
}

type recordDetail struct {
	timeline.Row
	Contents []content
}

// record shows one record of the journal in full, with what it refers to.
func (s *pages) record(r *http.Request, b *taskBody) error {
	seq, err := number("the record", r.PathValue("seq"))
	if err != nil {
		return err
	}
	record, row, err := b.timeline.Record(r.Context(), int64(seq))
	if err != nil {
		return err
	}
	if record == nil {
		return control.Errorf(control.NotFound, "the journal of task %s has no record %d", b.ID, seq)
	}
	d := recordDetail{Row: row}
	for _, part := range contentsOf(record) {
		if part.Size > 0 {
			part = s.read(r.Context(), b.ID, part, recordBytes)
		}
		if part.Text != "" || part.Problem != "" {
			d.Contents = append(d.Contents, part)
		}
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err = encoder.Encode(record)
	kept := min(text.Len(), recordBytes)
	d.Contents = append(d.Contents, content{Name: "record", Text: text.String()[:kept], Rest: int64(text.Len() - kept)})
	b.Detail = d
	return err
}

// contentsOf lists the texts that a record holds or refers to. Checkpoints are no
// text, and a change has a tab of its own.
func contentsOf(r *journal.Record) []content {
	contents := []content{{Name: "answer", Blob: r.Answer}, {Name: "prompt", Blob: r.Prompt}, {Name: "command", Text: r.Command}}
	if r.Start != nil {
		if start, err := r.Start.Unverified(); err == nil {
			contents = append(contents, content{Name: "task file", Blob: start.File})
		}
	}
	if r.Tool != nil {
		contents = append(contents, content{Name: "content", Blob: r.Tool.Blob, Text: r.Tool.Content})
	}
	if r.Pin != nil {
		contents = append(contents, content{Name: "tools", Blob: r.Pin.Listing})
	}
	if r.SubTask != nil && r.SubTask.Result != nil {
		contents = append(contents, content{Name: "result", Blob: r.SubTask.Result.Text})
	}
	if r.Ask != nil {
		contents = append(contents, content{Name: "headers", Blob: r.Ask.Headers}, content{Name: "body", Blob: r.Ask.Body})
	}
	return contents
}
