// Demo runs a maintenance task on a sample repository in a real VM, and checks
// each thing that it claims. Its argument is the sluice program to use.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"
)

const (
	taskName = "refresh-rates"
	sawGet   = "GET /v1/rates with the token"
	sawPost  = "POST /v1/pins with the token"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: demo PATH-OF-SLUICE")
		os.Exit(2)
	}
	if err := demo(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "\nThe demo did not finish:", err)
		os.Exit(1)
	}
}

func demo(program string) error {
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer release()
	service := startService()
	defer service.Close()
	s, err := newStage(ctx, program, service)
	if err != nil {
		return fmt.Errorf("make the sample repository: %w", err)
	}
	fmt.Printf(`
This demo works in %s.
  shop/       a git repository with a vendored table of exchange rates
  sluice.yml  leads rates.example.com to a local HTTPS service that wants a token
  state/      a state folder of its own
`, s.dir)
	t, err := s.play(ctx)
	if ctx.Err() != nil {
		err = errors.New("it was interrupted")
	}
	if err := errors.Join(err, s.stop(context.WithoutCancel(ctx))); err != nil {
		return fmt.Errorf("%w\nIts files are in %s", err, s.dir)
	}
	fmt.Printf(`
Nothing is left running. To read the task's journal, check it, and see the
history at the terminal and then in Temporal's UI (Ctrl-C ends that), paste:

  export SLUICE_HOME=%[1]s
  cat "$SLUICE_HOME"/tasks/%[3]s/journal/*.jsonl
  %[2]s audit verify %[3]s
  %[2]s show %[3]s
  %[2]s ui %[3]s

To tidy up: %[2]s stop; unset SLUICE_HOME; rm -rf %[4]s
`, quote(s.home), quote(s.program), t.ID, quote(s.dir))
	return nil
}

func (s *stage) play(ctx context.Context) (task, error) {
	if err := shown(s.command(ctx, "cat", []string{".sluice/tasks/" + taskName + ".yml"})).Run(); err != nil {
		return task{}, err
	}
	parked, err := s.run(ctx)
	if err != nil {
		return task{}, err
	}
	t, err := s.task(ctx)
	if err != nil {
		return t, err
	}
	if err := shown(s.sluice(ctx, "diff", t.ID)).Run(); err != nil {
		return t, err
	}
	return t, s.report(ctx, t, parked)
}

// run follows the task to its end, and reports whether it was inspected while parked.
func (s *stage) run(ctx context.Context) (parked bool, err error) {
	person := term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stderr.Fd()))
	if person {
		fmt.Println("\nThe task will ask you about its POST. Take five seconds before you answer:\nmeanwhile it parks, and the demo searches the saved VM for the token.")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd := shown(s.sluice(ctx, "run", taskName))
	cmd.Stdin = os.Stdin
	// Ctrl-C has reached it already, and a second signal would make it leave early.
	interrupt := cmd.Cancel
	cmd.Cancel = func() error {
		_ = s.cancel(context.WithoutCancel(ctx)) // stop tries again, and reports
		return interrupt()
	}
	if err := cmd.Start(); err != nil {
		return false, err
	}
	var failure error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		failure = cmd.Wait()
	}()
	for {
		select {
		case <-ended:
			if failure != nil && slices.Equal(s.service.saw(), []string{sawGet}) {
				return false, errors.New("the task ended before its POST was approved, so the service never saw that, and nothing was published")
			}
			if failure != nil {
				return false, fmt.Errorf("sluice run: %w", failure)
			}
			return parked, nil
		case <-time.After(300 * time.Millisecond):
		}
		if parked {
			continue
		}
		if parked, err = s.attend(ctx, person); err != nil {
			cancel()
			<-ended
			return false, err
		}
	}
}

// attend inspects the task if it is parked. With no person to do so, it then approves.
func (s *stage) attend(ctx context.Context, person bool) (parked bool, err error) {
	t, err := s.task(ctx)
	if err != nil || !t.Parked || len(t.Approvals) == 0 {
		return false, err
	}
	saw := s.service.saw()
	// Finding the placeholder shows that the search reads what the guest had.
	snapshot := filepath.Join(s.home, "live", t.ID, "sandbox")
	token, tokenErr := holds(snapshot, s.service.token)
	placeholder, placeholderErr := holds(snapshot, "sluice-placeholder-rates")
	after, err := s.task(ctx)
	switch {
	case token:
		return false, errors.New("the token is in the VM's memory or on its disk")
	case err != nil || len(after.Approvals) == 0: // a person answered during the search
		return false, err
	case tokenErr != nil || placeholderErr != nil:
		return false, errors.Join(tokenErr, placeholderErr)
	case !placeholder:
		return false, fmt.Errorf("%s does not hold the VM's memory", snapshot)
	case !slices.Equal(saw, []string{sawGet}):
		return false, fmt.Errorf("before any approval, the service saw %q", saw)
	case person:
		return true, nil
	}
	fmt.Println("\nThe task is parked. There is no terminal to ask at, so the demo approves it itself.")
	return true, shown(s.sluice(ctx, "approve", t.Approvals[0].ID)).Run()
}

// report checks the outcome, and prints what held.
func (s *stage) report(ctx context.Context, t task, parked bool) error {
	published, unpublished := quietly(s.git(ctx, "show", t.Branch+":data/rates.json"))
	changed, undiffed := quietly(s.git(ctx, "diff", "--name-only", "main", t.Branch, "--"))
	dirty, unread := quietly(s.git(ctx, "status", "--porcelain"))
	_, unverified := quietly(s.sluice(ctx, "audit", "verify", t.ID))
	leaked, unsearched := holds(s.home, s.service.token)
	summary, unshown := quietly(s.sluice(ctx, "audit", "show", t.ID, "--json"))
	if err := errors.Join(unpublished, undiffed, unread, unverified, unsearched, unshown); err != nil {
		return err
	}
	var bundle struct{ Approvals []json.RawMessage }
	if err := json.Unmarshal(summary, &bundle); err != nil {
		return err
	}
	fmt.Println("\nWhat the demo checked:")
	var failure error
	check := func(held bool, claim string) {
		mark := "yes"
		if !held {
			mark, failure = "NO ", errors.New("a check did not hold")
		}
		fmt.Printf("  %s  %s\n", mark, claim)
	}
	check(slices.Equal(s.service.saw(), []string{sawGet, sawPost}), "The service saw one GET and one POST, both with the real token.")
	check(len(bundle.Approvals) == 1, "The task asked once.")
	if parked { // attend fails the demo if either is untrue
		fmt.Println("  yes  The task parked, and the POST was not sent before it was approved.")
		fmt.Println("  yes  The parked VM's memory and disk held the placeholder, and not the token.")
	}
	check(!leaked, "The token is not in the history, the logs or the journal, which verifies.")
	check(string(published) == newRates && string(changed) == "data/rates.json\nrates.py\n", "The branch "+t.Branch+" has the new rates, and nothing else.")
	check(len(dirty) == 0, "The repository's working tree is untouched.")
	if !parked {
		return errors.Join(failure, errors.New("the answer came before the parked VM could be searched; run it again, and wait five seconds at the question"))
	}
	return failure
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// quote makes a path safe to paste into a shell.
func quote(path string) string {
	if plainWord.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
