package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strconv"
	"time"

	"go.temporal.io/api/workflowservice/v1"

	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/test/bench/internal/rig"
)

// listed is how many tasks `sluice ls` shows unless it is told otherwise.
const listed = 50

// fill starts n tasks, and returns once all wait for their approval to start. They
// name their repository by its URL, as those of a trigger do.
func (s site) fill(ctx context.Context, n int) ([]string, error) {
	began := time.Now()
	ids, err := s.start(ctx, n, "file://"+s.Repo, "approve: [start]\nsteps: [{run: 'true'}]\n")
	if err != nil {
		return nil, err
	}
	temporal, err := s.Temporal(ctx)
	if err != nil {
		return nil, err
	}
	defer temporal.Close()
	count := &workflowservice.CountWorkflowExecutionsRequest{Query: fmt.Sprintf("%s = '%s'", task.AttributeStatus, task.Waiting)}
	for seen, moved := int64(0), time.Now(); seen < int64(n); {
		if err := sleep(ctx, time.Second); err != nil {
			return nil, err
		}
		reply, err := temporal.CountWorkflow(ctx, count)
		switch {
		case err != nil:
			return nil, err
		case reply.GetCount() > seen:
			seen, moved = reply.GetCount(), time.Now()
		case time.Since(moved) > 5*time.Minute:
			return nil, fmt.Errorf("only %d of %d tasks came to wait", seen, n)
		}
	}
	used, err := s.cpu()
	log.Printf("%d tasks wait, after %s and %s of CPU", n, time.Since(began).Round(time.Second), used)
	return ids, err
}

func (s site) ls(ctx context.Context) func() (float64, error) {
	return func() (float64, error) { return timed(s.Command(ctx, "ls"), listed) }
}

// approver times the approval of one task after another, oldest first. Each then runs
// to its end, so that it is in no later sample.
func (s site) approver(ctx context.Context, ids []string) func() (float64, error) {
	return func() (float64, error) {
		id := ids[0]
		ids = ids[1:]
		took, err := timed(s.Command(ctx, "approve", task.AskID(id, 1)), 0)
		if err == nil {
			_, _, err = s.finish(ctx, id)
		}
		return took, err
	}
}

func waiting(ctx context.Context, o rig.Options) ([]rig.Row, error) {
	few := choose(o, 1000, 100)
	return withSites(ctx, o, 2, "", func(sites []site) (rows []rig.Row, err error) {
		var ids [2][]string
		// The larger comes last, so that it is not the one with more time to settle.
		if ids[1], err = sites[1].fill(ctx, few); err != nil {
			return nil, err
		}
		if ids[0], err = sites[0].fill(ctx, 10*few); err != nil {
			return nil, err
		}
		// At rest, Go collects garbage every two minutes.
		if err := sleep(ctx, choose(o, 3*time.Minute, 25*time.Second)); err != nil {
			return nil, err
		}
		memory, load, err := atRest(ctx, sites, choose(o, 30*time.Second, 5*time.Second))
		if err != nil {
			return nil, err
		}
		ls, err := rig.SideBySide(choose(o, 21, 7), sites[0].ls(ctx), sites[1].ls(ctx))
		if err != nil {
			return nil, err
		}
		approve, err := rig.SideBySide(choose(o, 11, 3), sites[0].approver(ctx, ids[0]), sites[1].approver(ctx, ids[1]))
		if err != nil {
			return nil, err
		}
		work, beside := fmt.Sprintf("%d tasks waiting: ", 10*few), strconv.Itoa(few)
		return []rig.Row{
			{Work: work + "memory", Beside: beside, Unit: "MB", Ours: memory[0], Theirs: memory[1], AtMost: 1.25},
			{Work: work + "CPU", Beside: "one core", Unit: "%", Ours: load, Theirs: rig.Samples{100}, AtMost: 0.01},
			{Work: work + "`ls`", Beside: beside, Unit: "ms", Ours: ls[0], Theirs: ls[1], AtMost: 2},
			{Work: work + "`approve`", Beside: beside, Unit: "ms", Ours: approve[0], Theirs: approve[1], AtMost: 2},
		}, nil
	})
}

// atRest leaves the servers alone for four stretches of time. It returns the memory of
// each after each stretch, and the first one's percentage of a core over them all, so
// that what it does only now and then counts too.
func atRest(ctx context.Context, sites []site, stretch time.Duration) (memory []rig.Samples, load rig.Samples, err error) {
	began := time.Now()
	before, err := sites[0].cpu()
	if err != nil {
		return nil, nil, err
	}
	memory = make([]rig.Samples, len(sites))
	for range 4 {
		if err := sleep(ctx, stretch); err != nil {
			return nil, nil, err
		}
		for i, s := range sites {
			size, err := s.memory()
			if err != nil {
				return nil, nil, err
			}
			memory[i] = append(memory[i], size)
		}
	}
	after, err := sites[0].cpu()
	return memory, rig.Samples{100 * float64(after-before) / float64(time.Since(began))}, err
}

// listing sets `sluice ls` beside Temporal's own command, on one server.
func listing(ctx context.Context, o rig.Options) ([]rig.Row, error) {
	program, err := exec.LookPath("temporal")
	if err != nil {
		log.Print("`sluice ls` is NOT measured: there is no `temporal` on the PATH; conda-forge has it as temporalio-cli")
		return nil, nil //nolint:nilerr // the other rows do not need it
	}
	return withSites(ctx, o, 1, "", func(sites []site) ([]rig.Row, error) {
		s := sites[0]
		if _, err := s.fill(ctx, choose(o, 200, 60)); err != nil {
			return nil, err
		}
		address, err := os.ReadFile(s.TemporalFile("address"))
		if err != nil {
			return nil, err
		}
		samples, err := rig.SideBySide(choose(o, 31, 11), s.ls(ctx), func() (float64, error) {
			cmd := exec.CommandContext(ctx, program, "workflow", "list", "--limit", strconv.Itoa(listed),
				"--address", string(address), "--namespace", "sluice", "--tls-ca-path", s.TemporalFile("ca.pem"),
				"--tls-cert-path", s.TemporalFile("client.pem"), "--tls-key-path", s.TemporalFile("client-key.pem"))
			cmd.Env = []string{"HOME=" + s.Dir} // none of the user's own profiles
			return timed(cmd, listed)
		})
		if err != nil {
			return nil, err
		}
		return []rig.Row{{Work: "`sluice ls`, server up", Beside: "`temporal workflow list`", Unit: "ms", Ours: samples[0], Theirs: samples[1], AtMost: 1}}, nil
	})
}
