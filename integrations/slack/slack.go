// Package slack shows approvals in a Slack channel, and hears the answers over
// Socket Mode or signed HTTP. docs/slack.md describes it, and manifest.yml the app.
//
// Every text that Sluice did not write goes in a rich text element, which Slack
// shows as it is: it finds no mention, link or markup there.
package slack

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"sync"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/task"
)

// maxAnswering bounds the clicks that are being dealt with at once.
const maxAnswering = 256

// Service is Slack for all the tasks of a server. Each task uses the app that its
// own operator's file names, and tasks that name the same one share its connection.
type Service struct {
	ctx       context.Context
	desk      approval.Desk
	logger    *slog.Logger
	answering chan struct{}
	running   sync.WaitGroup

	mu   sync.Mutex
	apps map[[sha256.Size]byte]*app
}

// New returns a service that hands answers to desk, until ctx is done.
func New(ctx context.Context, desk approval.Desk, logger *slog.Logger) *Service {
	return &Service{ctx: ctx, desk: desk, logger: logger, answering: make(chan struct{}, maxAnswering), apps: map[[sha256.Size]byte]*app{}}
}

// Wait returns once the context is done, and every connection is closed.
func (s *Service) Wait() {
	<-s.ctx.Done()
	s.mu.Lock() // whatever spawn has begun is counted, and it begins no more
	defer s.running.Wait()
	s.mu.Unlock()
}

func (s *Service) spawn(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() == nil {
		s.running.Go(work)
	}
}

// Name returns task.Slack.
func (*Service) Name() string { return task.Slack }

// Listen hears from the app that cfg names, if any, whether or not a task waits.
func (s *Service) Listen(cfg *config.Config, env config.Env) {
	if cfg.Slack != nil {
		s.app(cfg, env).watch("", true)
	}
}

// Place returns the channel of a task's cards, or nil if Slack is not set up.
func (s *Service) Place(setting approval.Setting) approval.Place {
	if setting.Config.Slack == nil {
		return nil
	}
	c := &channel{app: s.app(setting.Config, setting.Env), id: setting.Config.Slack.Channel, task: setting.Start.ID, people: setting.Config.People,
		link: setting.Config.Pages.TaskURL(setting.Start.ID)}
	if setting.Start.Trigger.Kind == task.TriggerSlack {
		return follower{c}
	}
	return c
}

// Directory returns what knows Slack's user groups, or nil if Slack is not set up.
func (s *Service) Directory(setting approval.Setting) approval.Directory {
	if setting.Config.Slack == nil {
		return nil
	}
	return s.app(setting.Config, setting.Env)
}

// app tells apps apart by where their secrets are, since fetching one may be slow.
func (s *Service) app(cfg *config.Config, env config.Env) *app {
	text := fmt.Appendf(nil, "%q %t", cfg.Slack.API, cfg.Slack.AppToken != nil)
	for _, secret := range cfg.Slack.Secrets() {
		if v := secret.Vault; v != nil {
			text = fmt.Appendf(text, " %q", []string{cfg.Vault.URL, env.Get("VAULT_ADDR"), cfg.Vault.Namespace, v.Path, v.Field})
		}
		for _, from := range secret.Sources() {
			text = fmt.Appendf(text, " %q %q", []string{env.Get(from.Env), from.File, from.Dir}, from.Command)
		}
	}
	key := sha256.Sum256(text)
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.apps[key]
	if a == nil {
		a = newApp(s)
		s.apps[key] = a
	}
	a.setting.Store(&setting{cfg, env})
	return a
}
