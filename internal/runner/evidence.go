package runner

import (
	"context"
	"maps"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/sandbox/image"
)

// What an auditor needs of a task, and nothing else writes down (P9).

// given is the latest that the journal has of each.
type given struct {
	policy *journal.Policy
	prompt task.Blob
	turn   int
}

func (g *given) apply(r journal.Record) {
	if r.Policy != nil {
		g.policy = r.Policy
	}
	if r.Kind == journal.KindPrompt {
		g.prompt, g.turn = r.Prompt, r.Turn
	}
}

// recordPolicy writes down the operator's layer before it is applied, if it has changed.
func (b *book) recordPolicy(cfg *config.Config, digest string) error {
	now := journal.Policy{Config: digest, Approvers: cfg.Approvers.String(), Self: cfg.Self, Hosts: slices.Sorted(maps.Keys(cfg.Hosts))}
	if info, ok := debug.ReadBuildInfo(); ok {
		now.Sluice = info.Main.Version
	}
	if cfg.Ceiling != nil {
		now.Ceiling = new(journal.ScopeOf("operator", *cfg.Ceiling))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.openLocked(); err != nil {
		return err
	}
	if p := b.known; p.start == nil || p.ending != nil || reflect.DeepEqual(p.given.policy, &now) {
		return nil
	}
	return b.recordLocked(journal.Record{Kind: journal.KindPolicy, Policy: &now})
}

// recordPrompt writes down what the running turn's agent is told, once.
func (s *session) recordPrompt(step, prompt string) error {
	blob, err := s.store.Put(strings.NewReader(prompt))
	p := s.book.progress()
	if turn := len(p.exits); err == nil && (p.given.prompt != blob || p.given.turn != turn) {
		err = s.book.record(journal.Record{Kind: journal.KindPrompt, Step: step, Turn: turn, Prompt: blob})
	}
	return err
}

// recordBoot names the default image, which no pull has, if the sandbox gets that.
func (c *setting) recordBoot() error {
	record := journal.Record{Kind: journal.KindSandbox, Action: journal.SandboxBoot}
	if c.imageName() == "" {
		cache, err := store.CacheDir(c.env.Get)
		if err != nil {
			return task.Permanent(err)
		}
		kit, err := image.Load(cache)
		if err != nil {
			return task.Permanent(err)
		}
		record.Image = &task.Image{Name: "default", Digest: kit.ImageDigest, ID: kit.ImageDigest}
	}
	return c.book.record(record)
}

// witness has the task's bundle signed. If that fails, its secrets are removed all the
// same, and the worker tries again from the record.
func (s *session) witness(ctx context.Context) {
	if s.runner.Witness == nil {
		return
	}
	// No other machine may be left to write a different end.
	err := s.store.Flush()
	if err == nil {
		err = s.runner.Witness(ctx, s.store)
	}
	if err != nil {
		s.warn("the task's bundle is not signed yet, and Sluice keeps trying: " + err.Error())
	}
}
