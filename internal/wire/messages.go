package wire

import "time"

// Message is what Send and Receive carry.
type Message interface {
	Call | Done | ServiceReport | Exit | Request | Attached | Reply | Trailer | Keys | Screen
	limit() int
}

func (Call) limit() int     { return maxCall }
func (Done) limit() int     { return maxMessage }
func (Exit) limit() int     { return maxMessage }
func (Request) limit() int  { return maxMessage }
func (Attached) limit() int { return maxMessage }
func (Reply) limit() int    { return maxMessage }
func (Trailer) limit() int  { return maxMessage }

// Call opens every stream that the host starts. Exactly one field is set.
type Call struct {
	// Sync is answered with Done.
	Sync *Sync `json:"sync,omitempty"`
	// Hold stops every step's processes until the next Sync, and Kill ends them.
	// Both are answered with Done.
	Hold *Hold `json:"hold,omitempty"`
	Kill *Done `json:"kill,omitempty"`
	// Settle is answered with Done once the steps have caught up with their clocks.
	Settle *Done `json:"settle,omitempty"`
	// Stop ends only the current step's processes, and Put writes a file in
	// ContextDir. Both are answered with Done.
	Stop *Done `json:"stop,omitempty"`
	Put  *Put  `json:"put,omitempty"`
	// Prepare is followed by a body, the workspace as a file stream, and is
	// answered with Done.
	Prepare *Prepare `json:"prepare,omitempty"`
	// Reset undoes Prepare and the steps since, as far as a rehearsal needs. It is
	// answered with Done.
	Reset *Done `json:"reset,omitempty"`
	// Services is answered with ServiceReport.
	Services *Services `json:"services,omitempty"`
	// Exec is answered with a body, the step's output, and then Exit.
	Exec *Exec `json:"exec,omitempty"`
	// Type is answered with a Screen that has Typed, and followed by Keys.
	Type *Done `json:"type,omitempty"`
	// Changes is answered with a body: a file stream of what differs from the
	// workspace as it was prepared.
	Changes *Changes `json:"changes,omitempty"`
	// Snapshot is answered like Changes, with contents, and ends no process.
	Snapshot *Done `json:"snapshot,omitempty"`
	// Save is answered with a body, the archive. Load is followed by one, and is
	// answered with Done.
	Save *Save `json:"save,omitempty"`
	Load *Load `json:"load,omitempty"`
}

// Sync gives a guest what it lost by being frozen or copied.
type Sync struct {
	Time time.Time `json:"time"`
	Seed []byte    `json:"seed"`
}

// Hold has the host's time. The host may give up waiting and freeze the guest, which
// then reads it together with the Sync that follows, and must let that win.
type Hold struct {
	Time time.Time `json:"time"`
}

// Prepare turns a copy of the template into one task's sandbox.
type Prepare struct {
	Hostname string `json:"hostname"`
	// Env is the image's ENV.
	Env []string `json:"env,omitempty"`
	// Memory, in bytes, and Processes are the steps' limits.
	Memory    int64 `json:"memory"`
	Processes int   `json:"processes"`
	// Files are written in the user's home, by their paths from there. A path that
	// ends in a slash is a folder.
	Files map[string]string `json:"files,omitempty"`
	// Tunnels are the hosts and ports whose connections are not HTTP.
	Tunnels []string `json:"tunnels,omitempty"`
}

// Put is a file of at most MaxPut bytes.
type Put struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
}

const (
	// MaxPut leaves room in a call for the encoding.
	MaxPut = 10 << 20
	// MaxOutputs bounds the values of one step's outputs together.
	MaxOutputs = 64 << 10
)

// Exec starts a step, or attaches to it if the guest has seen its number.
type Exec struct {
	Number int      `json:"number"`
	Script string   `json:"script"`
	Dir    string   `json:"dir,omitempty"`
	Env    []string `json:"env,omitempty"`
	// Feedback is the content of FeedbackFile, or empty for none.
	Feedback string `json:"feedback,omitempty"`
	// Agent is set for a step that runs one.
	Agent *Agent `json:"agent,omitempty"`
	// Outputs names the files in OutputsDir that Exit reports.
	Outputs []string `json:"outputs,omitempty"`
	Root    bool     `json:"root,omitempty"`
	// Console is set for a person's shell.
	Console *Console `json:"console,omitempty"`
	// Offset is how much of the output the host has already.
	Offset int64 `json:"offset,omitempty"`
}

// Changes asks what differs in the workspace.
type Changes struct {
	// Final ends every process first, and asks for contents. Without it, each
	// file has only its path, mode and hash.
	Final bool `json:"final,omitempty"`
}

// Done answers a call that has no result.
type Done struct{}

// Exit is how a step ended, by the guest's word.
type Exit struct {
	// Code is 128 plus the signal's number if Signal is set.
	Code   int    `json:"code"`
	Signal string `json:"signal,omitempty"`
	// Limit is one that the step ran into.
	Limit   string            `json:"limit,omitempty"`
	Outputs map[string][]byte `json:"outputs,omitempty"`
}

// The limits that a guest reports, by their names in a task file.
const (
	LimitMemory    = "memory"
	LimitProcesses = "processes"
	LimitDisk      = "disk"
)

// Request opens every stream that the guest starts. Unless Again is set, the
// request's body follows at once. The gate answers with Reply, a body and
// Trailer. The guest closes the stream when it has all that, or when its client
// gives up; until then the gate keeps the exchange.
type Request struct {
	// Exchange is unique in the sandbox's life.
	Exchange uint64 `json:"exchange"`
	// Again says that an earlier link carried this exchange, and Offset how
	// many bytes of the answer came that way. The gate first sends Attached.
	Again  bool  `json:"again,omitempty"`
	Offset int64 `json:"offset,omitempty"`

	Method string `json:"method"`
	TLS    bool   `json:"tls,omitempty"`
	// Dialled is the name or address that the client connected to, with Port.
	Dialled string `json:"dialled"`
	Port    int    `json:"port"`
	SNI     string `json:"sni,omitempty"`
	Host    string `json:"host"`
	// Target is as on the request line.
	Target []byte `json:"target"`
	Header Header `json:"header,omitempty"`
	// Length is the body's length, or -1 if it is not known.
	Length int64 `json:"length"`
}

// Attached answers a Request that came Again.
type Attached struct {
	// Resend says that the gate never took the request, and wants its body.
	// Otherwise the answer goes on from the offset.
	Resend bool `json:"resend,omitempty"`
	// From is how much of that body the gate has already.
	From int64 `json:"from,omitempty"`
}

// Reply is the head of an HTTP reply.
type Reply struct {
	Status int    `json:"status"`
	Header Header `json:"header,omitempty"`
}

// Trailer ends an HTTP reply.
type Trailer struct {
	Header Header `json:"header,omitempty"`
}

// Header holds HTTP fields. Values are bytes, because they need not be UTF-8.
type Header map[string][][]byte

// HeaderOf converts from the form that net/http uses.
func HeaderOf(fields map[string][]string) Header {
	header := Header{}
	for name, values := range fields {
		for _, value := range values {
			header[name] = append(header[name], []byte(value))
		}
	}
	return header
}

// Fields converts to the form that net/http uses.
func (h Header) Fields() map[string][]string {
	fields := map[string][]string{}
	for name, values := range h {
		for _, value := range values {
			fields[name] = append(fields[name], string(value))
		}
	}
	return fields
}
