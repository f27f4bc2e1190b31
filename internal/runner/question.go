package runner

import (
	"context"
	"strings"

	"github.com/sluice-run/sluice/internal/task"
)

const (
	questionToolName = "ask_human"
	maxQuestion      = 8000
)

func (c *setting) questionTool() hostTool {
	return hostTool{
		name: questionToolName,
		description: "Put a question to a person and wait for the answer, when you cannot decide well without one. " +
			"That may take days, so ask all that you need at once, and give the context and the choices: they have not seen your work. " +
			"An answer allows nothing that the scope does not.",
		schema: `{"type": "object", "required": ["question"], "properties": {
			"question": {"type": "string", "description": "Plain text, in up to 8,000 bytes. The same question gets the same answer."}}}`,
		run: c.askHuman, onlyAsks: true,
	}
}

func (c *setting) askHuman(ctx context.Context, call toolCall) (string, error) {
	var asked struct{ Question string }
	if err := call.decode(&asked); err != nil {
		return "", err
	}
	ask, err := c.questionAsk(call.step, asked.Question)
	if err != nil {
		return "", err
	}
	id, err := c.raise(call.exchange, ask, func(e *askEntry) bool { return e.Kind == ask.Kind && e.Digest == ask.Digest })
	if err != nil {
		return "", err
	}
	switch e, err := c.closing(ctx, id); {
	case err != nil:
		return "", err
	case e.approved():
		return e.answer, nil
	case e.expired:
		return "", toolFailure("there is no answer, as nobody gave one in time; decide for yourself, or stop and say what is missing")
	default:
		return "", toolFailure("there is no answer, as the question was " + e.refusal)
	}
}

func (c *setting) questionAsk(step int, question string) (ask task.Ask, err error) {
	ask = task.Ask{
		Kind: task.AskQuestion, Step: c.file.Steps[step].Name, Action: "answer a question from step " + c.file.Steps[step].Name,
		Layers: []string{"task"}, Public: c.knowsNothingPrivate(),
	}
	if marks := c.book.progress().marks; len(marks) > 0 {
		ask.Notes = append(ask.Notes, "the question may hold what the task has read from the sensitive "+strings.Join(firstFew(marks, maxReasons), " and "))
	}
	ask.Body, err = c.storeWords("question", question, maxQuestion)
	ask.Digest = digestOf("question", ask.Step, ask.Body.SHA256)
	return ask, err
}

// knowsNothingPrivate reports whether the task's words may go on its public issue
// unseen, on the terms on which its report may.
func (c *setting) knowsNothingPrivate() bool {
	c.book.mu.Lock()
	defer c.book.mu.Unlock()
	// A parent or a sub-task may have told it anything, and what they know is not in this book.
	return c.start.Issue.Repo != "" && !c.start.Delegated() && len(c.book.subTasks.all) == 0 && !c.book.read.otherRepos &&
		len(c.book.known.marks) == 0 && len(c.file.Credentials) == 0 && !c.file.ApprovePublish
}
