// Command audit measures the audit commands over 10,000 tasks, and on one task with
// 100,000 requests. docs/performance.md has its method.
//
//	audit bin/sluice
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sluice-run/sluice/internal/evidence"
	"github.com/sluice-run/sluice/internal/store"
)

const (
	tasks        = 10_000
	manyRequests = 100_000
	// slowest is what a search is promised to stay under.
	slowest = time.Second
)

func main() {
	ctx, err := context.Background(), errors.New("usage: audit bin/sluice")
	switch {
	case len(os.Args) == 3 && os.Args[1] == "sign": // in a process of its own, for its memory
		err = signOne(ctx, os.Getenv("SLUICE_HOME"), os.Args[2])
	case len(os.Args) == 2 && os.Args[1] == "generate":
		err = generate(ctx, os.Getenv("SLUICE_HOME"))
	case len(os.Args) == 2:
		err = run(ctx, os.Args[1])
	}
	if err != nil {
		log.Fatal(err)
	}
}

func signOne(ctx context.Context, dir, id string) error {
	home, err := store.Open(dir)
	if err != nil {
		return err
	}
	record, err := home.Task(id)
	if err != nil {
		return err
	}
	return evidence.Sign(ctx, home, record, evidence.History{})
}

// sample is one run of a program.
type sample struct {
	took, cpu time.Duration
	memory    int64
}

func run(ctx context.Context, sluice string) error {
	dir, err := os.MkdirTemp("", "sluice-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it is in the temporary folder
	self, err := os.Executable()
	if err != nil {
		return err
	}
	once := func(out io.Writer, args ...string) (sample, error) {
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "SLUICE_HOME="+filepath.Join(dir, "state"), "SLUICE_SERVER="), out, os.Stderr
		began := time.Now()
		if err := cmd.Run(); err != nil {
			return sample{}, fmt.Errorf("%q: %w", args[1:], err)
		}
		state := cmd.ProcessState
		return sample{time.Since(began), state.UserTime() + state.SystemTime(), state.SysUsage().(*syscall.Rusage).Maxrss >> 10}, nil
	}
	if _, err := once(nil, self, "generate"); err != nil {
		return err
	}
	fmt.Println("| Command | Tasks found | Time | CPU | Peak memory |\n|---|---|---|---|---|")
	var late error
	for _, c := range []struct {
		args string
		runs int
	}{
		{"sign " + largeID, 1},
		{"audit search --credential billing --in 2026-03 --json", 5},
		{"audit search --host api-7.example.com --in 2026-03 --json", 5},
		{"audit search --repo acme/repo-3 --task fix --json", 5},
		{"audit search --host * --json", 5},
		{"audit search --rebuild --task none --json", 1},
		{"audit commit " + commitOf(tasks/2), 5},
		{"audit verify " + largeID, 1},
		{"audit export " + largeID, 1},
		{"audit ledger", 1},
	} {
		args := append([]string{sluice}, strings.Fields(c.args)...)
		if args[1] == "sign" {
			args[0] = self
		}
		// Through a file, since a child's peak memory counts its parent's.
		out, err := os.Create(filepath.Join(dir, "out"))
		if err != nil {
			return err
		}
		samples := make([]sample, c.runs)
		for i := range samples {
			if samples[i], err = once(out, args...); err != nil {
				return err
			}
		}
		slices.SortFunc(samples, func(a, b sample) int { return int(a.took - b.took) })
		median, found := samples[c.runs/2], ""
		if args[2] == "search" && c.runs > 1 {
			if found, err = countHits(out); err != nil {
				return err
			}
			if median.took >= slowest && found != fmt.Sprint(tasks+1) { // printing every task is no search
				late = fmt.Errorf("`%s` took %s", c.args, median.took)
			}
		}
		fmt.Printf("| `%s` | %s | %.2f s | %.2f s | %d MiB |\n", c.args, found, median.took.Seconds(), median.cpu.Seconds(), median.memory)
		if err := out.Close(); err != nil {
			return err
		}
	}
	return late
}

func countHits(out io.ReadSeeker) (string, error) {
	if _, err := out.Seek(0, io.SeekStart); err != nil {
		return "", err
	}
	hits, n := json.NewDecoder(out), 0
	_, err := hits.Token()
	for ; err == nil && hits.More(); n++ {
		err = hits.Decode(&struct{}{})
	}
	if err == nil && n == 0 {
		err = errors.New("a search found nothing")
	}
	return fmt.Sprint(n), err
}
