//go:build integration

package embedded

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/server/common/log/tag"
	schema "go.temporal.io/server/schema/sqlite"
	"go.temporal.io/server/service/history/shard"
)

func TestWorkflowSurvivesRestart(t *testing.T) {
	parent := t.TempDir()
	dir := filepath.Join(parent, "a b?mode=memory#c%41é")
	first := startServer(t, dir)
	w := newWorker(first)
	must(t, w.Start())
	must(t, startWaiter(testContext(t), first.Client(), "restart", 2*time.Second))
	certificate := readFile(t, dir, "client.pem")
	w.Stop()
	must(t, first.Close())
	if _, err := os.Stat(filepath.Join(dir, addressFile)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the address outlived the server: %v", err)
	}

	// The old port is taken and the folder has moved: neither may be pinned.
	squatter, err := new(net.ListenConfig).Listen(t.Context(), "tcp4", first.cluster.address())
	must(t, err)
	defer func() { _ = squatter.Close() }()
	must(t, os.Rename(dir, dir+" moved"))
	dir += " moved"

	second := startServer(t, dir)
	w = newWorker(second)
	must(t, w.Start())
	defer w.Stop()
	finishWaiter(t, second.Client(), "restart")
	if readFile(t, dir, "client.pem") != certificate {
		t.Error("the client certificate changed")
	}
	if entries, err := os.ReadDir(parent); err != nil || len(entries) != 1 {
		t.Errorf("files were written beside the state folder: %v, %v", entries, err)
	}
}

// serveUntilKilled is the child process of TestWorkflowSurvivesKill.
func serveUntilKilled(dir string) error {
	s, err := Start(context.Background(), Options{Dir: dir})
	if err != nil {
		return err
	}
	if err := newWorker(s).Start(); err != nil {
		return err
	}
	if err := startWaiter(context.Background(), s.Client(), "kill", 2*time.Second); err != nil {
		return err
	}
	fmt.Println("waiting")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

func TestWorkflowSurvivesKill(t *testing.T) {
	dir := t.TempDir()
	self, err := os.Executable()
	must(t, err)
	child := exec.CommandContext(testContext(t), self)
	child.Env = append(os.Environ(), childDirVariable+"="+dir)
	child.Stderr = os.Stderr
	_, err = child.StdinPipe()
	must(t, err)
	out, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	must(t, err)
	must(t, child.Process.Kill())
	if err := child.Wait(); err == nil {
		t.Fatal("the child stopped by itself")
	}

	s := startServer(t, dir)
	w := newWorker(s)
	must(t, w.Start())
	defer w.Stop()
	finishWaiter(t, s.Client(), "kill")
}

func TestListingShowsUpsertedMemo(t *testing.T) {
	ctx, c := testContext(t), shared.Client()
	must(t, startWaiter(ctx, c, "memo", 300*time.Millisecond))
	finishWaiter(t, c, "memo")
	for {
		list, err := c.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: "WorkflowId = 'memo'"})
		must(t, err)
		if found := list.GetExecutions(); len(found) > 0 && string(found[0].GetMemo().GetFields()["answer"].GetData()) == `"yes"` {
			return
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func TestHistoryIsKeptAYear(t *testing.T) {
	namespace, err := shared.Client().WorkflowService().DescribeNamespace(testContext(t), &workflowservice.DescribeNamespaceRequest{Namespace: Namespace})
	must(t, err)
	if got := namespace.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration(); got != 365*24*time.Hour {
		t.Errorf("retention is %v", got)
	}
}

func TestDatabaseIsDurable(t *testing.T) {
	// The constraint fails unless the services' own connection has both settings.
	must(t, shared.database.exec("CREATE TEMP TABLE durability (journal CHECK (journal = 'wal'), sync CHECK (sync = 2))"))
	must(t, shared.database.exec("INSERT INTO durability SELECT journal_mode, synchronous FROM pragma_journal_mode, pragma_synchronous"))
	must(t, shared.database.exec("DROP TABLE durability"))
}

func TestStateIsPrivate(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Chmod(dir, 0o755))
	startServer(t, dir)
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestInterruptedFirstStartIsMended(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		formatFile:                 "2\n",
		databaseFile + draftSuffix: "half a database",
		"server-key.pem":           "half a key",
		caFile:                     readFile(t, shared.dir, caFile),
		addressFile:                "stale",
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	s := startServer(t, dir)
	if got := readFile(t, dir, addressFile); got != s.cluster.address() {
		t.Errorf("the address file holds %q", got)
	}
}

func TestUnusableStateIsRefusedAndLeftAlone(t *testing.T) {
	const content = "what a database of some other format might hold"
	for name, tc := range map[string]struct{ format, want string }{
		"newer format":     {"3\n", "from a newer Sluice"},
		"damaged format":   {"one", "format is unknown"},
		"no format":        {"", "format is unknown"},
		"damaged database": {"2\n", "restore the folder from a backup"},
		"damaged, and old": {"1\n", "which is unchanged"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.WriteFile(filepath.Join(dir, databaseFile), []byte(content), 0o600))
			if tc.format != "" {
				must(t, os.WriteFile(filepath.Join(dir, formatFile), []byte(tc.format), 0o600))
			}
			if _, err := Start(testContext(t), Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want an error with %q", err, tc.want)
			}
			if readFile(t, dir, databaseFile) != content {
				t.Error("the database was changed")
			}
		})
	}
}

func TestLongestPathWorks(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	dir = filepath.Join(dir, strings.Repeat("%", 250))
	dir = filepath.Join(dir, strings.Repeat("x", maxDirBytes-len(dir)-1))
	startServer(t, dir)
	if _, err := Start(testContext(t), Options{Dir: dir + "x"}); err == nil || !strings.Contains(err.Error(), "choose a shorter one") {
		t.Errorf("one byte more gave %v", err)
	}
}

func TestFormatMatchesTemporalsSchema(t *testing.T) {
	schemas := map[int]string{1: "0.11 0.1", 2: "0.11 0.1"}
	if got := schema.Version + " " + schema.VisibilityVersion; got != schemas[format] {
		t.Errorf("Temporal's schema is now %s: raise format and migrate existing databases", got)
	}
}

func TestTracingVariablesAreIgnored(t *testing.T) {
	// Temporal refuses to start on an exporter that it does not know, if it looks.
	t.Setenv("OTEL_TRACES_EXPORTER", "unknown")
	startServer(t, t.TempDir())
}

func TestCloseCutsLongPollsAndSilentPeers(t *testing.T) {
	ctx, s := testContext(t), startServer(t, t.TempDir())
	silent, err := new(net.Dialer).DialContext(ctx, "tcp", s.cluster.address())
	must(t, err)
	defer func() { _ = silent.Close() }()

	service := workflowservice.NewWorkflowServiceClient(dialGRPC(t, s.cluster.address(), operatorCredentials(t, s.dir, s.dir)))
	queue := &taskqueue.TaskQueue{Name: "empty"}
	ended := make(chan error, 1)
	go func() {
		_, err := service.PollWorkflowTaskQueue(ctx, &workflowservice.PollWorkflowTaskQueueRequest{Namespace: Namespace, TaskQueue: queue, Identity: "poller"})
		ended <- err
	}()
	for polling := false; !polling; time.Sleep(5 * time.Millisecond) {
		state, err := service.DescribeTaskQueue(ctx, &workflowservice.DescribeTaskQueueRequest{Namespace: Namespace, TaskQueue: queue})
		must(t, err)
		polling = len(state.GetPollers()) > 0
	}

	must(t, s.Close())
	if err := <-ended; err == nil || ctx.Err() != nil {
		t.Errorf("Close waited for its peers: the poll ended with %v, the test's context with %v", err, ctx.Err())
	}
	if _, err := s.UI(); err == nil {
		t.Error("a closed server started its UI")
	}
}

func TestOnlyErrorsAreLogged(t *testing.T) {
	var logged logBuffer
	l := &serverLog{logger: slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelDebug}))}
	l.Info("starting")
	l.Warn("slow")
	l.Error("queue unread", tag.Error(shard.ErrShardStatusUnknown))
	l.Error("read failed", tag.Error(fmt.Errorf("select: %w", context.Canceled)))
	l.Error("write failed", tag.Error(errors.New("disk full")))
	if got := logged.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, `msg="temporal: write failed" error="disk full"`) {
		t.Errorf("logged %q", got)
	}
}

func readFile(t *testing.T, dir, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	must(t, err)
	return string(data)
}
