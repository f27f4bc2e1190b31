package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
)

func (a *app) answerCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "answer ID TEXT...",
		Short: "Answer a task's question",
		Long: `Answer the question that "sluice approvals ID" shows, in up to 8,000 bytes. With -
as the text, it is read from standard input. An answer allows nothing. It is kept
on record and goes into the sandbox, so put no secret in it.

"sluice deny ID" tells the task that there is no answer.`,
		Example: `  sluice answer k3vq7xw2ma-1 "Keep the old name, and mark it deprecated."
  sluice answer k3vq7xw2ma-1 - <notes.txt`,
		Args:              takes("ID", "TEXT..."),
		ValidArgsFunction: a.completeApprovalID,
		RunE: func(cmd *cobra.Command, args []string) error {
			text := strings.Join(args[1:], " ")
			if text == "-" {
				data, err := io.ReadAll(io.LimitReader(os.Stdin, task.MaxAnswer+1))
				if err != nil {
					return fmt.Errorf("read the answer: %w", err)
				}
				text = string(data)
			}
			if strings.TrimSpace(text) == "" || len(text) > task.MaxAnswer {
				return control.Errorf(control.Invalid, "an answer has from 1 to %d bytes; `sluice deny %s` gives none", task.MaxAnswer, args[0])
			}
			return a.decide(cmd.Context(), args[0], control.Answer{Text: text})
		},
	}
}

// hear takes the answer to a question that is on the screen.
func (p *prompter) hear(ctx context.Context, ask task.Ask) (control.Answer, error) {
	answer := control.Answer{Digest: ask.Digest}
	for {
		line, err := p.line(ctx, "Your answer, or - to give none: ")
		switch text := strings.TrimSpace(line); {
		case err != nil, text == "-":
			return answer, err
		case len(line) >= longestLine:
			p.screen.Printf("That is too long for this prompt. Ctrl-D leaves it for `sluice answer %s -`.\n", ask.ID)
		case text == "":
			p.screen.Printf("Type the answer on one line. Ctrl-D leaves it for later.\n")
		default:
			answer.Text = text
			return answer, nil
		}
	}
}
