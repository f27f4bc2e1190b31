package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/test/bench/internal/rig"
)

// parked sets a parked VM's whole folder beside the pages of its memory that are not
// all zeros, which is the least that it can have touched.
func parked(ctx context.Context, t *trial) (rows []rig.Row, err error) {
	for _, filled := range []int{0, 256} {
		row := rig.Row{Work: fmt.Sprintf("A parked VM on disk, whose step filled %d MiB, %s", filled, t.isolation), Beside: "the memory that it had touched", Unit: "MiB", AtMost: 1.1}
		for range t.samples / 2 {
			onDisk, touched, err := t.parkedSize(ctx, filled)
			if err != nil {
				return nil, err
			}
			row.Ours, row.Theirs = append(row.Ours, float64(onDisk)/(1<<20)), append(row.Theirs, float64(touched)/(1<<20))
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (t *trial) parkedSize(ctx context.Context, filled int) (onDisk, touched int64, err error) {
	run, err := t.run(ctx, asking+fmt.Sprintf("steps: [{run: 'yes | head -c %dM >/dev/shm/filled; curl -fsS -d x http://service.test/'}]", filled))
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, t.cancel(run)) }()
	state, err := t.awaitParked(ctx)
	if err != nil {
		return 0, 0, err
	}
	dir := filepath.Join(t.Home, "live", state.ID, "sandbox")
	touched, err = notZero(filepath.Join(dir, "memory"))
	return store.DiskUse(dir), touched, err
}

// notZero returns the size of those pages of a file that hold something.
func notZero(path string) (size int64, err error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	const page = 4096
	chunk, zeros := make([]byte, 1<<20), make([]byte, page)
	for {
		if _, err := io.ReadFull(f, chunk); errors.Is(err, io.EOF) {
			return size, nil
		} else if err != nil {
			return 0, err
		}
		for at := 0; at < len(chunk); at += page {
			if !bytes.Equal(chunk[at:at+page], zeros) {
				size += page
			}
		}
	}
}
