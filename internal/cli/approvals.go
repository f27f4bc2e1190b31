package cli

import (
	"context"
	"io"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/cli/internal/view"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
)

// approvalBody is the longest body that `approvals ID` shows whole.
const approvalBody = 1 << 20

func (a *app) approvalsCommand() *cobra.Command {
	var body bool
	cmd := &cobra.Command{
		Use:   "approvals [ID]",
		Short: "List what waits for a decision, or show one approval in full",
		Long: `List the approvals that wait, oldest first. With an ID, show all that approving
it would cover: the action, the rule that asked, the credential, headers and body.`,
		Example: `  sluice approvals
  sluice approvals k3vq7xw2ma-1
  sluice approvals k3vq7xw2ma-1 --body | jq .`,
		Args:              takes("[ID]"),
		ValidArgsFunction: a.completeApprovalID,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case body && len(args) == 0:
				return control.Errorf(control.Invalid, "--body needs an approval's ID; `sluice approvals` lists them")
			case body && a.json:
				return control.Errorf(control.Invalid, "--body writes raw bytes, so it cannot go with --json; use one of them")
			case len(args) == 0:
				return a.approvals(cmd.Context())
			}
			return a.approval(cmd.Context(), args[0], body)
		},
	}
	cmd.Flags().BoolVar(&body, "body", false, "write only the body, however long it is")
	return cmd
}

func (a *app) approvals(ctx context.Context) error {
	asks := []task.Ask{}
	if !a.neverHadTask() {
		s, err := a.connect(ctx)
		if err != nil {
			return err
		}
		if asks, err = again(ctx, s, func() ([]task.Ask, error) { return s.Approvals(ctx) }); err != nil {
			return err
		}
	}
	return emit(a, asks, func() {
		if len(asks) == 0 {
			a.stderr.Printf("Nothing waits for a decision.\n")
			return
		}
		a.stdout.Approvals(asks, time.Now())
		a.stderr.Printf("\n`sluice approvals ID` shows one in full. `sluice approve ID` and `sluice deny ID` decide it, and `sluice answer ID TEXT` answers a question.\n")
	})
}

// approvalJSON is one approval as --json prints it.
type approvalJSON struct {
	approval.Card
	HeadersText string `json:"headers_text"`
	// BodyText is left out unless it is the whole body.
	BodyText *string `json:"body_text,omitempty"`
}

func (a *app) approval(ctx context.Context, id string, onlyBody bool) error {
	s, err := a.connectForAsk(ctx, id)
	if err != nil {
		return err
	}
	if onlyBody {
		body, err := again(ctx, s, func() (io.ReadCloser, error) { return s.Body(ctx, id) })
		if err != nil {
			return err
		}
		defer body.Close()
		return a.copyOut(body)
	}
	question, err := again(ctx, s, func() (view.Question, error) { return s.question(ctx, id, approvalBody) })
	if err != nil {
		return err
	}
	ask := question.Ask
	out := approvalJSON{Card: question.Card, HeadersText: question.HeaderText}
	if int64(len(question.Content)) == ask.Body.Size && utf8.Valid(question.Content) {
		out.BodyText = new(string(question.Content))
	}
	return emit(a, out, func() {
		a.stdout.Question(question, time.Now())
		a.stdout.Printf("\n")
		a.stdout.Hints(view.Answers(ask)...)
	})
}

func (a *app) approveCommand() *cobra.Command {
	return a.deciding(true, &cobra.Command{
		Use:   "approve ID",
		Short: "Say yes to one approval",
		Long: `Say yes to exactly what "sluice approvals ID" shows, once. If the task does the
same again, it asks again. With --for-task, the rule that it shows is allowed until
the task ends.

Whoever owns the state folder may decide any approval here, whatever its approvers
and quorum.`,
		Example: `  sluice approve k3vq7xw2ma-1
  sluice approve k3vq7xw2ma-1 --for-task`,
	})
}

func (a *app) denyCommand() *cobra.Command {
	return a.deciding(false, &cobra.Command{
		Use:   "deny ID",
		Short: "Say no to one approval",
		Long: `Say no. A request gets a 403 with your reason, and its step goes on. A no to
starting or publishing ends the task as denied.`,
		Example: `  sluice deny k3vq7xw2ma-1 --reason "use the staging account"`,
	})
}

// deciding completes cmd as a command that gives one answer.
func (a *app) deciding(approve bool, cmd *cobra.Command) *cobra.Command {
	answer := control.Answer{Approve: approve}
	cmd.Flags().StringVar(&answer.Reason, "reason", "", "a `TEXT` to record with the decision")
	if approve {
		cmd.Flags().BoolVar(&answer.ForTask, "for-task", false, "also allow the approval's rule until the task ends")
	}
	cmd.Args, cmd.ValidArgsFunction = takes("ID"), a.completeApprovalID
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return a.decide(cmd.Context(), args[0], answer) }
	return cmd
}

func (a *app) decide(ctx context.Context, id string, answer control.Answer) error {
	s, err := a.connectForAsk(ctx, id)
	if err != nil {
		return err
	}
	decided, err := again(ctx, s, func() (control.Decided, error) { return s.Decide(ctx, id, answer) })
	if err != nil {
		return err
	}
	if decided.Pending {
		return emit(a, decided, func() { a.stdout.Printf("Your approval of %s is counted. It waits for more.\n", id) })
	}
	defer a.tellOfOtherAsks(ctx, s, decided.Task)
	return emit(a, decided, func() { a.stdout.Printf("%s\n", decisionLine(a.stdout, decided)) })
}

// tellOfOtherAsks says why a task stays still after a decision. The decision
// stands whether or not the task can be read.
func (a *app) tellOfOtherAsks(ctx context.Context, s *session, id string) {
	if state, err := s.Get(ctx, id); err == nil && len(state.Approvals) > 0 {
		a.stderr.Printf("Task %s has %s waiting, and sends nothing until all are decided; `sluice approvals` lists them.\n",
			id, view.Count(len(state.Approvals), "more approval"))
	}
}
