package store

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"

	"filippo.io/age"

	"github.com/sluice-run/sluice/internal/task"
)

const identityFile = "identity.json"

// identity is the file that makes a folder a state folder. Format 1 has only the
// first five fields, and is read as an identity that was never rotated.
type identity struct {
	Format  int    `json:"format"`
	Host    string `json:"host"`
	Token   string `json:"token"`
	Signing []byte `json:"signing_seed"`
	Sealing string `json:"sealing_key"`
	// Successions lead from the first signing key to the present one.
	Successions []task.Succession `json:"successions,omitempty"`
	// FormerSealing still opens what was sealed before a rotation. The newest is first.
	FormerSealing []string `json:"former_sealing_keys,omitempty"`
	// Hashing is nil for as long as Signing is the first signing key.
	Hashing *keyedHash `json:"hashing,omitempty"`
}

// keyring is an identity, ready for use. It never changes.
type keyring struct {
	identity
	// file is the one that it was read from.
	file    fs.FileInfo
	signing ed25519.PrivateKey
	sealing []*age.X25519Identity
}

func readKeyring(path string) (*keyring, error) {
	// If the file is replaced between these two, it is only read once more.
	file, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	id, err := ReadJSON[identity](path)
	if err != nil {
		return nil, err
	}
	if id.Format > Format {
		return nil, fmt.Errorf("%s has format %d and this Sluice reads %d; upgrade Sluice", filepath.Dir(path), id.Format, Format)
	}
	damaged := fmt.Errorf("%s is damaged; restore it from a backup", path)
	if len(id.Signing) != ed25519.SeedSize || id.Token == "" || len(id.Successions) > 0 && id.Hashing == nil {
		return nil, damaged
	}
	k := &keyring{identity: id, file: file, signing: ed25519.NewKeyFromSeed(id.Signing)}
	for _, text := range append([]string{id.Sealing}, id.FormerSealing...) {
		key, err := age.ParseX25519Identity(text)
		if err != nil {
			return nil, damaged
		}
		k.sealing = append(k.sealing, key)
	}
	if k.Hashing == nil {
		k.Hashing = newKeyedHash(id.Signing)
	}
	if k.Hashing.sum("") == nil {
		return nil, damaged
	}
	if n := len(id.Successions); n > 0 {
		if keys := task.Lineage(id.Successions[0].Key, id.Successions); len(keys) != n+1 || !keys[n].Equal(k.public()) {
			return nil, damaged
		}
	}
	return k, nil
}

func (k *keyring) public() ed25519.PublicKey { return ed25519.PublicKey(k.signing[ed25519.SeedSize:]) }

// createIdentity links the file into place, so that of two racing processes
// one wins and both read the same keys.
func createIdentity(path string) error {
	sealing, err := age.GenerateX25519Identity()
	if err != nil {
		return err
	}
	_, signing, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	draft := path + "." + rand.Text()
	id := identity{Format: Format, Host: task.NewID(), Token: rand.Text(), Signing: signing.Seed(), Sealing: sealing.String()}
	if err := WriteJSON(draft, id); err != nil {
		return err
	}
	if err := os.Link(draft, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return errors.Join(err, os.Remove(draft))
	}
	return errors.Join(os.Remove(draft), SyncDir(filepath.Dir(path)))
}

// keyedHash is HMAC-SHA256 under the first signing key, kept as the two states of
// the hash after their first blocks (RFC 2104, section 4). They do not give that
// key away, so a rotation can erase it and change no task's ID.
type keyedHash struct {
	Inner []byte `json:"inner"`
	Outer []byte `json:"outer"`
}

type resumableHash interface {
	hash.Hash
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

func newKeyedHash(key []byte) *keyedHash {
	after := func(pad byte) []byte {
		block := make([]byte, sha256.BlockSize)
		copy(block, key)
		for i := range block {
			block[i] ^= pad
		}
		h := sha256.New().(resumableHash)
		h.Write(block)
		state, _ := h.MarshalBinary() // it cannot fail
		return state
	}
	return &keyedHash{Inner: after(0x36), Outer: after(0x5c)}
}

// sum returns nil if a state is damaged.
func (k *keyedHash) sum(text string) []byte {
	data := []byte(text)
	for _, state := range [][]byte{k.Inner, k.Outer} {
		h := sha256.New().(resumableHash)
		if h.UnmarshalBinary(state) != nil {
			return nil
		}
		h.Write(data)
		data = h.Sum(nil)
	}
	return data
}
