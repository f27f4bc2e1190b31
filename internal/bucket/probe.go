package bucket

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// Probe returns an error unless b keeps the promises of a Bucket. Some services take
// the conditions of a write and ignore them, and then nothing would fence a machine.
func Probe(ctx context.Context, b Bucket) (err error) {
	const dir = "probes"
	key := dir + "/" + rand.Text()
	first, err := b.Swap(ctx, key, "", []byte("first"))
	if err != nil {
		return fmt.Errorf("write an object: %w", err)
	}
	defer func() { err = errors.Join(err, b.Delete(ctx, key)) }()
	refuses := func(old Version, header string) error {
		switch _, err := b.Swap(ctx, key, old, []byte("out of turn")); {
		case err == nil:
			return fmt.Errorf("it ignores %s on a write, so it cannot fence a machine; use S3, or another service that honours conditional writes", header)
		case !errors.Is(err, ErrConflict):
			return fmt.Errorf("write with %s: %w", header, err)
		}
		return nil
	}
	if err := refuses("", "If-None-Match"); err != nil {
		return err
	}
	second, err := b.Swap(ctx, key, first, []byte("second"))
	if err != nil {
		return fmt.Errorf("replace an object: %w", err)
	}
	if err := refuses(first, "If-Match"); err != nil {
		return err
	}
	data, version, unread := Read(ctx, b, key)
	entries, unlisted := b.List(ctx, dir, "")
	if err := errors.Join(unread, unlisted); err != nil {
		return fmt.Errorf("read an object back: %w", err)
	}
	if string(data) != "second" || version != second || !slices.Contains(entries, Entry{key, second}) {
		return errors.New("it does not show a write at once; use a service that is strongly consistent")
	}
	if _, _, err := Read(ctx, b, key+"-absent"); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(errors.New("it does not say when an object is absent; allow s3:ListBucket"), err)
	}
	return nil
}
