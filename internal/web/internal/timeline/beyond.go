package timeline

import (
	"strings"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

// wordOutsideTool covers the tools that run on the host or beyond, and the rules on any tool.
func wordOutsideTool(row *Row, r *journal.Record) {
	switch r.Kind {
	case journal.KindToolVerdict:
		row.Title, row.Note = "Rule on", join(r.Reason, labelled("approval", r.Approval))
	case journal.KindMCP:
		row.Title, row.Note, row.Quiet = "MCP", join(r.Reason, labelled("with", r.Credential)), row.Tone != Bad
		if r.Pin != nil {
			row.Note = join(row.Note, r.Pin.Digest())
		}
	case journal.KindModule:
		row.Title, row.Quiet = "Module", r.Step == "" && row.Tone != Bad
		switch r.Verdict {
		case journal.ModuleSucceeded:
			row.Tone, row.Outcome = Good, Counted(r.Received, "byte")
		case journal.ModuleFailed:
			row.Tone = Bad
		}
	default:
		return
	}
	row.Icon = "tool"
}

func wordSubTask(row *Row, r *journal.Record) {
	switch {
	case r.Kind == journal.KindDelegate:
		if row.Title = "Sub-task"; r.Command != "" {
			row.Code, row.Badge, row.Tone = strings.TrimSpace(r.Command), "started", ""
		}
	case r.Kind == journal.KindInherit:
		row.Title, row.Code, row.Note, row.Quiet = "Inherited from", r.Action, some(r.Read), true
	case r.Kind == journal.KindResult && r.SubTask != nil && r.SubTask.Result != nil:
		result := r.SubTask.Result
		row.Title, row.Code, row.Note = "Result of", "", join(result.Error, result.Withheld)
		row.Badge, row.Tone = string(result.Status), StatusTone(result.Status)
		if result.Files > 0 {
			row.Outcome = Counted(int64(result.Files), "file")
		}
		if result.Usage != nil {
			row.Outcome = join(row.Outcome, result.Usage.Cost.String())
		}
	default:
		return
	}
	if row.Icon = "branch"; r.SubTask != nil && task.ValidID(r.SubTask.ID) {
		row.Task = r.SubTask.ID
	}
}
