package bucket

import (
	"bytes"
	"context"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"filippo.io/age"
	"golang.org/x/crypto/chacha20poly1305"
)

// MinSecret is the least length of a secret that objects are encrypted with.
const MinSecret = 32

// stanza names, in an age file's header, this way to wrap the file's key, and its version.
const stanza = "sluice-object-1"

// ErrForeign means that an object was not written under its key by a holder of a secret.
var ErrForeign = errors.New("it was encrypted with another key, or has been changed or moved")

// Encrypted returns a view of b whose objects are age files. Whoever has only b can
// neither read one, nor make one, nor pass one off under another key. It writes with
// the first secret, and reads with any. The secrets must be random.
func Encrypted(b Bucket, secrets ...string) (Bucket, error) {
	e := encrypted{Bucket: b}
	for _, secret := range secrets {
		if len(secret) < MinSecret {
			return nil, fmt.Errorf("a key has %d characters and needs %d; make one with `openssl rand -hex 32`", len(secret), MinSecret)
		}
		key, err := hkdf.Key(sha256.New, []byte(secret), nil, stanza, chacha20poly1305.KeySize)
		if err != nil {
			return nil, err
		}
		aead, err := chacha20poly1305.NewX(key)
		if err != nil {
			return nil, err
		}
		e.ciphers = append(e.ciphers, aead)
	}
	if len(e.ciphers) == 0 {
		return nil, errors.New("there is no key to encrypt with")
	}
	return e, nil
}

type encrypted struct {
	Bucket
	ciphers []cipher.AEAD
}

// wrapper is the age recipient and identity of one object.
type wrapper struct {
	ciphers []cipher.AEAD
	key     string
}

func (w wrapper) Wrap(fileKey []byte) ([]*age.Stanza, error) {
	nonce := make([]byte, chacha20poly1305.NonceSizeX)
	_, _ = rand.Read(nonce) // never fails
	return []*age.Stanza{{Type: stanza, Body: w.ciphers[0].Seal(nonce, nonce, fileKey, []byte(w.key))}}, nil
}

func (w wrapper) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	const n = chacha20poly1305.NonceSizeX
	if len(stanzas) == 1 && stanzas[0].Type == stanza && len(stanzas[0].Body) > n {
		for _, aead := range w.ciphers {
			if fileKey, err := aead.Open(nil, stanzas[0].Body[:n], stanzas[0].Body[n:], []byte(w.key)); err == nil {
				return fileKey, nil
			}
		}
	}
	return nil, ErrForeign
}

func (e encrypted) Get(ctx context.Context, key string) (io.ReadCloser, Version, error) {
	sealed, version, err := e.Bucket.Get(ctx, key)
	if err != nil {
		return nil, "", err
	}
	plain, err := age.Decrypt(sealed, wrapper{e.ciphers, key})
	if err != nil {
		return nil, "", errors.Join(fmt.Errorf("decrypt %s: %w", key, err), sealed.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{plain, sealed}, version, nil
}

func (e encrypted) Put(ctx context.Context, key string, r io.Reader) error {
	sealed, err := age.EncryptReader(r, wrapper{e.ciphers, key})
	if err != nil {
		return err
	}
	return e.Bucket.Put(ctx, key, sealed)
}

func (e encrypted) Swap(ctx context.Context, key string, old Version, data []byte) (Version, error) {
	r, err := age.EncryptReader(bytes.NewReader(data), wrapper{e.ciphers, key})
	if err != nil {
		return "", err
	}
	sealed, err := io.ReadAll(r)
	if err != nil {
		return "", err
	}
	version, err := e.Bucket.Swap(ctx, key, old, sealed)
	if errors.Is(err, ErrConflict) {
		// A write that is sent again, after its reply was lost, conflicts with itself.
		if found, version, unread := Read(ctx, e.Bucket, key); unread == nil && bytes.Equal(found, sealed) {
			return version, nil
		}
	}
	return version, err
}
