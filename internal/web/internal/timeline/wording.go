package timeline

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

// wordings each give a title to the kinds of record that they know.
var wordings = []func(*Row, *journal.Record){wordRequest, wordModel, wordApproval, wordStep, wordPreparation, wordOutcome,
	wordOutsideTool, wordSubTask}

func wordRequest(row *Row, r *journal.Record) {
	switch r.Kind {
	case journal.KindRequest:
		row.Title, row.Note = "Request", join(r.Reason, labelled("with", r.Credential), labelled("approval", r.Approval))
	case journal.KindSending:
		row.Title, row.Note = "Sent", "under approval "+r.Approval
	case journal.KindReply:
		row.Title, row.Outcome, row.Note = "Reply", replyText(r), ""
	case journal.KindClosed:
		row.Title = "Stream closed"
		row.Note = join(Counted(r.Sent, "byte")+" sent", task.Thousands(r.Received)+" received", r.Reason)
	case journal.KindLookup:
		row.Title, row.Quiet = "Host's request", true
	case journal.KindMark:
		row.Title, row.Code, row.Badge, row.Tone = "Read from", some(r.Marks), "sensitive", Warn
	default:
		return
	}
	row.Icon = "request"
}

func replyText(r *journal.Record) string {
	if r.Status == 0 {
		return cmp.Or(r.Reason, "connected")
	}
	return "HTTP " + strconv.Itoa(r.Status)
}

func wordModel(row *Row, r *journal.Record) {
	switch {
	case r.Kind == journal.KindModel:
		row.Icon, row.Title, row.Quiet = "model", "Model call", true
	case r.Kind == journal.KindUsage && r.Usage != nil:
		row.Icon, row.Title, row.Quiet = "model", "Model use", true
		row.Outcome = join(Counted(r.Usage.Spend().Tokens, "token"), r.Usage.Cost.String())
		if r.Usage.Estimated > 0 {
			row.Outcome += " (estimated)"
		}
	case r.Kind == journal.KindBudget:
		row.Icon, row.Title, row.Badge, row.Tone = "model", "Budget", "spent", Bad
	case r.Kind == journal.KindToolCall && r.Tool != nil:
		row.Icon, row.Title, row.Code = "tool", "Tool "+r.Tool.Name, toolInput(r.Tool)
		if r.Tool.Failed {
			row.Badge, row.Tone = "cut short", Warn
		}
	case r.Kind == journal.KindToolResult && r.Tool != nil:
		row.Icon, row.Title = "tool", strings.TrimSpace("Tool result "+r.Tool.Name)
		row.Result, row.ResultSeq = toolContent(r.Tool), r.Seq
		if r.Tool.Failed {
			row.Outcome = "failed"
		}
	}
}

func toolContent(tool *journal.Tool) string {
	if tool.Blob.Size > 0 {
		return "(" + Counted(tool.Blob.Size, "byte") + ")"
	}
	return tool.Content
}

// toolInput drops the JSON round a call's arguments, and none of them. An only one needs no name.
func toolInput(tool *journal.Tool) string {
	input := json.NewDecoder(strings.NewReader(tool.Content))
	if open, _ := input.Token(); open != json.Delim('{') || !json.Valid([]byte(tool.Content)) {
		return toolContent(tool)
	}
	var lines []string
	var text string
	for input.More() {
		// It is valid JSON, so neither can fail.
		name, _ := input.Token()
		var value json.RawMessage
		_ = input.Decode(&value)
		if value[0] != '"' || json.Unmarshal(value, &text) != nil {
			text = string(value)
		}
		lines = append(lines, fmt.Sprint(name, ": ", text))
	}
	if len(lines) == 1 {
		return text
	}
	return strings.Join(lines, "\n")
}

func wordApproval(row *Row, r *journal.Record) {
	switch r.Kind {
	case journal.KindAsk:
		row.Title, row.Note, row.Quiet = "Approval "+r.Approval, "an identical request joins it", true
		if r.Ask != nil {
			row.Title, row.Code, row.Note, row.Quiet = r.Ask.Title(), r.Ask.Headline(), r.Ask.Reason, false
			if row.Badge, row.Tone = "asked", Warn; r.Ask.Watch != "" {
				row.Badge = "unusual " + string(r.Ask.Watch)
			}
		}
	case journal.KindVote:
		row.Title, row.Badge = "Vote on "+r.Approval, "counted"
	case journal.KindAttempt:
		row.Title, row.Code, row.Badge, row.Tone = "Answer to "+r.Approval, "", "not counted", Bad
		row.Note = join(string(r.Account), r.Action, r.Reason)
	case journal.KindDecision:
		row.Title, row.Badge = "Decision on "+r.Approval, decisionBadge(r)
	default:
		return
	}
	row.Icon = "person"
}

func decisionBadge(r *journal.Record) string {
	var decision task.Decision
	if r.Decision != nil {
		decision, _ = r.Decision.Unverified() // it was checked before it was written
	}
	switch {
	case decision.Answered:
		return "answered"
	case r.Verdict == "allow":
		return "approved"
	case r.Decision == nil:
		return "expired"
	}
	return "denied"
}

func wordStep(row *Row, r *journal.Record) {
	switch r.Kind {
	case journal.KindCommand:
		row.Icon, row.Title, row.Code = "step", "Step "+r.Step, strings.TrimSpace(r.Command)
	case journal.KindExit:
		row.Icon, row.Title = "done", "End of "+r.Step
		row.Badge, row.Tone = exitBadge(r)
		row.Note = join(r.Reason, labelled("changed", some(r.Paths)))
	case journal.KindPrompt:
		row.Icon, row.Title, row.Outcome, row.Quiet = "model", "Prompt", Counted(r.Prompt.Size, "byte"), true
	case journal.KindResume:
		row.Icon, row.Title, row.Code, row.Note, row.Badge, row.Tone = "sandbox", "Resumed", "", r.Action, "went back", Warn
	}
}

func exitBadge(r *journal.Record) (string, Tone) {
	switch {
	case r.Verdict == "deny":
		return "denied", Bad
	case r.Reason != "":
		return "failed", Bad
	}
	return "passed", Good
}

var sandboxTitles = map[string]string{
	journal.SandboxBoot: "Sandbox started", journal.SandboxReady: "Sandbox ready", journal.SandboxRun: "Sandbox running",
	journal.SandboxFreeze: "Sandbox frozen", journal.SandboxPark: "Sandbox parked", journal.SandboxRestore: "Sandbox restored",
	journal.SandboxDestroy: "Sandbox destroyed", journal.SandboxLost: "Sandbox lost", journal.SandboxMissing: "Sandbox missing",
}

func wordPreparation(row *Row, r *journal.Record) {
	icon := "sandbox"
	switch {
	case r.Kind == journal.KindSandbox && sandboxTitles[r.Action] != "":
		row.Title, row.Code = sandboxTitles[r.Action], ""
		if r.Action == journal.SandboxLost || r.Action == journal.SandboxMissing {
			row.Badge, row.Tone = "lost", Warn
		}
	case r.Kind == journal.KindPlace && r.Placement != nil:
		row.Title, row.Code = "Placed in", r.Placement.Isolation
	case r.Kind == journal.KindHandOver:
		row.Title = "Handed over by its host"
	case r.Kind == journal.KindPolicy && r.Policy != nil:
		icon, row.Title, row.Code = "key", "Operator's policy", fmt.Sprintf("%.12s", r.Policy.Config)
	case r.Kind == journal.KindLease && r.Lease != nil:
		icon, row.Title, row.Code, row.Badge = "key", "Lease on "+r.Lease.Credential, r.Lease.Scope, string(r.Lease.State)
		switch r.Lease.State {
		case task.LeaseLive:
			row.Badge = "issued"
		case task.LeaseLost, task.LeaseRefused:
			row.Tone = Bad
		default:
		}
	case r.Kind == journal.KindImage:
		if row.Title = "Pulling"; r.Image != nil {
			row.Title, row.Code = "Image", r.Image.String()
		}
	case r.Kind == journal.KindAgent:
		if row.Title = "Download"; r.Agent != nil {
			row.Title, row.Code = "Agent", r.Agent.String()
		}
	case r.Kind == journal.KindFetch:
		if icon, row.Title = "branch", "Fetching"; r.Base != nil {
			row.Title, row.Code = "Base", join(r.Base.Branch, fmt.Sprintf("%.12s", r.Base.Commit))
		}
	case r.Kind == journal.KindSetup:
		if row.Title = "Setup"; r.Setup != nil {
			row.Note = r.Setup.String()
		}
	case r.Kind == journal.KindContext:
		row.Title, row.Code = "Context", some(r.Paths)
	default:
		return
	}
	row.Icon, row.Quiet = icon, row.Tone == ""
}

func wordOutcome(row *Row, r *journal.Record) {
	switch {
	case r.Kind == journal.KindStart && r.Start != nil:
		row.Icon, row.Title = "step", "Started"
		if start, err := r.Start.Unverified(); err == nil {
			row.Outcome, row.Task = join("by "+start.Requester, string(start.Trigger.Kind)), start.Parent()
			if row.Task != "" {
				row.Title = "Delegated by"
			}
		}
	case r.Kind == journal.KindChange && r.Change != nil:
		if row.Icon, row.Title = "branch", "No change"; r.Change.Files > 0 {
			row.Title, row.Code = fmt.Sprint("Change to ", Counted(int64(r.Change.Files), "file")), some(r.Paths)
		}
	case r.Kind == journal.KindPublish:
		if row.Icon, row.Title, row.Quiet = "branch", "Publishing", true; r.Published != nil {
			row.Title, row.Code, row.Note, row.Quiet = "Published", join(r.Published.Branch, fmt.Sprintf("%.12s", r.Published.Commit)), r.Published.PullRequest, false
		}
	case r.Kind == journal.KindEnd && r.Ending != nil:
		row.Icon, row.Title, row.Note = "done", "Ended", r.Ending.Error
		row.Badge, row.Tone = string(r.Ending.Status), StatusTone(r.Ending.Status)
	}
}
