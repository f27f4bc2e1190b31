package cluster

import (
	"context"
	"errors"
	"path"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
)

// forgetAfter is how long a machine that no longer lives is listed.
const forgetAfter = 7 * 24 * time.Hour

// sighting is a version of a machine's object, and since when this one has seen it.
type sighting struct {
	version bucket.Version
	since   time.Time
	// over is when the machine was last heard, if this version says that it no longer lives.
	over time.Time
}

// Look declares gone the machines that have been silent for too long, and returns
// them. Only one goroutine may call it.
func (m *Member) Look(ctx context.Context) (gone []Machine, err error) {
	entries, err := m.objects.List(ctx, machinesDir, "")
	_, lapsed := m.Self()
	m.mu.Lock()
	before := m.seen
	m.mu.Unlock()
	seen, losses := map[string]sighting{}, 0
	// While this one cannot reach the bucket, the others' silence proves nothing.
	if err == nil && lapsed == nil {
		for _, entry := range entries {
			host := path.Base(entry.Key)
			s := before[host]
			if s.version != entry.Version {
				s = sighting{version: entry.Version, since: m.now()}
			}
			switch {
			case host == m.Host():
			case !s.over.IsZero() && m.now().Sub(s.over) > forgetAfter:
				err = errors.Join(err, m.objects.Delete(ctx, entry.Key))
			case s.over.IsZero() && m.suspect(s):
				machine, declared, failed := m.judge(ctx, host, &s)
				if err = errors.Join(err, failed); declared {
					gone = append(gone, machine)
				}
				if !s.over.IsZero() {
					losses++
				}
			}
			seen[host] = s
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seen, m.losses = seen, m.losses+losses
	return gone, err
}

func (m *Member) suspect(s sighting) bool { return m.now().Sub(s.since) > 2*m.Interval() }

func (m *Member) judge(ctx context.Context, host string, s *sighting) (machine Machine, declared bool, err error) {
	machine, version, err := readMachine(ctx, m.objects, host)
	if err != nil || version != s.version {
		return machine, false, err
	}
	if declared = machine.State.Lives(); declared {
		if m.now().Sub(s.since) < machine.Timeout {
			return machine, false, nil
		}
		machine.State = Gone
		if version, err = bucket.SwapJSON(ctx, m.objects, machineKey(host), version, machine); errors.Is(err, bucket.ErrConflict) {
			return machine, false, nil
		} else if err != nil {
			return machine, false, err
		}
	}
	s.version, s.over = version, machine.Heard
	return machine, declared, nil
}

// Losses grows whenever Look finds that a machine has gone or left.
func (m *Member) Losses() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.losses
}

// Lives reports whether a holder may still act. Once it is false, it stays so.
func (m *Member) Lives(ctx context.Context, holder Holder) (bool, error) {
	if holder.Host == "" {
		return false, nil
	}
	machine, _, err := readMachine(ctx, m.objects, holder.Host)
	return machine.Holder == holder && machine.State.Lives(), err
}

// Settled returns a machine once it has been heard from lately, or no longer lives.
func (m *Member) Settled(ctx context.Context, host string) (Machine, error) {
	for {
		machine, _, err := readMachine(ctx, m.objects, host)
		if err != nil || !machine.State.Lives() || !m.Quiet(host) {
			return machine, err
		}
		if _, err := m.Self(); err != nil {
			return machine, err
		}
		if err := sleep(ctx, m.Interval()/2); err != nil {
			return machine, err
		}
	}
}

// Quiet reports whether a machine has missed its last beats.
func (m *Member) Quiet(host string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, known := m.seen[host]
	return known && m.suspect(s)
}

// Machines lists every machine that has been heard from in the last week.
func (m *Member) Machines(ctx context.Context) ([]Machine, error) {
	entries, err := m.objects.List(ctx, machinesDir, "")
	if err != nil {
		return nil, err
	}
	machines := make([]Machine, len(entries))
	for i, entry := range entries {
		if machines[i], _, err = readMachine(ctx, m.objects, path.Base(entry.Key)); err != nil {
			return nil, err
		}
	}
	return machines, nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
