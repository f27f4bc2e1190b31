package journal

import (
	"errors"
	"io"
	"testing"
)

// slowDisk announces each sync, which then returns what the test gives it.
type slowDisk struct {
	io.WriteCloser
	began  chan struct{}
	result chan error
}

func (d slowDisk) Sync() error {
	d.began <- struct{}{}
	return <-d.result
}

func onSlowDisk(t *testing.T) (*Journal, slowDisk) {
	j := must(Open(t.TempDir(), func(Record) {}))
	must(0, j.Append(Record{}))
	disk := slowDisk{j.segment.file, make(chan struct{}), make(chan error)}
	j.segment.file = disk
	return j, disk
}

func syncing(b *Batch) <-chan error {
	result := make(chan error, 1)
	go func() { result <- b.Sync() }()
	return result
}

func TestP9RecordsShareASyncThatBeganAfterThem(t *testing.T) {
	j, disk := onSlowDisk(t)
	first := syncing(must(j.Write(Record{})))
	<-disk.began
	second, third := syncing(must(j.Write(Record{}))), syncing(must(j.Write(Record{})))
	disk.result <- nil
	must(0, <-first)
	select {
	case err := <-second:
		t.Fatalf("a record counts as synced by a sync that began before it: %v", err)
	case <-disk.began:
	}
	disk.result <- nil
	must(0, errors.Join(<-second, <-third, j.Close()))
}

func TestP9FailedSyncFailsTheRecordsWrittenMeanwhile(t *testing.T) {
	j, disk := onSlowDisk(t)
	first := syncing(must(j.Write(Record{})))
	<-disk.began
	second, broken := syncing(must(j.Write(Record{}))), errors.New("broken")
	disk.result <- broken
	<-disk.began
	disk.result <- nil
	if a, b := <-first, <-second; !errors.Is(a, broken) || !errors.Is(b, broken) {
		t.Errorf("%v, then %v", a, b)
	}
	must(0, errors.Join(j.Append(Record{}), j.Close()))
	if head := must(Verify(j.dir, nil)); head.Seq != 4 {
		t.Errorf("the chain ends at %d", head.Seq)
	}
}

func TestP9NoHeadIsGivenOutBeforeItsSync(t *testing.T) {
	j, disk := onSlowDisk(t)
	must(j.Write(Record{}))
	head := make(chan int64)
	go func() { head <- j.Head().Seq }()
	select {
	case <-head:
		t.Fatal("the head came first")
	case <-disk.began:
	}
	disk.result <- nil
	<-head
	must(j.Write(Record{})).SyncSoon()
	<-disk.began
	disk.result <- nil
	must(0, j.Close())
}
