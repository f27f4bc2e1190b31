package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/sluice-run/sluice/internal/task"
)

// pull gets the task's own image, if it has one. A pull can be slow, so it comes
// before anything is minted.
func (t *run) pull(ctx workflow.Context) error {
	if t.plan.Image == "" {
		return nil
	}
	s := stage{activity: task.ActivityPull, summary: "Pull the image " + code(t.plan.Image), doing: "pull the image " + t.plan.Image, time: transferTime}
	pulled, err := execute[task.Pulled](ctx, t, s, t.ref)
	t.state.Image = pulled.Image
	t.vouch(pulled.Journal)
	return err
}
