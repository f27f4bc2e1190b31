package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/wire"
)

// checkInterval is the pause between two looks at a service that is starting.
const checkInterval = 200 * time.Millisecond

// services are programs of other images, which share the steps' network and limits.
type services struct {
	mu  sync.Mutex
	all []*service
}

type service struct {
	wire.Service
	steps  *steps
	output tail
	// settled is closed once it is ready or has failed.
	settled chan struct{}

	mu    sync.Mutex
	fault string
	ready bool
	told  bool
}

func (g *guest) runServices(ctx context.Context, call wire.Services, stream *wire.Stream) error {
	all, err := g.startServices(call.All)
	if err != nil {
		return err
	}
	var report wire.ServiceReport
	for _, s := range all {
		if call.Wait {
			select {
			case <-s.settled:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		s.report(&report)
	}
	return wire.Send(stream, report)
}

// startServices does so once in a sandbox's life.
func (g *guest) startServices(wanted []wire.Service) ([]*service, error) {
	g.services.mu.Lock()
	defer g.services.mu.Unlock()
	if g.services.all != nil {
		return g.services.all, nil
	}
	for _, w := range wanted {
		g.proxy.names.keepInside(w.Name)
		if err := addHost("127.0.0.1", w.Name); err != nil {
			return nil, err
		}
	}
	for _, w := range wanted {
		s := &service{Service: w, steps: g.steps, settled: make(chan struct{})}
		g.services.all = append(g.services.all, s)
		go s.run()
	}
	return g.services.all, nil
}

func (s *service) report(to *wire.ServiceReport) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fault == "" {
		to.Starting = to.Starting || !s.ready
	} else if !s.told {
		to.Faults = append(to.Faults, wire.ServiceFault{Name: s.Name, Reason: fmt.Sprintf("%.1000s", s.fault), WasReady: s.ready, Output: s.output.bytes()})
		s.told = s.ready
	}
}

func (s *service) run() {
	p, err := s.start()
	s.mu.Lock()
	if s.ready = err == nil; !s.ready {
		s.fault = err.Error()
	}
	s.mu.Unlock()
	close(s.settled)
	if err == nil {
		<-p.ended
		s.mu.Lock()
		defer s.mu.Unlock()
		s.fault = p.ending()
	}
}

// start returns once the service is ready.
func (s *service) start() (*process, error) {
	home, err := enterService(s.Service)
	if err != nil {
		return nil, err
	}
	p, err := s.launch(home, s.Argv, "output", &s.output)
	if err != nil {
		return nil, err
	}
	// A container's clock runs on while it is held, so time is counted in pauses.
	waiting := readiness{service: s, home: home}
	defer waiting.end()
	for waited := time.Duration(0); ; {
		before := time.Now()
		select {
		case <-p.ended:
			return nil, errors.New(p.ending() + " before it was ready")
		case <-time.After(checkInterval):
		}
		if s.steps.isHeld() {
			continue
		}
		if ready, err := waiting.look(); ready {
			return p, nil
		} else if waited += min(time.Since(before), 5*checkInterval); err != nil || waited >= s.Timeout {
			s.steps.end(p)
			if err == nil {
				err = fmt.Errorf("it was not ready within its ready.timeout of %s: %s", s.Timeout, waiting.lacks)
			}
			return nil, err
		}
	}
}

// launch runs a program in the service's root, with its output going to out.
func (s *service) launch(home serviceHome, argv []string, pipeName string, out io.Writer) (*process, error) {
	path := fmt.Sprintf("%s/%s.%s", wire.PrivateDir, s.Name, pipeName)
	r, w, err := outputPipe(path)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	var p *process
	// It may become any user, and then write to /dev/stderr.
	if err = os.Chmod(path, 0o666); err == nil {
		p, err = home.start(s.steps, argv, w)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	copied := make(chan struct{})
	go func() {
		defer r.Close()
		defer close(copied)
		_, _ = io.Copy(out, r) // ends with the last writer
	}()
	go func() {
		p.status = <-p.reaped
		select {
		case <-copied:
		case <-time.After(time.Second): // what it left running has the pipe
		}
		close(p.ended)
	}()
	return p, nil
}

// tail keeps the last wire.MaxServiceOutput bytes that were written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = slices.Delete(t.text, 0, max(0, len(t.text)-wire.MaxServiceOutput))
	return len(p), nil
}

func (t *tail) bytes() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.text)
}
