package guest

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// process is a child that is no step.
type process struct {
	pid    int
	reaped chan unix.WaitStatus
	// ended is closed once status is set and its output has been read.
	ended  chan struct{}
	status unix.WaitStatus
}

func (p *process) ending() string {
	if p.status.Signaled() {
		return "it was ended by " + unix.SignalName(p.status.Signal())
	}
	return fmt.Sprintf("it exited with status %d", p.status.ExitStatus())
}

// spawn starts a process among the steps' own, under the same limits.
func (s *steps) spawn(program string, argv []string, attributes *syscall.ProcAttr) (*process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	time.Sleep(time.Until(s.steady))
	// It must not fork before it is in a control group, so there it starts traced.
	_, attributes.Sys.Ptrace = s.pen.(groupPen)
	p := &process{reaped: make(chan unix.WaitStatus, 1), ended: make(chan struct{})}
	var err error
	s.spawner.do(func() {
		if p.pid, err = syscall.ForkExec(program, argv, attributes); err != nil {
			return
		}
		if attributes.Sys.Ptrace {
			for _, err = unix.Wait4(p.pid, nil, 0, nil); errors.Is(err, unix.EINTR); {
				_, err = unix.Wait4(p.pid, nil, 0, nil)
			}
		}
		if err = errors.Join(err, s.pen.admit(p.pid)); err == nil && attributes.Sys.Ptrace {
			err = unix.PtraceDetach(p.pid)
		}
		if err != nil {
			_ = unix.Kill(p.pid, unix.SIGKILL)
		}
	})
	if err != nil {
		return nil, err
	}
	s.others[p.pid] = p
	return p, nil
}

// end kills a process, if it still runs, and what it started.
func (s *steps) end(p *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.others[p.pid] == p {
		killFamily(p.pid)
	}
}

func (s *steps) isHeld() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held
}
