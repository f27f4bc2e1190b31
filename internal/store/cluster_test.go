package store

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/cluster"
	"github.com/sluice-run/sluice/internal/task"
)

const sharedID, segment = "abcdefghij", "journal/000001.jsonl"

func joinAt(t *testing.T, dir string, objects bucket.Bucket) *Task {
	t.Helper()
	home := must(Open(dir))
	member := cluster.New(objects, cluster.Machine{Holder: cluster.Holder{Host: home.Host()}, Timeout: time.Hour})
	must(0, home.Join(t.Context(), objects, member, task.Origin{}))
	must(0, member.Beat(t.Context(), cluster.Status{State: cluster.Up}))
	return must(home.Task(sharedID))
}

// holder returns a task that its machine has taken.
func holder(t *testing.T, objects bucket.Bucket) *Task {
	a := joinAt(t, t.TempDir(), objects)
	must(0, errors.Join(a.Create(task.Origin{}), a.Take(t.Context())))
	return a
}

func (t *Task) add(text string) error {
	f := must(os.OpenFile(t.Path(segment), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
	must(f.WriteString(text))
	must(0, f.Close())
	return t.Flush()
}

func (t *Task) text() string {
	must(0, t.Refresh(context.Background()))
	return string(must(os.ReadFile(t.Path(segment))))
}

// lose has the cluster forget a machine, which does not learn of it.
func lose(t *testing.T, lost *Task) {
	must(0, lost.home.Objects().Delete(t.Context(), "machines/"+lost.home.Host()))
}

func TestP7ATaskFollowsToAnotherMachineAndTheLastIsFenced(t *testing.T) {
	ctx, objects := t.Context(), bucket.Folder(t.TempDir())
	a, b := holder(t, objects), joinAt(t, t.TempDir(), objects)
	blob := must(a.Put(strings.NewReader("a blob")))
	must(0, errors.Join(a.Seal("lease-1", []byte("a token")), a.Seal("lease-2", nil), a.Erase("lease-2"),
		WriteFile(a.LivePath(LeasesFile), []byte("[1]")), WriteFile(a.LivePath("saved"), []byte("files")), a.Share(ctx, "saved")))
	long := strings.Repeat("x", 2*chunkBytes) + "\n"
	must(0, a.add(long))
	for range 2 * readAhead {
		must(0, a.add("a\n"))
	}
	if err := b.Take(ctx); !errors.Is(err, task.ErrMoved) {
		t.Fatalf("it was taken from a machine that lives: %v", err)
	}

	lose(t, a)
	must(0, errors.Join(b.Take(ctx), b.Fetch(ctx, "saved")))
	_, erased := b.Unseal("lease-2")
	if string(must(b.Unseal("lease-1"))) != "a token" || !errors.Is(erased, fs.ErrNotExist) || string(must(b.Leases(ctx))) != "[1]" ||
		string(must(b.Read(blob))) != "a blob" || string(must(os.ReadFile(b.LivePath("saved")))) != "files" {
		t.Error("something did not follow the task")
	}
	if a.Held() != nil {
		t.Fatal("only the bucket should stop the first machine")
	}
	for name, err := range map[string]error{"append": a.add("stale\n"), "erase": a.Erase("lease-1"), "seal": a.Seal("lease-3", nil)} {
		if !errors.Is(err, task.ErrMoved) {
			t.Errorf("the first machine could still %s: %v", name, err)
		}
	}
	if err := a.Finish(); !errors.Is(err, task.ErrMoved) || b.Finished(ctx) || len(must(objects.List(ctx, secretsDir, ""))) != 1 {
		t.Errorf("the first machine finished the task, or touched its secrets: %v", err)
	}
	must(0, b.add("b\n"))
	if err := a.Take(ctx); !errors.Is(err, ErrOvertaken) {
		t.Fatal(err)
	}
	must(0, a.Drop(ctx))
	if want := long + strings.Repeat("a\n", 2*readAhead) + "b\n"; a.text() != want || b.text() != want {
		t.Error("the copies differ from what was flushed")
	}

	must(0, b.Finish())
	if err := a.Take(ctx); !errors.Is(err, ErrFinished) || len(must(a.home.WithSecrets(ctx)))+len(must(objects.List(ctx, filesDir, ""))) > 0 {
		t.Errorf("after its end: %v", err)
	}
}

func TestP7ARestartKeepsTheLiveFolderAndSendsWhatWasLeft(t *testing.T) {
	objects := bucket.Folder(t.TempDir())
	a, reader := holder(t, objects), joinAt(t, t.TempDir(), objects)
	must(0, errors.Join(a.add("sent\n"), WriteFile(a.LivePath("sandbox"), nil), WriteFile(a.Path(segment), []byte("sent\nleft\n"))))
	again := joinAt(t, a.home.Path(), objects)
	must(0, errors.Join(again.Take(t.Context()), again.Flush()))
	if _, err := os.Stat(again.LivePath("sandbox")); err != nil || reader.text() != "sent\nleft\n" {
		t.Errorf("%v, %q", err, reader.text())
	}
	must(0, errors.Join(again.Release(t.Context()), reader.Take(t.Context())))
}

// deaf loses the replies to writes.
type deaf struct {
	bucket.Bucket
	on atomic.Bool
}

func (d *deaf) Swap(ctx context.Context, key string, old bucket.Version, data []byte) (bucket.Version, error) {
	version, err := d.Bucket.Swap(ctx, key, old, data)
	if d.on.Load() {
		return "", errors.New("the connection was reset")
	}
	return version, err
}

func TestP9ALostReplyRefusesTheActionAndRepeatsNothing(t *testing.T) {
	objects := &deaf{Bucket: bucket.Folder(t.TempDir())}
	a, reader := holder(t, objects), joinAt(t, t.TempDir(), objects)
	if objects.on.Store(true); a.add("1\n") == nil {
		t.Error("a flush succeeded with no word from the bucket")
	}
	objects.on.Store(false)
	if must(0, a.add("2\n")); reader.text() != "1\n2\n" {
		t.Errorf("got %q", reader.text())
	}
	must(0, objects.Delete(t.Context(), a.chunkKey(2)))
	must(0, a.add("3\n"))
	if err := joinAt(t, t.TempDir(), objects).Refresh(t.Context()); err == nil || !strings.Contains(err.Error(), "missing") {
		t.Errorf("with a chunk gone: %v", err)
	}
}

func TestMachinesShareASigningKeyAndAHalt(t *testing.T) {
	ctx, objects := t.Context(), bucket.Folder(t.TempDir())
	a, b := holder(t, objects).home, joinAt(t, t.TempDir(), objects).home
	before := a.PublicKey()
	must(0, errors.Join(b.Rotate(everything), b.HaltAll(ctx, &Halt{Reason: "why"}), a.Follow(ctx)))
	if !a.PublicKey().Equal(b.PublicKey()) || !a.PublicKeys()[0].Equal(before) || len(a.PublicKeys()) != 2 ||
		!bytes.Equal(a.KeyedHash("an event"), b.KeyedHash("an event")) || a.Token() == b.Token() || a.Halted() == nil {
		t.Error("they differ in what they share, or share a token")
	}
	if must(0, errors.Join(a.HaltAll(ctx, nil), b.Follow(ctx))); b.Halted() != nil {
		t.Error("the halt was not lifted")
	}
	if err := must(Open(a.Path())).Join(ctx, bucket.Folder(t.TempDir()), nil, task.Origin{}); err == nil || !strings.Contains(err.Error(), "not of the cluster") {
		t.Errorf("a folder with tasks joined another cluster: %v", err)
	}
	if a.Settle(&External{Cluster: true}) == nil {
		t.Error("a folder with tasks left the embedded server")
	}
}
