package gate

import "sync"

// crew runs work on goroutines that have done some before. Growing a new goroutine's
// stack would be a twentieth of a small request's work.
type crew struct {
	work chan func()
	// over is closed when no more work is likely.
	over <-chan struct{}
	// idle has a value for each goroutine that waits for work.
	idle chan struct{}
}

func newCrew(over <-chan struct{}) crew {
	const maxIdle = 128
	return crew{work: make(chan func()), over: over, idle: make(chan struct{}, maxIdle)}
}

// start is group.Go.
func (c crew) start(group *sync.WaitGroup, work func()) {
	group.Add(1)
	counted := func() {
		defer group.Done()
		work()
	}
	select {
	case c.work <- counted:
	default:
		go func() {
			for next := counted; next != nil; next = c.await() {
				next()
			}
		}()
	}
}

// await returns nil if the goroutine is not needed.
func (c crew) await() func() {
	select {
	case c.idle <- struct{}{}:
		defer func() { <-c.idle }()
	default:
		return nil
	}
	select {
	case work := <-c.work:
		return work
	case <-c.over:
		return nil
	}
}
