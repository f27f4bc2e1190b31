package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/sluice-run/sluice/internal/cli/internal/daemon"
	"github.com/sluice-run/sluice/internal/cli/internal/view"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
)

const (
	// maxRestarts is how often a follower starts a server that keeps dying within a minute.
	maxRestarts = 5
	// promptGap keeps an answer meant for a prompt that went away from reaching the next.
	promptGap = 1500 * time.Millisecond
)

// follower shows a task until it is over.
type follower struct {
	session  *session
	id       string
	watch    control.Watch
	progress *view.Progress
	// event, if set, takes the log in place of progress.
	event func(task.Event)
	// yield, if set, reports whether a shell has the screen. With leaving set, it
	// must give it back.
	yield func(leaving bool) bool
	// owner says that Ctrl-C cancels the task. Otherwise it only leaves.
	owner bool
	// prompt, if set, puts approvals to the person.
	prompt *prompter
	// interrupts may be set by a caller that already listens for Ctrl-C.
	interrupts chan os.Signal

	state      task.State
	cancelling bool
	told       map[string]bool
	talk       *talk
	nextTalk   time.Time
}

// talk is an open prompt. It has the terminal, so what else comes is held.
type talk struct {
	ask               string
	withdraw, abandon context.CancelFunc
	done              chan struct{}
	held              []func()
}

// news is one thing that a follower learns.
type news struct {
	update control.Update
	remark string
	err    error
}

// run returns the task's last state.
func (f *follower) run(ctx context.Context) (task.State, error) {
	if f.interrupts == nil {
		f.interrupts = make(chan os.Signal, 2)
		signal.Notify(f.interrupts, os.Interrupt)
		defer signal.Stop(f.interrupts)
	}
	ctx, cancel := context.WithCancel(ctx)
	f.told = map[string]bool{}
	err := f.loop(ctx)
	f.yielded(true)
	if f.talk != nil && err == nil {
		f.talk.withdraw()
		f.endTalk()
	}
	cancel()
	f.endTalk()
	f.progress.End(f.state, time.Now())
	if errors.Is(err, daemon.ErrStopped) {
		err = fmt.Errorf("%w, and task %s is on hold; `sluice logs -f %[2]s` starts the server and goes on", err, f.id)
	}
	if err != nil {
		return f.state, taskError{f.id, err}
	}
	return f.state, nil
}

func (f *follower) loop(ctx context.Context) error {
	incoming := make(chan news)
	tell := func(n news) error {
		select {
		case incoming <- n:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	go func() {
		if err := f.stream(ctx, tell); err != nil {
			_ = tell(news{err: err})
		}
	}()
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for {
		var talked chan struct{}
		if f.talk != nil {
			talked = f.talk.done
		}
		select {
		case n := <-incoming:
			if n.err != nil {
				return n.err
			}
			f.take(n)
			if err := f.progress.Output.Err(); err != nil || n.update.End {
				return err
			}
		case <-talked:
			f.endTalk()
		case <-f.interrupts:
			if err := f.interrupt(ctx, tell); err != nil {
				return err
			}
		case <-ticker.C:
		}
		if f.yielded(false) {
			continue
		}
		if f.talk == nil && !f.cancelling && !f.watch.Once {
			f.raiseAsks(ctx)
		}
		if f.talk == nil {
			if f.state.Parked && !f.cancelling {
				f.progress.Parked(f.state, time.Now())
			}
			f.progress.Tick(time.Now())
		}
	}
}

func (f *follower) yielded(leaving bool) bool { return f.yield != nil && f.yield(leaving) }

// maxReconnects is how many seconds a follower waits for a team's server.
const maxReconnects = 120

// stream passes on the task's updates, from server to server.
func (f *follower) stream(ctx context.Context, tell func(news) error) error {
	watch := f.watch
	for restarts := 0; ; restarts++ {
		began := time.Now()
		err := f.session.Follow(ctx, f.id, watch, func(update control.Update) error {
			watch.Offset = update.Offset
			return tell(news{update: update})
		})
		if !lostServer(err) {
			return err
		}
		if time.Since(began) > time.Minute {
			restarts = 0
		}
		if f.session.home == nil {
			// A team's server ends a stream after some minutes, and takes a while to restart.
			if restarts == maxReconnects || f.session.resume(ctx) != nil {
				return err
			}
			continue
		}
		if restarts == maxRestarts {
			return fmt.Errorf("the server keeps going away; %s says why", f.session.home.Path(control.ServerLog))
		}
		if err := daemon.Resume(ctx, f.session.home); err != nil {
			return err
		}
		if err := tell(news{remark: "the server went away, and another has taken over"}); err != nil {
			return err
		}
	}
}

func (f *follower) take(n news) {
	show := func() {
		if n.remark != "" {
			f.yielded(true)
			f.progress.Pause()
			f.progress.Status.Warn(n.remark)
		}
		for _, event := range n.update.Events {
			if f.event != nil {
				f.event(event)
			} else {
				f.progress.Event(event)
			}
		}
	}
	if n.update.State != nil {
		f.state = *n.update.State
	}
	if f.talk == nil {
		show()
		return
	}
	f.talk.held = append(f.talk.held, show)
	if !slices.ContainsFunc(f.state.Approvals, func(ask task.Ask) bool { return ask.ID == f.talk.ask }) {
		f.talk.withdraw()
		f.nextTalk = time.Now().Add(promptGap)
	}
}

func (f *follower) interrupt(ctx context.Context, tell func(news) error) error {
	if f.talk != nil {
		f.talk.abandon()
		f.endTalk()
	}
	f.yielded(true)
	f.progress.Pause()
	if f.progress.Status.Terminal && !f.progress.Live {
		f.progress.Status.Printf("\n")
	}
	switch {
	case f.cancelling:
		return fmt.Errorf("left while task %s was being cancelled; `sluice cancel %[1]s` sees that through", f.id)
	case !f.owner:
		return fmt.Errorf("stopped following, and task %s goes on; `sluice cancel %[1]s` cancels it", f.id)
	}
	f.cancelling = true
	f.progress.Status.Say(view.Yellow, "Cancelling.", "Press Ctrl-C again to leave without waiting for the teardown.")
	go func() {
		// A conflict means that the task has ended by itself.
		if err := f.session.cancel(ctx, f.id); err != nil && control.KindOf(err) != control.Conflict {
			_ = tell(news{err: fmt.Errorf("the task was not cancelled: %w", err)})
		}
	}()
	return nil
}

// raiseAsks brings each approval to the person's notice once.
func (f *follower) raiseAsks(ctx context.Context) {
	for _, ask := range f.state.Approvals {
		if f.told[ask.ID] {
			continue
		}
		prompting := f.prompt != nil && f.prompt.keyboard.available()
		if prompting && time.Now().Before(f.nextTalk) {
			return
		}
		f.told[ask.ID] = true
		f.progress.Pause()
		if !prompting {
			f.progress.Status.Waiting(ask)
			continue
		}
		whole, abandon := context.WithCancel(ctx)
		open, withdraw := context.WithCancel(whole)
		t := &talk{ask: ask.ID, withdraw: withdraw, abandon: abandon, done: make(chan struct{})}
		f.talk = t
		go func() {
			defer close(t.done)
			f.prompt.converse(whole, open, ask)
		}()
		return
	}
}

// endTalk waits for the prompt, if there is one, to give the terminal back.
func (f *follower) endTalk() {
	if f.talk == nil {
		return
	}
	<-f.talk.done
	f.talk.abandon()
	for _, show := range f.talk.held {
		show()
	}
	f.talk = nil
}
