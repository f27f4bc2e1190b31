package store

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"os"
	"slices"
	"time"

	"filippo.io/age"

	"github.com/sluice-run/sluice/internal/flock"
	"github.com/sluice-run/sluice/internal/task"
)

// handover is how long a former signing key's decisions are still taken up, for
// those that were on their way.
const handover = 5 * time.Minute

// keys returns the identity as it is now, so that a running process follows a
// rotation. While the file cannot be read, the last good one stands.
func (h *Home) keys() *keyring {
	known, path := h.keyring.Load(), h.Path(identityFile)
	file, err := os.Stat(path)
	if err != nil || os.SameFile(file, known.file) && file.ModTime().Equal(known.file.ModTime()) && file.Size() == known.file.Size() {
		return known
	}
	fresh, err := readKeyring(path)
	if err != nil {
		return known
	}
	h.keyring.Store(fresh)
	return fresh
}

// Token is the secret that the control API wants.
func (h *Home) Token() string { return h.keys().Token }

// SigningKey signs starts, decisions and evidence.
func (h *Home) SigningKey() ed25519.PrivateKey { return h.keys().signing }

// Signer returns SigningKey with the successions that lead to it, oldest first.
func (h *Home) Signer() (ed25519.PrivateKey, []task.Succession) {
	k := h.keys()
	return k.signing, slices.Clone(k.Successions)
}

// PublicKey is that of SigningKey.
func (h *Home) PublicKey() ed25519.PublicKey { return h.keys().public() }

// PublicKeys check whatever this installation has ever signed. The oldest is first.
func (h *Home) PublicKeys() []ed25519.PublicKey { return h.keys().inUseAfter(time.Time{}) }

// DecidingKeys check a decision that is not yet on record. A key that has been
// replaced may have leaked, so it soon decides nothing.
func (h *Home) DecidingKeys(now time.Time) []ed25519.PublicKey {
	return h.keys().inUseAfter(now.Add(-handover))
}

func (k *keyring) inUseAfter(when time.Time) (keys []ed25519.PublicKey) {
	for _, s := range k.Successions {
		if s.At.After(when) {
			keys = append(keys, s.Key)
		}
	}
	return append(keys, k.public())
}

// KeyedHash returns a hash of text that nobody can tell without the state folder.
// No rotation changes it.
func (h *Home) KeyedHash(text string) []byte { return h.keys().Hashing.sum(text) }

// Recipient is what secrets are sealed to.
func (h *Home) Recipient() *age.X25519Recipient { return h.keys().sealing[0].Recipient() }

// Identities open whatever was ever sealed to Recipient.
func (h *Home) Identities() (all []age.Identity) {
	for _, key := range h.keys().sealing {
		all = append(all, key)
	}
	return all
}

// Rotation says what to replace.
type Rotation struct{ Signing, Sealing, Token bool }

// Rotate replaces keys, all or none. The former signing key vouches for the new
// one, and is erased. The former sealing key is kept, and only opens.
func (h *Home) Rotate(what Rotation) error {
	return h.changeIdentity(func(k *keyring, id *identity) error {
		if what.Signing {
			public, private, err := ed25519.GenerateKey(nil)
			if err != nil {
				return err
			}
			id.Signing, id.Successions = private.Seed(), append(id.Successions, task.Succeed(k.signing, public, time.Now()))
		}
		if what.Sealing {
			key, err := age.GenerateX25519Identity()
			if err != nil {
				return err
			}
			id.Sealing, id.FormerSealing = key.String(), append([]string{id.Sealing}, id.FormerSealing...)
		}
		if what.Token {
			id.Token = rand.Text()
		}
		return nil
	})
}

// changeIdentity stores what change makes of the identity, one process at a time.
func (h *Home) changeIdentity(change func(now *keyring, next *identity) error) error {
	lock, err := flock.File(context.Background(), h.Path("identity.lock"), flock.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Close()
	k, err := readKeyring(h.Path(identityFile))
	if err != nil {
		return err
	}
	id := k.identity
	id.Format = Format
	if err := change(k, &id); err != nil {
		return err
	}
	return WriteJSON(h.Path(identityFile), id)
}
