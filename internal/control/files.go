package control

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-run/sluice/integrations/aws"
	"github.com/sluice-run/sluice/integrations/mcp"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/internal/yamlfile"
	"github.com/sluice-run/sluice/policy"
)

// Files is a task file, with what finds the operator's file that goes with it.
type Files struct {
	// FileName is the task file's name, for messages. File is its content.
	FileName string `json:"file_name"`
	File     []byte `json:"file"`
	// Config is the absolute path of the operator's file, or empty for none.
	Config string `json:"config,omitempty"`
}

// load checks both files, and that they fit together.
func (f Files) load() (*taskfile.File, *config.Config, error) {
	file, err := taskfile.Parse(f.FileName, f.File)
	if err != nil {
		return nil, nil, Errorf(Invalid, "%v", err)
	}
	cfg, err := config.Load(f.Config)
	if err != nil {
		return nil, nil, Errorf(Invalid, "%v", err)
	}
	if err := cmp.Or(f.checkCredentials(file, cfg), cfg.People.Missing(file.Approvers()...), cfg.Packages.Missing(file.Ecosystems()), mcp.Check(file, cfg)); err != nil {
		return nil, nil, Errorf(Invalid, "%s: %v", f.FileName, err)
	}
	return file, cfg, nil
}

func (f Files) checkCredentials(file *taskfile.File, cfg *config.Config) error {
	for _, name := range file.Credentials {
		if _, ok := cfg.Credentials[name]; ok {
			continue
		}
		switch {
		case f.Config == "":
			return fmt.Errorf("the credential %q is not defined, as there is no operator's file; define it under `credentials:` in a sluice.yml, and name that with --config", name)
		case len(cfg.Credentials) == 0:
			return fmt.Errorf("the credential %q is not defined; add it under `credentials:` in %s", name, f.Config)
		}
		return fmt.Errorf("the credential %q is not defined; %s has %s", name, f.Config, strings.Join(slices.Sorted(maps.Keys(cfg.Credentials)), ", "))
	}
	return nil
}

// Report is the outcome of checking one file.
type Report struct {
	File string `json:"file"`
	// Kind is task or config. It is empty for a file that cannot be read.
	Kind     string           `json:"kind"`
	OK       bool             `json:"ok"`
	Problems []yamlfile.Error `json:"problems"`
	Warnings []string         `json:"warnings,omitempty"`
}

// Check validates a task file or an operator's file, whichever f.File is. A task
// is valid whatever this machine's operator has defined, so what would keep it
// from running here is a warning.
func Check(f Files) Report {
	report := Report{File: f.FileName, Kind: "task"}
	if config.LooksLikeConfig(f.FileName, f.File) {
		report.Kind = "config"
		_, err := config.Parse(f.FileName, f.File)
		return report.With(err)
	}
	file, err := taskfile.Parse(f.FileName, f.File)
	if err == nil && len(file.Credentials)+len(file.Approvers())+len(file.Ecosystems())+len(file.RemoteServers()) > 0 {
		cfg, unfit := config.Load(f.Config)
		if unfit == nil {
			unfit = cmp.Or(f.checkCredentials(file, cfg), cfg.People.Missing(file.Approvers()...), cfg.Packages.Missing(file.Ecosystems()), mcp.Check(file, cfg))
		}
		if unfit != nil {
			report.Warnings = []string{unfit.Error()}
		}
	}
	return report.With(err)
}

// With returns the report with err, which may be nil, as its outcome.
func (r Report) With(err error) Report {
	r.OK, r.Problems = err == nil, []yamlfile.Error{}
	if faults, ok := errors.AsType[yamlfile.Errors](err); ok {
		r.Problems = faults
	} else if err != nil {
		r.Problems = []yamlfile.Error{{File: r.File, Message: err.Error()}}
	}
	return r
}

// Explanation is the verdict on an action, and what would follow from it.
type Explanation struct {
	// Action is in the canonical form that was judged.
	Action string `json:"action"`
	Step   string `json:"step,omitempty"`
	policy.Verdict
	// Credential names those that the gate would add: the first for each header.
	Credential string   `json:"credential,omitempty"`
	Notes      []string `json:"notes,omitempty"`
}

// Explain judges an action as a task's policy would. The step is a name, a number
// from 1, or empty for the policy that holds in every step.
func Explain(f Files, step, actionText string) (Explanation, error) {
	file, cfg, err := f.load()
	if err != nil {
		return Explanation{}, err
	}
	action, err := policy.ParseAction(actionText)
	if err != nil {
		return Explanation{}, Errorf(Invalid, "%v", err)
	}
	action = cfg.Packages.Name(action)
	index, err := findStep(file, step)
	if err != nil {
		return Explanation{}, err
	}
	actions, notes, refusal := onGitHub(cfg.GitHub, action)
	actions, credential, kept := onMCP(file, action, actions)
	if refusal = cmp.Or(kept, refusal); refusal != "" {
		return Explanation{Action: action.String(), Verdict: policy.Verdict{Reason: "It is refused whatever the rules say: " + refusal + "."}}, nil
	}
	e := Explanation{Action: action.String(), Verdict: file.Policy(cfg.Ceiling, index).Judge(actions...), Notes: notes}
	if e.Effect != policy.Deny {
		e.Credential = credential
	}
	if index >= 0 {
		e.Step = file.Steps[index].Name
	} else {
		for i, s := range file.Steps {
			if v := file.Policy(cfg.Ceiling, i).Judge(actions...); v.Effect != e.Effect {
				e.Notes = append(e.Notes, fmt.Sprintf("in step %q the verdict is %s", s.Name, v.Effect))
			}
		}
	}
	if _, url, ok := action.Request(); ok && e.Effect != policy.Deny {
		var names, headers []string
		for _, name := range file.Credentials {
			c := cfg.Credentials[name]
			if !slices.Contains(headers, c.Header) && c.Binds(url) {
				names, headers = append(names, name), append(headers, c.Header)
			}
		}
		e.Credential = strings.Join(names, ", ")
	}
	if _, ok := action.Tunnel(); ok && e.Effect != policy.Deny {
		if i := slices.IndexFunc(file.Credentials, func(name string) bool {
			login := cfg.Credentials[name].Postgres
			return login != nil && login.Tunnel == action
		}); i >= 0 {
			e.Credential = file.Credentials[i]
		}
		e.Notes = append(e.Notes, "the gate opens no tunnel to the repository's host, a model provider or a package registry")
	}
	if name, _, ok := action.AWS(); ok && e.Effect != policy.Deny {
		switch i := slices.IndexFunc(file.Credentials, func(name string) bool { return cfg.Credentials[name].AWS != nil }); {
		case aws.HandsOut(name):
			e.Verdict, e.Notes = policy.Verdict{Reason: "It is refused whatever the rules say: it would hand a credential to the sandbox."}, nil
		case i < 0:
			e.Notes = append(e.Notes, "the task names no AWS credential, so the gate cannot sign the call")
		default:
			e.Credential = file.Credentials[i]
		}
	}
	return e, nil
}

func findStep(file *taskfile.File, step string) (int, error) {
	if step == "" {
		return -1, nil
	}
	var names []string
	for i, s := range file.Steps {
		if s.Name == step {
			return i, nil
		}
		names = append(names, strconv.Quote(s.Name))
	}
	if n, err := strconv.Atoi(step); err == nil && n >= 1 && n <= len(names) {
		return n - 1, nil
	}
	return 0, Errorf(Invalid, "the task has no step %.80q; it has %s", step, strings.Join(names, ", "))
}
