// Package bucket keeps objects by key: in a folder on one machine, or in storage
// that many share.
package bucket

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// Version changes whenever an object's content does. The empty one stands for no object.
type Version string

// Entry is an object in a listing.
type Entry struct {
	Key     string
	Version Version
}

// ErrConflict means that an object was not at the version that Swap was given.
var ErrConflict = errors.New("the object was changed by someone else")

// ErrUnavailable marks a failure that is likely to pass by itself.
var ErrUnavailable = errors.New("the bucket is not available")

// Bucket holds objects, whose keys are relative paths. A write appears whole or not
// at all, and is durable and seen by every reader once it returns. A Bucket is safe
// for concurrent use.
type Bucket interface {
	// Get opens an object. The error is fs.ErrNotExist if there is none.
	Get(ctx context.Context, key string) (io.ReadCloser, Version, error)
	// Put stores what r holds, in place of any object.
	Put(ctx context.Context, key string, r io.Reader) error
	// Swap stores data only if the object is at version old, and otherwise returns
	// ErrConflict. After any other error, it may or may not have.
	Swap(ctx context.Context, key string, old Version, data []byte) (Version, error)
	// List returns, in order, the objects under the folder dir whose keys sort after after.
	List(ctx context.Context, dir, after string) ([]Entry, error)
	// Delete removes an object, if it is there.
	Delete(ctx context.Context, key string) error
}

// Read returns an object that is small enough to hold in memory.
func Read(ctx context.Context, b Bucket, key string) ([]byte, Version, error) {
	r, version, err := b.Get(ctx, key)
	if err != nil {
		return nil, "", err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	return data, version, err
}

// ReadJSON is Read for a value.
func ReadJSON[T any](ctx context.Context, b Bucket, key string) (value T, version Version, err error) {
	data, version, err := Read(ctx, b, key)
	if err != nil {
		return value, "", err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, version, fmt.Errorf("%s is damaged: %w", key, err)
	}
	return value, version, nil
}

// SwapJSON is Swap for a value.
func SwapJSON[T any](ctx context.Context, b Bucket, key string, old Version, value T) (Version, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	return b.Swap(ctx, key, old, append(data, '\n'))
}

// Clear removes every object under the folder dir.
func Clear(ctx context.Context, b Bucket, dir string) error {
	entries, err := b.List(ctx, dir, "")
	for _, entry := range entries {
		if err == nil {
			err = b.Delete(ctx, entry.Key)
		}
	}
	return err
}
