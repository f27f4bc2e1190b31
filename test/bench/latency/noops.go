package main

import (
	"context"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/sluice-run/sluice/test/bench/internal/rig"
)

const noOpQueue = "no-ops"

// noOps is a worker with the SDK's defaults, whose activities only tell the time.
type noOps struct {
	client client.Client
	worker worker.Worker
}

func startNoOps(ctx context.Context, site *rig.Site) (noOps, error) {
	c, err := site.Temporal(ctx)
	if err != nil {
		return noOps{}, err
	}
	w := worker.New(c, noOpQueue, worker.Options{})
	w.RegisterWorkflow(inTurn)
	w.RegisterActivity(noOp)
	if err := w.Start(); err != nil {
		c.Close()
		return noOps{}, err
	}
	return noOps{c, w}, nil
}

func (n noOps) stop() {
	n.worker.Stop()
	n.client.Close()
}

func noOp(context.Context) (time.Time, error) { return time.Now(), nil }

func inTurn(ctx workflow.Context, count int) ([]time.Time, error) {
	ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
	times := make([]time.Time, count)
	for i := range times {
		if err := workflow.ExecuteActivity(ctx, noOp).Get(ctx, &times[i]); err != nil {
			return nil, err
		}
	}
	return times, nil
}

// activities runs some in turn. It returns the times to the last: from the workflow's start, and from the first.
func (n noOps) activities(ctx context.Context, count int) (whole, between time.Duration, err error) {
	began := time.Now()
	run, err := n.client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: noOpQueue}, inTurn, count)
	if err != nil {
		return 0, 0, err
	}
	var times []time.Time
	if err := run.Get(ctx, &times); err != nil {
		return 0, 0, err
	}
	last := times[count-1]
	return last.Sub(began), last.Sub(times[0]), nil
}
