// Package cluster knows which machines of an installation live, by way of a bucket
// that they share. It compares no clocks.
//
// Each machine rewrites its own object every few seconds, and trusts what it holds
// only for a while after it last began to. Another that sees the object unchanged for
// longer than that writes there that the machine is gone. Both writes are conditional,
// so only one succeeds. A machine that comes back begins a new term, and holds nothing
// of its earlier ones.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/task"
)

// Format is the version of a machine's object.
const Format = 1

const machinesDir = "machines"

// Holder is a machine in one of its terms. The zero Holder is nobody.
type Holder struct {
	Host string `json:"host,omitempty"`
	Term string `json:"term,omitempty"`
}

// State is where a machine stands.
type State string

// The states. A machine says all of them itself, but Gone.
const (
	Up       State = "up"
	Draining State = "draining"
	Left     State = "left"
	Gone     State = "gone"
)

// Lives reports whether a machine in this state may hold anything.
func (s State) Lives() bool { return s == Up || s == Draining }

// Machine is what a machine says of itself.
type Machine struct {
	Format int `json:"format"`
	Holder
	Name string `json:"name"`
	// Timeout is how long it may be silent before it is gone.
	Timeout time.Duration `json:"timeout"`
	// Server says that it takes triggers and decisions, and Worker that it runs tasks.
	Server bool `json:"server"`
	Worker bool `json:"worker"`
	CPUs   int  `json:"cpus"`
	Status
	// Heard is when it wrote this, by its own clock. It decides nothing but pruning.
	Heard time.Time `json:"heard"`
}

// Status is the part of a Machine that changes.
type Status struct {
	State State `json:"state"`
	// Tasks counts those that have room on it, or wait for some.
	Tasks  int  `json:"tasks"`
	Halted bool `json:"halted,omitempty"`
}

var (
	// ErrLapsed means that this machine cannot tell whether another has taken its place.
	ErrLapsed = errors.New("this machine has lost touch with the cluster")
	errTwin   = errors.New("another machine runs on a copy of this state folder; give each an empty SLUICE_HOME of its own")
)

// Member is this machine's part in a cluster. It is safe for concurrent use.
type Member struct {
	objects bucket.Bucket
	now     func() time.Time
	turns   Turns

	// beating is held by Beat, and guards the next two.
	beating sync.Mutex
	version bucket.Version
	written bool

	mu   sync.Mutex
	self Machine
	// renewed is when the last Beat that succeeded began.
	renewed time.Time
	seen    map[string]sighting
	losses  int
}

// New returns a member that holds nothing before its first Beat.
func New(objects bucket.Bucket, self Machine) *Member {
	self.Format, self.Term = Format, task.NewID()
	return &Member{objects: objects, now: time.Now, self: self, seen: map[string]sighting{}}
}

// Host returns this machine's ID.
func (m *Member) Host() string { return m.self.Host }

// Name returns this machine's name, for people.
func (m *Member) Name() string { return m.self.Name }

// Interval is how often Beat and Look are to be called.
func (m *Member) Interval() time.Duration { return min(m.self.Timeout/6, 2*time.Second) }

// Self returns this machine's term, or ErrLapsed. It does no I/O.
func (m *Member) Self() (Holder, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// The monotonic clock stops while a machine is suspended, and the wall clock can be set back.
	now := m.now()
	if max(now.Sub(m.renewed), now.Round(0).Sub(m.renewed)) > m.self.Timeout*4/5 {
		return Holder{}, ErrLapsed
	}
	return m.self.Holder, nil
}

// Beat tells the others that this machine lives, or with the state Left, that it has
// let go of everything.
func (m *Member) Beat(ctx context.Context, status Status) error {
	m.beating.Lock()
	defer m.beating.Unlock()
	for {
		m.mu.Lock()
		began := m.now()
		if m.self.Status, m.self.Heard = status, began.UTC(); !status.State.Lives() {
			m.renewed = time.Time{}
		}
		self := m.self
		m.mu.Unlock()
		version, err := bucket.SwapJSON(ctx, m.objects, machineKey(self.Host), m.version, self)
		if errors.Is(err, bucket.ErrConflict) {
			if err = m.catchUp(ctx, self); err == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
		m.mu.Lock()
		if m.version, m.written = version, true; status.State.Lives() {
			m.renewed = began
		}
		m.mu.Unlock()
		return nil
	}
}

// catchUp reads what was written in this machine's place.
func (m *Member) catchUp(ctx context.Context, self Machine) error {
	found, version, err := readMachine(ctx, m.objects, self.Host)
	if err != nil {
		return err
	}
	if !m.written || found.Holder == self.Holder && found.State.Lives() {
		m.version = version
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.renewed = (time.Time{}); found.State.Lives() {
		return errTwin
	}
	m.self.Term, m.version = task.NewID(), version
	return nil
}

func machineKey(host string) string { return machinesDir + "/" + host }

// readMachine takes a machine with no object for one that is gone.
func readMachine(ctx context.Context, objects bucket.Bucket, host string) (Machine, bucket.Version, error) {
	machine, version, err := bucket.ReadJSON[Machine](ctx, objects, machineKey(host))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Machine{Holder: Holder{Host: host}, Name: host, Status: Status{State: Gone}}, "", nil
	case machine.Format > Format:
		err = fmt.Errorf("machine %s writes format %d and this Sluice reads %d; upgrade Sluice", host, machine.Format, Format)
	}
	return machine, version, err
}
