// Package lease keeps a task's credentials from minting to revocation (P6).
//
// The intent to mint is recorded before the issuer is called, and the secret is
// sealed before it is used. So after any crash a secret is either in the store,
// where it can be revoked, or was never used and is reported as lost.
package lease

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// renewal is how long before its expiry a lease is replaced. One that is too
// short for that is replaced halfway, or every request would mint.
const renewal = 5 * time.Minute

// Source is where a credential comes from.
type Source struct {
	Name  string
	Scope string
	// Issue makes a secret. An error marked task.Permanent means that it made none.
	Issue func(context.Context) (Grant, error)
}

// Grant is an issued secret.
type Grant struct {
	Secret string `json:"secret"`
	// User is the name that goes with the secret, if it was issued with one.
	User      string    `json:"user,omitempty"`
	Expires   time.Time `json:"expires,omitzero"`
	Renewable bool      `json:"renewable,omitempty"`
	// Issuer says how to revoke the secret, in terms that Issuers know, so that
	// a changed configuration cannot misdirect it. Empty means that it cannot be.
	Issuer json.RawMessage `json:"issuer,omitempty"`
}

// Issuers reach whoever issued a grant that has an Issuer. Both calls must be safe to repeat.
type Issuers interface {
	Revoke(context.Context, Grant) error
	// Renew returns the new expiry. An error marked task.Permanent means that there will be none.
	Renew(context.Context, Grant) (time.Time, error)
}

// Keeper holds one task's leases. It is safe for concurrent use.
type Keeper struct {
	store   *store.Task
	record  func(journal.Record) error
	issuers Issuers

	mu      sync.Mutex
	entries []entry
	grants  map[string]Grant // by lease ID, only while live
}

type entry struct {
	task.Lease
	// Closing keeps the gate from a lease whose revocation has not yet succeeded.
	Closing bool `json:"closing,omitempty"`
	// Failure is why that last failed.
	Failure string `json:"failure,omitempty"`
	// Renew is when the lease is renewed, or else replaced. Zero means never.
	Renew     time.Time `json:"renew,omitzero"`
	Renewable bool      `json:"renewable,omitempty"`
}

func (e entry) open() bool { return e.State == task.LeaseLive || e.State == task.LeaseIntended }

func (e entry) usable() bool { return e.State == task.LeaseLive && !e.Closing }

// Open returns a task's keeper. record writes the journal.
func Open(t *store.Task, record func(journal.Record) error, issuers Issuers) (*Keeper, error) {
	entries, err := read(t)
	if err != nil {
		return nil, err
	}
	return &Keeper{store: t, record: record, issuers: issuers, entries: entries, grants: map[string]Grant{}}, nil
}

// Held reports whether a task has any secret in the store, without opening it.
func Held(t *store.Task) bool {
	entries, _ := os.ReadDir(t.LivePath())
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), "lease-") })
}

// Secret returns the secret of Grant.
func (k *Keeper) Secret(ctx context.Context, source Source) (string, error) {
	grant, err := k.Grant(ctx, source)
	return grant.Secret, err
}

// Grant returns what the source issued, and mints it unless a fresh lease has it.
func (k *Keeper) Grant(ctx context.Context, source Source) (Grant, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.renewDue(ctx)
	for _, e := range slices.Backward(k.entries) {
		fresh := e.Expires.IsZero() || time.Now().Before(e.Renew)
		if e.Credential == source.Name && e.Scope == source.Scope && e.usable() && fresh {
			if grant, err := k.grant(e.ID); !errors.Is(err, fs.ErrNotExist) {
				return grant, err
			}
		}
	}
	if ctx.Err() != nil {
		return Grant{}, context.Cause(ctx)
	}
	grant, err := k.mint(ctx, source)
	if err != nil {
		return Grant{}, fmt.Errorf("credential %s: %w", source.Name, err)
	}
	return grant, nil
}

func (k *Keeper) grant(id string) (Grant, error) {
	grant, ok := k.grants[id]
	if ok {
		return grant, nil
	}
	data, err := k.store.Unseal(id)
	if err == nil {
		err = json.Unmarshal(data, &grant)
	}
	if err == nil {
		k.grants[id] = grant
	}
	return grant, err
}

func (k *Keeper) mint(ctx context.Context, source Source) (Grant, error) {
	i := len(k.entries)
	k.entries = append(k.entries, entry{Lease: task.Lease{ID: fmt.Sprintf("lease-%d", i+1), Credential: source.Name, Scope: source.Scope}})
	if err := k.set(i, task.LeaseIntended); err != nil {
		k.entries[i].State = task.LeaseRefused
		return Grant{}, err
	}
	// Once asked, the issuer is heard out: an answer that is dropped is a token lost.
	patient, cancel := context.WithTimeout(context.WithoutCancel(ctx), 70*time.Second)
	defer cancel()
	grant, err := source.Issue(patient)
	if task.IsPermanent(err) {
		return Grant{}, errors.Join(err, k.set(i, task.LeaseRefused))
	}
	if err != nil {
		return Grant{}, errors.Join(err, k.set(i, task.LeaseLost))
	}
	id := k.entries[i].ID
	k.grants[id], k.entries[i].Renewable = grant, grant.Renewable && !grant.Expires.IsZero()
	k.entries[i].expireAt(grant.Expires)
	data, err := json.Marshal(grant)
	if err == nil {
		err = k.store.Seal(id, data)
	}
	if err == nil {
		err = k.set(i, task.LeaseLive)
	}
	if err != nil {
		return Grant{}, errors.Join(err, k.close(patient, i))
	}
	return grant, nil
}

// set changes a lease's state, in memory even if it cannot be written down.
func (k *Keeper) set(i int, state task.LeaseState) error {
	k.entries[i].State = state
	lease := k.entries[i].Lease
	return errors.Join(k.record(journal.Record{Kind: journal.KindLease, Lease: &lease}), k.save())
}

func (k *Keeper) save() error {
	if err := store.WriteJSON(k.store.LivePath(store.LeasesFile), k.entries); err != nil {
		return err
	}
	return k.store.Flush()
}

// RevokeAll ends every lease. It fails only if a secret may still be good, and
// then a later call tries again. A failed write does not stop it.
func (k *Keeper) RevokeAll(ctx context.Context) error {
	return k.closeWhere(ctx, entry.open)
}

// Retry goes on with the revocations that have failed.
func (k *Keeper) Retry(ctx context.Context) error {
	return k.closeWhere(ctx, func(e entry) bool { return e.open() && e.Closing })
}

func (k *Keeper) closeWhere(ctx context.Context, chosen func(entry) bool) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	var failures error
	for i, e := range k.entries {
		if chosen(e) {
			failures = errors.Join(failures, k.close(ctx, i))
		} else if !e.open() {
			_ = k.store.Erase(e.ID) // left by a crash, if it is there at all
		}
	}
	return failures
}

func (k *Keeper) close(ctx context.Context, i int) error {
	e := &k.entries[i]
	e.Closing = true
	// Or after a crash the gate would be given a secret that was revoked.
	_ = k.save()
	grant, err := k.grant(e.ID)
	state := task.LeaseRevoked
	switch {
	case errors.Is(err, fs.ErrNotExist) && e.State == task.LeaseIntended:
		state, err = task.LeaseLost, nil
	case errors.Is(err, fs.ErrNotExist): // closed before, when that could not be written down
		state, err = task.LeaseWithdrawn, nil
	case !e.Expires.IsZero() && time.Now().After(e.Expires):
		if err == nil && grant.Renewable {
			_ = k.issuers.Revoke(ctx, grant) // what kept it alive would expire later by itself
		}
		state, err = task.LeaseExpired, nil
	case err != nil:
	case len(grant.Issuer) == 0:
		state = task.LeaseWithdrawn
	default:
		err = k.issuers.Revoke(ctx, grant)
	}
	if err != nil {
		e.Failure = err.Error()
		return errors.Join(fmt.Errorf("revoke credential %s: %w", e.Credential, err), k.save())
	}
	delete(k.grants, e.ID)
	// The secret is worthless or unused now, whatever can be written about it.
	// It is erased last, so that a crash cannot lose how it ended.
	unwritten := k.set(i, state)
	_ = k.store.Erase(e.ID)
	if unwritten != nil {
		_ = k.set(i, state) // there may be room now
	}
	return nil
}

// Summary returns each credential's latest lease, and every earlier one that is
// still open or was lost.
func (k *Keeper) Summary() []task.Lease {
	k.mu.Lock()
	defer k.mu.Unlock()
	var leases []task.Lease
	for i, e := range k.entries {
		superseded := slices.ContainsFunc(k.entries[i+1:], func(later entry) bool { return later.Credential == e.Credential })
		if !superseded || e.open() || e.State == task.LeaseLost {
			leases = append(leases, e.Lease)
		}
	}
	return leases
}
