package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/cli/internal/view"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
)

const (
	// promptBody is the longest body that a prompt shows whole. Of a longer one, it
	// shows bodySample bytes.
	promptBody = 16 << 10
	bodySample = 2 << 10
	// longestLine is where a typed line is cut. A terminal's own limit is 4,095 bytes.
	longestLine = 4000
)

// prompter asks the person at the terminal (P5).
type prompter struct {
	keyboard keyboard
	screen   *view.Screen
	load     func(context.Context, task.Ask) (view.Question, error)
	decide   func(context.Context, string, control.Answer) (control.Decided, error)
	// choose, if set, takes the answer in place of a plain yes or no.
	choose func(context.Context, task.Ask) (control.Answer, error)
}

func newPrompter(s *session, keys keyboard, screen *view.Screen) *prompter {
	return &prompter{keyboard: keys, screen: screen,
		load: func(ctx context.Context, ask task.Ask) (view.Question, error) {
			return again(ctx, s, func() (view.Question, error) { return s.question(ctx, ask.ID, promptBody) })
		},
		decide: func(ctx context.Context, id string, answer control.Answer) (control.Decided, error) {
			return again(ctx, s, func() (control.Decided, error) { return s.Decide(ctx, id, answer) })
		}}
}

// question fetches an ask's content: the whole body up to a limit, else a sample.
func (s *session) question(ctx context.Context, id string, limit int64) (view.Question, error) {
	card, err := s.Card(ctx, id)
	if err != nil {
		return view.Question{}, err
	}
	read := func(open func(context.Context, string) (io.ReadCloser, error), size int64) ([]byte, error) {
		if size == 0 {
			return nil, nil
		}
		r, err := open(ctx, id)
		if err != nil {
			return nil, err
		}
		defer r.Close()
		data := make([]byte, size)
		_, err = io.ReadFull(r, data)
		return data, err
	}
	headers, err := read(s.Headers, card.Headers.Size)
	if err != nil {
		return view.Question{}, err
	}
	size := card.Body.Size
	if size > limit {
		size = bodySample
	}
	body, err := read(s.Body, size)
	return view.Question{Card: card, HeaderText: string(headers), Content: body}, err
}

// converse shows an ask and sends the person's answer, if they give one. The
// question stands until open is done. An answer is seen through until ctx is.
func (p *prompter) converse(ctx, open context.Context, ask task.Ask) {
	answer, err := p.put(open, ask)
	if err == nil {
		var decided control.Decided
		if decided, err = p.decide(ctx, ask.ID, answer); err == nil {
			p.screen.Printf("%s\n\n", decisionLine(p.screen, decided))
			return
		}
	}
	switch {
	case ctx.Err() != nil:
	case errors.Is(err, context.Canceled):
		p.screen.Printf("Approval %s no longer waits for you.\n\n", p.screen.Paint(view.Bold, ask.ID))
	case control.KindOf(err) == control.Conflict:
		p.screen.Warn(err.Error())
	case errors.Is(err, io.EOF):
		p.screen.Printf("Nothing was decided.\n")
		p.screen.Waiting(ask)
	default:
		p.screen.Warn(err.Error())
		p.screen.Waiting(ask)
	}
}

// put returns an error unless the person saw the ask and then said yes or no.
func (p *prompter) put(ctx context.Context, ask task.Ask) (answer control.Answer, err error) {
	answer.Digest = ask.Digest
	question, err := p.load(ctx, ask)
	if err != nil {
		return answer, err
	}
	p.screen.Printf("\n")
	p.screen.Question(question, time.Now())
	if ask.Kind == task.AskQuestion {
		return p.hear(ctx, ask)
	}
	if p.choose != nil {
		answer, err = p.choose(ctx, ask)
		answer.Digest = ask.Digest
		return answer, err
	}
	for {
		// A long body may have pushed the action and the rule out of sight.
		prompt := fmt.Sprintf("Approve %s? [y/N] ", p.screen.Paint(view.Bold, ask.Headline()))
		if ask.Rule != "" {
			prompt = fmt.Sprintf("Type t to approve %s until the task ends.\n", p.screen.Paint(view.Bold, ask.Rule)) + prompt
		}
		line, err := p.line(ctx, prompt)
		if err != nil {
			return answer, err
		}
		switch strings.Trim(line, " \t") {
		case "y", "Y", "yes", "Yes", "YES":
			answer.Approve = true
			return answer, nil
		case "t", "T", "task":
			if ask.Rule != "" {
				answer.Approve, answer.ForTask = true, true
				return answer, nil
			}
		case "", "n", "N", "no", "No", "NO":
			return answer, nil
		}
		p.screen.Printf("Type y to approve or n to deny. Ctrl-D leaves it for later.\n")
	}
}

// line shows a prompt, and returns what is typed after it.
func (p *prompter) line(ctx context.Context, prompt string) (string, error) {
	// What was typed before the question cannot be an answer to it.
	if err := p.keyboard.discard(); err != nil {
		return "", fmt.Errorf("cannot ask at this terminal: %w", err)
	}
	p.screen.Printf("%s", prompt)
	if err := p.screen.Err(); err != nil {
		return "", err
	}
	line, err := p.keyboard.readLine(ctx)
	if err != nil {
		// Half an answer must not reach the next prompt, or the shell.
		_ = p.keyboard.discard()
		p.screen.Printf("\n")
	}
	return line, err
}

func decisionLine(screen *view.Screen, d control.Decided) string {
	if d.Answer != "" {
		return screen.Paint(view.Green, "Answered") + " " + d.ID
	}
	word := screen.Paint(view.Red, "Denied")
	if d.Approved {
		word = screen.Paint(view.Green, "Approved")
	}
	text := d.ID + ": " + d.Action
	if d.Rule != "" && !strings.Contains(d.Action, "allow "+d.Rule) {
		text += ", and until the task ends " + d.Rule
	}
	return word + " " + screen.Paint(view.Plain, text)
}

// ctrlC is read only from a terminal that has been told to send no signal for it.
const ctrlC = 0x03

var errCtrlC = errors.New("interrupted")

// keyboard is the descriptor of a terminal to read from.
type keyboard int

// available is false for a job in the background, which reading would suspend.
func (k keyboard) available() bool {
	group, err := unix.IoctlGetInt(int(k), unix.TIOCGPGRP)
	return err != nil || int32(group) == int32(unix.Getpgrp())
}

func (k keyboard) discard() error { return unix.IoctlSetInt(int(k), unix.TCFLSH, unix.TCIFLUSH) }

// readLine returns a line that was ended with Enter. It polls, so that no read is
// left behind to take what is typed after ctx is done.
func (k keyboard) readLine(ctx context.Context) (string, error) {
	var line []byte
	for ctx.Err() == nil {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(k), Events: unix.POLLIN}}, 50)
		var c [1]byte
		n := 0
		if err == nil && ready > 0 {
			n, err = unix.Read(int(k), c[:])
		}
		switch {
		case errors.Is(err, unix.EINTR), errors.Is(err, unix.EAGAIN), err == nil && ready == 0:
		case err != nil, n == 0:
			return "", io.EOF
		case c[0] == ctrlC:
			return "", errCtrlC
		case c[0] == '\n', c[0] == '\r':
			return string(line), ctx.Err()
		case len(line) < longestLine:
			line = append(line, c[0])
		default:
			// A line that is cut must not read as an answer.
			line[longestLine-1] = '?'
		}
	}
	return "", ctx.Err()
}
