package main

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/evidence"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

const largeID = "largeaudit"

func commitOf(n int) string { return fmt.Sprintf("%.20x", sha256.Sum256(fmt.Append(nil, n))) }

// generate signs a year of tasks, and leaves the large one to be signed.
func generate(ctx context.Context, dir string) error {
	home, err := store.Open(dir)
	for n := 0; n < tasks && err == nil; n++ {
		var record *store.Task
		if record, err = write(home, task.NewID(), n, 20); err == nil {
			err = evidence.Sign(ctx, home, record, evidence.History{})
		}
		if err == nil && n%10 == 9 {
			err = evidence.Open(home).Update(ctx)
		}
	}
	if err == nil {
		_, err = write(home, largeID, tasks, manyRequests)
	}
	return err
}

// write makes the record of the nth task, whose requests go to 8 of 200 hosts.
func write(home *store.Home, id string, n, requests int) (*store.Task, error) {
	record, err := home.Task(id)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.MkdirAll(record.JournalDir(), 0o700), os.MkdirAll(record.Path("blobs"), 0o700)); err != nil {
		return nil, err
	}
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(n) * (365 * 24 * time.Hour / tasks))
	start := task.Start{Format: task.Format, ID: id, Name: []string{"fix", "update", "review"}[n%3], FileName: "task.yml", At: now,
		Requester: fmt.Sprint("github:user-", n%40), Repo: task.Repo{Location: fmt.Sprint("https://github.example.com/acme/repo-", n%50)}}
	if start.File, err = record.Put(strings.NewReader("steps: [run: make]\n")); err != nil {
		return nil, err
	}
	signed, err := task.Sign(home.SigningKey(), start)
	if err != nil {
		return nil, err
	}
	// Not with a Journal, which would give every record today's date.
	f, err := os.Create(filepath.Join(record.JournalDir(), "000001.jsonl"))
	if err != nil {
		return nil, err
	}
	w, head := bufio.NewWriter(f), task.Head{}
	add := func(r journal.Record) {
		now = now.Add(time.Millisecond + time.Nanosecond)
		r.Format, r.Seq, r.Prev, r.Time = journal.Format, head.Seq+1, head.Hash, now
		line, _ := json.Marshal(r) // a record cannot fail
		head = task.Head{Seq: r.Seq, Hash: fmt.Sprintf("%x", sha256.Sum256(line))}
		fmt.Fprintf(w, "%s\n", line)
	}
	add(journal.Record{Kind: journal.KindStart, Start: &signed})
	credential := []string{"billing", "reports", "search", "tracker"}[n%4]
	for _, name := range []string{"github", "anthropic", credential} {
		add(journal.Record{Kind: journal.KindLease, Lease: &task.Lease{Credential: name, State: task.LeaseLive}})
	}
	for i := range requests {
		action := fmt.Sprintf("GET https://api-%d.example.com/v1/things/%d", (n+i%8*7)%200, i)
		add(journal.Record{Kind: journal.KindRequest, Step: "work", Exchange: uint64(i), Action: action, Verdict: "allow",
			Reason: `This request is allowed under the task layer's allow rule "http: GET https://*.example.com/**".`, Credential: credential + " (https://*.example.com/**)"})
		add(journal.Record{Kind: journal.KindReply, Step: "work", Exchange: uint64(i), Action: action, Status: 200})
	}
	add(journal.Record{Kind: journal.KindPublish, Published: &task.Published{Branch: task.Branch(id), Commit: commitOf(n)}})
	add(journal.Record{Kind: journal.KindEnd, Ending: &task.Ending{Status: task.Succeeded}})
	return record, errors.Join(w.Flush(), f.Close())
}
