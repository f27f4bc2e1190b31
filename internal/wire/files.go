package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Mode is a git file mode.
type Mode uint32

// The modes that a file stream carries.
const (
	ModeDeleted    Mode = 0
	ModeRegular    Mode = 0o100644
	ModeExecutable Mode = 0o100755
	ModeSymlink    Mode = 0o120000
	ModeSubmodule  Mode = 0o160000
)

// MaxPath is the longest path in a file stream, in bytes.
const MaxPath = 4096

// File heads one entry of a file stream. Such a stream carries the workspace
// into the guest, and the changeset out of it.
type File struct {
	// Path is slash-separated and relative to the workspace. It is bytes, and
	// need not be UTF-8.
	Path string
	Mode Mode
	// Hash is the git object ID of the content, or of a submodule's commit. It
	// is zero for a file under .git. Coming from a guest it is only a claim.
	Hash [20]byte
	// Size is the length of the content that follows. A symlink's content is
	// its target.
	Size int64
}

// fileHead is a File's fixed part. One with no path ends the stream, so that a
// stream that was cut is never taken for a whole one.
type fileHead struct {
	PathLen uint32
	Mode    Mode
	Hash    [20]byte
	Size    int64
}

// FileWriter writes a file stream.
type FileWriter struct{ w *bufio.Writer }

// NewFileWriter starts a file stream on w. The stream is whole only after Close.
func NewFileWriter(w io.Writer) *FileWriter {
	return &FileWriter{w: bufio.NewWriterSize(w, MaxData)}
}

// Write adds f, with exactly f.Size bytes of content.
func (w *FileWriter) Write(f File, content io.Reader) error {
	if f.Path == "" || len(f.Path) > MaxPath {
		return fmt.Errorf("the path %.80q must have 1 to %d bytes", f.Path, MaxPath)
	}
	head := fileHead{PathLen: uint32(len(f.Path)), Mode: f.Mode, Hash: f.Hash, Size: f.Size}
	if err := binary.Write(w.w, binary.BigEndian, head); err != nil {
		return err
	}
	if _, err := w.w.WriteString(f.Path); err != nil || f.Size == 0 {
		return err
	}
	if _, err := io.CopyN(w.w, content, f.Size); err != nil {
		return fmt.Errorf("copy %q: %w", f.Path, err)
	}
	return nil
}

// Close ends the stream. It does not close the underlying writer.
func (w *FileWriter) Close() error {
	if err := binary.Write(w.w, binary.BigEndian, fileHead{}); err != nil {
		return err
	}
	return w.w.Flush()
}

// FileReader reads a file stream. It checks the framing only: paths, modes and
// sizes are the caller's to judge.
type FileReader struct {
	r    *bufio.Reader
	left int64
}

// NewFileReader reads a file stream from r.
func NewFileReader(r io.Reader) *FileReader {
	return &FileReader{r: bufio.NewReaderSize(r, MaxData)}
}

// Next skips what is left of the current entry and returns the next. The error
// is io.EOF at the stream's proper end, and io.ErrUnexpectedEOF if it was cut.
func (r *FileReader) Next() (File, error) {
	if _, err := io.Copy(io.Discard, r); err != nil {
		return File{}, err
	}
	var head fileHead
	if err := binary.Read(r.r, binary.BigEndian, &head); err != nil {
		return File{}, unexpectedEOF(err)
	}
	if head.PathLen == 0 {
		return File{}, io.EOF
	}
	if head.PathLen > MaxPath || head.Size < 0 {
		return File{}, fmt.Errorf("malformed file entry: a path of %d bytes, a size of %d", head.PathLen, head.Size)
	}
	path := make([]byte, head.PathLen)
	if _, err := io.ReadFull(r.r, path); err != nil {
		return File{}, unexpectedEOF(err)
	}
	r.left = head.Size
	return File{Path: string(path), Mode: head.Mode, Hash: head.Hash, Size: head.Size}, nil
}

// Read reads the current entry's content.
func (r *FileReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	n, err := r.r.Read(p[:min(int64(len(p)), r.left)])
	r.left -= int64(n)
	if r.left == 0 {
		return n, nil
	}
	return n, unexpectedEOF(err)
}

func unexpectedEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
