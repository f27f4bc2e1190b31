package runner

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/integrations/agents"
	"github.com/sluice-run/sluice/integrations/models"
	"github.com/sluice-run/sluice/internal/changecheck"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/internal/wire"
)

const (
	// transcriptFile, in the live folder, has the latest turn's output as its agent wrote it.
	transcriptFile = "agent-output"
	// answerOutput is the file in which a command leaves its answer. No step's output has this name.
	answerOutput = ".answer"
)

// report is what an agent said at its end.
type report struct{ answer, failure string }

func (c *setting) agentCommand(step taskfile.Step) (agents.Command, error) {
	var provider agents.Provider
	if step.Provider != "" {
		configured, err := c.config.Provider(step.Provider, c.env)
		if err != nil {
			return agents.Command{}, task.Permanent(err)
		}
		provider = agents.Provider{Name: step.Provider, API: configured.API, URL: models.Address(step.Provider)}
	}
	command, err := agents.Start(step, provider, c.agentServers()...)
	if err != nil {
		return command, task.Permanent(fmt.Errorf("step %q: %w", step.Name, err))
	}
	return command, nil
}

// planAgents checks that each agent can work with its provider, and names those to install.
func (c *setting) planAgents() (names []string, err error) {
	for _, step := range c.file.Steps {
		if step.Agent != nil && err == nil {
			_, err = c.agentCommand(step)
		}
	}
	for _, name := range c.file.Agents() {
		names = append(names, agents.Describe(name).String())
	}
	return names, err
}

// runAgent has the sandbox run a turn of a step's agent in place of call's script.
func (c *setting) runAgent(ctx context.Context, step taskfile.Step, call wire.Exec, out *output) (wire.Exit, error) {
	command, err := c.agentCommand(step)
	if err != nil {
		return wire.Exit{}, err
	}
	call.Script, call.Agent = c.withLocalServers(command.Script), &wire.Agent{Home: command.Home}
	call.Env = append(call.Env, "SLUICE_PROMPT_FILE="+path.Join(wire.ContextDir, wire.PromptFile))
	for _, name := range slices.Sorted(maps.Keys(command.Env)) {
		call.Env = append(call.Env, name+"="+command.Env[name])
	}
	if call.Agent.Prompt, err = agents.Prompt(step.Agent, call.Env, call.Feedback, c.briefing(step)); err != nil {
		return wire.Exit{}, task.Permanent(guestFailure(err.Error()))
	}
	if err := c.recordPrompt(step.Name, call.Agent.Prompt); err != nil {
		return wire.Exit{}, err
	}
	if step.Agent.Name != "" {
		call.Agent.Libc = agents.SystemLibraries
		return c.followAgent(ctx, step.Agent.Name, call, out)
	}
	call.Env = append(call.Env, "SLUICE_ANSWER_FILE="+path.Join(wire.OutputsDir, answerOutput))
	call.Outputs = append(slices.Clone(call.Outputs), answerOutput)
	exit, err := c.link.Exec(ctx, call, out)
	out.report.answer = agents.Answer(string(exit.Outputs[answerOutput]))
	return exit, err
}

// followAgent keeps the agent's own output, and gives the log an account of it. To
// attach again, it gives the account anew from the start and leaves out what the log has.
func (c *setting) followAgent(ctx context.Context, name string, call wire.Exec, out *output) (wire.Exit, error) {
	kept, err := os.OpenFile(c.store.LivePath(transcriptFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return wire.Exit{}, err
	}
	defer kept.Close()
	account := agents.NewAccount(name, &skipper{to: out, skip: out.offset})
	if call.Offset, err = io.Copy(account, kept); err != nil {
		return wire.Exit{}, err
	}
	exit, err := c.link.Exec(ctx, call, &transcript{session: c.session, kept: kept, size: call.Offset, account: account})
	if err == nil {
		out.report.answer, out.report.failure, err = account.Close()
	}
	return exit, err
}

// dropTranscript makes way for a new turn.
func (s *session) dropTranscript() error { return os.RemoveAll(s.store.LivePath(transcriptFile)) }

type transcript struct {
	session       *session
	kept, account io.Writer
	size          int64
}

func (t *transcript) Write(p []byte) (int, error) {
	if t.size += int64(len(p)); t.size > t.session.file.Limits.Output {
		return 0, t.session.over(limitOutput)
	}
	if _, err := t.kept.Write(p); err != nil {
		return 0, task.Permanent(fmt.Errorf("store the agent's output: %w", err))
	}
	return t.account.Write(p)
}

// skipper drops the first bytes that are written to it, and passes the rest on in small pieces.
type skipper struct {
	to   io.Writer
	skip int64
}

func (s *skipper) Write(p []byte) (int, error) {
	dropped := min(s.skip, int64(len(p)))
	s.skip -= dropped
	for piece := range slices.Chunk(p[dropped:], wire.MaxData) {
		if _, err := s.to.Write(piece); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// keepReport adds an agent's last words to the record of its turn's end.
func (s *session) keepReport(r report, exit *journal.Record) (err error) {
	if r.failure != "" {
		exit.Reason = "the agent reported: " + r.failure
	} else if r.answer != "" {
		exit.Answer, err = s.store.Put(strings.NewReader(r.answer))
	}
	return err
}

// answer returns the latest final message of each step's agent, in the steps' order,
// and then any output named answer. It is the guest's word, and at most agents.MaxAnswer bytes of UTF-8.
func (s *session) answer() (string, error) {
	latest := make([]task.Blob, len(s.file.Steps))
	for _, exit := range s.book.progress().exits {
		if index := s.file.Index(exit.Step); index >= 0 {
			latest[index] = cmp.Or(exit.Answer, latest[index])
		}
	}
	var messages [][]byte
	var failed error
	for _, blob := range latest {
		if blob.Size > 0 {
			message, err := s.store.Read(blob)
			messages, failed = append(messages, message), errors.Join(failed, err)
		}
	}
	if output := s.course().outputs["answer"]; output != "" {
		messages = append(messages, []byte(output))
	}
	return agents.Answer(string(bytes.Join(messages, []byte("\n\n")))), failed
}

// storedAnswer is zero if there is none.
func (s *session) storedAnswer() (task.Blob, error) {
	answer, err := s.answer()
	if err != nil || answer == "" {
		return task.Blob{}, err
	}
	if checked := s.book.progress().checked; checked != nil && checked.Review != nil {
		return checked.Review.Summary, nil
	}
	return s.store.Put(strings.NewReader(changecheck.Mask(answer)))
}
