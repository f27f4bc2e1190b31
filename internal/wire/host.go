package wire

import (
	"context"
	"crypto/rand"
	"io"
	"time"
)

// call runs one conversation with the guest, which ends when ctx does.
func (l *Link) call(ctx context.Context, call Call, talk func(*Stream) error) error {
	// Only ending the link frees a write to a guest that has stopped reading.
	finished := make(chan struct{})
	defer close(finished)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-finished:
		case <-time.After(time.Second):
			_ = l.Close()
		}
	})()
	stream, err := l.Open()
	if err == nil {
		defer stream.Close()
		defer context.AfterFunc(ctx, stream.Close)()
		if err = Send(stream, call); err == nil {
			err = talk(stream)
		}
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func awaitDone(stream *Stream) error {
	_, err := Receive[Done](stream)
	return err
}

// Hold stops the steps' processes, so that none runs between a thaw and Sync.
func (l *Link) Hold(ctx context.Context) error {
	return l.call(ctx, Call{Hold: &Hold{Time: time.Now()}}, awaitDone)
}

// Kill ends the steps' processes.
func (l *Link) Kill(ctx context.Context) error { return l.call(ctx, Call{Kill: &Done{}}, awaitDone) }

// Settle waits until the steps have done what a pause left them to do at once.
func (l *Link) Settle(ctx context.Context) error {
	return l.call(ctx, Call{Settle: &Done{}}, awaitDone)
}

// Stop ends the current step's processes.
func (l *Link) Stop(ctx context.Context) error { return l.call(ctx, Call{Stop: &Done{}}, awaitDone) }

// Put writes a file for the steps to read.
func (l *Link) Put(ctx context.Context, put Put) error {
	return l.call(ctx, Call{Put: &put}, awaitDone)
}

// Sync sets the guest's wall clock, reseeds its random generator, and then lets
// its steps go on.
func (l *Link) Sync(ctx context.Context) error {
	seed := make([]byte, 32)
	_, _ = rand.Read(seed) // never fails
	return l.call(ctx, Call{Sync: &Sync{Time: time.Now(), Seed: seed}}, awaitDone)
}

// Prepare gives the guest its name, and the file stream that workspace writes.
func (l *Link) Prepare(ctx context.Context, prepare Prepare, workspace func(io.Writer) error) error {
	return l.upload(ctx, Call{Prepare: &prepare}, func(w BodyWriter) error { return workspace(w) })
}

// Reset readies a guest that has had only a rehearsal for another Prepare.
func (l *Link) Reset(ctx context.Context) error { return l.call(ctx, Call{Reset: &Done{}}, awaitDone) }

// upload makes a call that is followed by a body, and answered with Done.
func (l *Link) upload(ctx context.Context, call Call, write func(BodyWriter) error) error {
	return l.call(ctx, call, func(stream *Stream) error {
		// A guest that fails stops reading, so its answer must end the writing.
		answer := make(chan error, 1)
		go func() {
			err := awaitDone(stream)
			answer <- err
			stream.Close()
		}()
		err := write(BodyWriter{stream})
		if err == nil {
			return <-answer
		}
		select {
		case refusal := <-answer:
			if refusal != nil {
				return refusal
			}
		default:
		}
		return err
	})
}

// Exec starts a step or attaches to it, and copies its output until it ends.
// When ctx ends, the step does not.
func (l *Link) Exec(ctx context.Context, exec Exec, output io.Writer) (Exit, error) {
	var exit Exit
	err := l.call(ctx, Call{Exec: &exec}, func(stream *Stream) (err error) {
		if _, err = io.Copy(output, NewBodyReader(stream)); err == nil {
			exit, err = Receive[Exit](stream)
		}
		return err
	})
	return exit, err
}

// Changes gives read a file stream of what differs in the workspace.
func (l *Link) Changes(ctx context.Context, changes Changes, read func(io.Reader) error) error {
	return l.call(ctx, Call{Changes: &changes}, func(stream *Stream) error { return read(NewBodyReader(stream)) })
}
