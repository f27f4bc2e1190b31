package task

import "errors"

// ActivityFindHost chooses the machine of a cluster that gets a task's stages.
const ActivityFindHost = "FindHost"

// ErrorMoved is the type of ErrMoved in a history. The stage is run again after ActivityFindHost.
const ErrorMoved = "Moved"

// ErrMoved means that a task is not, or may no longer be, this machine's to act for.
var ErrMoved = errors.New("this machine does not hold the task")

// Host is the outcome of ActivityFindHost.
type Host struct {
	Name  string `json:"name"`
	Queue string `json:"queue"`
}

// HostQueue returns the task queue that reaches one state folder's host alone.
func HostQueue(host string) string { return Queue + "-host-" + host }
