package runner_test

import (
	"os/exec"
	"testing"
	"time"

	"github.com/sluice-run/sluice/integrations/git"
	"github.com/sluice-run/sluice/internal/task"
)

func TestATaskThatEndsUnplannedLetsItsMirrorExpire(t *testing.T) {
	f := newFixture(t, twoSteps)
	ctx, repo, options := t.Context(), f.start.Repo.Location, git.Options{Dir: f.home.Path("mirrors")}
	must(t, exec.CommandContext(ctx, "sh", "-ec", `cd "$0"; git init -q
git -c user.name=Test -c user.email=test@localhost -c commit.gpgsign=false commit -q --allow-empty -m First`, repo).Run())
	mirror, err := git.Open(ctx, options, repo)
	must(t, err)
	must(t, errOf(mirror.Pin(ctx, f.start.ID, false)))

	must(t, errOf(f.End(ctx, f.start.ID, task.Ending{Status: task.Cancelled})))
	if removed, err := git.Expire(ctx, options, time.Now().Add(time.Hour)); removed != 1 || err != nil {
		t.Errorf("%d mirrors expired: %v", removed, err)
	}
}
