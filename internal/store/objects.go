package store

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/sluice-run/sluice/internal/bucket"
)

// Objects holds what all machines of an installation share. For one machine, a key
// is a path in the state folder.
func (h *Home) Objects() bucket.Bucket {
	if s := h.shared; s != nil {
		return s.objects
	}
	return bucket.Folder(h.dir)
}

// Load reads what Save wrote. The error is fs.ErrNotExist if there is nothing.
func Load[T any](ctx context.Context, h *Home, key string) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, objectTime)
	defer cancel()
	value, _, err := bucket.ReadJSON[T](ctx, h.Objects(), key)
	return value, err
}

// Save keeps a value among the Objects. The caller holds the Lock that covers it. What
// has happened must be written down, so it goes on when ctx is cancelled, unless the
// lock is lost.
func Save[T any](ctx context.Context, h *Home, key string, value T) error {
	data, err := json.Marshal(value)
	if err == nil {
		err = h.locked(ctx)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), objectTime)
	defer cancel()
	return h.Objects().Put(ctx, key, bytes.NewReader(append(data, '\n')))
}

// Lock keeps other machines from whatever key stands for, until unlock. The context
// that it returns ends if the lock is lost. For one machine, it does nothing.
func (h *Home) Lock(ctx context.Context, key string) (held context.Context, unlock func(), err error) {
	if h.shared == nil {
		return ctx, func() {}, nil
	}
	return h.shared.member.Lock(ctx, key+".lock")
}

func (h *Home) locked(ctx context.Context) error {
	if h.shared == nil {
		return nil
	}
	return h.shared.member.Holds(ctx)
}
