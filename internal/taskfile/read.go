package taskfile

import (
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/yamlfile"
	"github.com/sluice-run/sluice/internal/yamlfile/schema"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
	tib = 1 << 40

	maxAsks        = 500 // with which a task's history stays inside Temporal's limits
	maxCredentials = 100
	maxTitle       = 256
	maxBody        = 48 * kib // GitHub takes 65,536 characters, and Sluice adds its own
	maxValue       = 64 * kib
	maxEnv         = 512 * kib // the task's and a step's together stay below Linux's 2 MiB
)

func (f *File) read(root yamlfile.Node) {
	var setup setup
	defer setup.precede(f)
	keys := root.Fields(yamlfile.Fields{
		"setup":       setup.read,
		"on":          f.On.read,
		"env":         func(n yamlfile.Node) { f.Env = readEnv(n) },
		"image":       func(n yamlfile.Node) { f.Image = readReference(n) },
		"services":    f.readServices,
		"mcp":         f.readMCP,
		"tools":       f.readTools,
		"steps":       f.readSteps,
		"mode":        func(n yamlfile.Node) { f.Mode = Mode(n.Choice(Modes()...)) },
		"credentials": f.readCredentials,
		"scope": func(n yamlfile.Node) {
			if scope := schema.Scope(n); scope != nil {
				f.Scope = *scope
			}
		},
		"approve":   f.readApprove,
		"approvals": f.Approvals.read,
		"isolation": func(n yamlfile.Node) { f.Isolation = task.Level(n.Choice(task.Levels()...)) },
		"watch":     func(n yamlfile.Node) { f.Watch = schema.Watch(n) },
		"limits":    f.Limits.read,
		"publish":   f.Publish.read,
	})
	f.holdServersCredentials()
	if !keys["steps"] && (root.IsMap() || root.IsEmpty()) {
		root.Failf(noSteps)
	}
}

func readEnv(n yamlfile.Node) map[string]string {
	env := map[string]string{}
	size := 0
	for _, entry := range n.Entries() {
		switch {
		case !schema.IsVariable(entry.Name):
			entry.Key.Failf("%.40q is not a variable's name; use up to 256 letters, digits and _, not starting with a digit", entry.Name)
		case strings.HasPrefix(entry.Name, "SLUICE_"):
			entry.Key.Failf("names that start with SLUICE_ are reserved; rename %s", entry.Name)
		default:
			env[entry.Name], _ = entry.Value.TextUpTo(maxValue)
			size += len(entry.Name) + len(env[entry.Name])
		}
	}
	if size > maxEnv {
		n.Failf("the variables take more than %d KiB; move long values into files in the repository", maxEnv/kib)
	}
	return env
}

func (f *File) readCredentials(n yamlfile.Node) {
	if n.IsMap() {
		n.Failf("a task only names its credentials; write credentials: [NAME], and define NAME in the operator's sluice.yml")
		return
	}
	names := schema.CredentialNames{}
	for _, item := range n.List() {
		if name, ok := names.Add(item); ok {
			f.Credentials = append(f.Credentials, name)
		}
	}
	if len(f.Credentials) > maxCredentials {
		n.Failf("the task names more than %d credentials; keep those that it needs", maxCredentials)
	}
}

func (f *File) readApprove(n yamlfile.Node) {
	for _, item := range n.List() {
		switch item.Choice("start", "publish") {
		case "start":
			f.ApproveStart = true
		case "publish":
			f.ApprovePublish = true
		}
	}
}

func (l *Limits) read(n yamlfile.Node) {
	wholeMiB := func(size int64) int64 { return (size + mib - 1) / mib * mib }
	n.Fields(yamlfile.Fields{
		"cpus":      func(n yamlfile.Node) { l.CPUs = int(n.Int(1, 128)) },
		"memory":    func(n yamlfile.Node) { l.Memory = wholeMiB(n.Size(256*mib, tib)) },
		"disk":      func(n yamlfile.Node) { l.Disk = wholeMiB(n.Size(64*mib, 4*tib)) },
		"time":      func(n yamlfile.Node) { l.Time = n.Duration(time.Second, 30*24*time.Hour) },
		"processes": func(n yamlfile.Node) { l.Processes = int(n.Int(16, 32768)) },
		"asks":      func(n yamlfile.Node) { l.Asks = int(n.Int(0, maxAsks)) },
		"sub_tasks": func(n yamlfile.Node) { l.SubTasks = int(n.Int(0, maxSubTasks)) },
		"sent":      func(n yamlfile.Node) { l.Sent = n.Size(kib, tib) },
		"output":    func(n yamlfile.Node) { l.Output = n.Size(kib, 16*gib) },
		"cost":      func(n yamlfile.Node) { l.Budget.Cost = schema.Cost(n) },
		"tokens":    func(n yamlfile.Node) { l.Budget.Tokens = schema.Tokens(n) },
		"at_budget": func(n yamlfile.Node) { l.StopAtBudget = n.Choice("ask", "stop") == "stop" },
	})
}

// readLine reads text that is shown in terminals and on cards, where a control
// character could make it look like something else. A fault gives "".
func readLine(n yamlfile.Node, limit int) string {
	text, _ := n.Text()
	text = strings.TrimSpace(text)
	switch {
	case utf8.RuneCountInString(text) > limit:
		n.Failf("%s is longer than %d characters; shorten it", n.Name(), limit)
	case strings.ContainsFunc(text, unprintable):
		n.Failf("%s has a line break or a control character; write one printable line", n.Name())
	default:
		return text
	}
	return ""
}

// unprintable lets the joiners through, which some scripts and emoji need.
func unprintable(r rune) bool { return !unicode.IsGraphic(r) && !unicode.Is(unicode.Join_Control, r) }
