// Package guest is PID 1 of a sandbox. It runs steps, and it makes the absent
// network look present: it answers DNS, accepts every connection, ends TLS and
// hands each HTTP request to the gate.
//
// The host relies on it for nothing, and assumes that a task has replaced it.
package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/sluice-run/sluice/internal/wire"
)

type guest struct {
	system   system
	links    *links
	proxy    *proxy
	steps    *steps
	services services

	mu       sync.Mutex // guards tree and archives
	tree     *tree
	archives *archives
}

// Run boots the sandbox and serves the host. It returns only on failure.
func Run() error {
	channel, err := Boot()
	if err != nil {
		return err
	}
	g := &guest{system: system{container: os.Getenv(wire.ChannelVariable) == wire.ChannelPipes}, links: newLinks()}
	if err := g.system.furnish(); err != nil {
		return err
	}
	if g.steps, err = newSteps(g.system); err != nil {
		return err
	}
	if g.proxy, err = startNetwork(g.system, g.links); err != nil {
		return fmt.Errorf("start the network: %w", err)
	}
	return channel(func(port io.ReadWriter) error {
		return wire.Listen(port, func(link *wire.Link) {
			g.links.set(link)
			go g.serve(link)
		})
	})
}

func (g *guest) serve(link *wire.Link) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for {
		stream, err := link.Accept()
		if err != nil {
			return
		}
		go func() {
			defer stream.Close()
			if err := g.answer(ctx, stream); err != nil {
				_ = wire.Fail(stream, err) // if this fails too, the host is gone
			}
		}()
	}
}

func (g *guest) answer(ctx context.Context, stream *wire.Stream) error {
	call, err := wire.Receive[wire.Call](stream)
	switch {
	case err != nil:
		return err
	case call.Exec != nil:
		return g.steps.attach(ctx, *call.Exec, stream)
	case call.Services != nil:
		return g.runServices(ctx, *call.Services, stream)
	case call.Type != nil:
		return g.steps.keyboard.attach(stream)
	case call.Changes != nil:
		return g.changes(*call.Changes, call.Changes.Final, stream)
	case call.Snapshot != nil:
		return g.changes(wire.Changes{}, true, stream)
	case call.Save != nil:
		return g.save(*call.Save, stream)
	case call.Load != nil:
		err = g.load(*call.Load, stream)
	case call.Sync != nil:
		// In this order, so that no step ever sees the stale clock.
		if err = g.system.synchronise(*call.Sync); err == nil {
			err = g.steps.release(call.Sync.Time)
		}
	case call.Settle != nil:
		settle()
	case call.Hold != nil:
		err = g.steps.hold(call.Hold.Time)
	case call.Kill != nil:
		killAll()
	case call.Stop != nil:
		g.steps.stop()
	case call.Put != nil:
		err = putContext(call.Put.Name, call.Put.Data)
	case call.Prepare != nil:
		err = g.prepare(*call.Prepare, stream)
	case call.Reset != nil:
		err = g.reset()
	default:
		err = errors.New("unknown call")
	}
	if err != nil {
		return err
	}
	return wire.Send(stream, wire.Done{})
}

func (g *guest) changes(call wire.Changes, contents bool, stream *wire.Stream) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.tree == nil {
		return errUnprepared
	}
	if call.Final {
		killAll()
	}
	body := answerBody(stream)
	if err := g.tree.writeChanges(body, contents); err != nil {
		return err
	}
	return body.Close()
}

// answerBody fails its writes once the host has closed the stream. Otherwise they
// would wait for ever for a host that has had enough.
func answerBody(stream *wire.Stream) wire.BodyWriter {
	go func() {
		_, _ = stream.Read(make([]byte, 1)) // the host sends nothing more
		stream.Close()
	}()
	return wire.BodyWriter{W: stream}
}

// links hands out the current link to the host.
type links struct {
	mu       sync.Mutex
	current  *wire.Link
	replaced chan struct{}
}

func newLinks() *links { return &links{replaced: make(chan struct{})} }

func (l *links) set(link *wire.Link) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.replaced)
	l.current, l.replaced = link, make(chan struct{})
}

// after waits for a link other than old, which may be nil.
func (l *links) after(ctx context.Context, old *wire.Link) (*wire.Link, error) {
	for {
		l.mu.Lock()
		link, replaced := l.current, l.replaced
		l.mu.Unlock()
		if link != old {
			return link, nil
		}
		select {
		case <-replaced:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
