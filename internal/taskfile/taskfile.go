// Package taskfile reads a task file. docs/task-file.md describes the format.
package taskfile

import (
	"fmt"
	"time"

	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/yamlfile"
	"github.com/sluice-run/sluice/policy"
)

// File is a checked task file, with its defaults filled in.
type File struct {
	On On
	// Image is a registry reference or one of the operator's names, or empty for the default.
	Image    string
	Env      map[string]string
	Services []Service
	MCP      []MCPServer
	Tools    []Tool
	// Steps holds the setup steps first.
	Steps                        []Step
	Mode                         Mode
	Credentials                  []string
	Scope                        policy.Scope
	ApproveStart, ApprovePublish bool
	Approvals                    Approvals
	// Isolation is the least that the task will run under, or empty.
	Isolation task.Level
	Limits    Limits
	Watch     task.Watch
	Publish   Publish
	// Above has the scopes of the steps that a sub-task was delegated from.
	Above []Layer
	// Dropped has the remote MCP servers that a sub-task goes without, as it lacks their credentials.
	Dropped []MCPServer
}

// Step is one script of a task.
type Step struct {
	// Name is one printable line, unique in the file. The default is "step-N", from 1.
	Name string
	Run  string
	// Agent runs in place of Run, or is nil.
	Agent *Agent
	// Dir is a clean path relative to the workspace, or "" for the workspace itself.
	Dir string
	// Env holds the step's own variables, which go over the file's.
	Env   map[string]string
	Scope *policy.Scope
	// Setup marks a step whose result is cached, and Key holds the globs of the files that it depends on.
	Setup bool
	Key   []string
	// Root runs it as root.
	Root bool
	// Provider names the models whose inference the step implies, or is empty.
	Provider string
	// Unimplied says that it takes a rule all the same, as the step that delegated this one would.
	Unimplied bool
	If        Condition
	// Approve has a person asked before each of its turns.
	Approve bool
	// Timeout bounds the running time of each turn. Zero leaves only the task's limit.
	Timeout time.Duration
	Outputs []string
	Retry   Retry
}

// Limits is what a task may take of its host.
type Limits struct {
	CPUs int
	// Memory and Disk are in bytes, rounded up to whole MiB.
	Memory, Disk int64
	// Processes counts threads too.
	Processes int
	// Output is what all steps may print, in bytes.
	Output int64
	Time   time.Duration
	// Budget bounds the use of models. StopAtBudget says that nobody is asked for more.
	Budget       task.Spend
	StopAtBudget bool
	// Sent is what all requests may carry out, in bytes.
	Sent int64
	// Asks is how many requests may need a person.
	Asks int
	// SubTasks is how many the task may have in all, at any depth.
	SubTasks int
}

var defaultBudget = task.Spend{Cost: 20 * task.Dollar, Tokens: 100_000_000}

// Read returns the contents of a task file, and refuses one that is too large
// without reading it all.
func Read(path string) ([]byte, error) { return yamlfile.Read(path) }

// Parse checks a task file. Its error is a yamlfile.Errors, which shows filename.
func Parse(filename string, data []byte) (*File, error) {
	f := &File{
		Limits:  Limits{CPUs: 2, Memory: 2 * gib, Disk: 10 * gib, Processes: 1024, Output: 256 * mib, Time: 30 * time.Minute, Sent: gib, Asks: 50, SubTasks: defaultSubTasks, Budget: defaultBudget},
		Publish: Publish{Draft: true},
	}
	if err := yamlfile.Decode(filename, data, f.read); err != nil {
		return nil, err
	}
	f.ApprovePublish = f.ApprovePublish || f.Mode == Supervised
	return f, nil
}

// Policy returns the policy in force during a step, given by its index, or
// outside all steps for -1. Its layers are "task", then "operator" unless
// ceiling is nil, then `step "name"` for each of Above and for the step if it has
// a scope, then "built-in". An index that the file does not have gives a policy
// that denies everything.
func (f *File) Policy(ceiling *policy.Scope, step int) policy.Policy {
	if step < -1 || step >= len(f.Steps) {
		return policy.Policy{}
	}
	p := policy.New(f.WholeScope())
	if ceiling != nil {
		p = p.Narrow("operator", *ceiling)
	}
	for _, above := range f.Above {
		p = p.Narrow(fmt.Sprintf("step %q", above.Step), above.Scope)
	}
	if step >= 0 && f.Steps[step].Scope != nil {
		p = p.Narrow(fmt.Sprintf("step %q", f.Steps[step].Name), *f.Steps[step].Scope)
	}
	if ceiling == nil {
		return p.Checked(nil)
	}
	return p.Checked(ceiling.Allow)
}
