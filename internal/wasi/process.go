package wasi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// process is a running engine.
type process struct {
	cmd  *exec.Cmd
	in   io.Writer
	out  *os.File
	said firstBytes
	done chan struct{}
}

// firstBytes keeps the start of what an engine says as it dies.
type firstBytes struct{ text []byte }

func (f *firstBytes) Write(p []byte) (int, error) {
	f.text = append(f.text, p[:min(len(p), MaxReason-len(f.text))]...)
	return len(p), nil
}

func start(command []string) (*process, error) {
	p := &process{cmd: exec.CommandContext(context.Background(), command[0], command[1:]...), done: make(chan struct{})}
	p.cmd.Env, p.cmd.Dir, p.cmd.Stderr = []string{"GOMAXPROCS=1", "GOTRACEBACK=none"}, "/", &p.said
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	// Wait would close a StdoutPipe, with the engine's last frame still in it.
	out, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	p.out, p.cmd.Stdout = out, theirs
	if p.in, err = p.cmd.StdinPipe(); err != nil {
		return nil, errors.Join(err, out.Close())
	}
	started := make(chan error)
	go func() {
		// The signal is sent when this thread ends, so it must last as long as the server.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		if started <- err; err == nil {
			_ = p.cmd.Wait() // the state says the same
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start the WebAssembly engine: %w", errors.Join(err, out.Close()))
	}
	return p, nil
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Signal(os.Kill) // fails if it has ended
	<-p.done
	_ = p.out.Close() // fails if it was killed before
}

// within runs an exchange with the engine. It kills the engine if that takes too
// long or goes wrong, since native code cannot be stopped any other way.
func (p *process) within(ctx context.Context, limit time.Duration, late string, exchange func() error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	stop := context.AfterFunc(ctx, p.kill)
	err := exchange()
	if !stop() {
		p.kill()
		return failure(late)
	}
	if err == nil || errors.As(err, new(failure)) {
		return err
	}
	p.kill()
	if bytes.Contains(p.said.text, []byte("out of memory")) || bytes.Contains(p.said.text, []byte("cannot allocate memory")) {
		return failure("the module took more memory than its engine may have")
	}
	first, _, _ := strings.Cut(string(p.said.text), "\n")
	return failure(strings.TrimSuffix(fmt.Sprintf("the module's engine ended (%s): %s", p.cmd.ProcessState, first), ": "))
}

// reason reads whether a stage went well.
func (p *process) reason() error {
	text, err := ReadFrame(p.out, MaxReason)
	if err == nil && len(text) > 0 {
		return failure(text)
	}
	return err
}

func (p *process) compile(ctx context.Context, limits Limits, code []byte) error {
	settings, err := json.Marshal(limits)
	if err != nil {
		return err
	}
	return p.within(ctx, compileTime, fmt.Sprintf("the module did not compile within %s", compileTime), func() error {
		if err := WriteFrames(p.in, settings, code); err != nil {
			return err
		}
		return p.reason()
	})
}

func (p *process) call(ctx context.Context, limits Limits, input []byte, result *Result) error {
	began := time.Now()
	return p.within(ctx, limits.Time, fmt.Sprintf("the module reached its time limit of %s", limits.Time), func() (err error) {
		if err = WriteFrames(p.in, input); err == nil {
			err = p.reason()
		}
		if result.Start = time.Since(began); err != nil {
			return err
		}
		if err = p.reason(); err == nil {
			result.Output, err = ReadFrame(p.out, limits.Output)
		}
		result.Run = time.Since(began) - result.Start
		return err
	})
}
