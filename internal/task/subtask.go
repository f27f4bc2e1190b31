package task

// SubTaskFormat is that of a sub-task's Start. A release that knows nothing of Lineage
// must refuse it, or it would run the whole task.
const SubTaskFormat = 2

// ActivityCollect takes the results of sub-tasks that have ended into their parent.
const ActivityCollect = "CollectResults"

// Delegation is one link in the chain from a task down to a sub-task.
type Delegation struct {
	// Task and Step delegated. Shell says that the step was a person's shell.
	Task  string `json:"task"`
	Step  string `json:"step"`
	Shell bool   `json:"shell,omitempty"`
	// Request is what they asked for, as a taskfile.SubTask in JSON.
	Request Blob `json:"request"`
	// Queue reaches Task's host, where the sub-task runs too.
	Queue string `json:"queue"`
}

// Delegated reports whether the task is a sub-task.
func (s Start) Delegated() bool { return len(s.Lineage) > 0 }

// Parent returns the ID of the task that delegated this one, or "".
func (s Start) Parent() string {
	if !s.Delegated() {
		return ""
	}
	return s.Lineage[len(s.Lineage)-1].Task
}

// Root returns the ID of the task that a person or a trigger started.
func (s Start) Root() string {
	if !s.Delegated() {
		return s.ID
	}
	return s.Lineage[0].Task
}

// SubTaskStep names the one step of a sub-task, and so the layer of its own scope.
func SubTaskStep(id string) string { return "sub-task " + id }

// SubTask is a sub-task as its parent knows it.
type SubTask struct {
	ID    string         `json:"id"`
	Start *Signed[Start] `json:"start,omitempty"`
	// Digest stands for the step, the request and the files that it began with.
	Digest string  `json:"digest,omitempty"`
	Result *Result `json:"result,omitempty"`
}

// Result is what came of a sub-task.
type Result struct {
	Ending
	// Text and Patch are in the parent's store. They are a guest's words.
	Text  Blob `json:"text,omitzero"`
	Patch Blob `json:"patch,omitzero"`
	Files int  `json:"files,omitempty"`
	// Withheld says why a change is not in Patch.
	Withheld string `json:"withheld,omitempty"`
	// Usage includes that of its own sub-tasks.
	Usage   *Usage `json:"usage,omitempty"`
	Journal Head   `json:"journal,omitzero"`
}

// Child is a sub-task in its parent's State.
type Child struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Status Status `json:"status"`
}

// SubTaskRefs names sub-tasks of a task.
type SubTaskRefs struct {
	Ref
	SubTasks []string `json:"sub_tasks"`
}

// Collected is the outcome of taking in sub-tasks' results.
type Collected struct {
	// Usage is what the task and its sub-tasks have used of models so far.
	Usage   *Used `json:"usage,omitempty"`
	Journal Head  `json:"journal"`
}
