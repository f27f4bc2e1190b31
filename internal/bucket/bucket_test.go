package bucket_test

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice-run/sluice/internal/bucket"
)

var first, second = strings.Repeat("1", bucket.MinSecret), strings.Repeat("2", bucket.MinSecret)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOfRacingWritersOneWins(t *testing.T) {
	b := must(bucket.Encrypted(bucket.Folder(t.TempDir()), first))
	var old bucket.Version
	for range 3 {
		var all sync.WaitGroup
		var won atomic.Int32
		for range 8 {
			all.Go(func() {
				if _, err := b.Swap(t.Context(), "a/b", old, []byte("the same")); err == nil {
					won.Add(1)
				} else if !errors.Is(err, bucket.ErrConflict) {
					t.Error(err)
				}
			})
		}
		if all.Wait(); won.Load() != 1 {
			t.Fatalf("%d writers replaced version %q", won.Load(), old)
		}
		old = must(b.List(t.Context(), "a", ""))[0].Version
	}
}

func TestAFolderListsInOrderAndKeepsToItself(t *testing.T) {
	b := bucket.Folder(t.TempDir())
	for _, key := range []string{"a/2", "a/1/x", "a/1.x", "ab/1"} {
		must(0, b.Put(t.Context(), key, strings.NewReader(key)))
	}
	if got := must(b.List(t.Context(), "a", "a/1.x")); len(got) != 2 || got[0].Key != "a/1/x" || got[1].Key != "a/2" {
		t.Errorf("got %v", got)
	}
	must(0, bucket.Clear(t.Context(), b, "a"))
	if _, _, err := bucket.Read(t.Context(), b, "a/2"); !errors.Is(err, fs.ErrNotExist) || len(must(b.List(t.Context(), "ab", ""))) != 1 {
		t.Errorf("after clearing a: %v", err)
	}
	if b.Put(t.Context(), "../out", strings.NewReader("")) == nil {
		t.Error("a key left the folder")
	}
}

func TestP3WhoeverHasOnlyTheBucketReadsAndForgesNothing(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	b := must(bucket.Encrypted(bucket.Folder(dir), first))
	text := bytes.Repeat([]byte("a secret "), 20_000)
	must(0, b.Put(ctx, "one", bytes.NewReader(text)))
	sealed := must(os.ReadFile(filepath.Join(dir, "one")))
	if bytes.Contains(sealed, []byte("a secret")) {
		t.Fatal("it is stored as it is")
	}
	changed := bytes.Clone(sealed)
	changed[len(changed)-100] ^= 1
	for name, c := range map[string]struct {
		key     string
		stored  []byte
		secrets []string
		good    bool
	}{
		"as it was":           {"one", sealed, []string{first}, true},
		"after a new secret":  {"one", sealed, []string{second, first}, true},
		"with another secret": {"one", sealed, []string{second}, false},
		"under another key":   {"two", sealed, []string{first}, false},
		"changed":             {"one", changed, []string{first}, false},
		"cut short":           {"one", sealed[:len(sealed)/2], []string{first}, false},
		"not encrypted":       {"one", text, []string{first}, false},
	} {
		must(0, os.WriteFile(filepath.Join(dir, c.key), c.stored, 0o600))
		got, _, err := bucket.Read(ctx, must(bucket.Encrypted(bucket.Folder(dir), c.secrets...)), c.key)
		if (err == nil) != c.good || c.good && !bytes.Equal(got, text) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := bucket.Encrypted(bucket.Folder(dir), "short"); err == nil {
		t.Error("a short secret was taken")
	}
}

// odd is a bucket with its own idea of a conditional write.
type odd struct {
	bucket.Folder
	swap func(b bucket.Folder, key string, old bucket.Version, data []byte) (bucket.Version, error)
}

func (o odd) Swap(_ context.Context, key string, old bucket.Version, data []byte) (bucket.Version, error) {
	return o.swap(o.Folder, key, old, data)
}

func TestP7ABucketThatCannotFenceIsRefused(t *testing.T) {
	ctx := t.Context()
	must(0, bucket.Probe(ctx, bucket.Folder(t.TempDir())))
	for header, creates := range map[string]bool{"If-None-Match": true, "If-Match": false} {
		lax := odd{bucket.Folder(t.TempDir()), func(b bucket.Folder, key string, old bucket.Version, data []byte) (bucket.Version, error) {
			if (old == "") == creates {
				_, old, _ = bucket.Read(ctx, b, key)
			}
			return b.Swap(ctx, key, old, data)
		}}
		if err := bucket.Probe(ctx, must(bucket.Encrypted(lax, first))); err == nil || !strings.Contains(err.Error(), "ignores "+header) {
			t.Errorf("without %s: %v", header, err)
		}
	}
}

func TestAWriteThatIsSentTwiceIsNoConflict(t *testing.T) {
	twice := odd{bucket.Folder(t.TempDir()), func(b bucket.Folder, key string, old bucket.Version, data []byte) (bucket.Version, error) {
		_, _ = b.Swap(t.Context(), key, old, data)
		return b.Swap(t.Context(), key, old, data)
	}}
	must(0, bucket.Probe(t.Context(), must(bucket.Encrypted(twice, first))))
}
