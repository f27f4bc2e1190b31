package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/task"
)

const keysObject = "keys.json"

// signingKeys is the part of an identity that the machines of a cluster have in common.
type signingKeys struct {
	Format      int               `json:"format"`
	Signing     []byte            `json:"signing_seed"`
	Successions []task.Succession `json:"successions,omitempty"`
	Hashing     *keyedHash        `json:"hashing"`
}

// sameOrigin reports whether both descend from one first key.
func (k signingKeys) sameOrigin(other signingKeys) bool {
	return other.Hashing != nil && bytes.Equal(k.Hashing.Inner, other.Hashing.Inner)
}

// follows reports whether k has replaced other's key.
func (k signingKeys) follows(other signingKeys) bool {
	n := len(other.Successions)
	return k.sameOrigin(other) && len(k.Successions) > n &&
		slices.EqualFunc(k.Successions[:n], other.Successions, func(a, b task.Succession) bool { return a.Next.Equal(b.Next) })
}

// ShareKeys makes this machine sign with the cluster's key. The first machine's key
// becomes that, and so does one that any machine has rotated it to. For one machine, it
// does nothing.
func (h *Home) ShareKeys(ctx context.Context) error {
	if h.shared == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, objectTime)
	defer cancel()
	for {
		k := h.keys()
		own := signingKeys{Format, k.Signing, k.Successions, k.Hashing}
		theirs, version, err := bucket.ReadJSON[signingKeys](ctx, h.Objects(), keysObject)
		first := errors.Is(err, fs.ErrNotExist)
		switch {
		case errors.Is(err, bucket.ErrForeign):
			return errors.New("storage.key is not the key of the cluster in this bucket; give every machine the same one")
		case err != nil && !first:
			return err
		case theirs.Format > Format:
			return fmt.Errorf("the cluster has format %d and this Sluice reads %d; upgrade Sluice", theirs.Format, Format)
		case bytes.Equal(own.Signing, theirs.Signing):
			return nil
		case !own.sameOrigin(theirs) && h.hasTasks():
			return fmt.Errorf("%s has tasks that are not of the cluster in this bucket; check storage.bucket and storage.prefix, or name an empty folder in SLUICE_HOME", h.dir)
		case !first && !own.follows(theirs):
			return h.adoptKeys(k, theirs)
		}
		if _, err := bucket.SwapJSON(ctx, h.Objects(), keysObject, version, own); !errors.Is(err, bucket.ErrConflict) {
			return err
		}
	}
}

func (h *Home) hasTasks() bool {
	entries, _ := os.ReadDir(h.Path("tasks")) // there may be none
	return len(entries) > 0
}

// adoptKeys leaves alone an identity that has changed since it was as in before.
func (h *Home) adoptKeys(before *keyring, theirs signingKeys) error {
	return h.changeIdentity(func(k *keyring, id *identity) error {
		if bytes.Equal(k.Signing, before.Signing) {
			id.Signing, id.Successions, id.Hashing = theirs.Signing, theirs.Successions, theirs.Hashing
		}
		return nil
	})
}
