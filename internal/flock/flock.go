// Package flock takes the locks that processes share on a file or a folder. The kernel
// takes one back from a process that dies.
package flock

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"
)

// Mode says who else may hold a lock.
type Mode int

// The modes.
const (
	Shared    Mode = syscall.LOCK_SH
	Exclusive Mode = syscall.LOCK_EX
)

// pause is the time between two tries of a wait that can be given up.
const pause = 10 * time.Millisecond

// Lock is held until it is closed.
type Lock struct{ f *os.File }

// File waits for the lock on a file, which it makes if need be. It tries once even if ctx has ended.
func File(ctx context.Context, path string, mode Mode) (*Lock, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return take(ctx, f, mode)
}

// Folder is File for a folder that exists.
func Folder(ctx context.Context, path string, mode Mode) (*Lock, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return take(ctx, f, mode)
}

func take(ctx context.Context, f *os.File, mode Mode) (*Lock, error) {
	if ctx.Done() != nil {
		mode |= syscall.LOCK_NB
	}
	for {
		err := syscall.Flock(int(f.Fd()), int(mode))
		if err == nil {
			return &Lock{f}, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) || errors.Is(err, syscall.EINTR) {
			select {
			case <-time.After(pause):
				continue
			case <-ctx.Done():
				err = context.Cause(ctx)
			}
		}
		return nil, errors.Join(err, f.Close())
	}
}

// Close gives the lock up.
func (l *Lock) Close() error {
	// Closing is not enough while a child that is being started has a copy.
	return errors.Join(syscall.Flock(int(l.f.Fd()), syscall.LOCK_UN), l.f.Close())
}
