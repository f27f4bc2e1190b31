package git

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

// reader reads the mirror's objects through one running git cat-file.
type reader struct {
	cmd  *exec.Cmd
	stop context.CancelFunc
	in   io.WriteCloser
	out  *bufio.Reader
	// explain says why git stopped answering. It is for use after close.
	explain func(error) error
}

func (m *Mirror) newReader(ctx context.Context) (*reader, error) {
	running, stop := context.WithCancel(ctx)
	stderr := &capture{limit: maxCaptured}
	r := &reader{cmd: m.own.command(running, []string{"cat-file", "--batch"}), stop: stop}
	r.explain = func(err error) error { return m.own.explain(ctx, "cat-file", err, stderr.String()) }
	r.cmd.Stderr = stderr
	out, err := r.cmd.StdoutPipe()
	if err == nil {
		r.out = bufio.NewReaderSize(out, 64<<10)
		r.in, err = r.cmd.StdinPipe()
	}
	if err == nil {
		err = r.cmd.Start()
	}
	if err != nil {
		stop()
		return nil, r.explain(err)
	}
	return r, nil
}

// close stops git. It may be called more than once.
func (r *reader) close() {
	r.stop()
	_ = r.cmd.Wait()
}

// read passes one object to use, which must read all of it.
func (r *reader) read(id plumbing.Hash, want plumbing.ObjectType, use func(size int64, content io.Reader) error) error {
	var head string
	_, err := fmt.Fprintln(r.in, id)
	if err == nil {
		head, err = r.out.ReadString('\n')
	}
	if err != nil {
		r.close()
		return r.explain(err)
	}
	size, err := strconv.ParseInt(strings.TrimSpace(strings.TrimPrefix(head, id.String()+" "+want.String())), 10, 64)
	if err != nil {
		r.close()
		return permanent("the mirror has no %s %s: %w", want, id, plumbing.ErrObjectNotFound)
	}
	if err := use(size, io.LimitReader(r.out, size)); err != nil {
		return err
	}
	_, err = r.out.Discard(1)
	return err
}

// objectStore lets go-git write to the mirror, but reads through git. Go-git
// would load the index of every pack, and fail on one that is just arriving.
type objectStore struct {
	*filesystem.Storage
	reader *reader
}

func (m *Mirror) newObjectStore(r *reader) objectStore {
	return objectStore{filesystem.NewStorage(osfs.New(m.dir), cache.NewObjectLRU(0)), r}
}

// EncodedObject reads an object of a known type.
func (s objectStore) EncodedObject(kind plumbing.ObjectType, id plumbing.Hash) (plumbing.EncodedObject, error) {
	o := &plumbing.MemoryObject{}
	o.SetType(kind)
	err := s.reader.read(id, kind, func(size int64, content io.Reader) error {
		_, err := io.CopyN(o, content, size)
		return err
	})
	return o, err
}
