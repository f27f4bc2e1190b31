package taskfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/policy"
)

const (
	// MaxDepth is how many sub-tasks may stand below one another.
	MaxDepth = 2

	defaultSubTasks = 10
	maxSubTasks     = 100
	maxSubTaskRules = 100
	maxSubTaskRule  = 4 * kib
	// The host judges by rules that the guest wrote, and a tool rule may meet a megabyte of arguments.
	maxSubTaskRuleBytes     = 16 * kib
	maxSubTaskToolRuleBytes = 2 * kib
)

// SubTask is what a step asks of a sub-task. It is the guest's word, and is stored as JSON.
type SubTask struct {
	Name   string `json:"name,omitempty"`
	Prompt string `json:"prompt,omitempty"`
	Agent  string `json:"agent,omitempty"`
	Run    string `json:"run,omitempty"`
	// Allow, Ask and Deny hold rules, as in "http: GET https://example.com/**".
	Allow     []string `json:"allow,omitempty"`
	Ask       []string `json:"ask,omitempty"`
	Deny      []string `json:"deny,omitempty"`
	Otherwise string   `json:"otherwise,omitempty"`
	// Credentials are those that it keeps. With none named it keeps all, unless NoCredentials.
	Credentials   []string `json:"credentials,omitempty"`
	NoCredentials bool     `json:"no_credentials,omitempty"`
}

// Layer is the scope of a step that stands above a sub-task.
type Layer struct {
	Step  string
	Scope policy.Scope
}

var subTaskName = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,39}$`)

// Delegate returns the file of a sub-task of the step with an index. It is f with one
// step, which has the given name, after the setup. Every layer that judges the
// delegating step judges that one too, so no request can widen anything (P4).
func (f *File) Delegate(index int, name string, request SubTask) (*File, error) {
	if index < 0 || index >= len(f.Steps) || f.Steps[index].Setup {
		return nil, errors.New("this step cannot delegate")
	}
	if request.Name != "" && !subTaskName.MatchString(request.Name) {
		return nil, fmt.Errorf("%.60q is not a name; use up to 40 letters, digits, - and _", request.Name)
	}
	from := f.Steps[index]
	// What is not named here is inherited, so that a step's restrictions are.
	step := from
	step.Name, step.Dir, step.Root, step.If, step.Approve, step.Outputs, step.Retry = name, "", false, Condition{}, false, nil, Retry{}
	err := f.assign(&step, request)
	if err == nil {
		step.Scope, err = request.scope()
	}
	if err != nil {
		return nil, err
	}
	sub := *f
	if sub.Credentials, err = request.kept(f.Credentials); err != nil {
		return nil, err
	}
	sub.MCP, sub.Dropped = nil, slices.Clone(f.Dropped)
	for _, s := range f.MCP {
		if s.Credential == "" || slices.Contains(sub.Credentials, s.Credential) {
			sub.MCP = append(sub.MCP, s)
		} else {
			sub.Dropped = append(sub.Dropped, s)
		}
	}
	if from.Scope != nil {
		sub.Above = append(slices.Clone(f.Above), Layer{from.Name, *from.Scope})
	}
	sub.Steps = append(slices.Clone(f.SetupSteps()), step)
	sub.ApproveStart, sub.ApprovePublish = false, false
	return &sub, nil
}

// assign gives a copy of the delegating step its script, or its agent and prompt.
func (f *File) assign(step *Step, request SubTask) error {
	switch text := request.Run + request.Prompt; {
	case strings.TrimSpace(text) == "" || request.Run != "" && request.Prompt != "":
		return errors.New("give either a prompt for an agent, or a script to run")
	case len(text) > MaxPrompt:
		return fmt.Errorf("the prompt or script has more than %d KiB; put the rest in a file in the workspace", MaxPrompt/kib)
	case strings.ContainsRune(text, 0):
		return errors.New("the prompt or script has a zero byte; write text")
	case request.Run != "" && request.Agent != "":
		return errors.New("an agent takes a prompt, and not a script")
	case request.Run != "":
		step.Run, step.Agent, step.Provider = request.Run, nil, ""
		return nil
	}
	model, err := f.agentStep(*step, request.Agent)
	if err != nil {
		return err
	}
	agent := *model.Agent
	agent.Prompt = request.Prompt
	// A step that may not call a model does not gain that by having another do it.
	step.Unimplied = model.Provider != step.ImpliedProvider()
	step.Run, step.Agent, step.Provider = "", &agent, model.Provider
	return nil
}

// agentStep finds the step whose agent a sub-task gets: by the name of the step or of
// the agent, or else the delegating step or the first with one.
func (f *File) agentStep(from Step, wanted string) (Step, error) {
	var known []string
	for _, step := range append([]Step{from}, f.Steps...) {
		if step.Agent == nil {
			continue
		}
		if wanted == "" || wanted == step.Agent.Name || wanted == step.Name {
			return step, nil
		}
		if name := cmp.Or(step.Agent.Name, step.Name); !slices.Contains(known, name) {
			known = append(known, name)
		}
	}
	if len(known) == 0 {
		return Step{}, errors.New("this task has no agent to take a prompt; give a script to run")
	}
	return Step{}, fmt.Errorf("this task does not use the agent %.60q; name one of %s", wanted, strings.Join(known, ", "))
}

// ImpliedProvider names the models that the step may call without a rule, or is empty.
func (s Step) ImpliedProvider() string {
	if s.Unimplied {
		return ""
	}
	return s.Provider
}

// CheckSize refuses a new request whose rules would take too long to judge by.
func (r SubTask) CheckSize() error {
	all, tools := 0, 0
	for _, text := range slices.Concat(r.Allow, r.Ask, r.Deny) {
		if all += len(text); strings.HasPrefix(strings.TrimSpace(text), "tool") {
			tools += len(text)
		}
	}
	if all > maxSubTaskRuleBytes || tools > maxSubTaskToolRuleBytes {
		return fmt.Errorf("the rules may take %d KiB in all, and those for tools %d KiB; join some with wildcards", maxSubTaskRuleBytes/kib, maxSubTaskToolRuleBytes/kib)
	}
	return nil
}

// scope is nil if the request narrows nothing.
func (r SubTask) scope() (*policy.Scope, error) {
	if n := len(r.Allow) + len(r.Ask) + len(r.Deny); n > maxSubTaskRules {
		return nil, fmt.Errorf("there are more than %d rules; join some with wildcards", maxSubTaskRules)
	} else if n == 0 && r.Otherwise == "" {
		return nil, nil
	}
	allow, allowErr := parseRules(r.Allow)
	ask, askErr := parseRules(r.Ask)
	deny, denyErr := parseRules(r.Deny)
	if err := cmp.Or(allowErr, askErr, denyErr); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(ask, func(rule policy.Rule) bool { return strings.HasPrefix(rule.String(), "change: ") }) {
		return nil, errors.New("nobody is asked about a sub-task's change, since it publishes nothing; deny the path, or read the patch before you apply it")
	}
	scope := &policy.Scope{Allow: allow, Ask: ask, Deny: deny}
	switch {
	case r.Otherwise == "ask":
		scope.Otherwise = new(policy.Ask)
	case r.Otherwise == "deny", r.Otherwise == "" && len(allow) > 0: // or the list would narrow nothing
		scope.Otherwise = new(policy.Deny)
	case r.Otherwise != "":
		return nil, fmt.Errorf("otherwise is %.40q; use ask or deny", r.Otherwise)
	}
	return scope, nil
}

func parseRules(texts []string) (rules []policy.Rule, err error) {
	for _, text := range texts {
		kind, rest, ok := strings.Cut(text, ": ")
		if !ok || len(text) > maxSubTaskRule || strings.ContainsFunc(text, unprintable) {
			return nil, fmt.Errorf(`%.80q is not a rule; write one line of up to %d KiB, such as "http: GET https://example.com/**"`, text, maxSubTaskRule/kib)
		}
		rule, err := policy.ParseRule(strings.TrimSpace(kind), rest)
		if err != nil {
			return nil, fmt.Errorf("the rule %.80q: %w", text, err)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// kept returns those of the parent's credentials that the sub-task gets.
func (r SubTask) kept(held []string) ([]string, error) {
	for _, name := range r.Credentials {
		if !slices.Contains(held, name) {
			return nil, fmt.Errorf("a sub-task cannot have more than this task has, and this task has no credential %.60q", name)
		}
	}
	if r.NoCredentials && len(r.Credentials) > 0 {
		return nil, errors.New("it is to have some credentials and none; leave one of the two out")
	}
	return slices.DeleteFunc(slices.Clone(held), func(name string) bool {
		return r.NoCredentials || len(r.Credentials) > 0 && !slices.Contains(r.Credentials, name)
	}), nil
}
