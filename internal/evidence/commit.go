package evidence

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// Certainty says how a commit was tied to a task.
type Certainty string

// The certainties, surest first.
const (
	// Exact is the very commit that the task made.
	Exact Certainty = "exact"
	// SamePatch is another commit with the task's change and nothing else.
	SamePatch Certainty = "same patch"
	// SameLines adds and removes the same lines, among others that have changed.
	SameLines Certainty = "same lines"
	// Part has some of the task's change, or more beside it.
	Part Certainty = "part"
	// Claimed names the task, which anyone can do, and has none of its change.
	Claimed Certainty = "claimed"
)

var certainties = []Certainty{Exact, SamePatch, SameLines, Part, Claimed}

// maxCandidates bounds the bundles that are read for one commit.
const maxCandidates = 100

// Commit is what is known of a commit. Without its repository, that is only the ID.
type Commit struct {
	// ID may then be shortened.
	ID string
	// Log has the IDs and messages of the commit and of those that it merges.
	Log string
	// Patch is its difference from its first parent. It is nil if that is not known.
	Patch []byte
}

// Match is a task that a commit comes from.
type Match struct {
	Certainty Certainty `json:"certainty"`
	// Lines counts the commit's changed lines that the task made, where it is a Part.
	Lines  int     `json:"lines,omitempty"`
	Bundle Summary `json:"bundle"`
	// SubTasks are the bundles of all the tasks below it, whose work may be in its change.
	SubTasks []Summary `json:"sub_tasks,omitempty"`
}

// Provenance is where a commit comes from.
type Provenance struct {
	Commit string `json:"commit"`
	// OK says that the commit is what Matches did, no more and no less.
	OK      bool    `json:"ok"`
	Matches []Match `json:"matches"`
	// Lines counts the commit's changed lines, and Unexplained those that none of Matches made.
	Lines       int      `json:"lines,omitempty"`
	Unexplained int      `json:"unexplained,omitempty"`
	Notes       []string `json:"notes,omitempty"`
}

var (
	// A squash indents the messages that it takes in, or keeps only a branch's name.
	taskNamed = regexp.MustCompile(`(?:Sluice-Task: |\bsluice[/-])([a-z2-7]{10})\b`)
	commitID  = regexp.MustCompile(`(?m)^[0-9a-f]{40}$`)
)

// Trace finds the tasks that a commit comes from. A message only says where to look:
// every certainty but Claimed rests on the commit's ID or content, and on a bundle that holds.
func (l Ledger) Trace(ctx context.Context, c Commit) (Provenance, error) {
	p := Provenance{Commit: c.ID, Matches: []Match{}}
	// balance comes to nothing if the commit is the sum of its parts. One task may undo another's line.
	unexplained, balance := map[edit]int{}, map[[16]byte]int{}
	weigh := func(e edit, sign int) {
		if balance[e.what] += sign * e.count; balance[e.what] == 0 {
			delete(balance, e.what)
		}
	}
	own, err := readPatch(bytes.NewReader(c.Patch), func(e edit) {
		unexplained[e]++
		p.Lines++
		weigh(e, 1)
	})
	if err != nil {
		return p, err
	}
	candidates, err := l.candidates(ctx, c, own, &p)
	if err != nil {
		return p, err
	}
	p.Unexplained = p.Lines
	for _, r := range candidates {
		var diff bytes.Buffer
		var b *Bundle
		at, err := l.entry(ctx, r.Entry)
		if err == nil {
			b, err = l.Verify(ctx, at.Entry, Visitor{File: func(f File) io.Writer { return map[string]io.Writer{fileDiff: &diff}[f.Name] }})
		}
		if spoiltObject(err) {
			p.Notes = append(p.Notes, fmt.Sprintf("task %s may be behind it, but cannot be trusted: %v", r.Task, err))
			continue
		} else if err != nil {
			return p, err
		}
		m := Match{Certainty: certainty(c.ID, own, b.commits(), b.Change.Fingerprint), Bundle: b.Summary}
		if m.Certainty != Claimed {
			p.OK, p.Unexplained = true, 0
		} else if _, err := readPatch(&diff, func(e edit) {
			if weigh(e, -1); unexplained[e] > 0 {
				unexplained[e]--
				m.Certainty, m.Lines, p.Unexplained = Part, m.Lines+1, max(p.Unexplained-1, 0)
			}
		}); err != nil {
			return p, err
		}
		if m.SubTasks, err = l.descendants(ctx, b.Summary, &p); err != nil {
			return p, err
		}
		p.Matches = append(p.Matches, m)
	}
	p.OK = p.OK || p.Lines > 0 && p.Unexplained == 0 && len(balance) == 0
	slices.SortStableFunc(p.Matches, func(a, b Match) int {
		return slices.Index(certainties, a.Certainty) - slices.Index(certainties, b.Certainty)
	})
	return p, nil
}

// descendants returns the bundles below a task's. Each must name its parent, and have
// the head that its parent was given.
func (l Ledger) descendants(ctx context.Context, parent Summary, p *Provenance) (all []Summary, err error) {
	for _, child := range parent.SubTasks {
		var b *Bundle
		reached := child.Journal.Seq == 0
		entry, err := l.Find(ctx, child.Task)
		if err == nil {
			b, err = l.Verify(ctx, entry, Visitor{Record: func(line []byte, seq int64) error {
				reached = reached || seq == child.Journal.Seq && digestOf(line) == child.Journal.Hash
				return nil
			}})
		}
		if err == nil && (b.Parent != parent.Task || !reached) {
			err = faultf(Changed, "its bundle is not the one that its parent knew")
		}
		if spoiltObject(err) || errors.Is(err, ErrNoBundle) || errors.As(err, new(ExpiredError)) {
			p.Notes = append(p.Notes, fmt.Sprintf("the sub-task %s is not shown: %v", child.Task, err))
			continue
		} else if err != nil {
			return nil, err
		}
		below, err := l.descendants(ctx, b.Summary, p)
		if err != nil {
			return nil, err
		}
		all = append(append(all, b.Summary), below...)
	}
	return all, nil
}

func certainty(id string, own Fingerprint, commits []string, theirs Fingerprint) Certainty {
	switch {
	case slices.ContainsFunc(commits, func(commit string) bool { return strings.HasPrefix(commit, id) }):
		return Exact
	case own.Patch != "" && own.Patch == theirs.Patch:
		return SamePatch
	case own.Lines != "" && own.Lines == theirs.Lines:
		return SameLines
	}
	return Claimed
}

// candidates returns the rows of the tasks that the commit is, matches or names.
func (l Ledger) candidates(ctx context.Context, c Commit, own Fingerprint, p *Provenance) ([]row, error) {
	var named []string
	for _, m := range taskNamed.FindAllStringSubmatch(c.Log, maxCandidates) {
		if !slices.Contains(named, m[1]) {
			named = append(named, m[1])
		}
	}
	merged := commitID.FindAllString(c.Log, maxCandidates)
	texts := slices.Concat([]string{c.ID}, named, merged)
	if own.Lines != "" {
		texts = append(texts, own.Lines)
	}
	var exact, mentioned, alike []row
	err := l.rows(ctx, texts, func(r row) {
		isNamed, sure := slices.Contains(named, r.Task), certainty(c.ID, own, r.Commits, r.Fingerprint)
		named = slices.DeleteFunc(named, func(id string) bool { return id == r.Task })
		switch {
		case isNamed && r.ExpiredBy > 0:
			p.Notes = append(p.Notes, fmt.Sprintf("it names task %s, whose bundle has expired", r.Task))
		case sure == Exact:
			exact = append(exact, r)
		case isNamed || slices.ContainsFunc(r.Commits, func(id string) bool { return slices.Contains(merged, id) }):
			mentioned = append(mentioned, r)
		case sure != Claimed:
			alike = append(alike, r)
		}
	})
	if len(exact) > 0 {
		return exact[:min(len(exact), maxCandidates)], err
	}
	for _, id := range named {
		p.Notes = append(p.Notes, fmt.Sprintf("it names task %s, which is not in the ledger", id))
	}
	// Other runs may have made the same change. They matter unless one that is named did.
	if slices.ContainsFunc(mentioned, func(r row) bool { return certainty(c.ID, own, nil, r.Fingerprint) != Claimed }) {
		if len(alike) > 0 {
			p.Notes = append(p.Notes, fmt.Sprintf("other tasks made the same change: %d, most lately %s", len(alike), alike[len(alike)-1].Task))
		}
		alike = nil
	}
	slices.Reverse(alike)
	all := slices.Concat(mentioned, alike)
	return all[:min(len(all), maxCandidates)], err
}
