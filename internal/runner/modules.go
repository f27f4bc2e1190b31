package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-run/sluice/integrations/git"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/internal/wasi"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/policy"
)

// ownServer is the MCP server by whose name rules know the host's tools.
const ownServer = "sluice"

// newBench runs modules in sluice-jail, which is beside this program.
func newBench() *wasi.Bench {
	self, _ := os.Executable() // without it, the program is reported as missing
	return wasi.NewBench(filepath.Join("/", filepath.Dir(self), "sluice-jail"), wasi.Argument)
}

// module returns what was found for a tool. It has no code if the tool is withheld.
func (b *book) module(tool string) (journal.Module, bool) {
	modules := b.progress().modules
	if i := slices.IndexFunc(modules, func(m journal.Module) bool { return m.Tool == tool }); i >= 0 {
		return modules[i], true
	}
	return journal.Module{}, false
}

// vouched reports whether the base commit is trusted as the task file is. Any other
// may have been written by a stranger, or by a task (P1).
func (s *session) vouched() bool {
	return !s.start.Delegated() && !s.start.Onto.Follows() && (s.start.Repo.Local || s.base().Default)
}

// loadModules takes each tool's module from the base commit into the task's store.
func (c *setting) loadModules(ctx context.Context) error {
	missing := slices.DeleteFunc(slices.Clone(c.file.Tools), func(t taskfile.Tool) bool {
		_, found := c.book.module(t.Name)
		return found
	})
	if len(missing) == 0 {
		return nil
	}
	mirror, err := c.mirror(ctx, c.env)
	if err != nil {
		return err
	}
	base, err := mirror.View(ctx, c.base().Commit)
	if err != nil {
		return gitError(err)
	}
	defer base.Close()
	for _, tool := range missing {
		record := journal.Record{Kind: journal.KindModule, Action: "offer the tool " + tool.Name, Verdict: policy.Allow.String()}
		code, err := c.readModule(base, tool)
		unfit, isUnfit := errors.AsType[unfitModule](err)
		switch {
		case isUnfit && c.vouched():
			return task.Permanent(fmt.Errorf("the tool %s: %w", tool.Name, err))
		case isUnfit:
			code, record.Verdict, record.Reason = task.Blob{}, policy.Deny.String(), string(unfit)
			c.warn(fmt.Sprintf("the tool %s is not offered: %s", tool.Name, unfit))
		case err != nil:
			return err
		}
		record.Module = &journal.Module{Tool: tool.Name, Path: tool.Path, Code: code}
		if err := c.book.record(record); err != nil {
			return err
		}
	}
	return nil
}

// unfitModule is what is wrong with a tool's file.
type unfitModule string

func (u unfitModule) Error() string { return string(u) }

func (c *setting) readModule(base *git.View, tool taskfile.Tool) (code task.Blob, err error) {
	if tool.Pin == "" && !c.vouched() {
		return code, unfitModule("the task starts from files that a task or a stranger may have written, so its module needs a `pin`")
	}
	dir, name := path.Split(tool.Path)
	entries, err := base.List(strings.TrimSuffix(dir, "/"))
	if err != nil {
		return code, err
	}
	entry := entries[name]
	if entry.Mode != wire.ModeRegular && entry.Mode != wire.ModeExecutable {
		return code, unfitModule(fmt.Sprintf("the base commit has no file %s; commit the module, or run with --dirty", tool.Path))
	}
	var size int64
	err = base.Read(entry.Hash, func(whole int64, content io.Reader) (err error) {
		if size = whole; size <= wasi.MaxModule {
			code, err = c.store.Put(content)
		}
		return err
	})
	switch {
	case err != nil:
	case size > wasi.MaxModule:
		err = unfitModule(fmt.Sprintf("%s is over the limit of %d MiB", tool.Path, wasi.MaxModule>>20))
	case tool.Pin != "" && tool.Pin != "sha256:"+code.SHA256:
		err = unfitModule(fmt.Sprintf("%s has the digest sha256:%s, which is not its `pin`", tool.Path, code.SHA256))
	}
	return code, err
}

// moduleTools are the task file's own tools.
func (c *setting) moduleTools() (tools []hostTool) {
	for _, tool := range c.file.Tools {
		if module, _ := c.book.module(tool.Name); module.Code != (task.Blob{}) {
			tools = append(tools, hostTool{
				name: tool.Name, description: tool.Description, schema: string(tool.Input),
				actions: func(arguments []byte) []policy.Action {
					return []policy.Action{policy.MCPTool(ownServer, tool.Name, string(arguments))}
				},
				run: func(ctx context.Context, call toolCall) (string, error) { return c.callModule(ctx, tool, module, call) },
			})
		}
	}
	return tools
}

// callModule may be repeated, since a module has no effect.
func (c *setting) callModule(ctx context.Context, tool taskfile.Tool, module journal.Module, call toolCall) (string, error) {
	record := journal.Record{Kind: journal.KindModule, Step: c.file.Steps[call.step].Name, Exchange: call.exchange, Action: "call the tool " + tool.Name, Module: &module}
	if err := c.book.record(record); err != nil {
		return "", err
	}
	limits := wasi.Limits{Memory: tool.Memory, Output: tool.Output, Time: tool.Time}
	result, err := c.bench.Call(ctx, wasi.Module{Digest: module.Code.SHA256, Limits: limits}, func() ([]byte, error) { return c.store.Read(module.Code) }, call.arguments)
	if err != nil {
		return "", err
	}
	module.Compile, module.Start, module.Run = result.Compile, result.Start, result.Run
	record.Verdict, record.Received = journal.ModuleSucceeded, int64(len(result.Output))
	if result.Failure != "" {
		// The rest is what the module printed, which may be its input.
		record.Verdict, record.Reason = journal.ModuleFailed, inert(firstLine(result.Failure))
	}
	if err := c.book.record(record); err != nil {
		return "", err
	}
	c.noteModule(module, record.Verdict)
	call.header.Set(wire.StartHeader, milliseconds(result.Start))
	if result.Failure != "" {
		return "", toolFailure(result.Failure)
	}
	return string(result.Output), nil
}

func (s *session) noteModule(m journal.Module, outcome string) {
	const most = 100
	switch n := s.moduleCalls.Add(1); {
	case n < most && m.Compile > 0:
		s.note(fmt.Sprintf("tool %s: compiled in %s ms, started in %s ms, %s after %s ms", m.Tool, milliseconds(m.Compile), milliseconds(m.Start), outcome, milliseconds(m.Run)))
	case n < most:
		s.note(fmt.Sprintf("tool %s: started in %s ms, %s after %s ms", m.Tool, milliseconds(m.Start), outcome, milliseconds(m.Run)))
	case n == most:
		s.note("further calls of tools are only in the journal")
	}
}

func milliseconds(d time.Duration) string { return strconv.FormatFloat(d.Seconds()*1000, 'f', 2, 64) }

// equip gets a step's servers and modules ready. It returns false if a person is being asked.
func (c *setting) equip(ctx context.Context, step int) (bool, error) {
	if c.file.Steps[step].Setup {
		return true, nil
	}
	if err := c.loadModules(ctx); err != nil {
		return false, err
	}
	return c.meetServers(ctx, step)
}
