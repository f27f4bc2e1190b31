package task

// The kinds of ask that come of looking at what a step does.
const (
	// AskTool is about a tool's call, which a model has made and its agent has yet to get.
	AskTool AskKind = "tool"
	// AskWatch is about going on after something unusual.
	AskWatch AskKind = "watch"
)

// Symptom is something unusual that pauses a task. It is also its key under `watch:`.
type Symptom string

// The symptoms.
const (
	// SymptomCalls is a loop of identical tool calls, and SymptomRequests one of requests.
	SymptomCalls    Symptom = "calls"
	SymptomRequests Symptom = "requests"
	// SymptomRefusals is many refusals within a minute.
	SymptomRefusals Symptom = "refusals"
	// SymptomSent is many bytes sent, other than to models.
	SymptomSent Symptom = "sent"
)

// Watch says how much of each symptom pauses a task. What is left out is not set.
type Watch map[Symptom]int64
