package store

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-run/sluice/internal/task"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newTask(t *testing.T) *Task {
	created := must(must(Open(t.TempDir())).Task(task.NewID()))
	must(0, created.Create(task.Origin{Env: []string{"KEY=clear-secret"}}))
	return created
}

func TestRacingOpensShareOnePrivateIdentity(t *testing.T) {
	dir := t.TempDir()
	must(0, os.Chmod(dir, 0o755))
	tokens := make([]string, 8)
	var all sync.WaitGroup
	for i := range tokens {
		all.Go(func() { tokens[i] = must(Open(dir)).Token() })
	}
	all.Wait()
	if mode := must(os.Stat(dir)).Mode().Perm(); len(slices.Compact(tokens)) != 1 || mode != 0o700 || len(must(os.ReadDir(dir))) != 1 {
		t.Errorf("tokens %q in a folder with mode %o", tokens, mode)
	}
}

func TestUnusableFolderIsRefusedWithTheFix(t *testing.T) {
	for want, spoil := range map[string]func(dir string) error{
		"shared between users": func(dir string) error { return os.Chmod(dir, 0o777|fs.ModeSticky) },
		"upgrade Sluice":       func(dir string) error { return WriteJSON(dir+"/identity.json", identity{Format: Format + 1}) },
		"from a backup":        func(dir string) error { return WriteJSON(dir+"/identity.json", identity{Format: Format}) },
	} {
		dir := t.TempDir()
		must(0, spoil(dir))
		if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestP5ChangedBlobIsNotOpened(t *testing.T) {
	s := newTask(t)
	blob := must(s.Put(strings.NewReader("ten")))
	if got := must(s.Read(blob)); string(got) != "ten" || blob.Size != 3 {
		t.Errorf("%q in %+v", got, blob)
	}
	must(0, os.WriteFile(s.Path("blobs", blob.SHA256), []byte("all"), 0o600))
	if _, err := s.Open(blob); !task.IsPermanent(err) {
		t.Error(err)
	}
}

func TestNamesCannotLeaveTheStore(t *testing.T) {
	s := newTask(t)
	if _, err := s.Open(task.Blob{SHA256: "../../../identity.json"}); err == nil || !strings.Contains(err.Error(), "does not name a blob") {
		t.Error(err)
	}
	if _, err := s.home.Task("../../abcd"); err == nil {
		t.Error("a path was taken for an ID")
	}
}

func TestFailedWriteLeavesWhatWasThere(t *testing.T) {
	s := newTask(t)
	half := func(w io.Writer) error {
		must(io.WriteString(w, "half"))
		return io.ErrUnexpectedEOF
	}
	path := s.Path("blobs", "file")
	must(0, WriteFile(path, []byte("whole")))
	_, err := s.Write(half)
	if err == nil || WriteStream(path, half) == nil || string(must(os.ReadFile(path))) != "whole" || len(must(os.ReadDir(s.Path("blobs")))) != 1 {
		t.Errorf("left %v, %v", must(os.ReadDir(s.Path("blobs"))), err)
	}
}

func TestP3SecretsAreSealedAndGoWithTheTask(t *testing.T) {
	s, other := newTask(t), newTask(t)
	sealed := must(os.ReadFile(s.LivePath("origin.age")))
	if bytes.Contains(sealed, []byte("clear-secret")) || must(s.Origin()).Env[0] != "KEY=clear-secret" {
		t.Error("the origin is not sealed")
	}
	must(0, WriteFile(other.LivePath("copy.age"), sealed))
	if _, err := other.Unseal("copy"); err == nil {
		t.Error("another installation unsealed it")
	}
	must(0, errors.Join(other.Erase("origin"), other.Erase("origin"), s.Finish()))
	for _, gone := range []*Task{s, other} {
		if _, err := gone.Origin(); !errors.Is(err, fs.ErrNotExist) {
			t.Error(err)
		}
	}
	if len(must(s.home.Live())) != 0 || len(must(other.home.Live())) != 1 {
		t.Error("the wrong tasks are live")
	}
}

func TestLogGoesOnAfterATornLine(t *testing.T) {
	s := newTask(t)
	var got []string
	note := func(e task.Event) error {
		got = append(got, e.Text)
		return nil
	}
	must(0, s.Log().Append(task.Event{Text: "a"}))
	must(0, s.Log().Append(task.Event{Text: "torn"}))
	must(0, os.Truncate(s.Path("log.jsonl"), must(os.Stat(s.Path("log.jsonl"))).Size()-5))
	next := must(s.ReadLog(0, note))
	must(0, s.Log().Append(task.Event{Text: "b"}))
	if must(s.ReadLog(next, note)); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("got %q", got)
	}
}
