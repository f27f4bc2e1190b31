package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
)

func frame(kind byte, size int, content string) io.Reader {
	return bytes.NewReader(append(binary.BigEndian.AppendUint32([]byte{kind}, uint32(size)), content...))
}

func TestBadFramesAreRefusedBeforeTheirContentIsRead(t *testing.T) {
	for name, r := range map[string]io.Reader{
		"a large message": frame(frameMessage, maxMessage+1, ""),
		"a large failure": frame(frameFailure, maxFailure+1, ""),
		"data":            frame(frameData, 2, "{}"),
		"not JSON":        frame(frameMessage, 2, "{{"),
	} {
		if _, err := Receive[Request](r); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s as a message: %v", name, err)
		}
	}
	for name, r := range map[string]io.Reader{
		"large data":          frame(frameData, MaxData+1, ""),
		"empty data":          frame(frameData, 0, ""),
		"an end with content": frame(frameEnd, 1, "x"),
		"an unknown kind":     frame(9, 1, "x"),
	} {
		if _, err := io.ReadAll(NewBodyReader(r)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s in a body: %v", name, err)
		}
	}
}

func TestCutBodyIsNeverWhole(t *testing.T) {
	var stream bytes.Buffer
	body := BodyWriter{&stream}
	must(body.Write([]byte("one")))
	must(body.Write([]byte("two")))
	_ = body.Close()
	for cut := range stream.Len() {
		if _, err := io.ReadAll(NewBodyReader(bytes.NewReader(stream.Bytes()[:cut]))); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("cut at %d: %v", cut, err)
		}
	}
	_ = Fail(&stream, errors.New(strings.Repeat("x", 2*maxFailure)))
	if got := must(io.ReadAll(NewBodyReader(&stream))); string(got) != "onetwo" {
		t.Errorf("got %q", got)
	}
	if _, err := Receive[Done](&stream); !errors.Is(err, Failure(strings.Repeat("x", maxFailure))) {
		t.Errorf("after the body: %.40v", err)
	}
}

func TestP8TapeGoesOnFromAnyOffsetThatALinkCanLose(t *testing.T) {
	content := noise(3, 24*window)
	tape := NewTape()
	go func() {
		defer tape.Close()
		_, _ = io.Copy(tape, struct{ io.Reader }{bytes.NewReader(content)})
	}()
	var got []byte
	for round := 0; ; round++ {
		link := &lossy{room: window + 2*MaxData + round*7919}
		err := tape.Play(t.Context(), link, int64(len(got)))
		if got = append(got, link.got...); err == nil {
			break
		}
		if !errors.Is(err, io.ErrClosedPipe) {
			t.Fatal(err)
		}
		got = got[:len(got)-[]int{window, 0, 1, round * 4099 % window}[round%4]]
		if from := tape.Rewind(); from > int64(len(got)) {
			t.Fatalf("Rewind gives %d, and the other side is at %d", from, len(got))
		}
	}
	if !bytes.Equal(got, content) {
		t.Error("the content differs")
	}
	if size := cap(tape.buffer); size > 8*window {
		t.Errorf("the tape grew to %d bytes", size)
	}
	for _, from := range []int64{-1, 0, int64(len(content)) + 1} {
		if err := tape.Play(t.Context(), io.Discard, from); !errors.Is(err, ErrMalformed) {
			t.Errorf("from %d: %v", from, err)
		}
	}
}

// lossy fails once it is full.
type lossy struct {
	got  []byte
	room int
}

func (l *lossy) Write(p []byte) (int, error) {
	if len(l.got)+len(p) > l.room {
		return 0, io.ErrClosedPipe
	}
	l.got = append(l.got, p...)
	return len(p), nil
}

func readFiles(stream []byte) ([]File, error) {
	var files []File
	for r := NewFileReader(bytes.NewReader(stream)); ; {
		file, err := r.Next()
		if err != nil {
			return files, err
		}
		files = append(files, file)
	}
}

func TestFileStreamIsWholeOrAnError(t *testing.T) {
	want := []File{{Path: "a\n\xff", Mode: ModeExecutable, Hash: [20]byte{1}, Size: 3}, {Path: "gone"}, {Path: "l", Mode: ModeSymlink, Size: 1}}
	var stream bytes.Buffer
	w := NewFileWriter(&stream)
	for _, file := range want {
		if err := w.Write(file, strings.NewReader("abc")); err != nil {
			t.Fatal(err)
		}
	}
	_ = w.Close()
	if got, err := readFiles(stream.Bytes()); !errors.Is(err, io.EOF) || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for cut := range stream.Len() {
		if _, err := readFiles(stream.Bytes()[:cut]); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("cut at %d: %v", cut, err)
		}
	}
	for _, head := range []fileHead{{PathLen: MaxPath + 1}, {PathLen: 1, Size: -1}} {
		if _, err := readFiles(must(binary.Append(nil, binary.BigEndian, head))); !strings.Contains(err.Error(), "malformed") {
			t.Errorf("%+v: %v", head, err)
		}
	}
	for _, file := range []File{{}, {Path: strings.Repeat("x", MaxPath+1)}, {Path: "short", Size: 4}} {
		if w.Write(file, strings.NewReader("abc")) == nil {
			t.Errorf("%.20q was written", file.Path)
		}
	}
}
