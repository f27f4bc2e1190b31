package monitor

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/lease"
	"github.com/sluice-run/sluice/internal/task"
)

const scrapeTime = 5 * time.Second

var (
	openTasks = prometheus.NewDesc("sluice_tasks", "Tasks that have not ended, in the whole installation.", []string{"status"}, nil)
	held      = prometheus.NewDesc("sluice_leases", "Leases that may be good now. An unrevoked one should have ended.", []string{"state"}, nil)
	halted    = prometheus.NewDesc("sluice_halted", "1 during an emergency stop.", nil, nil)
	diskFree  = prometheus.NewDesc("sluice_state_free_bytes", "Room on the state folder's file system.", nil, nil)
)

// gauges reads what is so at the moment of a scrape. What cannot be read is left out.
type gauges struct{ *Monitor }

func (gauges) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{openTasks, held, halted, diskFree} {
		out <- desc
	}
}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	set := func(desc *prometheus.Desc, value int64, err error, labels ...string) {
		if err != nil {
			out <- prometheus.NewInvalidMetric(desc, err)
			return
		}
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTime)
	defer cancel()
	for _, status := range []task.Status{task.Queued, task.Running, task.Waiting} {
		reply, err := g.temporal.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{
			Query: fmt.Sprintf("ExecutionStatus = 'Running' AND %s = '%s'", task.AttributeStatus, status),
		})
		set(openTasks, reply.GetCount(), err, string(status))
	}

	leases, err := lease.List(g.home)
	var unrevoked, stopped int64
	for _, l := range leases {
		if l.Failure != "" {
			unrevoked++
		}
	}
	set(held, int64(len(leases))-unrevoked, err, "live")
	set(held, unrevoked, err, "unrevoked")
	if g.home.Halted() != nil {
		stopped = 1
	}
	set(halted, stopped, nil)
	var disk unix.Statfs_t
	err = unix.Statfs(g.home.Path(), &disk)
	set(diskFree, int64(disk.Bavail)*disk.Bsize, err)
}
