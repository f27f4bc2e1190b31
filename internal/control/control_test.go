package control

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/converter"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/taskfile"
)

func TestInputLimits(t *testing.T) {
	full := strings.Repeat("x", maxInput)
	for want, inputs := range map[string]map[string]string{
		"":              {"bug": "it's $(odd)\n", "_2": "", "full": full},
		"cannot name":   {"2nd": ""},
		"would both be": {"bug": "", "Bug": ""},
		"64 KiB":        {"a": full + "x"},
		"256 KiB":       {"a": full, "b": full, "c": full, "d": full},
		"no NUL":        {"a": "\x00"},
		"UTF-8":         {"a": "\xff"},
	} {
		err := checkInputs(inputs)
		if (err == nil) != (want == "") || err != nil && (KindOf(err) != Invalid || !strings.Contains(err.Error(), want)) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestP3TheOriginKeepsOnlyWhatTheTaskNeeds(t *testing.T) {
	env := []string{"PATH=/bin", "XDG_CACHE_HOME=/c", "SLUICE_CACHE=/d", "SSL_CERT_FILE=/e", "BILLING=1", "OTHER=2", "PATHS=3", "GH_TOKEN=4"}
	cfg := &config.Config{Credentials: map[string]config.Credential{
		"billing": {From: config.Secret{Env: "BILLING"}},
		"other":   {From: config.Secret{Env: "OTHER"}},
		"asked":   {From: config.Secret{Command: []string{"pass"}}},
	}}
	for _, c := range []struct {
		local       bool
		credentials []string
		want        []string
	}{
		{true, nil, env[:4]},
		{true, []string{"billing"}, env[:5]},
		{true, []string{"billing", "asked"}, env},
		{false, nil, env},
	} {
		if got := originEnv(env, c.local, &taskfile.File{Credentials: c.credentials}, cfg); !slices.Equal(got, c.want) {
			t.Errorf("local %v with %v keeps %v", c.local, c.credentials, got)
		}
	}
}

func TestAClosedWorkflowHasAFinalState(t *testing.T) {
	for _, c := range []struct {
		workflow   enumspb.WorkflowExecutionStatus
		memo, want task.Status
	}{
		{enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING, task.Waiting, task.Waiting},
		{enumspb.WORKFLOW_EXECUTION_STATUS_FAILED, task.Denied, task.Denied},
		{enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED, task.Waiting, task.Cancelled},
		{enumspb.WORKFLOW_EXECUTION_STATUS_CANCELED, task.Running, task.Cancelled},
		{enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED, task.Running, task.Failed},
		{enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED, "", task.Failed},
	} {
		memo, err := converter.GetDefaultDataConverter().ToPayload(task.State{Status: c.memo, Parked: true, Approvals: []task.Ask{{}}})
		if err != nil {
			t.Fatal(err)
		}
		got := stateOf(&workflowpb.WorkflowExecutionInfo{Status: c.workflow, Memo: &commonpb.Memo{Fields: map[string]*commonpb.Payload{task.MemoState: memo}}})
		finished := got.Error != "" && !got.Parked && len(got.Approvals) == 0
		if got.Status != c.want || finished != (c.want != c.memo) {
			t.Errorf("%v with the memo %q gives %+v", c.workflow, c.memo, got)
		}
	}
}

func newHome(t *testing.T) *store.Home {
	home, err := store.Open(filepath.Join(t.TempDir(), "state"))
	if err != nil {
		t.Fatal(err)
	}
	return home
}

func TestEveryOffsetContinuesTheLogExactly(t *testing.T) {
	record, err := newHome(t).Task(task.NewID())
	if err == nil {
		err = record.Create(task.Origin{})
	}
	const events = 26
	for i := 0; i < events && err == nil; i++ {
		err = record.Log().Append(task.Event{Text: string(rune('a' + i)), Data: make([]byte, 40<<10)})
	}
	if err != nil {
		t.Fatal(err)
	}
	read := func(offset int64) (updates []Update, text string) {
		if _, err := sendLog(record, offset, func(u Update) error {
			updates = append(updates, u)
			for _, event := range u.Events {
				text += event.Text
			}
			return nil
		}); err != nil {
			t.Fatal(err)
		}
		return updates, text
	}
	updates, all := read(0)
	if len(updates) < 2 || len(all) != events {
		t.Fatalf("%d updates hold %q", len(updates), all)
	}
	seen := 0
	for _, u := range updates {
		seen += len(u.Events)
		if _, rest := read(u.Offset); rest != all[seen:] {
			t.Errorf("after %d events the log goes on with %q", seen, rest)
		}
	}
}

func TestAFailedStartLeavesNothing(t *testing.T) {
	repo, home := t.TempDir(), newHome(t)
	if out, err := exec.CommandContext(t.Context(), "git", "init", repo).CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	// The repository has no commit, which only pinning finds out.
	_, err := New(home, nil).Start(t.Context(), Request{Files: Files{FileName: "t.yml", File: []byte("steps: [{run: make}]")},
		Repo: ".", Cwd: repo, Env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + repo}})
	if KindOf(err) != Invalid {
		t.Errorf("got %v", err)
	}
	for _, dir := range []string{"tasks", "live"} {
		if entries, err := os.ReadDir(home.Path(dir)); err != nil || len(entries) > 0 {
			t.Errorf("%s holds %v (%v)", dir, entries, err)
		}
	}
}

func TestUncommittedWarning(t *testing.T) {
	got := uncommittedWarning([]string{"a b", "c\nd", "e", "f", "g", "h", "i"})
	if !strings.Contains(got, `a b, "c\nd", e, f, g and 2 more; --dirty`) {
		t.Error(got)
	}
}
