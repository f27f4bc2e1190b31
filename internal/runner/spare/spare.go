// Package spare starts sandboxes ahead of their tasks.
//
// A spare is a sandbox like the one that a task has just had. It has seen no task, has
// no gate, and is frozen until one task takes it for good (P1).
package spare

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/sandbox"
)

const (
	// headStart leaves the processors to the task that has just got its sandbox.
	headStart = time.Second
	// shelfLife is how long a spare waits for a task.
	shelfLife = time.Hour
	// patience bounds the making of one.
	patience = 5 * time.Minute
	// draft begins the name of the one that is being made.
	draft = "."
)

// kind is all that a sandbox is made from. A driver stands for its programs and images.
type kind struct {
	driver sandbox.Mover
	spec   sandbox.Spec
}

func kindOf(driver sandbox.Driver, spec sandbox.Spec) (kind, bool) {
	mover, ok := driver.(sandbox.Mover)
	spec.Hostname = ""
	return kind{mover, spec}, ok
}

func (k kind) is(other kind) bool {
	return k.driver == other.driver && reflect.DeepEqual(k.spec, other.spec)
}

type spare struct {
	kind
	dir    string
	made   time.Time
	images images
	kill   func() error
}

// destroy works even if the state folder has been removed.
func (p *Pool) destroy(s spare) error {
	s.images.close()
	return errors.Join(p.host.At(s.dir).Destroy(), s.kill())
}

// Host finds the sandbox in a folder, whichever driver made it.
type Host interface {
	At(dir string) sandbox.Sandbox
}

// Pool holds the spares of one host. It is safe for concurrent use, and empty outside Run.
type Pool struct {
	dir    string
	host   Host
	orders chan kind
	swept  sync.Once

	mu sync.Mutex
	// ready has the oldest first.
	ready []spare
}

// New returns a pool in a folder, which must be on the filesystem of the tasks' own.
func New(dir string, host Host) *Pool {
	const backlog = 16
	return &Pool{dir: dir, host: host, orders: make(chan kind, backlog)}
}

// Start is the driver's Start, but takes a spare if there is one of that kind.
func (p *Pool) Start(ctx context.Context, driver sandbox.Driver, dir string, spec sandbox.Spec) error {
	if k, ok := kindOf(driver, spec); ok {
		if s, found := p.take(func(s spare) bool { return s.is(k) }); found {
			if !s.images.gone() && p.host.At(s.dir).Phase() == sandbox.Live && k.driver.Move(ctx, s.dir, dir, spec) == nil {
				s.images.close()
				return nil
			}
			_ = p.destroy(s) // the next server tries again, and says why it cannot
		}
	}
	return driver.Start(ctx, dir, spec)
}

// Order asks for a spare like a sandbox that has started well. It does not wait.
func (p *Pool) Order(driver sandbox.Driver, spec sandbox.Spec) {
	if k, ok := kindOf(driver, spec); ok {
		select {
		case p.orders <- k:
		default:
		}
	}
}

// take removes the oldest spare that is chosen.
func (p *Pool) take(chosen func(spare) bool) (s spare, found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.ready, chosen)
	if i < 0 {
		return s, false
	}
	s, p.ready = p.ready[i], slices.Delete(slices.Clone(p.ready), i, i+1)
	return s, true
}

// Run keeps up to most spares, of the kinds that were ordered last, until ctx ends. It then
// destroys them. The first Run begins with any that a crash left.
func (p *Pool) Run(ctx context.Context, most int, logger *slog.Logger) {
	report := func(err error) {
		if err != nil {
			logger.Warn("a spare sandbox could not be destroyed", "error", err)
		}
	}
	p.swept.Do(func() { report(p.sweep()) })
	for len(p.orders) > 0 { // these are from under other settings
		<-p.orders
	}
	defer func() { report(p.discard(func(spare) bool { return true })) }()
	ticks := time.NewTicker(time.Minute)
	defer ticks.Stop()
	for most > 0 {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
			report(p.discard(func(s spare) bool { return time.Since(s.made) > shelfLife || s.images.gone() }))
		case k := <-p.orders:
			if err := p.fill(ctx, k, most); err != nil && ctx.Err() == nil {
				logger.Warn("a spare sandbox could not be made, so the next task starts its own", "error", err)
			}
		}
	}
}

func (p *Pool) sweep() error {
	entries, err := os.ReadDir(p.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		err = errors.Join(err, p.host.At(filepath.Join(p.dir, entry.Name())).Destroy())
	}
	return err
}

func (p *Pool) discard(chosen func(spare) bool) (err error) {
	for s, found := p.take(chosen); found; s, found = p.take(chosen) {
		err = errors.Join(err, p.destroy(s))
	}
	return err
}

// fill makes a spare. In a full pool, it takes the place of the oldest of another kind.
func (p *Pool) fill(ctx context.Context, k kind, most int) error {
	p.mu.Lock()
	full := len(p.ready) >= most
	p.mu.Unlock()
	if full {
		other, found := p.take(func(s spare) bool { return !s.is(k) })
		if !found {
			return nil
		}
		if err := p.destroy(other); err != nil {
			return err
		}
	}
	select {
	case <-time.After(headStart):
	case <-ctx.Done():
		return ctx.Err()
	}
	opened, ok := openImages(k.spec)
	if !ok {
		return nil
	}
	id := task.NewID()
	s := spare{kind: k, dir: filepath.Join(p.dir, draft+id), made: time.Now(), images: opened, kill: func() error { return nil }}
	if err := p.make(ctx, &s, id); err != nil {
		return errors.Join(err, p.destroy(s))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ready = append(p.ready, s)
	return nil
}

// make keeps s fit to be destroyed, however far it gets.
func (p *Pool) make(ctx context.Context, s *spare, id string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	spec := s.spec
	spec.Hostname, spec.Unpinned = "sluice-"+id, true
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return err
	}
	if err := s.driver.Start(ctx, s.dir, spec); err != nil {
		return err
	}
	kill, err := s.driver.Killer(s.dir)
	if err != nil {
		return err
	}
	s.kill = kill
	ready := filepath.Join(p.dir, id)
	if err = rehearse(ctx, p.host.At(s.dir), spec); err == nil {
		err = os.Rename(s.dir, ready)
	}
	if err == nil {
		s.dir = ready
	}
	return err
}
