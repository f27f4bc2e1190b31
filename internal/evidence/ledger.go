package evidence

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// Dir is the folder of all the objects that this package stores.
const Dir = "evidence"

const (
	entriesDir   = Dir + "/ledger"
	bundlesDir   = Dir + "/bundles"
	claimsDir    = Dir + "/claims"
	entryPayload = "application/vnd.sluice.ledger-entry+json"
	// maxEntry bounds what is read of an entry.
	maxEntry = 4 << 20
)

// Entry is one link of the ledger. It adds a bundle, expires some, or only shows a new key.
type Entry struct {
	Format int   `json:"format"`
	Number int64 `json:"number"`
	// Prev is the SHA-256 of the payload of the entry before.
	Prev string    `json:"prev"`
	Time time.Time `json:"time"`
	// Task has the bundle whose statement has the SHA-256 in Statement.
	Task      string `json:"task,omitempty"`
	Statement string `json:"statement,omitempty"`
	// Expires has the numbers of the entries whose bundles are removed for their age.
	Expires     []int64           `json:"expires,omitempty"`
	Successions []task.Succession `json:"successions,omitempty"`
}

// link is an entry as it is stored.
type link struct {
	Entry
	digest, key string
	line        []byte
}

// Ledger reads an installation's evidence. It is safe for concurrent use.
type Ledger struct {
	// Objects has the evidence under Dir.
	Objects bucket.Bucket
	// Keys are the trusted ones, oldest first.
	Keys []ed25519.PublicKey
	// Index is the path of this machine's index. Checking the ledger needs none.
	Index string
}

// Open returns the ledger of a state folder, under the keys that it has now.
func Open(home *store.Home) Ledger {
	return Ledger{Objects: home.Objects(), Keys: home.PublicKeys(), Index: home.Path("evidence-index.jsonl")}
}

func entryKey(number int64) string { return fmt.Sprintf("%s/%012d.json", entriesDir, number) }

// bundleKey has part of the statement's digest, so that no writer replaces another's bundle.
func bundleKey(id, statement string) string {
	return fmt.Sprintf("%s/%s-%.16s.intoto.jsonl", bundlesDir, id, statement)
}

// numbers lists the entries that are there, from after on.
func (l Ledger) numbers(ctx context.Context, after int64) (numbers []int64, err error) {
	listed, err := l.Objects.List(ctx, entriesDir, entryKey(after))
	for _, object := range listed {
		if n, err := strconv.ParseInt(strings.TrimSuffix(path.Base(object.Key), ".json"), 10, 64); err == nil && object.Key == entryKey(n) {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}

// entry reads an entry. The error is fs.ErrNotExist if there is none, and a *Fault if it
// does not hold. Then only the link's digest is set, so that the ledger can go on.
func (l Ledger) entry(ctx context.Context, number int64) (link, error) {
	r, _, err := l.Objects.Get(ctx, entryKey(number))
	if errors.Is(err, bucket.ErrForeign) {
		return link{}, &Fault{Kind: Changed, Entry: number, Message: fmt.Sprintf("entry %d cannot be read: %v", number, bucket.ErrForeign)}
	} else if err != nil {
		return link{}, err
	}
	defer r.Close()
	line, err := io.ReadAll(io.LimitReader(r, maxEntry))
	if err != nil {
		return link{}, err
	}
	found, err := parseEntry(line, l.Keys)
	switch {
	case errors.As(err, new(newerError)):
		return link{}, err
	case err != nil:
		return link{digest: found.digest}, &Fault{Kind: Unsigned, Entry: number, Message: fmt.Sprintf("entry %d does not hold: %v", number, err)}
	case found.Number != number:
		return link{digest: found.digest}, &Fault{Kind: Reordered, Entry: number, Message: fmt.Sprintf("entry %d stands in the place of entry %d", found.Number, number)}
	}
	return found, nil
}

func parseEntry(line []byte, trusted []ed25519.PublicKey) (link, error) {
	e, err := parseEnvelope(line, entryPayload)
	found := link{digest: e.digest(), line: line}
	if err != nil {
		return found, err
	}
	unread := json.Unmarshal(e.Payload, &found.Entry)
	if err := e.check(trusted, found.Successions); err != nil {
		return found, err
	}
	if found.key = e.Signatures[0].KeyID; found.Format > Format {
		return found, newerError(found.Format)
	}
	return found, unread
}

// rank says how new the key is that signed an entry which holds. Once the ledger has
// an entry of a newer key, an older one expires nothing: it may have leaked.
func (l Ledger) rank(at link) int {
	if i := slices.IndexFunc(l.Keys, func(key ed25519.PublicKey) bool { return keyID(key) == at.key }); i >= 0 {
		return i
	}
	// The newest of the Keys vouches for it.
	return len(l.Keys) + len(at.Successions)
}

// NoteKey adds an entry under the signing key of the moment, after a rotation.
func NoteKey(ctx context.Context, home *store.Home) error {
	l := Open(home)
	last, err := l.last(ctx)
	if err == nil {
		_, err = l.append(ctx, home, last, Entry{})
	}
	return err
}

// last returns the number of the newest entry, or 0.
func (l Ledger) last(ctx context.Context) (int64, error) {
	// The index is seldom far behind, and saves listing them all.
	const near = 16
	known, hint := int64(0), l.lastRow().Entry
	for number := hint; hint > 0 && number < hint+near; number++ {
		r, _, err := l.Objects.Get(ctx, entryKey(number))
		if errors.Is(err, fs.ErrNotExist) && known > 0 {
			return known, nil
		} else if err != nil {
			break
		}
		r.Close()
		known = number
	}
	numbers, err := l.numbers(ctx, known)
	if len(numbers) == 0 {
		return known, err
	}
	return numbers[len(numbers)-1], err
}

// ErrEmpty means that no task has a bundle yet.
var ErrEmpty = errors.New("the ledger is empty, since no task has ended yet")

// Head returns the newest entry, as the one line that is stored. Kept elsewhere, it
// vouches for the whole ledger up to there.
func (l Ledger) Head(ctx context.Context) ([]byte, error) {
	number, err := l.last(ctx)
	if err != nil {
		return nil, err
	}
	if number == 0 {
		return nil, ErrEmpty
	}
	head, err := l.entry(ctx, number)
	return head.line, err
}
