//go:build integration && full

package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/test/fakemodel"
)

// The agent is the real Claude Code. The model is scripted, and acts only on what its commands print.
func TestTheExampleTasksWorkAsTheyAreAndAskAtMostOnce(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	examples, err := filepath.Glob("../../examples/tasks/*.yml")
	must(t, err)
	for _, path := range examples {
		writeFile(t, filepath.Join(s.repo, ".sluice/tasks", filepath.Base(path)), readFile(t, path), 0o644)
	}
	writeFile(t, filepath.Join(s.repo, "test.sh"), "#!/bin/sh\nexec python3 test_calc.py\n", 0o755)
	writeFile(t, filepath.Join(s.repo, "requirements.txt"), "flask==3.0\n", 0o644)
	s.useAgent("claude-code", func(r fakemodel.Request) fakemodel.Turn {
		command := `grep -q 'wrong sign' "$SLUICE_CONTEXT/issue.md" && sed -i 's/a - b/a + b/' calc.py`
		if strings.Contains(r.Prompt, "checks.log") {
			command = `grep -q 'no docstring' "$SLUICE_CONTEXT/checks.log" && sed -i '1i """Sums."""' calc.py`
		} else if strings.Contains(r.Prompt, "newest compatible") {
			command = `sed -i s/3.0/3.1/ requirements.txt; sed -i 's/a - b/a + b/' calc.py`
		}
		return fakemodel.Agent(fakemodel.Do("", fakemodel.Shell(command)), fakemodel.Turn{Text: "It is done."})(r)
	})
	s.github.SetRole(repoName, "ada", "write")
	s.githubConfig = strings.Replace(s.githubConfig, "github:\n", "github:\n  repos: [acme/web]\n  poll: 1s\n", 1)
	s.githubConfig = strings.Replace(s.githubConfig, "for: [", "repos: [acme/web], for: [", 1)
	s.configure("")
	s.serve()

	i := s.openIssue("add has the wrong sign", "")
	i.label("ada", "sluice")
	fixed := s.succeeded(i.task(1))
	opened := s.pullRequest(fixed)
	contains(t, opened.Body, "> It is done.", "Closes acme/web#1", "| `test` | `./test.sh` | passed |", "model calls")

	pull := issue{s, opened.Number}
	contains(t, pull.say("ada", "/sluice ci"), "CI is released")
	s.github.FinishJob(repoName, s.onGitHub("rev-parse", fixed.Branch), "lint", "failure", "calc.py has no docstring")
	equal(t, "the task for the failed check", s.succeeded(pull.task(1)).Name, "fix-ci")
	contains(t, s.onGitHub("show", fixed.Branch+":calc.py"), `"""Sums."""`, fix)

	eventually(t, "the schedule", func() bool { return strings.Contains(s.out("schedules"), "update-dependencies") })
	s.out("schedules", "run", "update-dependencies")
	eventually(t, "its task", func() bool { return s.tasks()[0].Name == "update-dependencies" })
	equal(t, "its branch", s.succeeded(s.tasks()[0].ID).Branch, "sluice/update-dependencies")
	contains(t, s.github.PullRequests(repoName)[1].Body, "changed flask from ==3.0 to ==3.1")

	var ran []string
	for _, state := range s.tasks() {
		ran = append(ran, "../../examples/tasks/"+state.Name+".yml")
		if asks := s.outcomes(s.wait(0, state.ID).ID); len(asks) > 1 {
			t.Errorf("%s asked more than once: %q", state.Name, asks)
		}
	}
	equal(t, "the examples that ran", slices.Sorted(slices.Values(ran)), examples)
}
